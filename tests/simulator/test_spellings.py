"""The NumPy spellings against Python's integers, fractions and math."""

import decimal
import itertools
import math
import operator
import random
import struct
from fractions import Fraction

import numpy as np
import pytest

from lanewise.core.dtypes import DType
from lanewise.core.ops import ATOMICS, OPS
from lanewise.core.plugins.capabilities import derive
from lanewise.simulator.backend import Simulator
from lanewise.simulator.spellings import numpy_dtype, spelling

INTEGERS = [DType.INT32, DType.INT64, DType.UINT32, DType.UINT64]
FLOATS = [DType.FLOAT32, DType.FLOAT64]
SPECIALS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.5, 7.0, math.inf, -math.inf, math.nan]


def apply(op, dtype, rows, to=None):
    """Runs a row on arrays, and checks that scalars give the same."""
    to = to or (DType.BOOL if OPS[op].result == "bool" else dtype)
    function = spelling(op, dtype, to)
    with np.errstate(all="ignore"):
        columns = [np.array(column, numpy_dtype(dtype)) for column in zip(*rows, strict=True)]
        result = function(*columns)
        assert result.dtype == numpy_dtype(to)
        for n in range(0, len(rows), 1 + len(rows) // 150):
            alone = function(*(column[n] for column in columns))
            assert alone.dtype == result.dtype
            assert OPS[op].ulps or same(alone.item(), result[n].item()), rows[n]
    return result.tolist()


def same(a, b):
    return repr(a) == repr(b)


def wrap(value, dtype):
    return (value - dtype.least) % (1 << dtype.bits) + dtype.least


def edges(dtype):
    values = [
        0,
        1,
        2,
        3,
        7,
        31,
        32,
        33,
        64,
        65,
        -1,
        -2,
        -7,
        1_000_000_007,
        dtype.least,
        dtype.least + 1,
        dtype.greatest,
    ]
    return sorted({wrap(value, dtype) for value in values})


def nearest(value, dtype):
    """A fraction rounded once to a float dtype, ties to even."""
    precision, least, greatest = {
        DType.FLOAT16: (11, -24, 16),
        DType.BFLOAT16: (8, -133, 128),
        DType.FLOAT32: (24, -149, 128),
        DType.FLOAT64: (53, -1074, 1024),
    }[dtype]
    size = abs(Fraction(value))
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    unit = Fraction(2) ** max(exponent + (size >= Fraction(2) ** exponent) - precision, least)
    rounded = round(size / unit) * unit
    return (math.inf if rounded >= 2**greatest else float(rounded)) * (-1 if value < 0 else 1)


def truncated(a, b):
    return math.trunc(Fraction(a, b))


def test_every_row_and_atomic_is_a_capability():
    assert derive(DType, OPS, ATOMICS) <= Simulator.capabilities.ids


ON_INTEGERS = {
    **{name: getattr(operator, name) for name in ["add", "sub", "mul", "neg", "abs", "xor"]},
    **{name: getattr(operator, name) for name in ["eq", "ne", "lt", "le", "gt", "ge"]},
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "min": min,
    "max": max,
    "sign": lambda x: (x > 0) - (x < 0),
    "clamp": lambda x, low, high: min(max(x, low), high),
    "floor_div": operator.floordiv,
    "floor_mod": operator.mod,
    "trunc_div": truncated,
    "trunc_mod": lambda a, b: a - b * truncated(a, b),
}


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_rows_wrap(dtype):
    bits = dtype.bits
    references = ON_INTEGERS | {
        "shl": lambda x, n: x << n % bits,
        "shr": lambda x, n: x >> n % bits,
        "popcount": lambda x: (x % 2**bits).bit_count(),
        "clz": lambda x: bits - (x % 2**bits).bit_length(),
    }
    for op, reference in references.items():
        rows = list(itertools.product(edges(dtype), repeat=OPS[op].arity))
        for row, result in zip(rows, apply(op, dtype, rows), strict=True):
            if row[-1] or not op.endswith(("div", "mod")):
                assert result == wrap(reference(*row), dtype), (op, row)


@pytest.mark.parametrize("dtype", FLOATS)
def test_min_and_max_propagate_nan(dtype):
    for op, expected in (("min", -2.0), ("max", 1.0)):
        assert same(apply(op, dtype, [(math.nan, 1), (1, math.nan), (1, -2)]), [math.nan, math.nan, expected])


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_division_and_rounding(dtype):
    finite = [x for x in SPECIALS if math.isfinite(x)]
    pairs = [(a, b) for a in finite for b in finite if b]
    for op, reference in (("floor_div", operator.floordiv), ("floor_mod", operator.mod), ("trunc_mod", math.fmod)):
        assert same(apply(op, dtype, pairs), [reference(*pair) for pair in pairs])
    halves = [(x,) for x in (-2.5, -1.5, -0.5, 0.5, 1.5, 2.5)]
    assert same(apply("round", dtype, halves), [-2.0, -2.0, -0.0, 0.0, 2.0, 2.0])
    assert same(apply("round_half_up", dtype, halves), [-2.0, -1.0, -0.0, 1.0, 2.0, 3.0])
    assert apply("smoothstep", dtype, [(0, 2, 1), (0, 2, 3), (0, 2, 0.5)]) == [0.5, 1, 0.15625]


MATH_DOMAINS = {
    **dict.fromkeys(["sin", "cos", "tan", "atan", "sinh", "cosh", "exp", "exp2", "expm1"], (-80, 80)),
    **dict.fromkeys(["tanh", "erf"], (-7, 7)),
    **dict.fromkeys(["asin", "acos"], (-1, 1)),
    **dict.fromkeys(["log", "log2", "log10", "log1p", "sqrt", "rsqrt"], (0, 50)),
    "atan2": (-5, 5),
    "pow": (0, 9),
}


def precise_tanh(x):
    """The C library's may itself be two ULPs off."""
    growth = (2 * decimal.Decimal(x)).exp()
    return float((growth - 1) / (growth + 1))


def ulps_between(results, expected, dtype):
    expected = np.array(expected).astype(numpy_dtype(dtype))
    return (np.abs(np.array(results) - expected) / np.spacing(np.abs(expected))).max()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", MATH_DOMAINS)
def test_math_is_within_its_bound(op, dtype):
    rng, shape = np.random.default_rng(1), (8000, OPS[op].arity)
    samples = rng.uniform(*MATH_DOMAINS[op], shape) * rng.choice([1, 1, 0.1, 1e-3], shape)
    rows = samples.astype(numpy_dtype(dtype)).tolist()
    reference = {"rsqrt": lambda x: 1 / math.sqrt(x), "tanh": precise_tanh}.get(op) or getattr(math, op)
    assert ulps_between(apply(op, dtype, rows), [reference(*row) for row in rows], dtype) <= OPS[op].ulps


def test_erf_against_its_series_in_sixty_digits():
    def series(x):
        with decimal.localcontext(prec=60):
            x = decimal.Decimal(x)
            total = sum((-1) ** n * x ** (2 * n + 1) / (math.factorial(n) * (2 * n + 1)) for n in range(160))
            return float(total * decimal.Decimal("1.128379167095512573896158903121545171688101258657997713688"))

    xs = [1e-300, 2**-8, *np.geomspace(1e-4, 5.9, 120).tolist()]
    assert ulps_between(apply("erf", DType.FLOAT64, [(x,) for x in xs]), list(map(series, xs)), DType.FLOAT64) <= 2
    assert same(apply("erf", DType.FLOAT64, [(-0.0,), (-math.inf,), (40,), (math.nan,)]), [-0.0, -1.0, 1.0, math.nan])


@pytest.mark.parametrize("dtype", FLOATS)
def test_pow_of_a_shared_exponent(dtype):
    x, power = np.array([-math.inf, -0.0, 4, -3], numpy_dtype(dtype)), spelling("pow", dtype, dtype)
    with np.errstate(all="ignore"):
        assert same(power(x, x.dtype.type(0.5)).tolist(), [math.inf, 0.0, 2.0, math.nan])
        for exponent in (2, 3, 4, 5):
            assert same(power(x, x.dtype.type(exponent)).tolist(), [math.pow(base, exponent) for base in x.tolist()])


@pytest.mark.parametrize("dtype", FLOATS)
def test_fma_rounds_once(dtype):
    rng, precision, top = random.Random(2), *((24, 127) if dtype is DType.FLOAT32 else (53, 1023))

    def number(exponent):
        sparse = sum(1 << bit for bit in {precision - 1, rng.randrange(precision), rng.randrange(precision)})
        digits = rng.choice([sparse, 2**precision - 1 - sparse // 2, rng.getrandbits(precision) | 1])
        return nearest(rng.choice([-1, 1]) * digits * Fraction(2) ** (max(-top, min(exponent, top)) - precision), dtype)

    rows = []
    for _ in range(2500):
        first, second = (rng.choice([rng.randint(-4, 4), rng.randint(-top, top)]) for _ in range(2))
        a, b = number(first), number(second)
        cancelling = nearest(-Fraction(a) * Fraction(b), dtype)
        c = number(first + second + rng.randint(-2 * precision, 2 * precision))
        rows.append((a, b, cancelling if rng.random() < 0.2 and math.isfinite(cancelling) else c))
    for (a, b, c), result in zip(rows, apply("fma", dtype, rows), strict=True):
        assert result == nearest(Fraction(a) * Fraction(b) + Fraction(c), dtype), (a, b, c)

    specials = list(itertools.product(SPECIALS, repeat=3))
    assert same(apply("fma", dtype, specials), [a * b + c for a, b, c in specials])
    huge = 2.0**top
    assert apply("fma", dtype, [(huge, huge, -math.inf), (huge, 2, -huge)]) == [-math.inf, huge]


def test_fma_where_float64_would_round_twice():
    a, b, c = 1 + 2**-12, 1 + 2**-12, 2**-60
    assert apply("fma", DType.FLOAT32, [(a, b, c)]) == [1 + 2**-11 + 2**-23] != [float(np.float32(a * b + c))]


def cast(value, target):
    if target is DType.BOOL:
        return value != 0
    if target.is_float:
        if not value or not math.isfinite(value):
            return float(value)
        value = nearest(value, DType.FLOAT32) if target is DType.BFLOAT16 else value
        return nearest(value, target) if value and math.isfinite(value) else value
    if isinstance(value, float):
        return 0 if math.isnan(value) else int(min(max(value, target.least), target.greatest))
    return wrap(int(value), target)


@pytest.mark.parametrize("source", DType)
def test_casts(source):
    if source.is_float:
        powers = [sign * 2.0**n + nudge for sign in (1, -1) for n in (7, 8, 16, 31, 32, 63, 64) for nudge in (-1, 0)]
        values = [cast(x, source) for x in (*SPECIALS, *powers, 257.0, -0.9, 1 + 2**-11 + 2**-40, 1e-40, 1e300)]
    else:
        extra = [wrap(x, source) for x in (2**24 + 1, 2**60 + 2**36 + 1)]
        values = [False, True] if source is DType.BOOL else edges(source) + extra
    for target in DType:
        results = apply("cast", source, [(value,) for value in values], to=target)
        assert same(results, [cast(value, target) for value in values]), target


def test_bitcast():
    assert apply("bitcast", DType.FLOAT32, [(-1.5,)], to=DType.INT32) == [*struct.unpack("i", struct.pack("f", -1.5))]
    assert apply("bitcast", DType.UINT16, [(0x3FC0,)], to=DType.BFLOAT16) == [1.5]
    assert apply("bitcast", DType.BFLOAT16, [(1.5,)], to=DType.INT16) == [0x3FC0]
