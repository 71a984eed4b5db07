"""Arithmetic with half as many digits again as a float has. It needs no fused multiply-add."""

from __future__ import annotations

from dataclasses import dataclass

from lanewise.backends.simt.maths.bits import head
from lanewise.backends.simt.maths.constants import pieces
from lanewise.backends.simt.maths.values import Number, Value, where


@dataclass(frozen=True)
class Pair:
    """The sum of two floats, of which `low` is the smaller. It `is_short` if `high` is a `head`."""

    high: Value
    low: Value
    is_short: bool = False

    @staticmethod
    def of(x: Value) -> Pair:
        return Pair(head(x), x - head(x), is_short=True)

    @staticmethod
    def constant(number: Number, like: Value) -> Pair:
        high, low = pieces(number, like.digits // 2, 2)
        return Pair(like.like(high), like.like(low), is_short=True)

    @staticmethod
    def sum(larger: Value, smaller: Value) -> Pair:
        """It is exact, also for operands in the wrong order whose sum needs no rounding."""
        high = larger + smaller
        return Pair(high, (larger - high) + smaller)

    @property
    def rounded(self) -> Value:
        return self.high + self.low

    def shortened(self) -> Pair:
        if self.is_short:
            return self
        high = head(self.rounded)
        return Pair(high, (self.high - high) + self.low, is_short=True)

    def plus(self, little: Value) -> Pair:
        return Pair(self.high, self.low + little)

    def scaled(self, power_of_two: float) -> Pair:
        return Pair(self.high * power_of_two, self.low * power_of_two, self.is_short)

    def __neg__(self) -> Pair:
        return Pair(-self.high, -self.low, self.is_short)

    def __add__(self, smaller: Pair) -> Pair:
        return Pair.sum(self.high, smaller.high).plus(self.low + smaller.low)

    def __mul__(self, other: Pair) -> Pair:
        a, b = self.shortened(), other.shortened()
        return Pair(a.high * b.high, a.high * b.low + a.low * other.rounded)

    def __truediv__(self, other: Pair) -> Pair:
        """The remainder is exact enough to make up for a loose reciprocal."""
        divisor, reciprocal = other.shortened(), 1 / other.rounded
        high = head(self.rounded * reciprocal)
        remainder = ((self.high - high * divisor.high) + self.low) - high * divisor.low
        return Pair(high, remainder * reciprocal, is_short=True)


def either(condition: Value, then: Pair, otherwise: Pair) -> Pair:
    high, low = where(condition, then.high, otherwise.high), where(condition, then.low, otherwise.low)
    return Pair(high, low, then.is_short and otherwise.is_short)


def root(x: Value) -> Pair:
    """The square root, of zero or of a float that is not tiny."""
    rough = x.apply("rough_sqrt")
    high = head(rough)
    return Pair(high, (x - high * high) / (high + rough).at_least(2.0**-64), is_short=True)
