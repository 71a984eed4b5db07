"""Variables that end with the value of one iteration: the best by a comparison, or the first or last to assign them.

Applying the loop's own test once more, to the winner and the initial values, gives every result exactly.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lanewise.core import ir
from lanewise.core.ir import FALSE, TRUE, Const, Operand, Var
from lanewise.core.lift.builder import identity
from lanewise.core.lift.carried import Accumulation, Assignment
from lanewise.core.lift.form import Choice, Mask
from lanewise.core.lift.iteration import Iteration, constant
from lanewise.core.lift.substitution import Winner, initially, once_assigned
from lanewise.core.ops import MIRRORED, OPPOSITES


class _Test(NamedTuple):
    """`order(key, rival)`, where the rival is running. If `unordered`, it holds when either is NaN too.

    It also holds if the loop `starts`, which can be so only until the first assignment, as with `at < 0 or ...`.
    """

    order: str
    key: Operand
    rival: Operand
    unordered: bool
    starts: Operand = FALSE

    @property
    def op(self) -> str:
        return "min" if self.order in ("lt", "le") else "max"


def choose(it: Iteration, group: Sequence[Assignment], totals: Mapping[Operand, Accumulation], *, exact: bool) -> None:
    """The assignments have the same conditions. `totals` has the loop's accumulations, by their running value."""
    _Chooser(it, group).choose(totals, exact=exact)


class _Chooser:
    def __init__(self, it: Iteration, group: Sequence[Assignment]) -> None:
        self._it, self._group, self._span = it, group, it.loop.span
        self._members = [each.carried for each in group]
        self._conditions = tuple(term for term in group[0].conditions if term not in it.running)

    def choose(self, totals: Mapping[Operand, Accumulation], *, exact: bool) -> None:
        it = self._it
        match [term for term in self._group[0].conditions if term in it.running]:
            case []:
                it.note("last", self._members, result=self._by_index("max", TRUE))
            case [condition] if (test := _test(it, condition)) and self._totals_keys(totals.get(test.rival), test):
                self._by_key(test, passes_nan=True)  # `min` and `max` keep a NaN, where a comparison passes over it
                if test.unordered:  # every key would beat a total that starts as NaN
                    it.add_doubt("nan", *self._conditions, it.apply("isnan", initially(it, test.rival)))
            case [condition] if (test := self._keeping_key(_test(it, condition))) is not None:
                is_alone = [each.current for each in self._members] == [test.rival]
                passes_nan = test.unordered or test.starts != FALSE
                if is_alone and not passes_nan and not (exact and test.key.dtype.is_float):
                    self._as_extreme(test)
                else:
                    self._by_key(test, passes_nan=passes_nan)
            case [condition] if (starts := self._latch(condition)) is not None:
                it.note("first", self._members, result=self._by_index("min", starts))
            case [*_, condition]:
                blamed = it.applied(condition)
                raise it.serial("comparison", blamed.span if blamed else self._span, it.running[condition])

    def _totals_keys(self, total: Accumulation | None, test: _Test) -> bool:
        """Whether the rival is a running `min` or `max` of just the keys that are compared with it."""
        if total is None or total.op != test.op or test.starts != FALSE:
            return False
        it, term, neutral, guards = self._it, total.term, identity(total.op, total.term.dtype), []
        while term != test.key:
            match it.applied(term):
                case ir.Apply(op="select", operands=(condition, term, otherwise)) if otherwise == neutral:
                    guards.append(condition)
                case ir.Apply(op="select", operands=(condition, then, term)) if then == neutral:
                    guards.append(it.apply("not", condition))
                case _:
                    return False
        guarded = it.conjuncts(it.build.conjunction(guards, self._span))
        return guarded is not None and set(guarded) == set(self._conditions)

    def _keeping_key(self, test: _Test | None) -> _Test | None:
        """The test, with how it starts settled, if the assignments turn its rival into its key."""
        it = self._it
        if test is None or (key := once_assigned(it, test.rival, self._group, self._conditions)) is None:
            return None
        if key != test.key and not it.is_same_element(key, test.key):
            return None
        starts = test.starts
        if starts != FALSE:
            is_first = not self._conditions and _is_first_iteration(it, starts)
            if (latch := TRUE if is_first else self._latch(starts)) is None:
                return None
            starts = latch
        return test._replace(key=key, starts=starts)

    def _latch(self, condition: Operand) -> Operand | None:
        """What a condition is at first, if it reads only the group and assigning that is meant to make it false."""
        it = self._it
        again = once_assigned(it, condition, self._group, self._conditions) if condition in it.running else None
        if again is None or again == TRUE:
            return None
        if not _is_never(it, again):
            step = it.applied(again)
            if step is None or not any(isinstance(x, Const) and x.dtype.is_integer for x in step.operands):
                return None
            it.add_doubt("sentinel", *self._conditions, again)
        return initially(it, condition)

    def _numbers(self, key: Operand) -> Mask:
        if not key.dtype.is_float:
            return self._conditions
        return (*self._conditions, *(self._it.conjuncts(self._it.apply("not", self._it.apply("isnan", key))) or ()))

    def _as_extreme(self, test: _Test) -> None:
        """A reduction is cheaper than a choice, and differs only in which zero wins a tie."""
        it, nothing = self._it, identity(test.op, test.key.dtype)
        term = it.apply("select", it.build.conjunction(self._numbers(test.key), self._span), test.key, nothing)
        it.accumulate(self._members[0], test.op, term)

    def _by_key(self, test: _Test, *, passes_nan: bool) -> None:
        it, span, after = self._it, self._span, self._it.after.apply
        if passes_nan and test.key.dtype.is_float:
            it.add_doubt("nan", *self._conditions, it.apply("isnan", test.key))
        place = it.variables.fresh(it.loop.index.dtype)
        winner = Winner(it, place)
        sides = winner.of(test.key), winner.of(initially(it, test.rival))
        wins = after(OPPOSITES[test.order] if test.unordered else test.order, span, *sides)
        wins = after("or", span, winner.of(test.starts), after("not", span, wins) if test.unordered else wins)
        self._assign(winner, after("ge", span, place, constant(place, 0)), wins)
        is_last = test.order in ("le", "ge")
        it.choices.append(Choice(place, test.op, test.key, self._numbers(test.key), is_last, tuple(winner.kept)))
        it.note("choice", self._members, test.op, place)

    def _by_index(self, op: str, wins: Operand) -> Var:
        it, index, span = self._it, self._it.loop.index, self._span
        if all(it.is_of_counter(x) for x in (wins, *(each.value for each in self._group))):
            nowhere = identity(op, index.dtype)
            place = it.reduce(op, it.apply("select", it.build.conjunction(self._conditions, span), index, nowhere))
        else:
            nowhere, place = constant(index, -1), it.variables.fresh(index.dtype)
        winner = Winner(it, place)
        self._assign(winner, it.after.apply("ne", span, place, nowhere), winner.of(wins))
        if winner.kept:
            it.choices.append(Choice(place, op, index, self._conditions, last=False, kept=tuple(winner.kept)))
        return place

    def _assign(self, winner: Winner, found: Operand, wins: Operand) -> None:
        taken = self._it.after.apply("and", self._span, found, wins)
        for each in self._group:
            self._it.finish(each.carried, "select", taken, winner.of(each.value), each.carried.initial)


