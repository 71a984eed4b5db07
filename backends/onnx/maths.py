"""The rows of the op table that ONNX lacks, or that onnxruntime computes otherwise, in terms of those that it has.

A float32 function is computed in float64, and rounded once. A float64 one takes the routine of thread code, which is
slow here: opset 21 cannot read the bits of a float, so they are worked out.
"""

import math
from collections.abc import Iterator
from functools import partial

from lanewise.backends.simt import maths, numbers
from lanewise.backends.simt.builder import Routine
from lanewise.backends.simt.maths.values import Formula, Value, inline, where
from lanewise.backends.simt.numbers import F32, F64, FLOATS, INTEGERS, LONGS, NUMBERS, unsigned
from lanewise.backends.simt.target import Signature
from lanewise.core.dtypes import DType, Kind

_DIGITS = {DType.FLOAT16: 11, DType.BFLOAT16: 8, F32: 24, F64: 53}


def _has_minus(x: Value) -> Value:
    """The reciprocal tells the zeros apart."""
    return x + 1 / x < 0


def _with_sign(x: Value, signed: Value) -> Value:
    return abs(x) * (1 - 2 * _has_minus(signed).cast(x.dtype))


def _near_identity(x: Value, value: Value) -> Value:
    """For a function that is within half a float32 of `x` where float64 would lose its digits."""
    return where(abs(x) < 2.0**-25, x, value)


def _atan(x: Value) -> Value:
    """Three halvings bring any angle within reach of a short series."""
    tangent = x.apply("clamp", -1e30, 1e30)
    for _ in range(3):
        tangent = tangent / (1 + (1 + tangent * tangent).apply("sqrt"))
    square, total = tangent * tangent, x.like(8 / 13)
    for n in reversed(range(6)):
        total = total * square + (-1) ** n * 8 / (2 * n + 1)
    return tangent * total


def _atan2(y: Value, x: Value) -> Value:
    ratio = where(abs(y).equals(abs(x)), abs(y).apply("ne", 0).cast(F64), abs(y / x))
    return _with_sign(abs(_atan(ratio) - _has_minus(x).cast(F64) * math.pi), y)


def _off_ties(rounded: Value, error: Value, dtype: DType) -> Value:
    """Moves a float64 that may be a tie for a narrower dtype a little towards what was rounded off it."""
    scaled = rounded * (2.0 ** (rounded.digits - _DIGITS[dtype] - 1) + 1)
    is_tie = (scaled - (scaled - rounded)).equals(rounded) & (abs(error) > 0)
    return where(is_tie, rounded + _with_sign(rounded * 2.0 ** (-_DIGITS[dtype] - 8), error), rounded)


def _fma(x: Value, y: Value, z: Value) -> Value:
    product = x * y
    total = product + z
    part = total - product
    return _off_ties(total, (product - (total - part)) + (z - part), F32)


def before_half(x: Value) -> Value:
    """A float32 that rounds to the same float16 as this float64 does."""
    single = x.cast(F32).cast(F64)
    return _off_ties(single, x - single, DType.FLOAT16).cast(F32)


_IN_FLOAT64: dict[str, Formula] = {
    "log": lambda x: x.apply("log"),
    "log2": lambda x: x.apply("log") * (1 / math.log(2)),
    "log10": lambda x: x.apply("log") * (1 / math.log(10)),
    "log1p": lambda x: _near_identity(x, (1 + x).apply("log")),
    "expm1": lambda x: _near_identity(x, x.apply("exp") - 1),
    "tanh": lambda x: x.apply("loose_tanh"),
    "asin": lambda x: 2 * _atan(x / (1 + (1 - x * x).apply("sqrt"))),
    "acos": lambda x: 2 * _atan(((1 - x) / (1 + x)).apply("sqrt")),
    "atan": _atan,
    "atan2": _atan2,
    "fma": _fma,
}


def _in_float64(formula: Formula, *operands: Value) -> Value:
    return formula(*(each.cast(F64) for each in operands)).cast(F32)


