"""Lowers the steps of a body in order, each for all the slots that it tells apart."""

from dataclasses import replace
from functools import partial
from typing import assert_never

from lanewise.backends.simt import code, effects, loops, meetings, sweeps
from lanewise.backends.simt.branches import Branch, regrouped
from lanewise.backends.simt.demands import COSTLY
from lanewise.backends.simt.lanes import Slot
from lanewise.backends.simt.numbers import converted, reinterpreted, unsigned
from lanewise.backends.simt.walk import Walk
from lanewise.core import ir
from lanewise.core.ir import TRUE, Const, Operand
from lanewise.core.lift import form
from lanewise.core.lift.form import Body, Effect, Meet, Repeat, Step, Sweep


def lower_body(walk: Walk, body: Body) -> None:
    for step in regrouped(walk, body):
        if isinstance(step, Branch):
            _lower_branch(walk, step)
        elif walk.must_fence(step):
            walk.frame.b.emit(code.Barrier(full=True))
            _lower(walk, step)
            walk.frame.b.emit(code.Barrier(full=True))
        else:
            _lower(walk, step)


def _lower_branch(walk: Walk, branch: Branch) -> None:
    b = walk.frame.b
    kept = [
        (var, slot, b.variable(Const.of(var.dtype.computed, 0))) for var in branch.escaping for slot in walk.slots(var)
    ]
    with b.when(walk.holds(*branch.condition)), walk.scope():
        replace(walk, taken=(*walk.taken, branch.condition)).block(branch.body)
        for var, slot, variable in kept:
            b.assign(variable, walk.value(var, slot))
    for var, slot, variable in kept:
        walk.bind(var, slot, b.settled(variable))


def _lower(walk: Walk, step: Step) -> None:
    frame = walk.frame
    match step:
        case ir.Apply():
            for slot in walk.slots(step.result):
                walk.bind(step.result, slot, _applied(walk, step, slot))
        case ir.Position() if (axis := form.axis_of(step)) is not None:
            for slot in walk.slots(step.result):
                walk.bind(step.result, slot, walk.lanes.at(axis, slot).coordinate)
        case ir.Position():
            walk.bind(step.result, (), frame.arguments.grid[step.axis])
        case ir.Extent():
            walk.bind(step.result, (), frame.arguments.extent(step.array, step.dimension))
        case ir.Allocate():
            frame.b.emit(code.Allocate(frame.arrays[step.array.name].memory))
        case Effect():
            effects.lower(walk, step)
        case Meet():
            meetings.lower(walk, step)
        case Sweep():
            sweeps.lower(walk, step)
        case Repeat():
            loops.lower(walk, step)
        case _:
            assert_never(step)


def _applied(walk: Walk, step: ir.Apply, slot: Slot) -> Operand:
    frame, b = walk.frame, walk.frame.b
    if step.result.id in frame.assumptions.truths or frame.freedom.is_liveness(step):
        return TRUE
    compute = partial(_computed, walk, step, walk.each(step.operands, slot))
    if step.op not in COSTLY:
        return compute()
    demand = (each for each in frame.demands.get(step.result, ()) if each not in walk.taken)
    known = (
        x for x in demand if walk.is_decided_by(x.term, slot) and (x.term, walk.narrowed(slot, x.term)) in walk.values
    )
    wanted = b.all_of([walk.holds(*each, slot) for each in known])
    return b.only_if(wanted, step.result.dtype, compute)


def _computed(walk: Walk, step: ir.Apply, operands: list[Operand]) -> Operand:
    b, assumptions, dtype = walk.frame.b, walk.frame.assumptions, step.result.dtype
    if step.op == "cast":
        return converted(b, operands[0], dtype)
    if step.op == "bitcast":
        return reinterpreted(b, operands[0], step.operands[0].dtype, dtype)
    if step.result.id in assumptions.unwrapped:
        return b(f"{step.op}_within", *operands)
    if step.result.id in assumptions.natural_divisions:
        op = "trunc_div" if step.op.endswith("div") else "trunc_mod"
        return b("cast", b(op, *(b("cast", x, to=unsigned(dtype)) for x in operands)), to=dtype)
    return b(step.op, *operands)
