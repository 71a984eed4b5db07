"""The correctly rounded values of the rows that have an error bound.

The reference engine has an error of its own, so a bound measured from its answer would be both unfair and too loose.
"""

import itertools
from collections.abc import Callable, Iterable
from decimal import Context, Decimal, getcontext, localcontext
from fractions import Fraction
from functools import cache

from lanewise.core.dtypes import DType
from lanewise.core.folding import nearest

_DIGITS = 70
"""17 for the answer, 20 for the closest that a float64 comes to a multiple of pi / 2, and plenty to spare."""

_MOST_DECIMAL_EXPONENT = 325
_CANCELLING = frozenset({"sin", "cos", "tan", "sinh", "tanh", "expm1", "log1p"})
"""These lose as many digits as their operand has zeros, before or after the point."""


def _series(first: Decimal, ratios: Iterable[Decimal]) -> Decimal:
    total = term = first
    for ratio in ratios:
        term *= ratio
        if total + term == total:
            break
        total += term
    return total


def _atan(x: Decimal) -> Decimal:
    if abs(x) > Decimal("0.1"):
        return 2 * _atan(x / (1 + (1 + x * x).sqrt()))
    return _series(x, (-x * x * n / (n + 2) for n in itertools.count(1, 2)))


@cache
def _pi() -> Decimal:
    with localcontext(prec=_DIGITS + _MOST_DECIMAL_EXPONENT):
        return 4 * _atan(Decimal(1))


def _sin(x: Decimal) -> Decimal:
    x = x.remainder_near(2 * _pi())
    return _series(x, (-x * x / (n * (n + 1)) for n in itertools.count(2, 2)))


def _cos(x: Decimal) -> Decimal:
    return _sin(x.remainder_near(2 * _pi()) + _pi() / 2)


def _atan2(y: Decimal, x: Decimal) -> Decimal:
    if not x:
        return (_pi() / 2).copy_sign(y)
    return _atan(y / x) + (_pi().copy_sign(y) if x < 0 else 0)


def _tanh(x: Decimal) -> Decimal:
    decay = (-2 * abs(x)).exp()
    return ((1 - decay) / (1 + decay)).copy_sign(x)


def _erf(x: Decimal) -> Decimal:
    if abs(x) > 7:  # the rest is below 1e-22
        return Decimal(1).copy_sign(x)
    return 2 / _pi().sqrt() * (-x * x).exp() * _series(x, (2 * x * x / n for n in itertools.count(3, 2)))


def _pow(x: Decimal, y: Decimal) -> Decimal:
    size = abs(x) ** y
    return size.copy_negate() if x < 0 and int(y) % 2 else size


FUNCTIONS: dict[str, Callable[..., Decimal]] = {
    "sin": _sin,
    "cos": _cos,
    "tan": lambda x: _sin(x) / _cos(x),
    "asin": lambda x: _atan2(x, (1 - x * x).sqrt()),
    "acos": lambda x: _atan2((1 - x * x).sqrt(), x),
    "atan": _atan,
    "atan2": _atan2,
    "sinh": lambda x: (x.exp() - (-x).exp()) / 2,
    "cosh": lambda x: (x.exp() + (-x).exp()) / 2,
    "tanh": _tanh,
    "exp": Decimal.exp,
    "exp2": lambda x: 2**x,
    "expm1": lambda x: x.exp() - 1,
    "log": Decimal.ln,
    "log2": lambda x: x.ln() / Decimal(2).ln(),
    "log10": Decimal.log10,
    "log1p": lambda x: (1 + x).ln(),
    "pow": _pow,
    "rsqrt": lambda x: 1 / x.sqrt(),
    "erf": _erf,
}


@cache
def correctly_rounded(op: str, dtype: DType, *operands: float) -> float:
    """The operands are finite and not zero, and the result is finite."""
    numbers = list(map(Decimal, operands))
    with localcontext(Context(prec=_DIGITS, Emin=-4 * _MOST_DECIMAL_EXPONENT)):
        if op in _CANCELLING:
            getcontext().prec += abs(numbers[0].adjusted())
        value = FUNCTIONS[op](*numbers)
    return nearest(Fraction(value), dtype) if value else float(value)
