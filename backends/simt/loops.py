"""Lowers serial loops. A thread runs one by itself, unless it holds meetings: then they go round together."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from lanewise.backends.simt.guards import checking_once
from lanewise.backends.simt.lanes import Slot
from lanewise.backends.simt.steadiness import scopes_within
from lanewise.backends.simt.unrolling import few_at_most, iterations_ahead, unrolling
from lanewise.backends.simt.walk import Walk
from lanewise.core.dtypes import DType
from lanewise.core.ir import FALSE, TRUE, Const, Operand, Var
from lanewise.core.lift.assume import may_fault
from lanewise.core.lift.form import Carried, Repeat, Sweep

_Variables = list[tuple[Carried, Slot, Var]]


def lower(walk: Walk, loop: Repeat) -> None:
    b, names = walk.frame.b, walk.frame.program.names
    variables = [
        (
            each,
            slot,
            b.variable(walk.value(each.initial, slot), names.get(each.current.id) or names.get(each.result.id)),
        )
        for each in loop.carried
        for slot in walk.slots(each.current)
    ]
    for each, slot, variable in variables:
        walk.bind(each.current, slot, variable)
        walk.bind(each.result, slot, variable)
    freedom, is_joint = walk.frame.freedom, bool(scopes_within(loop))
    if is_joint:
        walk.flush()
        if not freedom.runs_in_step(loop):
            return _by_vote(walk, loop, variables)
        comes = TRUE if freedom.runs_anyway(loop) else b.all_of(walk.each(loop.mask))
    else:
        comes = entered(walk, loop)
        # The branch around a loop selects between its results and what they started as. So does skipping it.
        for term in walk.each(term for term in loop.mask if walk.is_decided_by(term, ())):
            for each, slot, variable in variables:
                b.know("select", term, variable, walk.value(each.initial, slot), gives=variable)
    with b.when(comes):
        if ahead := iterations_ahead(walk, loop):
            return _ahead(walk, loop, variables, ahead)
        return checking_once(walk, loop, partial(_one_by_one, walk, loop, variables, is_joint=is_joint))


def _one_by_one(walk: Walk, loop: Repeat, variables: _Variables, *, is_joint: bool) -> None:
    b = walk.frame.b
    with iterations(walk, loop, stops=not is_joint):
        walk.bind(loop.live, (), TRUE)
        walk.block(loop.body)
        ends = b.snapshot(walk.value(loop.until)) if loop.until else FALSE
        _advance(walk, variables, TRUE)
        if is_joint:
            walk.flush()
        b.leave_if(ends)


def _ahead(walk: Walk, loop: Repeat, variables: _Variables, count: int) -> None:
    """Makes several iterations before it asks whether one was the last, and then keeps the values of that one."""
    frame, b = walk.frame, walk.frame.b
    assert loop.until
    dtype = frame.freedom.counter_dtype(loop) if loop.count else loop.index.dtype
    counter = b.variable(Const.of(dtype, 0), frame.program.names.get(loop.index.id))
    stop = b.snapshot(b("cast", walk.value(loop.count), to=dtype)) if loop.count else None
    # What was proven not to wrap may do so after the last iteration.
    wrapping = replace(frame.assumptions, unwrapped=frozenset())
    with b.when(b("gt", stop, 0) if stop else TRUE), b.forever(), frame.relying_on(wrapping):
        if frame.may_fault:
            b.leave_if(frame.reporter.has_faulted)
        index, values = b.snapshot(counter), [b.snapshot(variable) for _, _, variable in variables]
        outcomes = []
        for _ in range(count):
            with walk.scope(is_loop=True):
                walk.bind(loop.live, (), TRUE)
                walk.bind(loop.index, (), b("cast", index, to=loop.index.dtype))
                for (each, slot, _), value in zip(variables, values, strict=True):
                    walk.bind(each.current, slot, value)
                walk.block(loop.body)
                index, values = b("add", index, 1), [walk.value(each.next, slot) for each, slot, _ in variables]
                outcomes.append((b("or", walk.value(loop.until), b("eq", index, stop) if stop else FALSE), values))
        with b.when(b.any_of(ends for ends, _ in outcomes)):
            for place, (_, _, variable) in enumerate(variables):
                last = values[place]
                for ends, earlier in reversed(outcomes[:-1]):
                    last = b("select", ends, earlier[place], last)
                b.assign(variable, last)
            b.leave_if(TRUE)
        for (_, _, variable), value in zip(variables, values, strict=True):
            b.assign(variable, value)
        b.assign(counter, index)


def entered(walk: Walk, loop: Sweep | Repeat) -> Operand:
    """Whether any of this thread's lanes comes to a loop."""
    b = walk.frame.b
    is_bounded = walk.frame.freedom.runs_anyway(loop)

    def comes(slot: Slot) -> Operand:
        return b.all_of([*walk.each(loop.mask, slot), *([] if is_bounded else walk.lanes.inside(slot))])

    slots = walk.slots(*loop.mask)
    return comes(slots[0]) if len(slots) == 1 else b.any_of(map(comes, slots))


