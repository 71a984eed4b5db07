"""Loops. Every variable that one assigns is carried at first, and pruning drops those that are not live."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from lanewise.core import facts, ir
from lanewise.core.catalogue import Problem
from lanewise.core.check.blocks import is_uniform
from lanewise.core.check.builder import Scope, zero
from lanewise.core.check.context import Site
from lanewise.core.check.counting import Bounds, Counting, range_bounds
from lanewise.core.check.paths import FLAGS, LOOPING, RUNNING, UNREACHABLE, UNRETURNED, Changes, Exits, named
from lanewise.core.check.syntax import RESULT, Key, assigned_in, can_leave, key_of, variables_read
from lanewise.core.check.tracing import first_line
from lanewise.core.check.values import (
    CONFLICT,
    POISON,
    Items,
    Scalar,
    Value,
    View,
    form_of,
    is_poisoned,
    map_operands,
    operands_of,
)
from lanewise.core.dtypes import DType

if TYPE_CHECKING:
    from lanewise.core.check.statements import Frame


def for_range(frame: Frame, at: Site, loop: facts.ForRange) -> None:
    nodes = loop.start, loop.stop, loop.step
    values = [frame.evaluator.value(node) for node in nodes]
    bounds = None
    with at.context.reporting():
        if not any(map(is_poisoned, values)):
            bounds = range_bounds([frame.evaluator.at(node) for node in nodes], values)
    if bounds:
        # As the first clause of a C-style loop would name it.
        named(at, key_of(loop.variable), Scalar(bounds[0]))
        at.note("counts from ", bounds[0], " to ", bounds[1], " by ", bounds[2])
    repetition = _Repetition(frame, at, loop.body)
    index = at.builder.var(bounds[0].dtype if bounds else DType.INT32)
    with repetition.body():
        if tracer := at.context.tracer:
            tracer.reach(first_line(at.span))
        frame.set(frame.evaluator.at(loop.variable), loop.variable, Scalar(index) if bounds else POISON)
        repetition.iterate(loop.body)
        until = repetition.until()
    counter = ir.Counter(index, *(bounds or (index, index, index)))
    repetition.close(counter, until, surely_entered=_is_never_empty(bounds) if bounds else None)


def _is_never_empty(bounds: Bounds) -> bool:
    start, stop, step = bounds
    if isinstance(start, ir.Const) and isinstance(stop, ir.Const) and isinstance(step, ir.Const):
        return (stop.value - start.value) * step.value > 0
    return False


def while_loop(frame: Frame, at: Site, loop: facts.While) -> None:
    builder = at.builder
    with builder.inside() as first_test:
        entry = frame.test(at, loop.condition) if loop.test_first else ir.TRUE
    if entry == ir.FALSE:
        return builder.splice(first_test)
    attempt = _Attempt.of(frame, at, loop) if entry else None
    repetition = _Repetition(frame, at, loop.body + loop.advance)
    is_counted = False

    def advance() -> None:
        nonlocal is_counted
        frame.run(loop.advance)
        is_counted = attempt is not None and attempt.holds()
        if attempt and is_counted:
            attempt.trace_test(at, frame.paths.values[key_of(attempt.variable)])
        else:
            repetition.test_again(loop.condition)

    with repetition.body():
        repetition.iterate(loop.body, advance)
        until = repetition.until()
    if attempt and is_counted:
        builder.splice(attempt.scope)
        counter = repetition.count_with(key_of(attempt.variable), attempt.bounds)
        return repetition.close(counter, until, surely_entered=_is_never_empty(attempt.bounds))
    builder.splice(first_test)
    if until is None and not frame.is_partial:
        at.report(Problem.ENDLESS_LOOP, "this loop has no exit")
    elif entry and loop.test_first and first_test.is_pure and _cannot_change(loop) and not frame.is_partial:
        at.report(Problem.ENDLESS_LOOP, "nothing in this loop changes its condition, or leaves it")
    guard = entry or builder.var(DType.BOOL)
    return repetition.close(None, until or ir.TRUE, surely_entered=entry == ir.TRUE if entry else None, guard=guard)


def _cannot_change(loop: facts.While) -> bool:
    return not can_leave(loop.body) and variables_read(loop.condition).isdisjoint(assigned_in(loop.body + loop.advance))


def _must_repeat(statement: ir.Statement) -> bool:
    """Whether it matters that a loop's condition runs this each time."""
    if isinstance(statement, ir.Print):
        return not statement.traces
    return isinstance(statement, ir.Store | ir.Atomic | ir.Meeting)


