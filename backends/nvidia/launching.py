"""A loaded kernel, and the shortest way from its arguments to the driver's launch call."""

from __future__ import annotations

import ctypes
import struct
import threading
import weakref
from collections.abc import Mapping, Sequence
from ctypes import byref, c_void_p
from functools import partial

from msgspec import Struct

from lanewise.backends.nvidia.driver import Context, failure
from lanewise.backends.nvidia.scratch import Scratch
from lanewise.core.launch.manifest import Manifest
from lanewise.core.launch.views import Geometry
from lanewise.core.plugins.contract import Launcher

# A launch is described by one block of memory: a CUlaunchConfig, and then a slot for each argument.
_SIZES = struct.Struct("=7I4x")  # of the grid, of a block, and of shared memory
_STREAM = "=Q16x"  # and no attributes
_FIRST_SLOT = _SIZES.size + struct.calcsize(_STREAM)
_SLOT = struct.Struct("=Q")


class Binary(Struct, frozen=True):
    """After the manifest's arguments, the kernel takes `null_arguments` pointers that it does not use."""

    image: bytes
    manifest: Manifest
    shared_bytes: int
    null_arguments: int


class Module:
    """A binary on the device. `logging` has the values of its "log" and "token" arguments, if it has them."""

    def __init__(self, context: Context, binary: Binary, logging: Mapping[str, int]) -> None:
        self.binary = binary
        self.logging = logging
        self.function = context.load_function(binary.image, binary.manifest.function, binary.shared_bytes, self)


class Outliving:
    """The modules that must outlive their `Function`s.

    Those `dropped` may still be running. Those `captured` stay for good, since a graph may launch them at any time.
    """

    def __init__(self) -> None:
        self.dropped: set[Module] = set()
        self.captured: set[Module] = set()


class Function:
    """An `Executable`. A kernel that uses the log or scratch is launched under `lock`."""

    def __init__(
        self, context: Context, module: Module, outliving: Outliving, scratch: Scratch, lock: threading.RLock
    ) -> None:
        self._context = context
        self._module = module
        self._binary, self._logging, self._handle = module.binary, module.logging, module.function
        self._outliving = outliving
        self._scratch = scratch
        self._lock = lock
        weakref.finalize(self, outliving.dropped.add, module).atexit = False

    def __call__(self, geometry: Geometry) -> Launcher:
        manifest = self._binary.manifest
        programs, blocks = manifest.programs(geometry.grid), manifest.blocks(geometry.grid)
        count = len(manifest.arguments) + self._binary.null_arguments
        offsets = range(_FIRST_SLOT, _FIRST_SLOT + _SLOT.size * count, _SLOT.size)
        memory = ctypes.create_string_buffer(offsets.stop)
        _SIZES.pack_into(memory, 0, *blocks, manifest.threads, 1, 1, self._binary.shared_bytes)
        varying, phasing = _STREAM, {}
        for argument, offset in zip(manifest.arguments, offsets, strict=False):
            if argument.origin in ("tensor", "scalar"):
                varying += argument.slot_format
            elif argument.origin in ("scratch", "phase"):
                phasing[offset] = argument.origin
            else:
                value = self._logging.get(argument.origin) or argument.fixed_value(geometry)
                struct.pack_into(f"={argument.slot_format}", memory, offset, value)

        # With no prototype and arguments that need no conversion, a call costs a fraction of what it otherwise would.
        context = self._context
        slots = (c_void_p * count)(*(ctypes.addressof(memory) + offset for offset in offsets))
        start = partial(
            context.driver.cuLaunchKernelEx, byref(memory), c_void_p.from_param(self._handle), byref(slots), None
        )
        pack, after_sizes = struct.Struct(varying).pack_into, _SIZES.size
        is_phased = bool(phasing) or manifest.phases > 1
        # Threads share the slots. A launch in phases holds the lock throughout.
        lock = self._lock if self._logging or is_phased else threading.RLock()
        acquire, release = lock.acquire, lock.release

        # The driver refuses a launch in the wrong context, so the context is asked for only once that has been seen.
        doubts_context = not context.is_current()

        def launch(addresses: Sequence[int], scalars: Sequence[float], stream: int) -> None:
            nonlocal doubts_context
            try:  # costs half as much as `with`
                acquire()
                pack(memory, after_sizes, stream, *addresses, *scalars)
                if doubts_context or start():
                    doubts_context = True
                    if status := start() if context.is_current() else context.run(start):
                        raise failure(status, f"could not launch {manifest.function}")
                if stream and context.is_recording(stream):
                    self._outliving.captured.add(self._module)
            finally:
                release()

        def launch_in_phases(addresses: Sequence[int], scalars: Sequence[float], stream: int) -> None:
            with lock:
                scratch = self._scratch.take(manifest.scratch_bytes * programs, stream)
                try:
                    for phase in range(manifest.phases):
                        for offset, origin in phasing.items():
                            _SLOT.pack_into(memory, offset, phase if origin == "phase" else scratch)
                        launch(addresses, scalars, stream)
                finally:
                    self._scratch.give_back(scratch, stream)

        return launch_in_phases if is_phased else launch
