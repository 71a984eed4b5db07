"""The op table in Python's integers, fractions and mpmath. It takes nothing from Lanewise but the names of dtypes."""

import math
import operator
import struct
from fractions import Fraction
from functools import partial

import mpmath

# The bits of precision, the exponent of the least subnormal, and that of the power of two past the greatest value.
FORMATS = {
    "float16": (11, -24, 16),
    "bfloat16": (8, -133, 128),
    "float32": (24, -149, 128),
    "float64": (53, -1074, 1024),
}
UNSPECIFIED = object()


def ulp(value, dtype):
    precision, least, _ = FORMATS[dtype]
    size = abs(value)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    return Fraction(2) ** (max(exponent + (size >= Fraction(2) ** exponent) - precision, least) if size else least)


def nearest(value, dtype):
    """Rounds once, ties to even. A zero, an infinity or NaN stays as it is."""
    if isinstance(value, float) and not (value and math.isfinite(value)):
        return value
    size = abs(Fraction(value))
    unit = ulp(size, dtype)
    size = round(size / unit) * unit
    return (math.inf if size >= 2 ** FORMATS[dtype][2] else float(size)) * (-1 if value < 0 else 1)


def wrapped(value, dtype):
    least = -(2 ** (dtype.bits - 1)) if dtype.startswith("int") else 0
    return (value - least) % 2**dtype.bits + least


def cast(target, value):
    if target == "bool":
        return value != 0
    if target.is_float:
        return nearest(nearest(value, "float32") if target == "bfloat16" else value, target)
    if isinstance(value, float):
        least = wrapped(2 ** (target.bits - 1), target) if target.startswith("int") else 0
        return 0 if math.isnan(value) else int(min(max(value, least), least + 2**target.bits - 1))
    return wrapped(value, target)


def bitcast(source, target, value):
    codes = {"float16": "<e", "float32": "<f", "float64": "<d"}
    if value != value:
        return UNSPECIFIED
    if source == "bfloat16":
        data = struct.pack("<f", value)[2:]
    elif source.is_float:
        data = struct.pack(codes[source], value)
    else:
        data = (value % 2**source.bits).to_bytes(source.itemsize, "little")
    if target == "bfloat16":
        return struct.unpack("<f", bytes(2) + data)[0]
    return struct.unpack(codes[target], data)[0] if target.is_float else wrapped(int.from_bytes(data, "little"), target)


ON_ANY = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
ON_ANY["select"] = lambda condition, a, b: a if condition else b
ON_BITS = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
ON_BOOLEANS = ON_ANY | ON_BITS | {"not": operator.not_}