class _Attempt:
    """The bounds of a loop that looks counted. They hold only if its body writes no array that they read.

    Nor may they read one at all if it has a barrier, after which each thread must be seen to read them again.
    """

    def __init__(self, at: Site, counting: Counting, bounds: Bounds, scope: Scope) -> None:
        self.variable, self.bounds, self.scope = counting.variable, bounds, scope
        self._span, self._comparison = at.span, "lt" if counting.comparison in ("lt", "le") else "gt"
        self._builder, self._writes, self._barriers_before = at.builder, at.builder.writes, at.builder.barriers
        loaded = (s.array for s in ir.walk(scope.block()) if isinstance(s, ir.Load))
        self._writes_before = {array: self._writes[array] for array in loaded}

    @staticmethod
    def of(frame: Frame, at: Site, loop: facts.While) -> _Attempt | None:
        counting = Counting.find(loop)
        if counting is None:
            return None
        evaluate = frame.evaluator.value
        with at.builder.inside() as scope:
            if tracer := at.context.tracer:
                tracer.reach(loop.condition.span)
            start, bound = evaluate(counting.variable), evaluate(counting.bound)
            with at.builder.inside() as stepping, at.context.untraced():
                step = evaluate(counting.step)
            at.builder.splice(stepping)
            bounds = counting.bounds(at, start, bound, step, can_leave=can_leave(loop.body))
            if not bounds or not stepping.is_pure or any(map(_must_repeat, ir.walk(scope.block()))):
                return None
            attempt = _Attempt(frame.evaluator.at(loop.condition), counting, bounds, scope)
            attempt.trace_test(at, start)
        return attempt

    def trace_test(self, at: Site, count: Value) -> None:
        """The counter decides, but a trace shows each test that the source makes."""
        if (tracer := at.context.tracer) and isinstance(count, Scalar):
            stop = self.bounds[1]
            tracer.reach(self._span)
            tracer.outcome(at.apply(self._comparison, at.cast(count.operand, stop.dtype), stop))

    def holds(self) -> bool:
        if self._writes_before and self._builder.barriers > self._barriers_before:
            return False
        return all(self._writes[array] == count for array, count in self._writes_before.items())


