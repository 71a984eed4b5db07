"""Which values may differ within a warp. Under a mask with none of them, a warp operation cannot diverge."""

import math
from collections import defaultdict
from collections.abc import Iterator

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.graphs import reachable
from lanewise.core.ir import Const, Operand, Var
from lanewise.core.lift import form
from lanewise.core.lift.affine import Affine, AffineForms
from lanewise.core.lift.form import THREADS, Effect, Meet, Program
from lanewise.core.lift.varies import flows


def varying_in_warps(program: Program) -> set[Operand]:
    steps, definitions = list(form.walk(program.body)), form.definitions(program.body)
    positions = {form.axis_of(step): step.result for step in steps if isinstance(step, ir.Position)}
    affine, numberings = AffineForms(definitions), list(_numberings(program.kernel, positions))
    lengths = form.thread_lengths(program.kernel)
    in_memory = {array.name for array in (*program.kernel.tensors, *program.kernel.shared)}

    origins: list[Operand] = [
        positions[axis] for axis in THREADS & positions.keys() if math.prod(lengths[:axis]) % ir.WARP
    ]
    feeds: dict[Operand, list[Var]] = defaultdict(list)
    for step in steps:
        match step:
            case ir.Apply(operands=(number, Const())) if _splits_at_warps(step) and affine.of(number) in numberings:
                pass
            case Meet(statement=ir.Combine(scan=False)):
                pass
            case Meet(statement=ir.Combine(result)) | Effect(statement=ir.Atomic(result)):
                origins.append(result)
            case Effect(statement=ir.Load() as load) if load.array not in in_memory:
                origins.append(load.result)
            case _:
                for result, sources in flows(step):
                    for source in sources:
                        feeds[source].append(result)

    return reachable(origins, feeds.__getitem__)


def _numberings(kernel: ir.Kernel, positions: dict[int | None, Var]) -> Iterator[Affine]:
    """The integers that are never negative, and count up through each warp from a multiple of its size."""
    lengths = form.thread_lengths(kernel)
    strides = {axis: math.prod(lengths[:axis]) for axis in THREADS if lengths[axis] > 1}
    if strides.keys() <= positions.keys():
        yield Affine({positions[axis]: stride for axis, stride in strides.items()})
    if lengths == kernel.team and lengths[0] % ir.WARP == 0 and 0 in positions:
        yield Affine({positions[0]: 1})
        if ir.GRID_AXES in positions:
            yield Affine({positions[0]: 1, positions[ir.GRID_AXES]: lengths[0]})


def _splits_at_warps(step: ir.Apply) -> bool:
    """Whether an operation with a constant gives one result for each aligned run of a warp's length."""
    match step:
        case ir.Apply(op="trunc_div" | "floor_div" | "lt" | "ge", operands=(_, Const() as limit)):
            return limit.dtype is DType.INT32 and limit.value % ir.WARP == 0
        case ir.Apply(op="shr", operands=(_, Const() as count)):
            return 1 << int(count.value) % count.dtype.bits >= ir.WARP
    return False
