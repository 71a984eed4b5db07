"""The inverse trigonometric functions."""

from decimal import Decimal

from lanewise.backends.simt.maths import bits
from lanewise.backends.simt.maths.bits import has_minus, is_nan, nan_if, size_bits, with_sign
from lanewise.backends.simt.maths.constants import PI
from lanewise.backends.simt.maths.curves import Curve, series
from lanewise.backends.simt.maths.pairs import Pair, either, root
from lanewise.backends.simt.maths.values import Value, where


def _atan_tail(square: Decimal) -> Decimal:
    """From Euler's series, since Taylor's hardly converges near 1."""
    return (series(square / (1 + square), lambda n: (2 * n, 2 * n + 1)) / (1 + square) - 1) / square


_ATAN_TAIL = Curve(_atan_tail, 0, 1, (9, 20))
_ASIN_TAIL = Curve(lambda z: series(z, lambda n: ((2 * n + 1) ** 2, (2 * n + 2) * (2 * n + 3))) / 6, 0, 0.25, (5, 12))


def _right_angles(count: int, like: Value) -> Pair:
    return Pair.constant(count * PI / 2, like)


def _arcsine(x: Value) -> tuple[Pair, Value]:
    """asin(|x|), or else half of acos(|x|) where that is steep, and whether it is."""
    size = abs(x).at_most(1)
    is_steep = size > 0.5
    square = where(is_steep, (1 - size) * 0.5, size * size)
    sine = either(is_steep, root(square), Pair(size, x.like(0)))
    return sine.plus(sine.rounded * square * _ASIN_TAIL(square)), is_steep


def _is_past_one(x: Value) -> Value:
    return size_bits(x) > x.like(1).bits


def asin(x: Value) -> Value:
    arc, is_steep = _arcsine(x)
    return nan_if(_is_past_one(x), with_sign(either(is_steep, _right_angles(1, x) + -arc.scaled(2), arc).rounded, x))


def acos(x: Value) -> Value:
    arc, is_steep = _arcsine(x)
    steep = either(has_minus(x), _right_angles(2, x) + -arc.scaled(2), arc.scaled(2))
    gentle = _right_angles(1, x) + either(has_minus(x), arc, -arc)
    return nan_if(_is_past_one(x), either(is_steep, steep, gentle).rounded)


def _arctangent(smaller: Value, larger: Value, is_steep: Value) -> Pair:
    """Of the ratio, or of its reciprocal where it is steep. Neither operand may be near a limit of its dtype."""
    ratio = Pair.of(smaller) / Pair.of(larger)
    square = ratio.rounded * ratio.rounded
    arc = ratio.plus(ratio.rounded * square * _ATAN_TAIL(square))
    return either(is_steep, _right_angles(1, smaller) + -arc, arc)


def atan(x: Value) -> Value:
    size = abs(x).at_most(4.0**x.digits)
    arc = _arctangent(size.at_most(1), size.at_least(1), size > 1).rounded
    return nan_if(is_nan(x), where(size < 2.0**-x.digits, x, with_sign(arc, x)))


def atan2(y: Value, x: Value) -> Value:
    rise, run = size_bits(y), size_bits(x)
    smaller, larger = rise.at_most(run).as_float(), rise.at_least(run).as_float()
    (above, low), (below, high) = bits.split(smaller), bits.split(larger)
    is_flat = bits.is_zero(smaller) | bits.is_infinite(larger) & bits.is_finite(smaller)
    gap = where(is_flat, -bits.exponent_reach(x), (low - high).at_least(-bits.exponent_reach(x)))
    # So small an arc is in proportion to the ratio, and the rest of the gap can wait.
    modest_gap = gap.at_least(-x.digits - 8)
    arc = _arctangent(above * bits.power_of_two(modest_gap), below, rise > run)
    ahead = where(rise > run, arc.rounded, bits.scaled(arc.rounded, gap - modest_gap))
    behind = (_right_angles(2, x) + -arc).rounded
    return nan_if(is_nan(x) | is_nan(y), with_sign(where(has_minus(x), behind, ahead), y))