def _test(it: Iteration, condition: Operand) -> _Test | None:
    step = it.applied(condition)
    if step and step.op == "or":
        tests = ((_comparison(it, one), other) for one, other in (step.operands[::-1], step.operands))
        return next((test._replace(starts=other) for test, other in tests if test and isinstance(test.key, Var)), None)
    return _comparison(it, condition)


def _comparison(it: Iteration, condition: Operand) -> _Test | None:
    step = it.applied(condition)
    is_negated = step is not None and step.op == "not"
    step = it.applied(step.operands[0]) if step and is_negated else step
    if step is None or step.op not in ("lt", "le", "gt", "ge") or condition not in it.running:
        return None
    order, (key, rival) = OPPOSITES[step.op] if is_negated else step.op, step.operands
    if key in it.running:
        order, key, rival = MIRRORED[order], rival, key
    return None if key in it.running else _Test(order, key, rival, is_negated and key.dtype.is_float)


def _against_constant(it: Iteration, condition: Operand) -> tuple[str, float, float] | None:
    """Of a comparison of the rising loop variable with a constant: its row, the variable's start, and the constant."""
    step = it.applied(condition)
    if step and step.op in MIRRORED:
        for op, (value, limit) in ((step.op, step.operands), (MIRRORED[step.op], step.operands[::-1])):
            if isinstance(limit, Const) and (ends := it.rising(value)):
                return op, ends[0], limit.value
    return None


def _is_never(it: Iteration, condition: Operand) -> bool:
    match _against_constant(it, condition):
        case "lt", start, limit:
            return start >= limit
        case "le" | "eq", start, limit:
            return start > limit
    return condition == FALSE


def _is_first_iteration(it: Iteration, condition: Operand) -> bool:
    found = _against_constant(it, condition)
    return found is not None and found[0] == "eq" and found[1] == found[2]
