"""The running results of a sweep's reductions and choices."""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

from lanewise.backends.simt.lanes import Slot
from lanewise.backends.simt.numbers import from_words, to_words, unsigned
from lanewise.backends.simt.walk import Walk
from lanewise.core.ir import Const, Operand, Var
from lanewise.core.lift.builder import identity
from lanewise.core.lift.form import Choice, Sweep

Joiner = Callable[[Operand, str], Operand]
"""Combines a value over the members of a team."""


class _Leader(NamedTuple):
    """The best iteration so far for one slot. `kept` pairs each variable with the value and slot that it takes."""

    choice: Choice
    slot: Slot
    key: Var
    place: Var
    kept: list[tuple[Var, Operand, Slot]]


class Totals:
    """Making it declares the variables, and binds the sweep's results to them."""

    def __init__(self, walk: Walk, sweep: Sweep) -> None:
        self._walk, self._b = walk, walk.frame.b
        self._sums = [
            (each, slot, self._variable(each.result, slot, identity(each.op, each.result.dtype)))
            for each in sweep.reductions
            for slot in walk.slots(each.result)
        ]
        self._leaders = [self._leader(each, slot) for each in sweep.choices for slot in walk.slots(each.place)]

    def _variable(self, result: Var, slot: Slot, initial: Operand) -> Var:
        self._walk.bind(result, slot, variable := self._b.variable(initial))
        return variable

    def _leader(self, choice: Choice, slot: Slot) -> _Leader:
        walk = self._walk
        kept = [
            (self._variable(result, own, Const.of(result.dtype, 0)), value, own)
            for result, value in choice.kept
            for own in walk.slots(result)
            if walk.narrowed(own, choice.place) == slot
        ]
        key = self._b.variable(identity(choice.op, choice.key.dtype), "key")
        return _Leader(choice, slot, key, self._variable(choice.place, slot, Const.of(choice.place.dtype, -1)), kept)

    def add(self, index: Var) -> None:
        """Takes in the iteration at hand."""
        walk, b = self._walk, self._b
        for each, slot, total in self._sums:
            factors, guards = walk.frame.freedom.terms[each.result]
            with b.when(*(walk.holds(*guard, slot) for guard in guards)):
                if len(factors) == 2 and each.op == "add" and total.dtype.is_float:
                    b.assign(total, b("mul_add", *walk.each(factors, slot), total))
                else:
                    b.assign(total, b(each.op, total, reduce(partial(b, "mul"), walk.each(factors, slot))))
        for choice, slot, key, place, kept in self._leaders:
            offered = walk.value(choice.key, slot)
            wins = b("or", b("lt", place, 0), b(choice.beats, offered, key))
            with b.when(*walk.each(choice.mask, slot), wins):
                b.assign(key, offered)
                b.assign(place, b("cast", walk.value(index), to=place.dtype))
                for variable, value, own in kept:
                    b.assign(variable, walk.value(value, own))

    def join(self, joined: Joiner) -> None:
        """Gives every member of a team the results of them all."""
        b = self._b
        for each, _, total in self._sums:
            b.assign(total, joined(total, each.op))
        for choice, _, key, place, kept in self._leaders:
            ties = b("and", b("ge", place, 0), b("eq", key, joined(key, choice.op)))
            # As an unsigned number, -1 comes after every place.
            offered = b("select", ties, place, -1)
            offered = offered if choice.last else b("cast", offered, to=unsigned(place.dtype))
            best = b("cast", joined(offered, "max" if choice.last else "min"), to=place.dtype)
            wins = b("eq", place, best)
            for variable, _, _ in kept:
                words = [joined(b("select", wins, word, 0), "or") for word in to_words(b, variable)]
                b.assign(variable, from_words(b, words, variable.dtype))
            b.assign(place, best)
