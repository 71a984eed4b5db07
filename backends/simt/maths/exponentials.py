"""The exponentials and the hyperbolic functions."""

from decimal import Decimal

from lanewise.backends.simt.maths.bits import exponent_reach, is_nan, nan_if, power_of_two, scaled, with_sign
from lanewise.backends.simt.maths.constants import LN2
from lanewise.backends.simt.maths.curves import Curve, decimal, series
from lanewise.backends.simt.maths.logarithms import log_of_power
from lanewise.backends.simt.maths.pairs import Pair
from lanewise.backends.simt.maths.values import Value, where


def _tanh_tail(square: Decimal) -> Decimal:
    x = square.sqrt()
    return ((1 - 2 / ((2 * x).exp() + 1)) / x - 1) / square


# A tail is what a series has after its leading terms, over the power of x that it starts with.
_EXP_TAIL = Curve(lambda x: series(x, lambda n: (1, n + 2)) / 2, -0.35, 0.35, (5, 10))
_EXPM1_TAIL = Curve(lambda x: series(x, lambda n: (1, n + 3)) / 6, -0.35, 0.35, (4, 10))
_EXP2_TAIL = Curve(lambda x: series(x * decimal(LN2), lambda n: (1, n + 1)) * decimal(LN2), -0.5, 0.5, (5, 11))
_SINH_TAIL = Curve(lambda square: series(square, lambda n: (1, (2 * n + 2) * (2 * n + 3))) / 6, 0, 1, (3, 6))
_TANH_TAIL = Curve(_tanh_tail, 0, 1, (6, 15))


def exp_reach(x: Value) -> float:
    """Past this, an exponential overflows or vanishes."""
    return exponent_reach(x) * float(LN2)


def _doublings(x: Value) -> Value:
    return (x * (1 / LN2)).apply("round")


def _reduced(x: Pair) -> tuple[Pair, Value]:
    """The small `r` and the `k` for which the exponential is `exp(r) * 2**k`. `x` must be within reach."""
    doublings = _doublings(x.rounded)
    whole = log_of_power(doublings)
    return Pair(x.high - whole.high, x.low - whole.low), doublings.to_integer()


def exp_less_one(x: Pair) -> tuple[Pair, Value]:
    """The `p` and `k` for which the exponential is `(1 + p) * 2**k`."""
    rest, exponent = _reduced(x)
    return rest.plus(rest.rounded * rest.rounded * _EXP_TAIL(rest.rounded)), exponent


def exp2_parts(x: Value) -> tuple[Value, Value]:
    """A mantissa and an exponent."""
    whole = x.apply("round")
    rest = x.apply("sub", whole)
    return rest.mul_add(_EXP2_TAIL(rest), 1), whole.to_integer()


def _exp_parts(x: Value) -> tuple[Value, Value]:
    doublings = _doublings(x)
    whole = log_of_power(doublings)
    rest = (x - whole.high).apply("sub", whole.low)
    return _EXP_TAIL(rest).mul_add(rest, 1).mul_add(rest, 1), doublings.to_integer()


def exp(x: Value) -> Value:
    return nan_if(is_nan(x), scaled(*_exp_parts(x.within(exp_reach(x)))))


def exp2(x: Value) -> Value:
    return nan_if(is_nan(x), scaled(*exp2_parts(x.within(exponent_reach(x)))))


def expm1(x: Value) -> Value:
    """Taking away the 1 magnifies any error in the square, so that is kept whole."""
    rest, exponent = _reduced(Pair(x.at_most(exp_reach(x)).at_least(-x.digits), x.like(0)))
    near, square = rest.rounded, rest * rest
    excess = (rest + square.scaled(0.5)).plus(near * near * near * _EXPM1_TAIL(near))
    one = Pair.sum(x.like(1), -power_of_two(-exponent.at_most(2 * x.digits)))
    return nan_if(is_nan(x), with_sign(scaled((one + excess).rounded, exponent), x))


def _rising_and_falling(size: Value) -> tuple[Value, Value]:
    """Half the exponential, which overflows later than the whole, and half that of the negative."""
    mantissa, exponent = _exp_parts(size.at_most(exp_reach(size)))
    rising = scaled(mantissa, exponent - 1)
    return rising, 0.25 / rising.at_most(2.0**size.digits)


def sinh(x: Value) -> Value:
    size, square = abs(x), x * x
    rising, falling = _rising_and_falling(size)
    near_zero = (size * square).mul_add(_SINH_TAIL(square), size)
    return nan_if(is_nan(x), with_sign(where(size < 1, near_zero, rising.apply("sub", falling)), x))


def cosh(x: Value) -> Value:
    rising, falling = _rising_and_falling(abs(x))
    return nan_if(is_nan(x), rising.apply("add", falling))


def tanh(x: Value) -> Value:
    """From 1 on, the quotient is so small that its error hardly shows."""
    size, square = abs(x), x * x
    mantissa, exponent = _exp_parts(size.at_most(x.digits / 2) * 2)
    near_zero = (size * square).mul_add(_TANH_TAIL(square), size)
    far = 1 - 2 / mantissa.mul_add(power_of_two(exponent), 1)
    return nan_if(is_nan(x), with_sign(where(size < 1, near_zero, far), x))