def float_of_bits(dtype: DType, bits: Value) -> Value:
    """`bits` has the float's in its low end. The result has the dtype in which that float is computed."""
    places, word = _DIGITS[dtype] - 1, bits.cast(unsigned(bits.dtype))
    top = (1 << dtype.bits - 1 - places) - 1
    fraction, exponent = (word & (1 << places) - 1).cast(F64), (word >> places & top).cast(F64)
    mantissa = fraction * 2.0**-places + (exponent > 0).cast(F64)
    finite = mantissa * (exponent.apply("max", 1) - top // 2).apply("exp2")
    size = where(exponent < top, finite, where(fraction > 0, math.nan, fraction.like(math.inf)))
    return (size * (1 - 2 * (word >> dtype.bits - 1 & 1).cast(F64))).cast(dtype.computed)


def _bits_of_float64(dtype: DType, x: Value) -> Value:
    """Every NaN has the same. The logarithm may be off by one."""
    is_finite = abs(x) < math.inf
    size = where(is_finite, abs(x), 0)
    rough = (size.apply("log") * (1 / math.log(2))).apply("floor").apply("clamp", -1022, 1023)
    ratio = size / rough.apply("exp2")
    exponent = (rough + (ratio >= 2).cast(F64) - (ratio < 1).cast(F64)).apply("max", -1022)
    digits, biased = size / exponent.apply("exp2") * 2.0**52, exponent + 1022
    finite = digits.apply("truncate", to=DType.INT64) + biased.apply("truncate", to=DType.INT64) * (1 << 52)
    bits = where(is_finite, finite, x.apply("isnan").cast(DType.INT64) * (1 << 51) + (0x7FF << 52))
    return (bits + _has_minus(x).cast(DType.INT64) * DType.INT64.least).cast(dtype)


def _unsigned(x: Value) -> Value:
    return x.cast(unsigned(x.dtype))


def _signed_shift_right(x: Value, count: Value) -> Value:
    sign = -(x < 0).cast(x.dtype)
    return (_unsigned(x ^ sign) >> _unsigned(count)).cast(x.dtype) ^ sign


def _popcount(x: Value) -> Value:
    word, ones = _unsigned(x), (1 << x.width) - 1
    for step in (1, 2, 4):
        mask = ones // ((1 << step) + 1)
        word = (word & mask) + (word >> step & mask)
    return (word * (ones // 255) >> x.width - 8).cast(x.dtype)


def _clz(x: Value) -> Value:
    word = _unsigned(x)
    for power in range(x.width.bit_length() - 1):
        word |= word >> (1 << power)
    return _popcount(~word).cast(x.dtype)


def _floor_mod(a: Value, b: Value) -> Value:
    """Every remainder by -1 is that by 1, and onnxruntime may trap on it."""
    traps = b.equals(0) | b.equals(-1) if b.dtype.kind is Kind.SIGNED else b.equals(0)
    return a.apply("modulo", where(traps, 1, b))


def _floor_div(a: Value, b: Value) -> Value:
    quotient = a.apply("trunc_div", b)
    return quotient - ((quotient * b).apply("ne", a) & (a ^ b < 0)).cast(a.dtype)


def _formulas() -> Iterator[tuple[Signature, Formula]]:
    yield from (((op, F32, F32), partial(_in_float64, formula)) for op, formula in _IN_FLOAT64.items())
    yield ("select", DType.BOOL, DType.BOOL), lambda condition, a, b: condition & a | ~condition & b
    for dtype in (DType.BOOL, *NUMBERS):
        yield ("ne", dtype, DType.BOOL), lambda a, b: ~a.equals(b)
    for dtype in LONGS:
        yield ("bitcast", F64, dtype), partial(_bits_of_float64, dtype)
        yield ("bitcast", dtype, F64), partial(float_of_bits, F64)
    for dtype in FLOATS:
        yield ("settle", dtype, dtype), lambda x: x
        yield ("copysign", dtype, dtype), _with_sign
        yield ("trunc", dtype, dtype), lambda x: _with_sign(abs(x).apply("floor"), x)
        yield ("rsqrt", dtype, dtype), lambda x: 1 / x.apply("sqrt")
        yield ("exp2", dtype, dtype), lambda x: x.like(2).apply("pow", x)
    for dtype in INTEGERS:
        yield ("popcount", dtype, dtype), _popcount
        yield ("clz", dtype, dtype), _clz
        yield ("floor_mod", dtype, dtype), _floor_mod
        # Some releases compute a truncating `Mod` of integers in float64.
        yield ("remainder", dtype, dtype), lambda a, b: a - a.apply("quotient", b) * b
        if dtype.kind is Kind.SIGNED:
            yield ("floor_div", dtype, dtype), _floor_div
            yield ("shl_within", dtype, dtype), lambda x, count: (_unsigned(x) << _unsigned(count)).cast(x.dtype)
            yield ("shr_within", dtype, dtype), _signed_shift_right


ROUTINES: dict[Signature, Routine] = {
    **dict(numbers.routines()),
    **{key: routine for key, routine in maths.routines() if key[1:] == (F64, F64) or key[0] == "rough_div"},
    **{key: inline(formula) for key, formula in _formulas()},
}
