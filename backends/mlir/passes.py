"""The backend's rows of the table of passes. Each imports its own work, so that a cached launch imports none of it."""

from __future__ import annotations

from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from lanewise.backends.extras import importing
from lanewise.backends.mlir import nvvm, tools
from lanewise.backends.mlir.operations import CPU, GPU
from lanewise.backends.simt.backend import Scheduled, freedom_of, likeliest
from lanewise.core.launch.manifest import Manifest, packed, unpacked
from lanewise.core.passes.targets import Request, TargetPass, first_module, outputs
from lanewise.core.plugins.contract import Artifacts

if TYPE_CHECKING:
    from lanewise.backends.simt.code import Module

REQUIREMENT = "llvmlite>=0.50"

_CPU_SUFFIX, _GPU_SUFFIX = ".mlir", ".gpu.mlir"

_TO_LLVM = (
    "convert-scf-to-cf",
    "convert-math-to-llvm",
    "convert-arith-to-llvm",
    "finalize-memref-to-llvm",
    "convert-func-to-llvm{use-bare-ptr-memref-call-conv}",
    "convert-cf-to-llvm",
    "reconcile-unrealized-casts",
)


class Planned(NamedTuple):
    """On a CPU, so many neighbouring threads of a free kernel go through its loops as one `strip`."""

    scheduled: Scheduled
    on_gpu: bool
    strip: int = 1


class Draft(NamedTuple):
    module: Module
    manifest: Manifest
    planned: Planned


class Program(NamedTuple):
    """What one step of the toolchain hands to the next."""

    text: str
    manifest: Manifest
    on_gpu: bool


def is_for_gpu(artifacts: Artifacts) -> bool:
    return artifacts.modules[0].suffix == _GPU_SUFFIX


def compiled(artifacts: Artifacts) -> Program:
    """Optimised LLVM IR for this machine, or PTX whose kernel takes the manifest's arguments."""
    *_, (_, last) = outputs(TOOLCHAIN, artifacts)
    program: Program = last
    return program


def _schedule(request: Request) -> Planned:
    if dict(request.specialisation.options)["target"] == "gpu":
        return Planned(likeliest(request, GPU, 1)[0], on_gpu=True)

    from lanewise.backends.mlir.planning import plan

    freedom = freedom_of(*request, CPU)
    schedule, strip = plan(freedom)
    return Planned(Scheduled(freedom, schedule), on_gpu=False, strip=strip)


def _schedule_text(planned: Planned) -> str:
    return str(planned.scheduled.schedule) + f" in strips of {planned.strip}" * (planned.strip > 1)


def _threads(planned: Planned) -> Draft:
    from lanewise.backends.simt.lowering import lower

    return Draft(*lower(*planned.scheduled), planned)


def _nest(draft: Draft) -> Draft:
    if draft.planned.on_gpu:
        return draft

    from lanewise.backends.mlir.nest import as_loops

    kernel = draft.planned.scheduled.freedom.program.kernel
    module, manifest = as_loops(draft.module, draft.manifest, draft.planned.strip, cooperative=kernel.cooperative)
    return draft._replace(module=module, manifest=manifest)


def _exits(draft: Draft) -> Draft:
    from lanewise.backends.mlir.exits import without_jumps

    return draft._replace(module=without_jumps(draft.module))


def _draft_text(draft: Draft) -> str:
    from lanewise.backends.simt.text import module_text

    return module_text(draft.module)


def _print(draft: Draft) -> Artifacts:
    from lanewise.backends.mlir.frames import print_module

    source, manifest = print_module(draft.module, draft.manifest, on_gpu=(on_gpu := draft.planned.on_gpu))
    return packed("mlir", _GPU_SUFFIX if on_gpu else _CPU_SUFFIX, source, manifest, REQUIREMENT)


def _convert(artifacts: Artifacts) -> Program:
    (source, manifest), on_gpu = unpacked(artifacts), is_for_gpu(artifacts)
    return Program(nvvm.converted(source) if on_gpu else tools.after_passes(source, _TO_LLVM), manifest, on_gpu)


def _translate(program: Program) -> Program:
    return program._replace(text=(nvvm.as_ptx if program.on_gpu else tools.as_llvm_ir)(program.text))


def _optimise(program: Program) -> Program:
    if program.on_gpu:
        return program

    with importing("llvmlite"):
        from lanewise.backends.mlir.native import optimised

    return program._replace(text=optimised(program.text, program.manifest))


LOWERING = (
    TargetPass("schedule", "chooses how the kernel's threads lie on the hardware's", _schedule, _schedule_text),
    TargetPass("threads", "spells out what one hardware thread does", _threads, _draft_text),
    TargetPass("nest", "for a CPU, makes loops of the blocks and threads, split at barriers", _nest, _draft_text),
    TargetPass("exits", "turns early exits into conditions, since scf has no jumps", _exits, _draft_text),
    TargetPass("print", "writes that in func or gpu, with scf, memref, arith and math", _print, first_module),
)

_TEXT = attrgetter("text")

TOOLCHAIN = (
    TargetPass("convert", "mlir-opt verifies it, and lowers it to the llvm and nvvm dialects", _convert, _TEXT),
    TargetPass("translate", "mlir-translate gives LLVM IR, or for a GPU mlir-opt gives PTX", _translate, _TEXT),
    TargetPass("optimise", "for a CPU, LLVM vectorises it for this machine", _optimise, _TEXT),
)
