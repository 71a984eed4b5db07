"""A connection to one NVIDIA GPU: loads binaries, launches them, and reads what they logged."""

import atexit
import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from weakref import WeakValueDictionary

import msgspec

from lanewise.backends.device_log import Log, report_unseen_fault
from lanewise.backends.nvidia.driver import OUT_OF_MEMORY, Attribute, Buffer, Context, DriverError, Event
from lanewise.backends.nvidia.launching import Binary, Function, Module, Outliving
from lanewise.backends.nvidia.scratch import Scratch
from lanewise.core.errors import LaunchError
from lanewise.core.launch.log import BYTES
from lanewise.core.launch.manifest import Manifest
from lanewise.core.launch.views import Device, Geometry
from lanewise.core.plugins.contract import Artifacts, Executable, Launcher

Builder = Callable[[Artifacts, int, int], Binary]
"""Compiles artifacts for a compute capability, such as 90, within some bytes of shared memory."""

Identifier = Callable[[], str | None]
"""Tells apart all the installations and settings of a builder that might give different binaries, if it can."""


class _Loader:
    """The kernels that share a log and scratch memory."""

    def __init__(self, context: Context, outliving: Outliving) -> None:
        self._context = context
        self._outliving = outliving
        self._modules: WeakValueDictionary[bytes, Module] = WeakValueDictionary()
        self._scratch = Scratch(context)
        self.log: Log | None = None
        # Kernels that write the log are launched under this lock, so that none is running while the log is read.
        self.lock = threading.RLock()

    def load(self, binary: bytes) -> tuple[Function, Manifest]:
        """A program that never synchronizes unloads nothing, so a kernel that it defines again shares its module."""
        if (module := self._modules.get(binary)) is None:
            module = self._modules[binary] = self._module(msgspec.msgpack.decode(binary, type=Binary))
        return Function(self._context, module, self._outliving, self._scratch, self.lock), module.binary.manifest

    def _module(self, decoded: Binary) -> Module:
        manifest, logging = decoded.manifest, {}
        if manifest.has_log:
            with self.lock:
                if self.log is None:
                    memory = Buffer(self._context, BYTES)
                    memory.clear()
                    self.log = Log(memory)
                logging = self.log.arguments_for(manifest.sites, manifest.thread_rank)
        return Module(self._context, decoded, logging)


class NvidiaConnection:
    def __init__(self, device: Device, build: Builder, identify: Identifier = lambda: None) -> None:
        self._context = context = Context(device)
        self._build = build
        self._identify = identify
        self._outliving = Outliving()
        self._loader = _Loader(context, self._outliving)
        capability = 10 * context.attribute(Attribute.CAPABILITY_MAJOR) + context.attribute(Attribute.CAPABILITY_MINOR)
        self._target = capability, context.attribute(Attribute.MAX_SHARED_BYTES)
        atexit.register(report_unseen_fault, self._finish)

    def load(self, artifacts: Artifacts) -> Executable:
        return self.load_binary(self.build(artifacts))

    def toolchain(self) -> str | None:
        builder = self._identify()
        return builder and f"{builder} {self._target}"

    def build(self, artifacts: Artifacts) -> bytes:
        return msgspec.msgpack.encode(self._build(artifacts, *self._target))

    def load_binary(self, binary: bytes) -> Executable:
        function, manifest = self._loader.load(binary)

        def printing(geometry: Geometry) -> Launcher:
            launch = function(geometry)

            def launch_and_print(addresses: Sequence[int], scalars: Sequence[float], stream: int) -> None:
                launch(addresses, scalars, stream)
                if not self.is_recording(stream):
                    self.synchronize()

            return launch_and_print

        return printing if manifest.prints else function

    def synchronize(self) -> None:
        """Also unloads the kernels that were dropped before it began to wait."""
        dropped = self._outliving.dropped
        with self._loader.lock:
            ending = [dropped.pop() for _ in range(len(dropped))]
        try:
            self._context.call("cuCtxSynchronize")
        except BaseException:
            dropped.update(ending)
            raise
        ending.clear()
        if log := self._loader.log:
            with self._loader.lock:
                self._context.call("cuCtxSynchronize")
                log.drain()

    def upload(self, data: bytes) -> Buffer:
        buffer = Buffer(self._context, len(data))
        buffer.write(data)
        return buffer

    def mark(self, stream: int) -> Event | None:
        context = self._context
        if not context.is_current():
            return context.run(self.mark, stream)
        return None if context.is_capturing(stream) else Event(context, stream)

    def is_recording(self, stream: int) -> bool:
        return self._context.is_recording(stream)

    def device_of(self, address: int) -> Device:
        try:
            return Device("cuda", self._context.device_holding(address))
        except DriverError as error:
            raise LaunchError(f"the address {address:#x} is not in any GPU's memory") from error

    def model(self) -> str:
        return self._context.model()

    def rehearse(self, stream: int) -> "NvidiaRehearsal":
        return NvidiaRehearsal(self._context, stream, self._outliving)

    def _finish(self) -> None:
        if self._loader.log:
            self.synchronize()


class NvidiaRehearsal:
    """Its kernels write to a log of their own, which nobody reads."""

    def __init__(self, context: Context, stream: int, outliving: Outliving) -> None:
        self._context = context
        self._stream = stream
        self._loader = _Loader(context, outliving)

    @cached_property
    def _filler(self) -> Buffer | None:
        return self.allocate(2 * self._context.attribute(Attribute.L2_CACHE_BYTES))

    def load_binary(self, binary: bytes) -> Executable:
        return self._loader.load(binary)[0]

    def allocate(self, size: int) -> Buffer | None:
        try:
            return Buffer(self._context, size)
        except DriverError as error:
            if error.status != OUT_OF_MEMORY:
                raise
            return None

    def copy(self, target: int, source: int, size: int) -> None:
        self._context.call("cuMemcpyDtoDAsync_v2", target, source, size, self._stream)

    def seconds(self, work: Callable[[], None]) -> float:
        # This empties the cache, and keeps the device busy until the work is queued, so that only the work is timed.
        if self._filler:
            for _ in range(2):
                self._context.call("cuMemsetD8Async", self._filler.address, 0, self._filler.size, self._stream)
        start = self._now()
        work()
        return self._now().seconds_since(start)

    def _now(self) -> Event:
        return self._context.run(lambda: Event(self._context, self._stream, timed=True))
