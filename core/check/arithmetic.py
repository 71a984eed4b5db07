"""Operators and mathematical functions."""

import math
from collections.abc import Sequence
from functools import partial, reduce

from lanewise.core import ir
from lanewise.core.catalogue import Problem
from lanewise.core.check.builder import zero
from lanewise.core.check.constants import fits, fold_integers
from lanewise.core.check.context import Refusal, Site
from lanewise.core.check.conversions import (
    adapts,
    arithmetic_dtype,
    as_integer,
    cast,
    common_dtype,
    convert,
    float_dtype,
    truth,
    typed,
)
from lanewise.core.check.values import Constant, Number, Scalar, constants_of, is_float, known
from lanewise.core.dtypes import DType, Kind, integer_dtype
from lanewise.core.folding import MAX_CONSTANT_BITS, Exact, fold, fold_floats, nearest
from lanewise.core.ops import DIVISIONS, FLOATS, MIRRORED, OPS

_ROUNDINGS = frozenset({"floor", "ceil", "trunc", "round", "round_half_up"})
_SIGN_BLIND = frozenset({"add", "mul", "and", "or", "xor"})
"""These give the same bits on signed and unsigned operands."""

_MAX_MULTIPLIED_POWER = 4
"""Past this, repeated multiplication would be less accurate than `pow` promises."""


_SAFE_EXPONENTS = {DType.FLOAT32: 50, DType.FLOAT64: 400}
"""A number within this many binary orders of 1 can be squared, and twice as many bring any other within that."""


def too_large(at: Site) -> Refusal:
    return at.refusal(Problem.BAD_CONSTANT, f"this constant has more than {MAX_CONSTANT_BITS} bits")


def operate(at: Site, intrinsic: str, numbers: Sequence[Number]) -> Number:
    match intrinsic:
        case _ if intrinsic in MIRRORED:
            return Scalar(compare(at, intrinsic, *numbers))
        case "logical_not":
            return Scalar(at.apply("not", truth(at, numbers[0])))
        case "positive":
            (x,) = numbers
            return Scalar(at.cast(x.operand, arithmetic_dtype(at, numbers))) if isinstance(x, Scalar) else x
        case "min" | "max":
            return _extreme(at, intrinsic, numbers)
        case "true_div":
            return _on_floats(at, "div", numbers)
        case "log_to_base":
            return _logarithm(at, *numbers)
        case "hypot":
            return _hypot(at, numbers)
        case "fmod":
            return _on_floats(at, "trunc_mod", numbers)
        case "pow" | "float_pow":
            return _power(at, numbers[0], numbers[1], as_float=intrinsic == "float_pow")
        case "shl" | "shr":
            return _shift(at, intrinsic, *numbers)
        case "shr_unsigned":
            return _shift_unsigned(at, *numbers)
        case _ if intrinsic.endswith("_to_int"):
            return _to_integer(at, intrinsic.removesuffix("_to_int"), numbers[0])
        case _ if intrinsic in _ROUNDINGS and not is_float(numbers[0]):
            return operate(at, "positive", numbers)
    return _row(at, intrinsic, numbers)


def _constants(numbers: Sequence[Number]) -> list[Exact] | None:
    values = [number.value for number in numbers if isinstance(number, Constant)]
    return values if len(values) == len(numbers) else None


def _row(at: Site, op: str, numbers: Sequence[Number]) -> Number:
    kinds = OPS[op].kinds
    if kinds == FLOATS or (Kind.FLOAT in kinds and any(map(is_float, numbers))):
        return _on_floats(at, op, numbers)
    for number in numbers:
        as_integer(at, number, "an operand of a bitwise operation")
    if (values := _constants(numbers)) and op not in ("popcount", "clz"):
        return _folded(at, op, values)
    dtype = common_dtype(at, numbers) if Kind.BOOL in kinds else arithmetic_dtype(at, numbers)
    operands = [convert(at, number, dtype) for number in numbers]
    if op in DIVISIONS:
        at.check(at.apply("ne", operands[1], zero(dtype)), "integer division by zero", division=True)
    adapting = op in _SIGN_BLIND and dtype is DType.INT32 and all(map(adapts, numbers))
    return Scalar(at.apply(op, *operands), adapts=adapting)


def _folded(at: Site, op: str, values: Sequence[Exact]) -> Constant:
    try:
        return Constant(fold_integers(op, [int(value) for value in values]))
    except ZeroDivisionError:
        raise at.refusal(Problem.BAD_CONSTANT, "this constant divides by zero", "Change the divisor.") from None
    except OverflowError:
        raise too_large(at) from None


def _on_floats(at: Site, op: str, numbers: Sequence[Number]) -> Number:
    if values := _constants(numbers):
        result = fold_floats(op, values)
        return Scalar(ir.Const.of(DType.BOOL, bool(result))) if OPS[op].result == "bool" else Constant(result)
    dtype = float_dtype(numbers)
    return Scalar(at.apply(op, *(convert(at, number, dtype) for number in numbers)))


