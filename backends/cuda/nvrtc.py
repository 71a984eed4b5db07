"""Compiles CUDA C++ with NVRTC, which needs no GPU. The prototypes are those of nvrtc.h."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache, partial
from pathlib import Path
from typing import Any

from lanewise.backends.nvidia.launching import Binary
from lanewise.backends.nvidia.threads import require_fit
from lanewise.backends.nvidia.wheels import installed
from lanewise.core.errors import PluginError
from lanewise.core.launch.manifest import unpacked
from lanewise.core.plugins.contract import Artifacts
from lanewise.core.plugins.stamps import stamp


def location() -> Path | None:
    return installed("lib/libnvrtc.so.*")


def identify() -> str | None:
    return stamp([str(location())])


@cache
def _library() -> Any:
    path = location()
    assert path is not None
    # NVRTC opens this by its name alone, which finds one that is already loaded.
    for builtins in path.parent.glob("libnvrtc-builtins.so.*"):
        ctypes.CDLL(os.fspath(builtins))
    return ctypes.CDLL(os.fspath(path))


def architectures() -> list[int]:
    """The compute capabilities that this NVRTC compiles for, such as 90."""
    _library().nvrtcGetNumSupportedArchs(byref(count := c_int()))
    _library().nvrtcGetSupportedArchs(found := (c_int * count.value)())
    return sorted(found)


def compiled(artifacts: Artifacts, architecture: int, *, virtual: bool = False) -> bytes:
    """Machine code, or for a `virtual` architecture the PTX that a driver compiles for any later one."""
    ptx, machine_code = _outputs(artifacts, architecture, virtual=virtual)
    return ptx if virtual else machine_code


def _outputs(artifacts: Artifacts, architecture: int, *, virtual: bool = False) -> tuple[bytes, bytes]:
    """The PTX, and the machine code that was made from it, which for a `virtual` architecture is empty."""
    library, (source, manifest), program = _library(), unpacked(artifacts), c_void_p()

    def output(kind: str) -> bytes:
        getattr(library, f"nvrtcGet{kind}Size")(program, byref(size := c_size_t()))
        getattr(library, f"nvrtcGet{kind}")(program, buffer := ctypes.create_string_buffer(size.value))
        return buffer.raw

    options = [
        f"--gpu-architecture={'compute' if virtual else 'sm'}_{architecture}",
        f"--fmad={'true' if manifest.fuses else 'false'}",
    ]
    status = library.nvrtcCreateProgram(byref(program), source.encode(), b"kernel.cu", 0, None, None)
    try:
        given = (c_char_p * len(options))(*map(str.encode, options))
        if status or library.nvrtcCompileProgram(program, len(options), given):
            reason = output("ProgramLog").rstrip(b"\0").decode(errors="replace")
            raise PluginError(f"NVRTC failed on {manifest.function}: {reason}")
        return output("PTX"), b"" if virtual else output("CUBIN")
    finally:
        library.nvrtcDestroyProgram(byref(program))


def build(artifacts: Artifacts, capability: int, shared_limit: int) -> Binary:
    manifest, known = unpacked(artifacts)[1], architectures()
    require_fit(manifest, capability, shared_limit, least_capability=known[0])
    nearest = max(each for each in known if each <= capability)
    return Binary(compiled(artifacts, nearest, virtual=nearest != capability), manifest, manifest.shared_bytes, 0)


def images(artifacts: Artifacts) -> list[bytes]:
    """Machine code runs on the later GPUs of its own generation, so there is some for the first of each."""
    firsts = list({each // 10: each for each in reversed(architectures())}.values())
    with ThreadPoolExecutor() as pool:
        ptx, machine_code = zip(*pool.map(partial(_outputs, artifacts), firsts), strict=True)
    return [*machine_code, ptx[0]]
