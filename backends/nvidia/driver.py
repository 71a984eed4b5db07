"""The few CUDA driver calls and objects that launching needs, with errors raised rather than returned.

NVIDIA's own bindings take longer to import than all the rest of a first launch.
"""

import ctypes
import weakref
from collections.abc import Callable
from contextlib import suppress
from ctypes import byref, c_char_p, c_float, c_int, c_size_t, c_void_p
from enum import IntEnum
from functools import cache
from typing import Any, TypeVar

from lanewise.core.errors import Error, LaunchError
from lanewise.core.launch.views import Device

T = TypeVar("T")

# All the numbers and prototypes here are from cuda.h. Each parameter is a pointer or handle, an int, or a size.
# The calls that a warm launch makes have none, which would only slow them, and are given ctypes' own pointers.
PARAMETER_TYPES = {"p": c_void_p, "i": c_int, "s": c_size_t}
PROTOTYPES = {
    "cuCtxPopCurrent_v2": "p",
    "cuCtxPushCurrent_v2": "p",
    "cuCtxSynchronize": "",
    "cuDeviceGet": "pi",
    "cuDeviceGetAttribute": "pii",
    "cuDeviceGetName": "pii",
    "cuDevicePrimaryCtxRetain": "pi",
    "cuEventCreate": "pi",
    "cuEventElapsedTime": "ppp",
    "cuEventSynchronize": "p",
    "cuFuncSetAttribute": "pii",
    "cuGetErrorName": "ip",
    "cuInit": "i",
    "cuMemAllocFromPoolAsync": "pspp",
    "cuMemAlloc_v2": "ps",
    "cuMemFreeAsync": "pp",
    "cuMemFree_v2": "p",
    "cuMemPoolCreate": "pp",
    "cuMemPoolSetAttribute": "pip",
    "cuMemcpyDtoDAsync_v2": "ppsp",
    "cuMemcpyDtoH_v2": "pps",
    "cuMemcpyHtoDAsync_v2": "ppsp",
    "cuMemsetD8Async": "pisp",
    "cuModuleGetFunction": "ppp",
    "cuModuleLoadData": "pp",
    "cuModuleUnload": "p",
    "cuPointerGetAttribute": "pip",
    "cuStreamCreate": "pi",
    "cuStreamSynchronize": "p",
    "cuStreamWaitEvent": "ppi",
}
OUT_OF_MEMORY, _NOT_READY = 2, 600
_RELAXED_CAPTURE = 2
_NON_BLOCKING_STREAM = 1
_UNTIMED_EVENT = 2
_MAX_DYNAMIC_SHARED_BYTES = 8
_POINTER_DEVICE = 9


class Attribute(IntEnum):
    L2_CACHE_BYTES = 38
    CAPABILITY_MAJOR = 75
    CAPABILITY_MINOR = 76
    MAX_SHARED_BYTES = 97


class DriverError(Error):
    """The CUDA driver refused a call."""

    status = 0


@cache
def library() -> Any:
    loaded = ctypes.CDLL("libcuda.so.1")
    for name, parameters in PROTOTYPES.items():
        getattr(loaded, name).argtypes = [PARAMETER_TYPES[each] for each in parameters]
    return loaded


def failure(status: int, what: str) -> DriverError:
    name = c_char_p()
    library().cuGetErrorName(status, byref(name))
    error = DriverError(f"the CUDA driver {what}: {name.value.decode() if name.value else status}")
    error.status = status
    return error


def call(name: str, *arguments: object) -> None:
    if status := getattr(library(), name)(*arguments):
        raise failure(status, f"failed in {name}")


def fetch(name: str, *arguments: object, kind: Any = c_void_p) -> Any:
    """For a function that gives its result through its first parameter."""
    result = kind()
    call(name, byref(result), *arguments)
    return result.value


