"""The first step of lifting: branches become masks and selections, and every loop a serial `Repeat`."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import assert_never

from msgspec.structs import replace

from lanewise.core import ir
from lanewise.core.dtypes import DType, integer_dtype
from lanewise.core.ir import Const, Operand, Var
from lanewise.core.lift.builder import Builder, Variables
from lanewise.core.lift.form import Body, Carried, Effect, Mask, Meet, Progression, Repeat, thread_lengths
from lanewise.core.source import Span

# For each array, the elements whose value is at hand, and in which lanes.
_Known = dict[str, dict[tuple[Operand, ...], tuple[Mask, Operand]]]


def predicate(kernel: ir.Kernel, variables: Variables) -> tuple[Body, dict[Var, Progression]]:
    predicator = _Predicator(kernel, variables)
    predicator.block(kernel.body, ())
    return tuple(predicator.build.scopes[0]), predicator.progressions


class _Predicator:
    def __init__(self, kernel: ir.Kernel, variables: Variables) -> None:
        self.build = Builder(variables)
        self.progressions: dict[Var, Progression] = {}
        self._kernel = kernel
        self._variables = variables
        self._tensors = {tensor.name: tensor for tensor in kernel.tensors}
        self._values: dict[Operand, Operand] = {}
        self._known: _Known = {}
        self._enclosing: list[tuple[Operand, tuple[ir.Way, ...]]] = []

    def block(self, block: ir.Block, mask: Mask) -> tuple[Operand, ...]:
        for statement in block.statements:
            for result, value in zip(ir.results(statement), self._statement(statement, mask), strict=True):
                self._bind(result, value)
        return self._all(block.yields)

    def _bind(self, var: Var, value: Operand) -> None:
        self._values[var] = value
        self._variables.name(value, self._kernel.names.get(var.id))

    def _one(self, operand: Operand) -> Operand:
        return self._values.get(operand, operand)

    def _all(self, operands: tuple[Operand, ...]) -> tuple[Operand, ...]:
        return tuple(map(self._one, operands))

    def _statement(self, statement: ir.Statement, mask: Mask) -> tuple[Operand, ...]:
        build = self.build
        match statement:
            case ir.Apply(result, op, operands, span):
                return (build.apply(op, span, *self._all(operands), to=result.dtype),)
            case ir.Position(_, query, axis, span):
                return (self._position(query, axis, span),)
            case ir.Extent():
                return (self._extent(statement),)
            case ir.Allocate():
                build.emit(statement)
            case ir.Load():
                return (self._load(replace(statement, index=self._all(statement.index)), mask),)
            case ir.Store(array, index, value):
                build.emit(Effect(replace(statement, index=self._all(index), value=self._one(value)), mask))
                self._known[array] = {self._all(index): (mask, self._one(value))}
            case ir.Atomic(result, _, array, index, operands):
                old = build.local(result.dtype)
                atomic = replace(statement, result=old, index=self._all(index), operands=self._all(operands))
                build.emit(Effect(atomic, mask))
                self._known.pop(array, None)
                return (old,)
            case ir.Check():
                build.emit(Effect(replace(statement, condition=self._one(statement.condition)), mask))
            case ir.Print():
                self._print(statement, mask)
            case ir.Barrier():
                self._meet(statement, mask)
                self._known = {}
            case ir.Combine():
                result = build.local(statement.result.dtype)
                self._meet(replace(statement, result=result, value=self._one(statement.value)), mask)
                return (result,)
            case ir.Shuffle(_, value, lane, span):
                result = build.local(value.dtype)
                self._meet(ir.Shuffle(result, self._one(value), self._one(lane), span), mask)
                return (result,)
            case ir.If():
                return self._branch(statement, mask)
            case ir.Loop():
                return self._loop(statement, mask)
            case _:
                assert_never(statement)
        return ()

    def _position(self, query: ir.Query, axis: int, span: Span) -> Operand:
        kernel, team = self._kernel, self._kernel.team

        def coordinate(query: ir.Query, axis: int) -> Var:
            return self.build.pure((query, axis), DType.INT32, lambda var: ir.Position(var, query, axis, span))

        def apply(op: str, operand: Operand, number: int) -> Operand:
            return self.build.apply(op, span, operand, Const.of(DType.INT32, number))

        if query == "global_id" and kernel.cooperative:
            first = apply("mul", coordinate("block_id", axis), team[axis])
            return self.build.apply("add", span, first, self._position("local_id", axis, span))
        if query == "local_id" and team[axis] == 1:
            return Const.of(DType.INT32, 0)
        if query == "local_id" and thread_lengths(kernel) != team:
            return apply("trunc_mod", apply("trunc_div", coordinate(query, 0), math.prod(team[:axis])), team[axis])
        return coordinate(query, axis)

    def _print(self, statement: ir.Print, mask: Mask) -> None:
        span, kernel = statement.span, self._kernel
        if statement.traces and kernel.traced:
            for axis, wanted in enumerate(kernel.traced):
                position = self._position("global_id", axis, span)
                is_traced = self.build.apply("eq", span, position, Const.of(DType.INT32, wanted))
                mask = self.build.narrowed(mask, is_traced, span) or mask
        parts = tuple(part if isinstance(part, str) else self._one(part) for part in statement.parts)
        self.build.emit(Effect(replace(statement, parts=parts), mask))

    def _meet(self, meeting: ir.Meeting, mask: Mask) -> None:
        way: Operand = Const.of(DType.INT32, max(len(self._enclosing) - 1, 0))
        for place, (condition, _) in reversed(list(enumerate(self._enclosing[:-1]))):
            way = self.build.apply("select", meeting.span, condition, way, Const.of(DType.INT32, place))
        self.build.emit(Meet(meeting, mask, way, tuple(ways for _, ways in self._enclosing)))

    @contextmanager
    def _inside(self, construct: ir.If | ir.Loop, condition: Operand) -> Iterator[None]:
        self._enclosing.append((condition, construct.ways))
        yield
        self._enclosing.pop()

    def _extent(self, extent: ir.Extent) -> Operand:
        """Dimensions of one name give one value, so that loops over them are seen to have one length."""
        dimension = self._tensors[extent.array].dimensions[extent.dimension]
        if isinstance(dimension, int):
            return Const.of(DType.INT32, dimension)
        key = dimension or (extent.array, extent.dimension)
        return self.build.pure(("extent", key), DType.INT32, lambda var: replace(extent, result=var))

    def _load(self, load: ir.Load, mask: Mask) -> Operand:
        elements = self._known.setdefault(load.array, {})
        if load.index in elements and set(elements[load.index][0]) <= set(mask):
            return elements[load.index][1]
        result = self.build.local(load.result.dtype)
        self.build.emit(Effect(replace(load, result=result), mask))
        elements[load.index] = (mask, result)
        return result

    def _branch(self, branch: ir.If, mask: Mask) -> tuple[Operand, ...]:
        condition, span = self._one(branch.condition), branch.span
        then_mask = self.build.narrowed(mask, condition, span)
        opposite = self.build.apply("not", span, condition)
        else_mask = self.build.narrowed(mask, opposite, span)
        if then_mask is None or else_mask is None:
            return self.block(branch.otherwise if then_mask is None else branch.then, mask)
        with self._inside(branch, condition):
            then = self.block(branch.then, then_mask)
        with self._inside(branch, opposite):
            otherwise = self.block(branch.otherwise, else_mask)
        return tuple(self.build.apply("select", span, condition, *pair) for pair in zip(then, otherwise, strict=True))

    def _loop(self, loop: ir.Loop, mask: Mask) -> tuple[Operand, ...]:
        build, counter, span = self.build, loop.counter, loop.span
        bounds = self._all(counter.bounds) if counter else None
        count = self._trip_count(span, *bounds) if bounds else None
        initial = self._all(loop.initial)
        written = ir.written_arrays(loop.body)
        outside = {array: elements for array, elements in self._known.items() if array not in written}
        if any(isinstance(step, ir.Barrier) for step in ir.walk(loop.body)):
            outside = {}
        self._known = {}
        with build.loop_body() as body:
            index, live = build.local(count.dtype if count else DType.INT64), build.local(DType.BOOL, "live")
            current = tuple(build.local(var.dtype) for var in loop.carried)
            for var, value in zip(loop.carried, current, strict=True):
                self._bind(var, value)
            if counter and bounds:
                self._bind(counter.index, self._progression(span, index, live, *bounds))
            with self._inside(loop, live):
                following = self.block(loop.body, (*mask, live))
            until = self._one(loop.until) if loop.until else None
        self._known = outside
        results = tuple(build.local(var.dtype) for var in loop.results)
        carried = tuple(map(Carried, current, initial, following, results))
        build.emit(Repeat(index, count, until, live, mask, carried, tuple(body), span))
        return results

    def _progression(self, span: Span, index: Var, live: Var, start: Operand, stop: Operand, step: Operand) -> Operand:
        apply, dtype = self.build.apply, start.dtype
        steps = apply("mul", span, apply("cast", span, index, to=dtype), apply("cast", span, step, to=dtype))
        value = apply("add", span, start, steps)
        if isinstance(value, Var) and value != index:
            self.progressions[value] = Progression(start, stop, step, (live,))
        return value

    def _trip_count(self, span: Span, start: Operand, stop: Operand, step: Operand) -> Operand:
        def apply(op: str, *operands: Operand | int, to: DType | None = None) -> Operand:
            dtype = next(x.dtype for x in reversed(operands) if not isinstance(x, int))
            return self.build.apply(
                op, span, *(Const.of(dtype, x) if isinstance(x, int) else x for x in operands), to=to
            )

        if isinstance(start, Const) and isinstance(stop, Const) and isinstance(step, Const) and step.value:
            trips = max(0, -(int(start.value - stop.value) // int(step.value)))
            if trips <= DType.INT32.greatest:
                return Const.of(DType.INT32, trips)
        is_natural = isinstance(start, Const) and start.value >= 0 and isinstance(step, Const) and step.value > 0
        if is_natural and start.dtype is DType.INT32:
            is_whole_extent = start == Const.of(DType.INT32, 0) and isinstance(self.build.source(stop), ir.Extent)
            distance = stop if is_whole_extent else apply("sub", apply("max", stop, start), start)
            if step == Const.of(DType.INT32, 1):
                return distance
            return apply("add", apply("trunc_div", distance, step), apply("min", apply("trunc_mod", distance, step), 1))

        # The distance between two integers, and the size of a step, always fit the unsigned type of their width.
        if start.dtype.bits == 32:
            wide = DType.INT64
            start, stop, step = (apply("cast", x, to=wide) for x in (start, stop, step))
        else:
            wide = integer_dtype(64, signed=False)
        rising = apply("gt", step, 0)
        low, high = apply("select", rising, start, stop), apply("select", rising, stop, start)
        distance = apply("cast", apply("sub", apply("max", high, low), low), to=wide)
        count = distance
        if not (isinstance(step, Const) and abs(step.value) == 1):
            size = apply("cast", apply("abs", step), to=wide)
            steps = apply(
                "add", apply("trunc_div", apply("sub", apply("max", distance, 1), 1), apply("max", size, 1)), 1
            )
            count = apply("select", apply("eq", apply("min", distance, size), 0), 0, steps)
        if wide is DType.INT64 and isinstance(step, Const) and abs(step.value) > 2:
            return apply("cast", count, to=DType.INT32)
        return apply("cast", apply("min", count, int(DType.INT64.greatest)), to=DType.INT64)
