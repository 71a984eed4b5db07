"""Compiles generated source with Triton, ahead of time: this needs no GPU and no framework."""

import hashlib
import linecache
import re
from typing import Any

import msgspec
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend

from lanewise.backends.manifest import Manifest
from lanewise.backends.nvidia.connection import Binary
from lanewise.backends.triton.spelling import signature_name
from lanewise.core.errors import PluginError
from lanewise.core.ir import WARP
from lanewise.core.launch.specialisation import ROUND, rounded_up
from lanewise.core.plugins.contract import Artifacts

# Triton gives every kernel pointers to scratch memory and to a profiler's; ours ask for neither.
_SCRATCH_ARGUMENTS = 2

_PACKED_INTEGERS = re.compile(r"\b(add|min|max)\.([su]16)x2\s+([^,]+),([^,]+),([^;]+);")
_BY_HALVES = (
    r"{ .reg .b16 a, b, c, d; mov.b32 {a, b}, \4; mov.b32 {c, d}, \5; "
    r"\1.\2 a, a, c; \1.\2 b, b, d; mov.b32 \3, {a, b}; }"
)


def unpack(artifacts: Artifacts) -> tuple[str, Manifest]:
    source, manifest = artifacts.modules
    return source.content.decode(), msgspec.json.decode(manifest.content, type=Manifest)


def execute(source: str) -> dict[str, Any]:
    """The names that a generated module defines."""
    file = f"<lanewise-{hashlib.sha256(source.encode()).hexdigest()[:16]}>"
    # Triton reads a function's source back, and finds it here when there is no file.
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    names: dict[str, Any] = {"__name__": "lanewise_generated"}
    exec(compile(source, file, "exec"), names)
    return names


def _options(target: Any, manifest: Manifest) -> dict[str, Any]:
    return {
        "num_warps": manifest.warps,
        "num_stages": manifest.stages,
        "enable_fp_fusion": manifest.fuses,
        "sanitize_overflow": False,
        **({"enable_reflect_ftz": False} if target.backend == "cuda" else {"allow_flush_denorm": False}),
    }


def compile_for(target: Any, source: str, manifest: Manifest) -> Any:
    arguments = manifest.arguments
    signature = {each.name: "*" * each.is_pointer + signature_name(each.dtype) for each in arguments}
    hints = {(place,): [["tt.divisibility", ROUND]] for place, each in enumerate(arguments) if each.round}
    options = _options(target, manifest)
    try:
        return triton.compile(ASTSource(execute(source)[manifest.function], signature, {}, hints), target, options)
    except Exception as error:
        raise PluginError(
            f"Triton {triton.__version__} failed on {manifest.function}; a newer one may not: {error}"
        ) from error


def _image(target: Any, built: Any, manifest: Manifest) -> bytes:
    """ptxas 12.8 and 12.9 can drop an operand of arithmetic on a pair of 16-bit integers, so each half goes alone.

    LLVM makes such pairs out of indices that it knows to be small.
    """
    ptx, rewritten = _PACKED_INTEGERS.subn(_BY_HALVES, built.asm["ptx"])
    if not rewritten:
        return bytes(built.asm["cubin"])
    backend = make_backend(target)
    return bytes(backend.make_cubin(ptx, {}, backend.parse_options(_options(target, manifest)), target.arch))


def build_for_nvidia(artifacts: Artifacts, capability: int, shared_limit: int) -> Binary:
    source, manifest = unpack(artifacts)
    target = GPUTarget("cuda", capability, WARP)
    for stages in range(manifest.stages, 0, -1):
        built = compile_for(target, source, msgspec.structs.replace(manifest, stages=stages))
        # What the kernel keeps at the end of this memory must be aligned.
        shared = rounded_up(built.metadata.shared, ROUND) + manifest.extra_shared_bytes
        if shared <= shared_limit:
            return Binary(_image(target, built, manifest), manifest, shared, _SCRATCH_ARGUMENTS)
    raise PluginError(f"{manifest.function} needs {shared} bytes of shared memory; the GPU has {shared_limit}")