@contextmanager
def iterations(walk: Walk, loop: Sweep | Repeat, *, stops: bool = True, team: int = 1) -> Iterator[None]:
    """Binds the index, for each iteration that is this member's. One that `stops` does so after any fault.

    A failed load gives a zero that the loop might never get past. A short loop ends anyway, and is faster untested.
    """
    frame, b = walk.frame, walk.frame.b
    name = frame.program.names.get(loop.index.id)
    is_at_risk = frame.may_fault if frame.freedom.is_open(loop) else may_fault(loop.body, frame.assumptions)
    with _indices(walk, loop, team, name) as index, walk.scope(is_loop=True):
        if stops and is_at_risk and not frame.freedom.runs_anyway(loop):
            b.leave_if(frame.reporter.has_faulted)
        walk.bind(loop.index, (), wide := b("cast", index, to=loop.index.dtype))
        if wide != index:
            for dtype in (DType.INT32, DType.UINT32):
                b.know("cast", wide, gives=b("cast", index, to=dtype))
        yield


@contextmanager
def _indices(walk: Walk, loop: Sweep | Repeat, team: int, name: str | None) -> Iterator[Operand]:
    b, unroll = walk.frame.b, unrolling(walk, loop, team)
    if loop.count is None:
        counter = b.variable(Const.of(loop.index.dtype, 0), name)
        with b.forever(unroll=unroll):
            yield counter
            b.assign(counter, b("add", counter, 1))
        return
    count = b("cast", walk.value(loop.count), to=walk.frame.freedom.counter_dtype(loop))
    if team == 1 and (most := few_at_most(walk, loop)):
        with b.counting(Const.of(count.dtype, most), name, unroll=most) as index, b.when(b("lt", index, count)):
            yield index
        return
    if team == 1 or isinstance(loop, Repeat):
        with b.counting(count, name, unroll=unroll) as index:
            yield index
        return
    member, turns = b("cast", walk.member, to=count.dtype), b("shr", count, team.bit_length() - 1)
    if not walk.frame.freedom.is_multiple(loop.axis, team):
        turns = b("add_within", turns, b("cast", b("lt", member, b("and", count, team - 1)), to=count.dtype))
    with b.counting(turns, unroll=unroll) as turn:
        yield b("add_within", b("mul_within", turn, team), member)


def _advance(walk: Walk, variables: _Variables, live: Operand) -> None:
    b = walk.frame.b
    following = [b.snapshot(walk.value(each.next, slot)) for each, slot, _ in variables]
    with b.when(live):
        for (_, _, variable), value in zip(variables, following, strict=True):
            b.assign(variable, value)


def _by_vote(walk: Walk, loop: Repeat, variables: _Variables) -> None:
    """It goes round while any thread is live and none has faulted."""
    frame, b, teamwork = walk.frame, walk.frame.b, walk.frame.teamwork
    scope = teamwork.scope_for(scopes_within(loop))
    index = b.variable(Const.of(loop.index.dtype, 0), frame.program.names.get(loop.index.id))
    live = b.variable(b.all_of([*walk.each(loop.mask), *walk.lanes.inside(())]), "live")
    with b.forever(), walk.scope(is_loop=True):
        if loop.count:
            b.assign(live, b("and", live, b("lt", index, walk.value(loop.count))))
        b.leave_if(b("not", teamwork.any(live, scope)))
        if frame.may_fault and not frame.freedom.runs_anyway(loop):
            b.leave_if(teamwork.any(frame.reporter.has_faulted, scope))
        walk.bind(loop.index, (), index)
        walk.bind(loop.live, (), is_live := b.snapshot(live))
        walk.block(loop.body)
        if loop.until:
            b.assign(live, b("and", live, b("not", walk.value(loop.until))))
        _advance(walk, variables, is_live)
        walk.flush()
        b.assign(index, b("add", index, 1))
