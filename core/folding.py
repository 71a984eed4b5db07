"""The op table on unbounded numbers: integers that never wrap, exact fractions, and float64 for the rest."""

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from lanewise.core.dtypes import DType
from lanewise.core.ops import OPS, Composer

Exact = int | Fraction | float


def _trunc_div(a: Any, b: Any) -> int:
    return math.trunc(Fraction(a) / Fraction(b))


def _extreme(choose: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: math.nan if a != a or b != b else choose(a, b)


def _whole(rounding: Callable[[Any], int]) -> Callable[[Any], Exact]:
    """These rows keep their operand's kind, and its sign at zero."""

    def rounded(x: Any) -> Exact:
        if isinstance(x, int) or (isinstance(x, float) and not math.isfinite(x)):
            return x
        return Fraction(rounding(x)) or math.copysign(0, x)

    return rounded


_MATH = "sin cos tan asin acos atan atan2 sinh cosh tanh exp exp2 expm1 log log2 log10 log1p pow sqrt erf copysign"
_OPERATORS = "add sub mul neg abs xor eq ne lt le gt ge"

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in _MATH.split()},
    **{name: getattr(operator, name) for name in _OPERATORS.split()},
    "and": operator.and_,
    "or": operator.or_,
    "not": lambda x: (not x) if isinstance(x, bool) else ~x,
    "min": _extreme(min),
    "max": _extreme(max),
    "div": lambda a, b: (Fraction(a) if isinstance(a, int) else a) / b,
    "trunc_div": _trunc_div,
    "trunc_mod": lambda a, b: math.fmod(a, b) if float in (type(a), type(b)) else a - b * _trunc_div(a, b),
    "floor_div": lambda a, b: a // b if isinstance(a + b, int | float) else Fraction(a // b),
    "floor_mod": operator.mod,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "select": lambda condition, a, b: a if condition else b,
    "rsqrt": lambda x: 1 / math.sqrt(x),
    "fma": lambda a, b, c: a * b + c,
    "floor": _whole(math.floor),
    "ceil": _whole(math.ceil),
    "trunc": _whole(math.trunc),
    "round": _whole(round),
}


def fold(op: str, operands: Sequence[Exact]) -> Exact:
    """Raises `ArithmeticError` or `ValueError` outside the domain of the row. The caller must bound a shift's count."""
    if op in _FUNCTIONS:
        result: Exact = _FUNCTIONS[op](*operands)
        return result
    composition = OPS[op].composition
    if composition is None:
        raise ValueError(f"{op} needs a typed operand")
    whole = all(isinstance(x, int) for x in operands)
    composer = Composer[Exact](
        DType.INT64 if whole else DType.FLOAT64,
        lambda part, _, values: fold(part, values),
        lambda _, x: x if whole or not math.isfinite(x) else Fraction(x),
    )
    composed: Exact = composition(composer, *operands)
    return composed


def fold_in_width(op: str, operands: Sequence[Any], dtype: DType) -> Exact:
    """Like `fold`, with the rows that depend on their operands' width too. The result is not wrapped."""
    match op:
        case "popcount" | "clz":
            bits: int = operands[0] % (1 << dtype.bits)
            return bits.bit_count() if op == "popcount" else dtype.bits - bits.bit_length()
        case "shl" | "shr":
            return fold(op, (operands[0], operands[1] % dtype.bits))
    return fold(op, operands)


# The bits of precision, and the greatest exponent.
_FORMATS = {DType.FLOAT16: (11, 15), DType.BFLOAT16: (8, 127), DType.FLOAT32: (24, 127), DType.FLOAT64: (53, 1023)}


def nearest(value: Exact, dtype: DType) -> float:
    """The value of a float dtype that is nearest, ties to even. It rounds once, where going through float64 may not."""
    if value == 0 or (isinstance(value, float) and not math.isfinite(value)):
        return float(value)
    precision, greatest = _FORMATS[dtype]
    size = abs(Fraction(value))
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    spacing = Fraction(2) ** (max(exponent, 1 - greatest) - precision + 1)
    size = round(size / spacing) * spacing
    result = float(size) if size < 2 ** (greatest + 1) else math.inf
    return result if value > 0 else -result