class Context:
    """A device's primary context, which is the one that every framework shares."""

    def __init__(self, device: Device) -> None:
        self.index = device.index
        self.spare_events: dict[bool, list[c_void_p]] = {False: [], True: []}
        try:
            call("cuInit", 0)
            self._device = fetch("cuDeviceGet", device.index, kind=c_int)
            self.handle: int = fetch("cuDevicePrimaryCtxRetain", self._device)
        except (OSError, AttributeError, DriverError) as error:
            reason = error if isinstance(error, DriverError) else "the CUDA driver could not be loaded"
            raise LaunchError(
                f"no NVIDIA GPU was found as {device} ({reason}); the `simulator` backend runs kernels without one"
            ) from error
        self.driver = library()
        self._own_stream: int | None = None

    def attribute(self, attribute: Attribute) -> int:
        return int(fetch("cuDeviceGetAttribute", attribute, self._device, kind=c_int))

    def model(self) -> str:
        name = ctypes.create_string_buffer(256)
        call("cuDeviceGetName", name, len(name), self._device)
        return name.value.decode()

    def run(self, work: Callable[..., T], *arguments: object) -> T:
        """In this context, and with leave to allocate and wait, which would otherwise spoil any stream's capture."""
        driver, mode = self.driver, byref(c_int(_RELAXED_CAPTURE))
        call("cuCtxPushCurrent_v2", self.handle)
        driver.cuThreadExchangeStreamCaptureMode(mode)
        try:
            return work(*arguments)
        finally:
            driver.cuThreadExchangeStreamCaptureMode(mode)
            driver.cuCtxPopCurrent_v2(byref(c_void_p()))

    def is_current(self) -> bool:
        self.driver.cuCtxGetCurrent(byref(current := c_void_p()))
        return current.value == self.handle

    def call(self, name: str, *arguments: object) -> None:
        self.run(call, name, *arguments)

    def fetch(self, name: str, *arguments: object, kind: Any = c_void_p) -> Any:
        return self.run(lambda: fetch(name, *arguments, kind=kind))

    def call_and_wait(self, name: str, *arguments: object) -> None:
        """Runs a function that ends with a stream on one of our own, which no capture can involve."""
        stream = self._own_stream = self._own_stream or self.fetch("cuStreamCreate", _NON_BLOCKING_STREAM)
        self.call(name, *arguments, stream)
        self.call("cuStreamSynchronize", stream)

    def load_function(self, image: bytes, name: str, shared_bytes: int, owner: object) -> int:
        """Its module is unloaded when `owner` is dropped."""
        module = self.fetch("cuModuleLoadData", image)
        weakref.finalize(owner, _unload, self, module).atexit = False
        function: int = self.fetch("cuModuleGetFunction", module, name.encode())
        self.call("cuFuncSetAttribute", function, _MAX_DYNAMIC_SHARED_BYTES, shared_bytes)
        return function

    def device_holding(self, address: int) -> int:
        # The driver may ask for a context, though the answer does not depend on which.
        if self.driver.cuPointerGetAttribute(byref(device := c_int()), _POINTER_DEVICE, address):
            self.call("cuPointerGetAttribute", byref(device), _POINTER_DEVICE, address)
        return device.value

    def is_capturing(self, stream: int) -> bool:
        """The context must be current. The default stream cannot be captured."""
        state = c_int()
        if stream and (status := self.driver.cuStreamIsCapturing(c_void_p(stream), byref(state))):
            raise failure(status, "failed in cuStreamIsCapturing")
        return bool(state)

    def is_recording(self, stream: int) -> bool:
        """Like `is_capturing`, in any context."""
        return self.is_capturing(stream) if self.is_current() else self.run(self.is_capturing, stream)


def _unload(context: Context, module: int) -> None:
    with suppress(DriverError):  # as in `_free`
        context.call("cuModuleUnload", module)


class Buffer:
    def __init__(self, context: Context, size: int) -> None:
        self._context = context
        self.size = size
        self.address: int = context.fetch("cuMemAlloc_v2", max(size, 1))
        weakref.finalize(self, _free, context, self.address).atexit = False

    def write(self, data: bytes) -> None:
        """Fills the start of the buffer, and returns once any stream would see it."""
        if data:
            self._context.call_and_wait("cuMemcpyHtoDAsync_v2", self.address, data, len(data))

    def clear(self) -> None:
        self._context.call_and_wait("cuMemsetD8Async", self.address, 0, self.size)

    def read(self, size: int | None = None) -> bytes:
        data = ctypes.create_string_buffer(self.size if size is None else size)
        if len(data):
            self._context.call("cuMemcpyDtoH_v2", data, self.address, len(data))
        return data.raw


def _free(context: Context, address: int) -> None:
    # A failure means that the context, and so the memory, is already gone.
    with suppress(DriverError):
        context.call("cuMemFree_v2", address)


class Event:
    """The point that a stream's work has come to. The context must be current when one is made."""

    _handle: c_void_p | None = None

    def __init__(self, context: Context, stream: int, timed: bool = False) -> None:
        self._context = context
        self._spares = context.spare_events[timed]
        try:
            self._handle = self._spares.pop()
        except IndexError:
            self._handle = c_void_p(fetch("cuEventCreate", 0 if timed else _UNTIMED_EVENT))
        if status := context.driver.cuEventRecord(self._handle, c_void_p(stream)):
            raise failure(status, "failed in cuEventRecord")

    def __del__(self) -> None:
        # Every launch on a side stream needs an event, so their handles are reused.
        if self._handle:
            self._spares.append(self._handle)

    def reached(self) -> bool:
        # While any stream is being captured, a query in the default mode would spoil the capture.
        driver, mode = self._context.driver, byref(c_int(_RELAXED_CAPTURE))
        driver.cuThreadExchangeStreamCaptureMode(mode)
        status = driver.cuEventQuery(self._handle)
        driver.cuThreadExchangeStreamCaptureMode(mode)
        return bool(status != _NOT_READY)

    def hold_back(self, stream: int) -> None:
        calling = call if self._context.is_current() else self._context.call
        calling("cuStreamWaitEvent", stream, self._handle, 0)

    def seconds_since(self, earlier: "Event") -> float:
        """Waits for this event. Both must be timed."""
        self._context.call("cuEventSynchronize", self._handle)
        return float(self._context.fetch("cuEventElapsedTime", earlier._handle, self._handle, kind=c_float)) / 1000
