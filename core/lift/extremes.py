"""Rewrites `if x > best: best = x`, and its like, as the `max` or `min` that lets a loop become a reduction."""

from collections import Counter
from dataclasses import replace

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ir import Const, Operand
from lanewise.core.lift import form
from lanewise.core.lift.builder import Variables
from lanewise.core.lift.form import Repeat, Step
from lanewise.core.ops import OPS

# What is kept, by the comparison and by whether the candidate is its left operand.
_EXTREMES = {
    **{(op, on_left): "max" if on_left else "min" for op in ("gt", "ge") for on_left in (True, False)},
    **{(op, on_left): "min" if on_left else "max" for op in ("lt", "le") for on_left in (True, False)},
}


def with_extremes(loop: Repeat, variables: Variables, *, exact: bool) -> Repeat:
    """The result is the same but for the sign of a zero, so `exact` leaves floats alone."""
    running = {carried.current for carried in loop.carried if not (exact and carried.current.dtype.is_float)}
    uses = Counter(x for step in form.walk((loop,)) for x in form.reads(step))
    applies: dict[Operand, ir.Apply] = {step.result: step for step in loop.body if isinstance(step, ir.Apply)}
    changes: dict[int, list[Step]] = {}
    for step in applies.values():
        if step.op != "select" or step.operands[2] not in running:
            continue
        condition, candidate, best = step.operands
        test = applies.get(condition)
        is_plain = test and uses[condition] == 1 and set(test.operands) == {candidate, best}
        if test and is_plain and (op := _EXTREMES.get((test.op, test.operands[0] == candidate))):
            changes |= {id(test): [], id(step): _extreme(op, step, variables)}
    return replace(loop, body=tuple(new for step in loop.body for new in changes.get(id(step), [step])))


def _extreme(op: str, selection: ir.Apply, variables: Variables) -> list[Step]:
    (_, candidate, best), span, dtype = selection.operands, selection.span, selection.result.dtype
    if not dtype.is_float:
        return [ir.Apply(selection.result, op, (best, candidate), span)]
    # A NaN loses every comparison, where `max` would propagate it.
    is_nan, number = variables.fresh(DType.BOOL), variables.fresh(dtype)
    return [
        ir.Apply(is_nan, "isnan", (candidate,), span),
        ir.Apply(number, "select", (is_nan, Const.of(dtype, OPS[op].identity_of(dtype)), candidate), span),
        ir.Apply(selection.result, op, (best, number), span),
    ]
