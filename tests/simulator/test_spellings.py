"""What tests/conformance does not ask of the NumPy spellings: that there is one for all, and `fma` as it cancels."""

import itertools
import math
import random
from fractions import Fraction

import numpy as np
import pytest
from conformance.exact_arithmetic import nearest

from lanewise.core.dtypes import DType
from lanewise.core.ops import ATOMICS, OPS
from lanewise.core.plugins.capabilities import derive
from lanewise.simulator.backend import Simulator
from lanewise.simulator.spellings import numpy_dtype, spelling

FLOATS = [DType.FLOAT32, DType.FLOAT64]
SPECIALS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.5, 7.0, math.inf, -math.inf, math.nan]


def fma(dtype, rows):
    """Runs it on arrays, and checks that scalars give the same."""
    function = spelling("fma", dtype, dtype)
    with np.errstate(all="ignore"):
        columns = np.array(rows, numpy_dtype(dtype)).T
        result = function(*columns)
        assert result.dtype == columns.dtype
        for n in range(0, len(rows), 1 + len(rows) // 150):
            alone = function(*columns[:, n])
            assert alone.dtype == result.dtype
            assert same(alone.item(), result[n].item()), rows[n]
    return result.tolist()


def same(a, b):
    return repr(a) == repr(b)


def test_every_row_and_atomic_is_a_capability():
    assert derive(DType, OPS, ATOMICS) <= Simulator.capabilities.ids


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
    for (a, b, c), result in zip(rows, fma(dtype, rows), strict=True):
        assert result == nearest(Fraction(a) * Fraction(b) + Fraction(c), dtype), (a, b, c)

    specials = list(itertools.product(SPECIALS, repeat=3))
    assert same(fma(dtype, specials), [a * b + c for a, b, c in specials])
    huge = 2.0**top
    assert fma(dtype, [(huge, huge, -math.inf), (huge, 2, -huge)]) == [-math.inf, huge]