class _Repetition:
    """One loop under construction."""

    def __init__(self, frame: Frame, at: Site, body: facts.Body) -> None:
        self._frame, self._paths, self._at = frame, frame.paths, at
        self._assigned = [key for key in dict.fromkeys(assigned_in(body)) if key != RESULT]
        at.context.budget.spend(len(self._assigned) // 4, at.span)
        self._scope = at.builder.new_scope(holds_arrays=True)
        self._set_before = frame.paths.surely_set
        self._set_at_end = UNREACHABLE
        self._reads_before = {key: frame.paths.inherited_reads[key] for key in self._assigned}
        self._exits = Exits()
        self._ways_before = len(frame.paths.ways_out)
        self._current: Changes = {}
        self._final: Changes = {}
        self._holds: ir.Operand = ir.TRUE

    @contextmanager
    def body(self) -> Iterator[None]:
        paths, builder = self._paths, self._at.builder
        paths.loops.append(self._exits)
        if tracer := self._at.context.tracer:
            tracer.forget()
        with builder.inside(self._scope), self._at.context.conditionally(), paths.tentatively() as self._final:
            for key in self._assigned:
                if (value := paths.values.get(key)) is not None:
                    self._current[key] = map_operands(value, lambda operand: builder.var(operand.dtype))
                    paths.inherit(key, named(self._at, key, self._current[key]))
            yield
        paths.loops.pop()

    def iterate(self, body: facts.Body, advance: Callable[[], None] | None = None) -> None:
        paths = self._paths
        self._frame.run(body)
        paths.surely_set &= self._exits.at_continue
        paths.put(RUNNING, paths.values[LOOPING])
        paths.rejoin(self._ways_before, "continue")
        if advance and paths.is_reachable:
            paths.guard(self._at, advance, paths.exits_since(self._ways_before))
        self._set_at_end = paths.surely_set

    def test_again(self, condition: facts.Expression) -> None:
        """The loop is rotated: its condition ends each iteration, as a conditional `break` would."""
        self._holds = self._frame.test(self._at, condition) or self._at.builder.var(DType.BOOL)
        self._paths.put(LOOPING, Scalar(self._holds))
        if self._holds != ir.TRUE:
            self._exits.at_break &= self._paths.surely_set

    def until(self) -> ir.Operand | None:
        if self._set_at_end == UNREACHABLE:
            return ir.TRUE
        until = self._at.apply("not", self._paths.flag(LOOPING))
        return None if until == ir.FALSE else until

    def count_with(self, key: Key, bounds: Bounds) -> ir.Counter:
        """The body reads the counter where it would have read the carried variable."""
        (current,) = operands_of(self._current.pop(key))
        assert isinstance(current, ir.Var)
        if current.dtype is bounds[0].dtype:
            return ir.Counter(current, *bounds)
        index = self._at.builder.var(bounds[0].dtype)
        self._scope.statements.insert(0, ir.Apply(current, "cast", (index,), self._at.span))
        return ir.Counter(index, *bounds)

    def close(
        self,
        counter: ir.Counter | None,
        until: ir.Operand | None,
        *,
        surely_entered: bool | None,
        guard: ir.Operand = ir.TRUE,
    ) -> None:
        """Emits the loop, to run where `guard` holds. `surely_entered` is None where that depends on poison."""
        at, paths, builder = self._at, self._paths, self._at.builder
        links: list[_Link] = []
        keys = (key for key in self._final if key not in (RUNNING, LOOPING))
        after = {key: self._carry(key, links) for key in keys}
        carried, initial = tuple(var for var, _, _ in links), tuple(first for _, first, _ in links)
        yields = [following for _, _, following in links]
        results = tuple(builder.var(var.dtype) for var in carried)
        exits = self._ways_out(counter)
        paths.rejoin(self._ways_before, "break")
        loop = ir.Loop(results, counter, carried, initial, self._scope.block(yields), until, at.span, exits)
        outcome: dict[ir.Operand, ir.Operand] = dict(zip(carried, self._emit(loop, guard), strict=True))
        for key, value in after.items():
            paths.put(key, named(at, key, map_operands(value, lambda operand: outcome.get(operand, operand))))
        paths.surely_set = self._exits.at_break & (self._set_at_end if counter else UNREACHABLE)
        if surely_entered is False or (surely_entered is None and not paths.is_reachable):
            paths.surely_set &= self._set_before
        if not paths.is_reachable:
            paths.leave(*FLAGS)
        for key in (RUNNING, LOOPING):
            paths.put(key, paths.values[UNRETURNED])

    def _ways_out(self, counter: ir.Counter | None) -> tuple[ir.Way, ...]:
        exits = self._paths.exits_since(self._ways_before)
        tested = counter.bounds if counter else (self._holds,)
        if not exits or all(is_uniform(self._at, operand) for operand in tested):
            return exits
        return (*exits, ir.Way("loop", self._at.span))

    def _carry(self, key: Key, links: list[_Link]) -> Value:
        """Adds what the loop must carry for one variable, and gives its value in terms of those carried variables."""
        builder = self._at.builder
        before, current, final = self._paths.values.get(key), self._current.get(key), self._final[key]
        if is_poisoned(final) or (before is not None and is_poisoned(before)):
            return POISON
        differs = before is not None and form_of(before) != form_of(final)
        if differs and current is not None and self._paths.inherited_reads[key] > self._reads_before[key]:
            message = f"`{key[0]}` names a different array from one iteration to the next"
            help = "Give each array a variable of its own. To swap buffers, make them rows of one, as in `both[k % 2]`."
            self._at.report(Problem.TYPE_MISMATCH, message, help)
            return POISON
        if differs or self._is_allocated_within(final):
            return CONFLICT
        if before is None and all(builder.is_outside(x, self._scope) for x in operands_of(final)):
            return final
        if current is None:
            if before == final:
                return final
            current = map_operands(final, lambda operand: builder.var(operand.dtype))
        links += _links(current, before or map_operands(final, lambda operand: zero(operand.dtype)), final)
        return named(self._at, key, current)

    def _is_allocated_within(self, value: Value) -> bool:
        if isinstance(value, Items):
            return any(map(self._is_allocated_within, value.items))
        return isinstance(value, View) and value.array.name in self._scope.arrays

    def _emit(self, loop: ir.Loop, guard: ir.Operand) -> list[ir.Operand]:
        builder = self._at.builder
        if guard == ir.TRUE:
            builder.emit(loop)
            return list(loop.results)
        self._scope.statements = [loop]
        pairs = list(zip(loop.results, loop.initial, strict=True))
        skipped = (ir.Way("loop", loop.span),)
        return builder.branch(guard, self._scope, builder.new_scope(), pairs, loop.span, speculate=False, exits=skipped)


_Link = tuple[ir.Var, ir.Operand, ir.Operand]
"""A carried variable, its initial value, and what the body yields for it."""


def _links(current: Value, initial: Value, final: Value) -> list[_Link]:
    variables = [var for var in operands_of(current) if isinstance(var, ir.Var)]
    return list(zip(variables, operands_of(initial), operands_of(final), strict=True))
