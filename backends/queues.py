"""What connections to devices with one queue share: buffers, the log, and a launch's arguments."""

import atexit
import os
import struct
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import count
from typing import ClassVar, Generic, ParamSpec, TypeVar
from weakref import WeakValueDictionary

from lanewise.backends.device_log import Log, report_unseen_fault
from lanewise.core import ir
from lanewise.core.errors import Error, KernelFault, LaunchError
from lanewise.core.launch import log
from lanewise.core.launch.manifest import Manifest, manifest_of
from lanewise.core.launch.views import Geometry
from lanewise.core.plugins.contract import HANDLE_STEP, Artifacts, Executable, Launcher, QueueBuffer
from lanewise.core.sizes import rounded_up

Native = TypeVar("Native")
P = ParamSpec("P")
T = TypeVar("T")

WORD_BYTES = 4
"""Kernels reach narrow elements through whole words."""

Dispatch = Callable[[ir.Triple, Sequence[Native], Sequence[float]], None]
"""Queues a kernel, given its blocks, the buffers of its pointer arguments, and the values of the others."""

_WIDEST_ELEMENT = 8  # WebGPU binds no buffer that is too small for one
_MOST_BACKLOG = 256 << 20  # the bytes that queued work may hold before the host waits for it
_COMMAND_BYTES = 64 << 10  # what any launch or copy counts for, beside its data

_numbers = count(1)


class DeviceError(Error):
    """The device's driver refused a call."""


class Buffer(Generic[Native]):
    def __init__(self, queue: "Queue[Native]", native: Native) -> None:
        self._queue = queue
        self.native = native
        self.address = next(_numbers) * HANDLE_STEP

    def write(self, data: memoryview | bytes) -> None:
        if data:
            with (queue := self._queue).lock:
                queue.add_backlog(len(data))
                queue.call(queue.write, self.native, memoryview(data))

    def read(self, size: int) -> bytes:
        data = bytearray(size)
        self._queue.call(self._queue.read, [(self.native, memoryview(data))])
        return bytes(data)


