"""Puts back the branches that lifting turned into masks, so that threads skip together what none of them wants."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lanewise.backends.simt.demands import Condition, Demand
from lanewise.backends.simt.walk import Walk
from lanewise.core import ir
from lanewise.core.ir import Operand, Var
from lanewise.core.lift import form
from lanewise.core.lift.form import Body, Effect, Step

_SHORTEST = 8  # fewer operations cost less than the branch would


class Branch(NamedTuple):
    """Steps that are wanted only under one condition. `escaping` has their values that are read later."""

    condition: Condition
    body: Body
    escaping: tuple[Var, ...]


def regrouped(walk: Walk, body: Body) -> Iterator[Step | Branch]:
    """The steps so far must have been lowered before the next is asked for."""
    place = 0
    while place < len(body):
        condition = next((each for each in _demand(walk, body[place]) if _is_open(walk, each)), None)
        if condition is None:
            yield body[place]
            place += 1
            continue
        before, run, defined = list[Step](), list[Step](), set[Operand]()
        while place < len(body):
            if condition in _demand(walk, step := body[place]):
                run.append(step)
                defined.update(form.defines(step))
            elif isinstance(step, ir.Pure) and defined.isdisjoint(form.reads(step)):
                before.append(step)
            else:
                break
            place += 1
        yield from before
        if len(run) >= _SHORTEST or (len(run) > 1 and any(isinstance(step, Effect) for step in run)):
            yield Branch(condition, tuple(run), _escaping(walk, run))
        else:
            yield from run


def _escaping(walk: Walk, run: Sequence[Step]) -> tuple[Var, ...]:
    """A step that a fetch repeats may also be one that reads the fetched values."""
    reads = Counter(x for step in run for x in form.reads(step))
    defined = (var for step in run for var in form.defines(step))
    return tuple(var for var in defined if walk.fetching or reads[var] < walk.frame.reads[var])


def _is_open(walk: Walk, condition: Condition) -> bool:
    """Whether it is known here, is the same for all of this thread's lanes, and may fail."""
    value = walk.values.get((condition.term, ()))
    return isinstance(value, Var) and condition not in walk.taken


def _demand(walk: Walk, step: Step) -> Demand:
    frame = walk.frame
    if isinstance(step, ir.Apply):
        return frame.demands.get(step.result, ())
    if not isinstance(step, Effect) or walk.meets_at(step):
        return ()
    return tuple(Condition(term, holds=True) for term in walk.mask_of(step))
