"""A stand-in for the CUDA driver's library, called through ctypes as the real one is. It runs no kernel."""

import ctypes
import itertools
import struct
import threading
from ctypes import c_int, c_void_p
from types import SimpleNamespace

from lanewise.backends.nvidia.driver import PARAMETER_TYPES, PROTOTYPES

PRIMARY_CONTEXT = 0x7F00_0000_0001
_INVALID_VALUE, _INVALID_CONTEXT = 1, 201
_UNDECLARED = {
    "cuCtxGetCurrent": [c_void_p],
    "cuEventQuery": [c_void_p],
    "cuEventRecord": [c_void_p] * 2,
    "cuLaunchKernelEx": [c_void_p] * 4,
    "cuStreamIsCapturing": [c_void_p] * 2,
    "cuThreadExchangeStreamCaptureMode": [c_void_p],
}


class FakeDriver:
    """`launches` describes each launch, with the first `slots` words of its arguments. `pooled` is what is lent.

    `modules` are those that are loaded, and `log` is the start of any memory that is read. `homes` has the device
    of each address.
    """

    def __init__(self, slots):
        self.slots, self.launches, self.pooled, self.launch_status = slots, [], {}, 0
        self.recorded, self.capturing, self.refused = [], set(), 0
        self.modules, self.wait_status, self.log = set(), 0, b""
        self.homes = {}
        self._addresses = itertools.count(1 << 40, 1 << 32)
        self._thread = threading.local()
        self.library = SimpleNamespace()
        prototypes = {name: [PARAMETER_TYPES[each] for each in kinds] for name, kinds in PROTOTYPES.items()}
        for name, parameters in (prototypes | _UNDECLARED).items():
            function = getattr(self, name, lambda *arguments: 0)
            setattr(self.library, name, ctypes.CFUNCTYPE(c_int, *parameters)(function))

    @property
    def contexts(self):
        return vars(self._thread).setdefault("contexts", [None])

    def _give(self, target, value, kind=c_void_p):
        kind.from_address(target).value = value
        return 0

    def _give_address(self, target, *arguments):
        return self._give(target, next(self._addresses))

    cuEventCreate = cuMemAlloc_v2 = cuMemPoolCreate = cuModuleGetFunction = cuStreamCreate = _give_address

    def cuModuleLoadData(self, target, image):
        self.modules.add(module := next(self._addresses))
        return self._give(target, module)

    def cuModuleUnload(self, module):
        self.modules.remove(module)
        return 0

    def cuCtxSynchronize(self):
        return self.wait_status

    def cuMemcpyDtoH_v2(self, target, source, size):
        ctypes.memmove(target, self.log.ljust(size, b"\0"), size)
        return 0

    def cuMemcpyHtoDAsync_v2(self, target, source, size, stream):
        self.log = ctypes.string_at(source, size)
        return 0

    def cuDevicePrimaryCtxRetain(self, target, device):
        return self._give(target, PRIMARY_CONTEXT)

    def cuDeviceGetAttribute(self, target, attribute, device):
        return self._give(target, {75: 9, 76: 0, 97: 227 << 10}[attribute], c_int)

    def cuPointerGetAttribute(self, target, attribute, address):
        if self.contexts[-1] is None:
            return _INVALID_CONTEXT
        return self._give(target, self.homes[address], c_int) if address in self.homes else _INVALID_VALUE

    def cuCtxGetCurrent(self, target):
        return self._give(target, self.contexts[-1])

    def cuCtxPushCurrent_v2(self, context):
        self.contexts.append(context)
        return 0

    def cuCtxPopCurrent_v2(self, target):
        return self._give(target, self.contexts.pop())

    def cuEventRecord(self, event, stream):
        self.recorded.append((event, stream, self.contexts[-1]))
        return 0

    def cuStreamIsCapturing(self, stream, target):
        return self._give(target, stream in self.capturing, c_int)

    def cuGetErrorName(self, status, target):
        return self._give(target, b"CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", ctypes.c_char_p)

    def cuMemAllocFromPoolAsync(self, target, size, pool, stream):
        self.pooled[address := next(self._addresses)] = size, stream
        return self._give(target, address)

    def cuMemFreeAsync(self, address, stream):
        return self.pooled.pop(address)[1] != stream

    def cuLaunchKernelEx(self, configuration, function, slots, extra):
        if self.contexts[-1] != PRIMARY_CONTEXT:
            self.refused += 1
            return _INVALID_CONTEXT
        *sizes, stream, _, attributes = struct.unpack("7IPPI", ctypes.string_at(configuration, 52))
        assert not attributes
        words = [ctypes.string_at(slot, 8) for slot in (c_void_p * self.slots).from_address(slots)]
        launch = SimpleNamespace(sizes=sizes, stream=stream, words=words, context=self.contexts[-1])
        launch.pooled = dict(self.pooled)
        self.launches.append(launch)
        return self.launch_status
