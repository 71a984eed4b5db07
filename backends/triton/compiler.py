"""Compiles generated source with Triton, ahead of time: this needs no GPU and no framework."""

import hashlib
import linecache
from typing import Any

import msgspec
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from lanewise.backends.manifest import Manifest
from lanewise.backends.nvidia.connection import Binary
from lanewise.backends.triton.spelling import signature_name
from lanewise.core.errors import PluginError
from lanewise.core.ir import WARP
from lanewise.core.launch.specialisation import ROUND
from lanewise.core.plugins.contract import Artifacts

# Triton gives every kernel pointers to scratch memory and to a profiler's; ours ask for neither.
_SCRATCH_ARGUMENTS = 2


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


def compile_for(target: Any, source: str, manifest: Manifest) -> Any:
    arguments = manifest.arguments
    signature = {each.name: "*" * each.is_pointer + signature_name(each.dtype) for each in arguments}
    hints = {(place,): [["tt.divisibility", ROUND]] for place, each in enumerate(arguments) if each.round}
    options = {
        "num_warps": manifest.warps,
        "num_stages": manifest.stages,
        "enable_fp_fusion": manifest.fuses,
        "sanitize_overflow": False,
        **({"enable_reflect_ftz": False} if target.backend == "cuda" else {"allow_flush_denorm": False}),
    }
    try:
        return triton.compile(ASTSource(execute(source)[manifest.function], signature, {}, hints), target, options)
    except Exception as error:
        raise PluginError(
            f"Triton {triton.__version__} failed on {manifest.function}; a newer one may not: {error}"
        ) from error


def build_for_nvidia(artifacts: Artifacts, capability: int, shared_limit: int) -> Binary:
    source, manifest = unpack(artifacts)
    for stages in range(manifest.stages, 0, -1):
        built = compile_for(
            GPUTarget("cuda", capability, WARP), source, msgspec.structs.replace(manifest, stages=stages)
        )
        # What the kernel keeps at the end of this memory must be aligned.
        shared = -(-built.metadata.shared // ROUND) * ROUND + manifest.extra_shared_bytes
        if shared <= shared_limit:
            return Binary(built.asm["cubin"], manifest, shared, _SCRATCH_ARGUMENTS)
    raise PluginError(f"{manifest.function} needs {shared} bytes of shared memory; the GPU has {shared_limit}")
