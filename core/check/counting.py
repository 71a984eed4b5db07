"""Counters: of a range, and of a conditional loop that turns out to count."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from lanewise.core import facts, ir
from lanewise.core.catalogue import Problem
from lanewise.core.check.builder import Builder, zero
from lanewise.core.check.constants import fits
from lanewise.core.check.context import Site
from lanewise.core.check.conversions import as_integer, cast, convert, shared_dtype
from lanewise.core.check.syntax import Key, assigned_in, assigned_value, key_of, variables_read
from lanewise.core.check.values import Constant, Number, Scalar, Value, constants_of, is_float, known
from lanewise.core.dtypes import DType, Kind, integer_dtype
from lanewise.core.ops import MIRRORED

Bounds = tuple[ir.Operand, ir.Operand, ir.Operand]
"""A counter's start, stop and step."""


def _holds(dtype: DType, number: Number) -> bool:
    return isinstance(number, Scalar) or all(fits(value, dtype) for value in constants_of(number))


def range_dtype(start: Number, stop: Number, step: Number) -> DType:
    """Where the ends differ in sign, as in a range from an unsigned value down to -1, int64 holds both."""
    dtype = shared_dtype([start, stop, Constant(0)])
    if dtype is DType.UINT64 and _holds(dtype, start) and _holds(dtype, stop):
        return dtype
    is_mixed = dtype is None or (dtype.kind is Kind.UNSIGNED and not (_holds(dtype, start) and _holds(dtype, stop)))
    return DType.INT64 if dtype is None or is_mixed or (isinstance(step, Scalar) and step.dtype.bits > 32) else dtype


def range_bounds(sites: Sequence[Site], values: Sequence[Value]) -> Bounds:
    start, stop, step = (as_integer(at, x, "a bound of a range") for at, x in zip(sites, values, strict=True))
    dtype, at = range_dtype(start, stop, step), sites[2]
    if step == Constant(0):
        raise at.refusal(Problem.BAD_CONSTANT, "the step of a range is zero", "Give it a step above or below zero.")
    first, last = convert(sites[0], start, dtype), convert(sites[1], stop, dtype)
    stride = convert(at, step, integer_dtype(dtype.bits, signed=True))
    if isinstance(step, Scalar) and step.dtype.kind is Kind.UNSIGNED:
        at.check(at.apply("gt", stride, zero(stride.dtype)), "the step of a range is zero or too large")
    elif not _is_positive(at.builder, stride):
        at.check(at.apply("ne", stride, zero(stride.dtype)), "the step of a range is zero")
    return first, last, stride


def _is_positive(builder: Builder, operand: ir.Operand, depth: int = 4) -> bool:
    """A thread that runs is in the grid, so no axis of it is empty."""
    if operand in builder.positive:
        return True
    match builder.definitions.get(operand, operand):
        case ir.Const(value=value):
            return value > 0
        case ir.Position(query="grid_size"):
            return True
        case ir.Apply(op="mul" | "cast", operands=operands) if depth and operand.dtype.bits >= 32:
            return all(x.dtype.is_integer and _is_positive(builder, x, depth - 1) for x in operands)
    return False


def _interval(builder: Builder, operand: ir.Operand, depth: int = 4) -> tuple[float, float]:
    """The least and the greatest that an integer can be."""
    dtype = operand.dtype
    match builder.definitions.get(operand, operand):
        case ir.Const(value=value):
            return value, value
        case ir.Position(query="global_id" | "local_id" | "block_id"):
            return 0, dtype.greatest - 1
        case ir.Position() | ir.Extent():
            return 0, dtype.greatest
        case ir.Apply(op="cast", operands=(source,)) if depth and source.dtype.is_integer:
            ends = _interval(builder, source, depth - 1)
            if all(fits(end, dtype) for end in ends):
                return ends
        case ir.Apply(op="add" | "sub" as op, operands=(a, b)) if depth:
            (a_least, a_most), (b_least, b_most) = _interval(builder, a, depth - 1), _interval(builder, b, depth - 1)
            ends = (a_least + b_least, a_most + b_most) if op == "add" else (a_least - b_most, a_most - b_least)
            if all(fits(end, dtype) for end in ends):
                return ends
    return dtype.least, dtype.greatest


