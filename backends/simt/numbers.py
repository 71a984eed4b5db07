"""Operations that targets leave undefined at their edges, and the narrow dtypes, in terms of simpler ones.

A narrow value is held as the int32 or float32 that equals it.
"""

from collections.abc import Iterator
from functools import partial

from lanewise.backends.simt.builder import Builder, Routine
from lanewise.backends.simt.target import Signature
from lanewise.core.dtypes import DType, Kind, integer_dtype
from lanewise.core.ir import Const, Operand

BOOL, F32, F64 = DType.BOOL, DType.FLOAT32, DType.FLOAT64
I32, U32, I64, U64 = DType.INT32, DType.UINT32, DType.INT64, DType.UINT64

WORDS, LONGS = (I32, U32), (I64, U64)
SIGNED, UNSIGNED = (I32, I64), (U32, U64)
INTEGERS, FLOATS = (*WORDS, *LONGS), (F32, F64)
NUMBERS = (*INTEGERS, *FLOATS)


def unsigned(dtype: DType) -> DType:
    return integer_dtype(dtype.bits, signed=False)


def converted(b: Builder, value: Operand, dtype: DType) -> Operand:
    """The row `cast`, to any dtype."""
    if dtype.computed is dtype:
        return b("cast", value, to=dtype)
    if dtype.is_integer and value.dtype.is_float:
        return b("clamp", b("cast", value, to=I32), dtype.least, dtype.greatest)
    if dtype.is_integer:
        return from_bits(b, b("and", b("cast", value, to=I32), (1 << dtype.bits) - 1), dtype)
    if dtype is DType.BFLOAT16:
        return from_bits(b, _nearest_bfloat16(b, b("cast", value, to=F32)), dtype)
    # An integer that float32 rounds is too large for float16 anyway.
    bits = b("to_half", value if value.dtype.is_float else b("cast", value, to=F32), to=U32)
    rounded = b("from_half", bits, to=F32)
    b.know("to_half", rounded, gives=bits)
    return rounded


def reinterpreted(b: Builder, value: Operand, source: DType, dtype: DType) -> Operand:
    """The row `bitcast`."""
    return b("bitcast", value, to=dtype) if dtype.bits >= 32 else from_bits(b, to_bits(b, value, source), dtype)


def to_bits(b: Builder, value: Operand, dtype: DType) -> Operand:
    """The bits of a narrow or bool value, as an int32 whose other bits are clear."""
    if dtype is DType.FLOAT16:
        return b("cast", b("to_half", value, to=U32), to=I32)
    if dtype is DType.BFLOAT16:
        return b("cast", b("shr", b("bitcast", value, to=U32), 16), to=I32)
    return b("and", value, (1 << dtype.bits) - 1) if dtype.kind is Kind.SIGNED else b("cast", value, to=I32)


def from_bits(b: Builder, bits: Operand, dtype: DType) -> Operand:
    if dtype is DType.FLOAT16:
        return b("from_half", b("cast", bits, to=U32), to=F32)
    if dtype is DType.BFLOAT16:
        return b("bitcast", b("shl", bits, 16), to=F32)
    if dtype.kind is Kind.SIGNED:
        return b("shr", b("shl", bits, 32 - dtype.bits), 32 - dtype.bits)
    return b("cast", bits, to=dtype.computed)


def to_words(b: Builder, value: Operand) -> list[Operand]:
    """The bits of a value, as one or two uint32, the low one first."""
    bits = b("bitcast", value, to=unsigned(value.dtype)) if value.dtype.is_float else value
    return [b("cast", part, to=U32) for part in ([bits, b("shr", bits, 32)] if value.dtype.bits == 64 else [bits])]


def from_words(b: Builder, words: list[Operand], dtype: DType) -> Operand:
    bits, *high = words
    if high:
        bits = b("or", b("cast", bits, to=U64), b("shl", b("cast", high[0], to=U64), 32))
    return b("bitcast" if dtype.is_float else "cast", bits, to=dtype)


def _nearest_bfloat16(b: Builder, value: Operand) -> Operand:
    bits = b("bitcast", value, to=U32)
    rounded = b("add", bits, b("add", b("and", b("shr", bits, 16), 1), 0x7FFF))
    is_nan = b("gt", b("and", bits, 0x7FFFFFFF), 0x7F800000)
    return b("cast", b("select", is_nan, 0x7FC0, b("shr", rounded, 16)), to=I32)


def _division(primitive: str, b: Builder, dividend: Operand, divisor: Operand) -> Operand:
    """It divides by 1 in place of 0, and in place of -1 where that would overflow."""
    traps = b("eq", divisor, 0)
    if divisor.dtype.kind is Kind.SIGNED:
        traps = b("or", traps, b("and", b("eq", divisor, -1), b("eq", dividend, divisor.dtype.least)))
    return b(primitive, dividend, b("select", traps, 1, divisor))


def _shift(primitive: str, b: Builder, value: Operand, count: Operand) -> Operand:
    return b(primitive, value, b("and", count, count.dtype.bits - 1))


def _saturated(dtype: DType, b: Builder, value: Operand) -> Operand:
    """Both limits are powers of two or zero, which every float holds."""
    too_high, too_low = b("ge", value, dtype.greatest + 1), b("le", value, dtype.least)
    outside = b.any_of([too_high, too_low, b("isnan", value)])
    whole = b("truncate", b("select", outside, 0, value), to=dtype)
    return b("select", too_high, dtype.greatest, b("select", too_low, dtype.least, whole))


def _absolute(b: Builder, value: Operand) -> Operand:
    return b("select", b("lt", value, 0), b("neg", value), value) if value.dtype.kind is Kind.SIGNED else value


def _from_bool(dtype: DType, b: Builder, value: Operand) -> Operand:
    return b("select", value, Const.of(dtype, 1), 0)


def _retyped(dtype: DType, b: Builder, value: Operand) -> Operand:
    return b("cast", value, to=dtype)


def routines() -> Iterator[tuple[Signature, Routine]]:
    for dtype in INTEGERS:
        yield ("trunc_div", dtype, dtype), partial(_division, "quotient")
        yield ("trunc_mod", dtype, dtype), partial(_division, "remainder")
        yield ("shl", dtype, dtype), partial(_shift, "shl_within")
        yield ("shr", dtype, dtype), partial(_shift, "shr_within")
        yield ("abs", dtype, dtype), _absolute
        yield ("neg", dtype, dtype), lambda b, value: b("sub", 0, value)
        yield from ((("cast", source, dtype), partial(_saturated, dtype)) for source in FLOATS)
        yield from ((("bitcast", source, dtype), partial(_retyped, dtype)) for source in INTEGERS)
    for dtype in NUMBERS:
        yield ("cast", dtype, BOOL), lambda b, value: b("ne", value, 0)
        yield ("cast", BOOL, dtype), partial(_from_bool, dtype)
        yield ("bitcast", dtype, dtype), lambda b, value: value
