"""Arithmetic at compile time: exact on untyped constants, and as a thread would do it on typed ones."""

import math
from collections.abc import Sequence
from fractions import Fraction

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.folding import Exact, fold, fold_in_width, nearest
from lanewise.core.ops import OPS, Composer

MAX_CONSTANT_BITS = 4096
"""A larger integer is refused, and a longer fraction is rounded to float64."""

_MAX_DIGITS = math.ceil(MAX_CONSTANT_BITS * math.log10(2))
_RATIONAL = frozenset({"add", "sub", "mul", "div", "neg", "abs", "fma", "min", "max", "trunc_mod"})
_WHOLE = frozenset({"floor", "ceil", "trunc", "round"})


def parse_number(text: str) -> Exact:
    """Raises `OverflowError` for an integer past the limit."""
    if text.lstrip("+-").isdigit():
        if len(text) > _MAX_DIGITS:
            raise OverflowError
        return _bounded(int(text))
    rough = float(text)
    # This also keeps an exponent such as 1e999999999 from being multiplied out.
    return _bounded(Fraction(text)) if math.isfinite(rough) and rough and len(text) <= _MAX_DIGITS else rough


def fits(value: Exact, dtype: DType) -> bool:
    return dtype.is_float or (isinstance(value, int) and dtype.least <= value <= dtype.greatest)


def fold_integers(op: str, operands: Sequence[int]) -> Exact:
    """Raises `OverflowError` past the limit, and `ZeroDivisionError`. A count or an exponent is not negative."""
    if op == "pow":
        base, exponent = operands
        if (abs(base).bit_length() - 1) * exponent > MAX_CONSTANT_BITS:
            raise OverflowError
        return _bounded(base**exponent)
    if op == "shl" and operands[0] and operands[1] > MAX_CONSTANT_BITS:
        raise OverflowError
    return _bounded(fold(op, operands))


def fold_floats(op: str, operands: Sequence[Exact]) -> Exact:
    """Exact where the answer is rational, with IEEE 754's zeros, infinities and NaNs. It never raises."""
    if composition := OPS[op].composition:
        composer = Composer[Exact](DType.FLOAT64, lambda part, _, values: _fold_part(part, values), lambda _, x: x)
        composed: Exact = composition(composer, *operands)
        return composed if isinstance(composed, bool) else _as_float(composed)
    if OPS[op].result == "bool":
        return fold(op, operands)
    exact = [_as_float(x) for x in operands]
    if op in _WHOLE:
        return fold(op, exact)
    if all(isinstance(x, Fraction) for x in exact):
        if op in _RATIONAL:
            return _bounded(fold(op, exact)) or (math.copysign(0, _sign(exact[0])) if op == "trunc_mod" else 0.0)
        if op == "pow" and _is_small_power(Fraction(exact[0]), Fraction(exact[1])):
            return _bounded(exact[0] ** int(exact[1]))
    if op in ("add", "sub") and not exact[1] and exact[0]:
        return exact[0]
    if op in ("add", "sub") and not exact[0] and exact[1]:
        return exact[1] if op == "add" else -exact[1]
    if op == "copysign":
        return exact[0] if _sign(exact[0]) == _sign(exact[1]) else -exact[0]
    return _fold_float64(op, [nearest(x, DType.FLOAT64) for x in exact])


def _fold_part(op: str, operands: Sequence[Exact]) -> Exact:
    return fold(op, operands) if op in ("select", "and", "or", "xor") else fold_floats(op, operands)


def _as_float(value: Exact) -> Exact:
    """A fraction, but for the values that only a float has. Zero is one, since it has a sign."""
    if isinstance(value, float) and not math.isfinite(value):
        return value
    return Fraction(value) or float(value)


def _sign(value: Exact) -> int:
    return int(math.copysign(1, value)) if isinstance(value, float) else -1 if value < 0 else 1


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _is_small_power(base: Fraction, exponent: Fraction) -> bool:
    return exponent.denominator == 1 and _bits(base) * abs(exponent) <= MAX_CONSTANT_BITS


def _bounded(value: Exact) -> Exact:
    if isinstance(value, int) and value.bit_length() > MAX_CONSTANT_BITS:
        raise OverflowError
    return nearest(value, DType.FLOAT64) if isinstance(value, Fraction) and _bits(value) > MAX_CONSTANT_BITS else value


def _fold_float64(op: str, operands: Sequence[float]) -> Exact:
    """Where the standard library raises, IEEE 754 has an answer."""
    x, y = operands[0], operands[-1]
    try:
        return fold(op, operands)
    except (ArithmeticError, ValueError) as error:
        overflowed = isinstance(error, OverflowError)
    if op == "div":
        return x * math.copysign(math.inf, y)
    if op == "pow" and (overflowed or x == 0):
        return math.copysign(math.inf, x) if y % 2 == 1 else math.inf
    if overflowed or (op == "rsqrt" and x == 0):
        return math.inf if op == "cosh" else math.copysign(math.inf, x)
    return -math.inf if op.startswith("log") and x == (-1 if op == "log1p" else 0) else math.nan


def cast_constant(value: Exact, dtype: DType) -> ir.Const:
    """Rounds, wraps or saturates, as the row `cast` does."""
    if dtype is DType.BOOL:
        return ir.Const.of(dtype, value != 0)
    if dtype.is_float:
        return ir.Const.of(dtype, nearest(value, dtype))
    if isinstance(value, int):
        return ir.Const.of(dtype, dtype.wrap(value))
    return ir.Const.of(dtype, int(min(max(value, dtype.least), dtype.greatest)) if value == value else 0)


def fold_typed(op: str, operands: Sequence[ir.Const]) -> ir.Const:
    """Any row but the two conversions."""
    row, dtype = OPS[op], operands[-1].dtype
    if row.composition:
        composer = Composer[ir.Const](dtype, lambda part, _, values: fold_typed(part, values), ir.Const.of)
        composed: ir.Const = row.composition(composer, *operands)
        return composed
    if op == "select":
        return operands[1 if operands[0].value else 2]
    values = [operand.value for operand in operands]
    result = fold_floats(op, values) if dtype.is_float else _fold_words(op, [int(x) for x in values], dtype)
    return cast_constant(result, DType.BOOL if row.result == "bool" else dtype)


def _fold_words(op: str, values: Sequence[int], dtype: DType) -> Exact:
    if op == "not" and dtype is DType.BOOL:
        return not values[0]
    if op in ("trunc_div", "trunc_mod") and not values[1]:
        return 0
    return fold_in_width(op, values, dtype)