def _extreme(at: Site, op: str, numbers: Sequence[Number]) -> Number:
    if not _constants(numbers):
        dtype = arithmetic_dtype(at, numbers)
        numbers = [Scalar(convert(at, number, dtype)) for number in numbers]
    return reduce(lambda a, b: _row(at, op, [a, b]), numbers)


def _logarithm(at: Site, x: Number, base: Number | None = None) -> Number:
    """The common bases have rows of their own, which are more accurate than a quotient."""
    if base is None or (isinstance(base, Constant) and base.value in (2, 10)):
        return _on_floats(at, "log" if base is None else "log2" if known(base) == 2 else "log10", [x])
    dtype = float_dtype([x, base])
    both = [each if isinstance(each, Constant) else Scalar(convert(at, each, dtype)) for each in (x, base)]
    return _on_floats(at, "div", [_on_floats(at, "log", [each]) for each in both])


def _hypot(at: Site, numbers: Sequence[Number]) -> Number:
    """Scaling by a power of two is exact, and keeps the squares from overflowing or vanishing."""
    if values := _constants(numbers):
        return Constant(math.hypot(*(nearest(value, DType.FLOAT64) for value in values)))
    dtype = float_dtype(numbers)
    sides = [at.apply("abs", convert(at, number, dtype)) for number in numbers]
    longest = reduce(partial(at.apply, "max"), sides)
    tiny, small, one, large, huge = (ir.Const.of(dtype, 2.0 ** (_SAFE_EXPONENTS[dtype] * n)) for n in range(-2, 3))
    scale = at.apply("select", at.apply("lt", longest, small), huge, one)
    scale = at.apply("select", at.apply("gt", longest, large), tiny, scale)
    scaled = [at.apply("mul", side, scale) for side in sides]
    total = reduce(partial(at.apply, "add"), [at.apply("mul", side, side) for side in scaled])
    length = at.apply("div", at.apply("sqrt", total), scale)
    # An infinite side wins even over NaN.
    is_infinite = reduce(partial(at.apply, "or"), [at.apply("isinf", side) for side in sides])
    return Scalar(at.apply("select", is_infinite, ir.Const.of(dtype, math.inf), length))


# Comparisons


def compare(at: Site, op: str, a: Number, b: Number) -> ir.Operand:
    if values := _constants([a, b]):
        return ir.Const.of(DType.BOOL, bool(fold(op, values)))
    if not is_float(a) and not is_float(b):
        a, b = _typed_to_compare(at, a, b), _typed_to_compare(at, b, a)
        if isinstance(a, Scalar) and isinstance(b, Scalar):
            if _loses_sign(a, b):
                return _compare_mixed(at, op, a, b)
            if _loses_sign(b, a):
                return _compare_mixed(at, MIRRORED[op], b, a)
    dtype = common_dtype(at, [a, b]) if op in ("eq", "ne") else arithmetic_dtype(at, [a, b])
    return at.apply(op, convert(at, a, dtype), convert(at, b, dtype))


def _typed_to_compare(at: Site, number: Number, other: Number) -> Number:
    """A constant that the other side's type cannot hold is compared at its true value, in a type that can."""
    if isinstance(number, Scalar):
        return number
    natural = arithmetic_dtype(at, [number, other])
    for dtype in (natural, DType.INT32, DType.INT64, DType.UINT64):
        if all(fits(value, dtype) for value in constants_of(number)):
            return number if dtype is natural else Scalar(cast(at, number, dtype))
    return number


def _loses_sign(a: Scalar, b: Scalar) -> bool:
    is_mixed = a.dtype.kind is Kind.SIGNED and not a.adapts and b.dtype.kind is Kind.UNSIGNED
    return is_mixed and b.dtype.bits >= a.dtype.bits


def _compare_mixed(at: Site, op: str, signed: Scalar, unsigned: Scalar) -> ir.Operand:
    holds_if_negative = op in ("lt", "le", "ne")
    sign = at.apply("lt" if holds_if_negative else "ge", signed.operand, zero(signed.dtype))
    same_sign = at.apply(op, at.cast(signed.operand, unsigned.dtype), unsigned.operand)
    return at.apply("or" if holds_if_negative else "and", sign, same_sign)


# Rounding and exact division


def _to_integer(at: Site, rounding: str, number: Number) -> Number:
    rounded = operate(at, rounding, [number])
    if not is_float(rounded):
        return rounded
    if isinstance(rounded, Constant) and -math.inf < rounded.value < math.inf:
        return Constant(int(rounded.value))
    # The cast truncates by itself.
    return Scalar(cast(at, number if rounding == "trunc" else rounded, DType.INT32))


