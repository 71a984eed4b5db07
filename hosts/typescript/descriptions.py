"""A kernel as the data that drives a package's run-time library. `support/plan.d.ts` gives its shape."""

import re
from typing import Any

from msgspec import Struct, structs

from lanewise.core import ir
from lanewise.core.effects import Role
from lanewise.core.errors import PluginError
from lanewise.core.launch import formulas
from lanewise.core.launch.manifest import Manifest, unpacked
from lanewise.core.launch.plan import Dimension, Plan, ScalarParameter, TensorParameter
from lanewise.core.launch.views import HOST
from lanewise.core.ops import OPS
from lanewise.core.plugins.contract import Export
from lanewise.hosts import sites

COMPUTABLE = OPS.keys() - {"erf"}
"""What `support/formulas.js` can compute."""


def log_layout() -> dict[str, int]:
    return {_camel_case(name): value for name, value in sites.LAYOUT.items()}


def description(export: Export) -> dict[str, Any]:
    plan, (source, manifest) = export.kernel.plan, unpacked(export.artifacts)
    _require_one_dispatch(plan, manifest)
    places = {tensor.name: place for place, tensor in enumerate(plan.tensors)}

    def candidate(each: Dimension) -> dict[str, object]:
        return {"tensor": places[each.tensor], "dimension": each.index, "countsBlocks": each.counts_blocks}

    return {
        "name": plan.kernel,
        "parameters": [_parameter(each) for each in plan.parameters],
        "requirements": [_formula(each, plan) for each in plan.requirements],
        "grid": plan.grid and _formula(plan.grid, plan),
        "candidates": [None if axis is None else [*map(candidate, axis)] for axis in plan.candidates],
        "sameView": [{"tensors": [places[x.first], places[x.second]], "axes": x.axes} for x in plan.same_view],
        "cooperative": plan.cooperative,
        "block": plan.block,
        "team": plan.team,
        "needsWholeBlocks": plan.needs_whole_blocks,
        "entryPoint": manifest.function,
        "arguments": [
            {"origin": each.origin, "dtype": each.dtype, "position": each.position, "dimension": each.dimension}
            for each in manifest.arguments
            if not each.is_pointer
        ],
        "tile": manifest.tile,
        "threads": manifest.threads,
        "sharedBytes": manifest.shared_bytes,
        "mostAcross": manifest.most_across,
        "hasLog": manifest.has_log,
        "prints": manifest.prints,
        "reports": [*map(_plain, sites.reports_of(manifest))],
        "source": source.splitlines(),
    }


def _require_one_dispatch(plan: Plan, manifest: Manifest) -> None:
    if manifest.parts > 1 or manifest.phases > 1 or manifest.scratch_bytes or manifest.most_programs or manifest.order:
        raise PluginError(f"the host typescript runs one workgroup for each tile, and {plan.kernel} needs another way")


def _parameter(parameter: TensorParameter | ScalarParameter) -> dict[str, object]:
    if isinstance(parameter, ScalarParameter):
        return {"type": "scalar", "name": parameter.name, "dtype": parameter.var.dtype}
    if parameter.device not in (None, HOST.kind):
        problem = f"the type of `{parameter.name}` puts it on {parameter.device}, which WebGPU cannot reach"
        raise PluginError(f"{problem}; take `device` out of its entry in lanewise.toml")
    return {
        "type": "tensor",
        "name": parameter.name,
        "dtype": parameter.dtype,
        "dimensions": parameter.dimensions,
        "isWritten": parameter.role is not Role.INPUT,
        "contiguous": parameter.contiguous,
    }


def _formula(formula: ir.Formula, plan: Plan) -> object:
    flat = formulas.flattened(formula, plan)
    formulas.require_operations(flat, COMPUTABLE, "typescript")
    return _plain(flat)


def _plain(value: object) -> object:
    """Records become objects, with their tag as `type` and their fields in camel case."""
    if isinstance(value, tuple):
        return [*map(_plain, value)]
    if not isinstance(value, Struct):
        return value
    tag = value.__struct_config__.tag
    fields = {_camel_case(name): _plain(each) for name, each in structs.asdict(value).items()}
    return ({"type": tag} if tag else {}) | fields


def _camel_case(name: str) -> str:
    return re.sub("_(.)", lambda found: found[1].upper(), name)