class Queue(ABC, Generic[Native]):
    """A `QueueConnection`, but for the calls to its library, whose buffers are `Native`.

    Those calls are made by one thread at a time. `failures` are the library's exceptions, and `most_bytes` is the
    size of the largest buffer. The library must keep a buffer that is dropped until the work queued on it has ended.
    """

    failures: ClassVar[tuple[type[Exception], ...]] = ()

    def __init__(self, most_bytes: int) -> None:
        self.lock = threading.RLock()
        self._most_bytes = most_bytes
        self._buffers: WeakValueDictionary[int, Buffer[Native]] = WeakValueDictionary()
        self._log: tuple[Log, Native] | None = None
        self._process = os.getpid()
        self._backlog = 0
        self._logger: int | None = None  # the one thread whose launches may have written to the log
        self._faults: dict[int | None, KernelFault] = {}  # of each thread, the first that has not been raised
        atexit.register(report_unseen_fault, self._finish)

    @abstractmethod
    def model(self) -> str: ...

    @abstractmethod
    def create(self, size: int, data: memoryview) -> Native:
        """A buffer of `size` bytes that starts with `data`, which may be a few bytes shorter, and so empty."""

    @abstractmethod
    def write(self, buffer: Native, data: memoryview) -> None:
        """Fills its start, after the queued work. The data may change once this returns."""

    @abstractmethod
    def read(self, copies: Sequence[tuple[Native, memoryview]]) -> None:
        """Waits for all queued work, and fills each view, if there are any, from the start of its buffer."""

    @abstractmethod
    def compile(self, code: bytes, manifest: Manifest) -> Dispatch[Native]:
        """Raises a `LaunchError` if the kernel needs more than the device has."""

    def call(self, work: Callable[P, T], *arguments: P.args, **named: P.kwargs) -> T:
        # The driver's threads were left behind, so the call would hang.
        if os.getpid() != self._process:
            raise LaunchError("a forked process cannot use the device that its parent opened; spawn it instead")
        try:
            with self.lock:
                return work(*arguments, **named)
        except self.failures as error:
            reason = str(error).strip() or type(error).__name__
            raise DeviceError(f"the driver of {self.model()} failed: {reason}") from error

    def require(self, needed: int, most: int, what: str) -> None:
        if needed > most:
            raise LaunchError(f"the kernel needs {needed:,} {what}, but {self.model()} allows {most:,}")

    def why_too_large(self, elements: int, itemsize: int) -> str | None:
        if rounded_up(size := elements * itemsize, WORD_BYTES) > self._most_bytes:
            return f"takes {size:,} bytes, but a buffer on {self.model()} holds at most {self._most_bytes:,}"
        return None

    def upload(self, data: memoryview | bytes) -> Buffer[Native]:
        size = rounded_up(len(data) or _WIDEST_ELEMENT, WORD_BYTES)
        return self.enrol(self.call(self.create, size, memoryview(data)), size)

    def enrol(self, native: Native, size: int) -> Buffer[Native]:
        self.add_backlog(size)
        buffer = Buffer(self, native)
        self._buffers[buffer.address] = buffer
        return buffer

    def add_backlog(self, size: int = 0) -> None:
        """A host that runs ahead of the device would otherwise fill all memory with what waits in the queue."""
        with self.lock:
            if self._backlog > _MOST_BACKLOG:
                self.call(self.read, ())
                self._backlog = 0
            self._backlog += _COMMAND_BYTES + size

    def native(self, address: int) -> Native:
        return self._buffers[address].native

    def download(self, copies: Sequence[tuple[QueueBuffer, memoryview]]) -> None:
        with self.lock:
            self.download_own(copies)
            if self._faults:
                raise self._faults.pop(next(iter(self._faults)))

    def download_own(self, copies: Sequence[tuple[QueueBuffer, memoryview]]) -> None:
        """Raises only a fault of this thread's launches."""
        reads = [(self.native(buffer.address), view) for buffer, view in copies if view]
        with self.lock:
            self._collect(reads)
            if threading.get_ident() in self._faults:
                raise self._faults.pop(threading.get_ident())

    def _collect(self, reads: Sequence[tuple[Native, memoryview]]) -> None:
        """Waits and prints. A fault is kept for `download`, so that it cannot come before its launch's outputs."""
        counters = bytearray(log.WORD_BYTES * log.SPARE)
        if self._log and self._logger:
            reads = [*reads, (self._log[1], memoryview(counters))]  # with the rest, which saves a second wait
        if reads or self._backlog:  # `synchronize` comes to every open device, and even an idle one is slow to answer
            self.call(self.read, reads)
        logger, self._logger, self._backlog = self._logger, None, 0
        try:
            if self._log and any(counters):
                self._log[0].drain()
            elif self._log:
                self._log[0].forget_dropped()
        except KernelFault as fault:
            self._faults.setdefault(logger, fault.with_traceback(None))

    def synchronize(self) -> None:
        self.download(())

    def load(self, artifacts: Artifacts) -> Executable:
        code, manifest = artifacts.modules[0].content, manifest_of(artifacts)
        return self._executable(self.call(self.compile, code, manifest), manifest)

    def _executable(self, dispatch: Dispatch[Native], manifest: Manifest) -> Executable:
        logs, logging = [], {}
        if manifest.has_log:
            shared, native = self._opened_log()
            with self.lock:
                logs, logging = [native], shared.arguments_for(manifest.sites, manifest.thread_rank)
        prints = manifest.prints
        settled = [each for each in manifest.arguments if not each.is_pointer and each.origin != "scalar"]

        def launcher(geometry: Geometry) -> Launcher:
            blocks = manifest.blocks(geometry.grid)
            fixed = [logging.get(each.origin) or each.fixed_value(geometry) for each in settled]

            def launch(addresses: Sequence[int], scalars: Sequence[float], stream: int) -> None:
                with self.lock:
                    if logging and self._logger != (thread := threading.get_ident()):
                        if self._logger:
                            self._collect(())
                        self._logger = thread
                    self.add_backlog()
                    self.call(dispatch, blocks, [*map(self.native, addresses), *logs], (*scalars, *fixed))
                    if prints:
                        self._collect(())

            return launch

        return launcher

    def _opened_log(self) -> tuple[Log, Native]:
        with self.lock:
            if self._log is None:
                buffer = self.upload(bytes(log.BYTES))
                self._log = Log(buffer), buffer.native
            return self._log

    def _finish(self) -> None:
        """A driver may crash if the process ends under its work."""
        if self._backlog or self._faults:
            self.synchronize()


def slots_of(manifest: Manifest) -> struct.Struct:
    """Packs the values that a `Dispatch` is given."""
    return struct.Struct("<" + "".join(each.slot_format for each in manifest.arguments if not each.is_pointer))