def divide_exactly(at: Site, rounding: str, a: Number, b: Number) -> Number:
    """The floor, ceil or trunc of a quotient of integers."""
    if rounding != "ceil":
        return _row(at, f"{rounding}_div", [a, b])
    if values := _constants([a, b]):
        return Constant(-_folded(at, "floor_div", [-values[0], values[1]]).value)
    below = typed(at, _row(at, "floor_div", [a, b]))
    dtype = below.dtype
    inexact = at.apply("ne", at.apply("trunc_mod", convert(at, a, dtype), convert(at, b, dtype)), zero(dtype))
    return Scalar(at.apply("add", below.operand, at.cast(inexact, dtype)))


# Shifts


def _shift(at: Site, op: str, value: Number, count: Number) -> Number:
    for number in (value, count):
        as_integer(at, number, "an operand of a shift")
    if (values := _constants([value, count])) and values[1] >= 0:
        return _folded(at, op, values)
    dtype = arithmetic_dtype(at, [value] if isinstance(value, Scalar) else [value, count])
    if not isinstance(value, Scalar) and not adapts(value):
        dtype = integer_dtype(dtype.bits, signed=True)
    places = known(count)
    amount = cast(at, count if places is None else Constant(int(places) % dtype.bits), dtype)
    keeps_sign = op == "shl" or (isinstance(value, Scalar) and value.narrow is not None)
    adapting = keeps_sign and isinstance(value, Scalar) and adapts(value)
    return Scalar(at.apply(op, convert(at, value, dtype), amount), adapts=adapting)


def _shift_unsigned(at: Site, value: Number, count: Number) -> Number:
    if is_float(value) and count == Constant(0):
        return Scalar(cast(at, value, DType.UINT32))
    as_integer(at, value, "an operand of a shift")
    as_integer(at, count, "an operand of a shift")
    dtype = arithmetic_dtype(at, [value])
    unsigned = integer_dtype(dtype.bits, signed=False)
    bits = Scalar(cast(at, value, unsigned))
    if not isinstance(count, Constant):
        return _shift(at, "shr", bits, count)
    if count.value % dtype.bits == 0:
        return bits
    shifted = typed(at, _shift(at, "shr", bits, count)).operand
    if isinstance(value, Constant) and isinstance(shifted, ir.Const):
        return Constant(shifted.value)
    return Scalar(at.cast(shifted, dtype), adapts=isinstance(value, Scalar) and value.adapts)


# Powers


def _power(at: Site, base: Number, exponent: Number, *, as_float: bool) -> Number:
    is_reciprocal = isinstance(exponent, Constant) and exponent.value < 0
    if as_float or is_reciprocal or is_float(base) or is_float(exponent):
        return _float_power(at, base, exponent)
    if values := _constants([base, exponent]):
        return _folded(at, "pow", values)
    dtype = arithmetic_dtype(at, [base] if isinstance(base, Scalar) else [base, exponent])
    x, count = convert(at, base, dtype), known(exponent)
    if count is not None and 0 <= count <= DType.UINT64.greatest:
        return Scalar(_multiplied(at, x, int(count)))
    return Scalar(_power_loop(at, x, convert(at, exponent, arithmetic_dtype(at, [exponent]))))


def _float_power(at: Site, base: Number, exponent: Number) -> Number:
    count = known(exponent)
    if _constants([base, exponent]) or count is None or count not in range(-1, _MAX_MULTIPLIED_POWER + 1):
        return _on_floats(at, "pow", [base, exponent])
    x = convert(at, base, float_dtype([base, exponent]))
    return Scalar(at.apply("div", ir.Const.of(x.dtype, 1), x) if count < 0 else _multiplied(at, x, int(count)))


def _multiplied(at: Site, x: ir.Operand, count: int) -> ir.Operand:
    if count < 2:
        return x if count else ir.Const.of(x.dtype, 1)
    half = _multiplied(at, x, count // 2)
    square = at.apply("mul", half, half)
    return at.apply("mul", square, x) if count % 2 else square


def _power_loop(at: Site, base: ir.Operand, exponent: ir.Operand) -> ir.Operand:
    """Squares and multiplies, one bit of the exponent at a time."""
    builder, none, one = at.builder, zero(exponent.dtype), ir.Const.of(exponent.dtype, 1)
    if exponent.dtype.kind is Kind.SIGNED:
        at.check(at.apply("ge", exponent, none), "an integer is raised to a negative power")
    initial = ir.Const.of(base.dtype, 1), base, exponent
    product, square, bits = carried = tuple(builder.var(x.dtype) for x in initial)
    with builder.inside() as body:
        is_odd = at.apply("ne", at.apply("and", bits, one), none)
        next_product = at.apply("select", is_odd, at.apply("mul", product, square), product)
        yields = next_product, at.apply("mul", square, square), at.apply("shr", bits, one)
        until = at.apply("le", yields[2], none)
    results = tuple(builder.var(x.dtype) for x in initial)
    builder.emit(ir.Loop(results, None, carried, initial, body.block(yields), until, at.span))
    return results[0]