class Counting(Struct, frozen=True):
    """A loop that tests `variable <comparison> bound`, and adds or subtracts `step` as its only change to it."""

    variable: facts.Local
    comparison: str
    bound: facts.Expression
    stepping: str
    step: facts.Expression

    @staticmethod
    def find(loop: facts.While) -> Counting | None:
        match loop.condition:
            case facts.Call(intrinsic=op, arguments=(a, b)) | facts.Compare(intrinsics=(op,), operands=(a, b)) if (
                loop.test_first and op in ("lt", "le", "gt", "ge")
            ):
                pass
            case _:
                return None
        assigned = assigned_in(loop.body + loop.advance)
        for variable, comparison, bound in ((a, op, b), (b, MIRRORED[op], a)):
            if isinstance(variable, facts.Local) and assigned.count(key_of(variable)) == 1:
                change = _change(key_of(variable), _always_run(loop))
                if change and (variables_read(bound) | variables_read(change[1])).isdisjoint(assigned):
                    return Counting(variable, comparison, bound, *change)
        return None

    def bounds(self, at: Site, start: Value, bound: Value, step: Value, *, can_leave: bool) -> Bounds | None:
        """None unless a counter with these bounds visits just the values that the loop would."""
        if not (isinstance(start, Scalar) and start.dtype.is_integer and start.narrow is None):
            return None
        if not (isinstance(bound, Number) and isinstance(step, Number)) or is_float(bound) or is_float(step):
            return None
        dtype = range_dtype(start, bound, Constant(1))
        is_signed = [isinstance(x, Scalar) and x.dtype.kind is Kind.SIGNED for x in (start, bound)]
        is_unsigned = [isinstance(x, Scalar) and x.dtype is DType.UINT64 for x in (start, bound)]
        if (any(is_unsigned) and (any(is_signed) or dtype is not DType.UINT64)) or not _holds(dtype, bound):
            return None
        direction = 1 if self.comparison in ("lt", "le") else -1
        stride = self._stride(at, step, integer_dtype(dtype.bits, signed=True), direction)
        if stride is None:
            return None
        stop, is_inclusive = convert(at, bound, dtype), self.comparison in ("le", "ge")
        overshoot = (stride.value if isinstance(stride, ir.Const) else direction) - direction * (not is_inclusive)
        if not fits(_interval(at.builder, stop)[direction > 0] + overshoot, start.dtype):
            # The variable may wrap past the bound, which a counter never does. Only a bound near the end of a type's
            # range can do that, so it is ruled out where the loop may rely on it, or where that end is zero.
            falls_to_zero = direction < 0 and start.dtype.kind is Kind.UNSIGNED
            if isinstance(stop, ir.Const) or (can_leave and is_inclusive) or falls_to_zero:
                return None
        if is_inclusive:
            last = dtype.greatest if direction > 0 else dtype.least
            if _interval(at.builder, stop)[direction > 0] == last:
                message = f"this loop would never end, since no {dtype} is past {last}"
                at.check(at.apply("ne", stop, ir.Const.of(dtype, last)), message)
            stop = at.apply("add" if direction > 0 else "sub", stop, ir.Const.of(dtype, 1))
        return at.cast(start.operand, dtype), stop, stride

    def _stride(self, at: Site, step: Number, dtype: DType, direction: int) -> ir.Operand | None:
        sign, size = 1 if self.stepping == "add" else -1, known(step)
        if size is not None:
            is_sound = size * sign * direction > 0 and fits(size * sign, dtype)
            return ir.Const.of(dtype, int(size) * sign) if is_sound else None
        if not isinstance(step, Scalar) or sign != direction or not _is_positive(at.builder, step.operand):
            return None
        stride = cast(at, step, dtype)
        return stride if sign > 0 else at.apply("neg", stride)


def _always_run(loop: facts.While) -> facts.Body:
    """The statements that end every iteration but one that leaves the loop."""
    skips = any(isinstance(s, facts.Continue) for s in facts.statements_in(loop.body, into_loops=False))
    return loop.advance if skips else loop.body + loop.advance


def _change(key: Key, statements: facts.Body) -> tuple[str, facts.Expression] | None:
    for statement in statements:
        match statement:
            case facts.Assign(targets=(facts.Local() as target,)) if key_of(target) == key:
                match assigned_value(statement):
                    case facts.Call(intrinsic="add" | "sub" as op, arguments=(facts.Local() as same, step)) if (
                        key_of(same) == key
                    ):
                        return op, step
                    case facts.Call(intrinsic="add", arguments=(step, facts.Local() as same)) if key_of(same) == key:
                        return "add", step
    return None
