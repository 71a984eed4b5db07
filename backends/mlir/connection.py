"""Runs kernels in this process, on the host's tensors in place."""

import ctypes
import math
import os
import struct
import threading
from collections.abc import Sequence
from functools import cached_property

import msgspec

from lanewise.backends.device_log import Log
from lanewise.backends.mlir import native, passes, tools
from lanewise.backends.mlir.cores import Blocks
from lanewise.core.errors import PluginError
from lanewise.core.launch import log
from lanewise.core.launch.manifest import Manifest
from lanewise.core.launch.views import Geometry
from lanewise.core.plugins.contract import Artifacts, Executable, Launcher
from lanewise.core.plugins.stamps import stamp
from lanewise.core.sizes import divided_up


class _HostMemory:
    def __init__(self, size: int) -> None:
        self._bytes = ctypes.create_string_buffer(size)
        self.address = ctypes.addressof(self._bytes)

    def read(self, size: int) -> bytes:
        return ctypes.string_at(self.address, size)

    def write(self, data: bytes) -> None:
        ctypes.memmove(self.address, data, len(data))


class MlirConnection:
    def __init__(self) -> None:
        self._processor = native.processor()
        # Launches take turns if they write the log, or if they update tensors with plain reads and writes.
        self._lock = threading.RLock()
        if hasattr(os, "register_at_fork"):
            # A child would otherwise inherit a turn that never ends, and what that launch had logged.
            release = self._lock.release
            os.register_at_fork(before=self._lock.acquire, after_in_parent=release, after_in_child=release)

    @cached_property
    def _log(self) -> Log:
        return Log(_HostMemory(log.BYTES))

    def model(self) -> str:
        return f"this machine's CPU ({self._processor[0]})"

    def synchronize(self) -> None:
        """Each launch has ended, and raised its fault, by the time that it returns."""

    def toolchain(self) -> str | None:
        files = stamp([*tools.locations(), native.library()])
        return files and f"{files} {self._processor}"

    def load(self, artifacts: Artifacts) -> Executable:
        return self.load_binary(self.build(artifacts))

    def build(self, artifacts: Artifacts) -> bytes:
        if passes.is_for_gpu(artifacts):
            raise PluginError(
                'the mlir backend only prints code for target="gpu", through `lanewise ir` and `lanewise build`: '
                "leave the option out to run on the CPU, or choose a backend for GPUs"
            )
        program = passes.compiled(artifacts)
        return msgspec.msgpack.encode((native.object_code(program.text), program.manifest))

    def load_binary(self, binary: bytes) -> Executable:
        image, manifest = msgspec.msgpack.decode(binary, type=tuple[bytes, Manifest])
        function, logging = native.linked(image), {}
        if manifest.has_log:
            with self._lock:
                logging = self._log.arguments_for(manifest.sites, manifest.thread_rank)
        is_serial = manifest.most_programs == 1
        given = [each for each in manifest.arguments if each.origin in ("tensor", "scalar")]
        settled = manifest.arguments[len(given) :]
        pack = struct.Struct("=" + "".join(each.slot_format for each in given)).pack
        pack_settled = struct.Struct("=" + "".join(each.slot_format for each in settled)).pack

        def launcher(geometry: Geometry) -> Launcher:
            fixed = pack_settled(*(logging.get(each.origin) or each.fixed_value(geometry) for each in settled))
            counts = [divided_up(geometry.grid[axis], manifest.tile[axis]) for axis in manifest.order]
            run = Blocks(function, fixed, counts, math.prod(geometry.grid), is_serial=is_serial).run

            def launch(addresses: Sequence[int], scalars: Sequence[float], stream: int) -> None:
                run(pack(*addresses, *scalars))

            def launch_in_turn(addresses: Sequence[int], scalars: Sequence[float], stream: int) -> None:
                with self._lock:
                    try:
                        run(pack(*addresses, *scalars))
                    finally:
                        if logging:
                            self._log.drain()

            return launch_in_turn if logging or is_serial else launch

        return launcher
