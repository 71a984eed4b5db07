"""Interval arithmetic on the integers and booleans of the op table. A result that may wrap spans its whole dtype."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from lanewise.core.dtypes import DType
from lanewise.core.ops import OPPOSITES


class Interval(NamedTuple):
    """Both ends are included. It is empty for a value that is never computed."""

    low: int
    high: int

    @property
    def is_empty(self) -> bool:
        return self.low > self.high

    def within(self, low: float, high: float) -> bool:
        return self.is_empty or (low <= self.low and self.high <= high)

    def meet(self, other: "Interval") -> "Interval":
        return Interval(max(self.low, other.low), min(self.high, other.high))

    def join(self, other: "Interval") -> "Interval":
        return Interval(min(self.low, other.low), max(self.high, other.high))


EMPTY = Interval(0, -1)


def whole(dtype: DType) -> Interval:
    """Floats are not tracked; no rule looks at this interval of theirs."""
    return Interval(0, 0) if dtype.is_float else Interval(int(dtype.least), int(dtype.greatest))


def applied(op: str, dtype: DType, operands: Sequence[Interval]) -> Interval:
    """`dtype` is the result's. No operand may be a float."""
    if any(operand.is_empty for operand in operands):
        return EMPTY
    if op == "cast" and dtype is DType.BOOL:
        op, operands = "ne", (*operands, Interval(0, 0))
    if op in ("shl", "shr") and not operands[1].within(0, dtype.bits - 1):
        return whole(dtype)
    rule = _LOGIC.get(op) if dtype is DType.BOOL and op in _LOGIC else _RULES.get(op)
    result = rule(*operands) if rule else None
    return result if result and result.within(dtype.least, dtype.greatest) else whole(dtype)


def compared(op: str, left: Interval, right: Interval) -> tuple[Interval, Interval]:
    """What is left of both operands where a comparison holds."""
    if op in ("gt", "ge"):
        return compared("lt" if op == "gt" else "le", right, left)[::-1]
    if op == "eq":
        return left.meet(right), left.meet(right)
    if op == "ne":
        return _without(left, right), _without(right, left)
    gap = op == "lt"
    return Interval(left.low, min(left.high, right.high - gap)), Interval(max(right.low, left.low + gap), right.high)


def _without(values: Interval, point: Interval) -> Interval:
    if point.low != point.high:
        return values
    return Interval(values.low + (values.low == point.low), values.high - (values.high == point.low))


def _corners(function: Callable[[int, int], int]) -> Callable[[Interval, Interval], Interval]:
    """For a function that is monotonic in each operand."""

    def rule(a: Interval, b: Interval) -> Interval:
        values = [function(x, y) for x in a for y in b]
        return Interval(min(values), max(values))

    return rule


def _quotient(function: Callable[[int, int], int]) -> Callable[[Interval, Interval], Interval | None]:
    return lambda a, b: _corners(function)(a, b) if b.low > 0 else None


def _remainder(a: Interval, b: Interval, *, signed: bool) -> Interval | None:
    if b.low <= 0:
        return None
    if a.low >= 0 and a.low // b.high == a.high // b.low:
        return Interval(a.low % b.high, a.high % b.low)  # every pair has the same quotient
    if a.low >= 0:
        return Interval(0, min(a.high, b.high - 1))
    return Interval(1 - b.high if signed else 0, b.high - 1)


def _and(a: Interval, b: Interval) -> Interval | None:
    caps = [x.high for x in (a, b) if x.low >= 0]
    return Interval(0, min(caps)) if caps else None


def _or(a: Interval, b: Interval) -> Interval | None:
    return Interval(0, (1 << max(a.high, b.high).bit_length()) - 1) if min(a.low, b.low) >= 0 else None


def _select(condition: Interval, a: Interval, b: Interval) -> Interval:
    return a if condition.low else b if not condition.high else a.join(b)


def _comparison(op: str, opposite: str) -> Callable[[Interval, Interval], Interval]:
    return lambda a, b: Interval(int(compared(opposite, a, b)[0].is_empty), int(not compared(op, a, b)[0].is_empty))


_LOGIC: dict[str, Callable[..., Interval | None]] = {
    "and": _corners(min),
    "or": _corners(max),
    "not": lambda a: Interval(1 - a.high, 1 - a.low),
}

_RULES: dict[str, Callable[..., Interval | None]] = {
    **{op: _comparison(op, opposite) for op, opposite in OPPOSITES.items()},
    "add": lambda a, b: Interval(a.low + b.low, a.high + b.high),
    "sub": lambda a, b: Interval(a.low - b.high, a.high - b.low),
    "mul": _corners(lambda x, y: x * y),
    "min": _corners(min),
    "max": _corners(max),
    "clamp": lambda x, low, high: _corners(min)(_corners(max)(x, low), high),
    "neg": lambda a: Interval(-a.high, -a.low),
    "abs": lambda a: Interval(max(a.low, -a.high, 0), max(a.high, -a.low)),
    "shl": _corners(lambda x, y: x << y),
    "shr": _corners(lambda x, y: x >> y),
    "floor_div": _quotient(lambda x, y: x // y),
    "trunc_div": _quotient(lambda x, y: x // y if x >= 0 else -(-x // y)),
    "floor_mod": lambda a, b: _remainder(a, b, signed=False),
    "trunc_mod": lambda a, b: _remainder(a, b, signed=True),
    "and": _and,
    "or": _or,
    "xor": _or,
    "select": _select,
    "cast": lambda a: a,
}