def on_integers(dtype):
    bits = dtype.bits
    divisions = {
        "floor_div": operator.floordiv,
        "floor_mod": operator.mod,
        "trunc_div": lambda a, b: math.trunc(Fraction(a, b)),
        "trunc_mod": lambda a, b: a - b * math.trunc(Fraction(a, b)),
    }
    unbounded = ON_BITS | {name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs")}
    unbounded |= {
        "not": operator.invert,
        "min": min,
        "max": max,
        "sign": lambda x: (x > 0) - (x < 0),
        "clamp": lambda x, low, high: min(max(x, low), high),
        "shl": lambda x, count: x << count % bits,
        "shr": lambda x, count: x >> count % bits,
        "popcount": lambda x: (x % 2**bits).bit_count(),
        "clz": lambda x: bits - (x % 2**bits).bit_length(),
    }
    return (
        ON_ANY
        | {name: lambda *xs, f=f: wrapped(f(*xs), dtype) for name, f in unbounded.items()}
        | {name: lambda a, b, f=f: wrapped(f(a, b), dtype) if b else UNSPECIFIED for name, f in divisions.items()}
    )


def _rational(dtype, function, *operands):
    """Python's own floats decide only infinities, NaN and the sign of an exact zero."""
    if all(map(math.isfinite, operands)) and (exact := function(*map(Fraction, operands))):
        return nearest(exact, dtype)
    return function(*operands)


def _fma(dtype, a, b, c):
    if math.isfinite(a) and math.isfinite(b) and not math.isfinite(c):
        return c  # the product is not rounded, so it cannot overflow
    return _rational(dtype, lambda a, b, c: a * b + c, a, b, c)


def _div(dtype, a, b):
    return _rational(dtype, operator.truediv, a, b) if b else a * math.copysign(math.inf, b)


def _sqrt(dtype, x):
    if not 0 < x < math.inf:
        return math.nan if x < 0 else x
    return nearest(Fraction(math.isqrt(int(Fraction(x) * 4**700)), 2**700), dtype)


def _fmod(a, b):
    if not (b and b == b and math.isfinite(a)):
        return math.nan
    return a if math.isinf(b) else math.copysign(Fraction(abs(a)) % Fraction(abs(b)), a)


def _floor_mod(dtype, a, b):
    return nearest(a % b, dtype) if b else math.nan


def _whole(rounding, x):
    return math.copysign(rounding(Fraction(x)), x) if math.isfinite(x) else x


def _extreme(choose, a, b):
    return math.nan if a != a or b != b else choose(a, b)


def on_floats(dtype):
    """The rows that have just one right answer. Those that the language defines by a formula round at each step."""
    add, sub, mul = (partial(_rational, dtype, function) for function in (operator.add, operator.sub, operator.mul))
    div, least, greatest = partial(_div, dtype), partial(_extreme, min), partial(_extreme, max)

    def smoothstep(low, high, x):
        t = least(greatest(div(sub(x, low), sub(high, low)), 0.0), 1.0)
        return mul(mul(t, t), sub(3.0, mul(2.0, t)))

    roundings = {"floor": math.floor, "ceil": math.ceil, "trunc": math.trunc, "round": round}
    roundings["round_half_up"] = lambda x: math.floor(x + Fraction(1, 2))
    return ON_ANY | {
        **{name: partial(_whole, rounding) for name, rounding in roundings.items()},
        "add": add,
        "sub": sub,
        "mul": mul,
        "div": div,
        "min": least,
        "max": greatest,
        "smoothstep": smoothstep,
        "neg": operator.neg,
        "abs": abs,
        "isnan": math.isnan,
        "isinf": math.isinf,
        "trunc_mod": _fmod,
        "fma": partial(_fma, dtype),
        "sqrt": partial(_sqrt, dtype),
        "copysign": lambda x, sign: math.copysign(x, sign) if sign == sign else UNSPECIFIED,
        "floor_mod": partial(_floor_mod, dtype),
        "fract": lambda x: sub(x, _whole(math.floor, x)),
        "sign": lambda x: math.copysign(1, x) if x and x == x else x,
        "clamp": lambda x, low, high: least(greatest(x, low), high),
        "step": lambda edge, x: 0.0 if x < edge else 1.0,
        "mix": lambda a, b, t: add(mul(a, sub(1.0, t)), mul(b, t)),
    }


_IN_MPMATH = {
    "pow": mpmath.power,
    "exp2": lambda x: mpmath.power(2, x),
    "log2": lambda x: mpmath.log(x, 2),
    "rsqrt": lambda x: 1 / mpmath.sqrt(x),
    "erf": lambda x: mpmath.erf(min(max(x, -30), 30)),
}


def true_value(op, *operands):
    """A fraction good to 200 bits, or a float where the answer is NaN, an infinity or a zero."""
    if not all(x and math.isfinite(x) for x in operands):
        return _conventional(op, *operands)
    with mpmath.workprec(200):
        value = (_IN_MPMATH.get(op) or getattr(mpmath, op))(*map(mpmath.mpf, operands))
        if isinstance(value, mpmath.mpc):
            return math.nan
        if not mpmath.mpf(2) ** -1200 < abs(value) < mpmath.mpf(2) ** 1200:
            return float(value)
        mantissa, exponent = abs(value).man_exp
    return (-1 if value < 0 else 1) * mantissa * Fraction(2) ** exponent


def _conventional(op, x, *others):
    """What C says of zeros, infinities and NaN. Python raises where C gives NaN or has a pole."""
    try:
        return 1 / math.sqrt(x) if op == "rsqrt" else getattr(math, op)(x, *others)
    except OverflowError:
        return math.inf
    except (ValueError, ZeroDivisionError):
        if x != 0:
            return math.nan
        keeps_sign = op == "rsqrt" or (op == "pow" and others[0] % 2 == 1)
        return math.copysign(math.inf, x) if keeps_sign else math.inf if op == "pow" else -math.inf
