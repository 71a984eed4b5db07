"""Each composition, built from primitives alone, against a definition that shares nothing with it."""

import math
from fractions import Fraction

import numpy as np
import pytest
from laws.values import columns, dtypes_of, same_bits

from lanewise.core.ops import OPS, Composer
from lanewise.simulator.spellings import scalar, spelling


def composed(op, dtype, operands):
    if not OPS[op].composition:
        return spelling(op, dtype, OPS[op].result_of(dtype))(*operands)
    return OPS[op].composition(Composer(dtype, composed, scalar), *operands)


def each(function):
    """From a function of Python numbers to one of arrays."""
    return lambda *arrays: np.array(list(map(function, *(array.tolist() for array in arrays))), object)


def half_up(x):
    return math.copysign(math.floor(Fraction(x) + Fraction(1, 2)), x) if math.isfinite(x) else x


def smoothstep(low, high, x):
    t = Fraction(0 if x <= low else 1 if x >= high else (x - low) / (high - low))
    return 3 * t**2 - 2 * t**3


ON_INTEGERS = {
    "floor_div": each(lambda a, b: a // b),
    "floor_mod": each(lambda a, b: a % b),
    "sign": each(lambda x: (x > 0) - (x < 0)),
    "clamp": each(lambda x, low, high: high if low > high else sorted([low, x, high])[1]),
}
ON_FLOATS = {
    "isnan": each(math.isnan),
    "isinf": each(math.isinf),
    "floor_div": np.floor_divide,
    "floor_mod": np.remainder,
    "round_half_up": each(half_up),
    "fract": lambda x: np.remainder(x, 1),
    "sign": each(lambda x: math.copysign(1, x) if abs(x) > 0 else x),
    "clamp": np.clip,
    "step": each(lambda edge, x: int(not x < edge)),
}
# These take several roundings, so they are held to the real formula.
ON_REALS = {"mix": lambda a, b, t: a + (b - a) * t, "smoothstep": smoothstep}

COMPOSED = [(op.id, dtype) for op in OPS.values() if op.composition for dtype in dtypes_of(op)]


@pytest.mark.parametrize(("op", "dtype"), [case for case in COMPOSED if case[1].is_integer])
def test_on_integers(op, dtype):
    operands = columns([dtype] * OPS[op].arity)
    if op.startswith("floor"):
        operands = [column[operands[1] != 0] for column in operands]
    with np.errstate(all="ignore"):
        assert composed(op, dtype, operands).tolist() == list(map(dtype.wrap, ON_INTEGERS[op](*operands)))


@pytest.mark.parametrize(("op", "dtype"), [case for case in COMPOSED if case[1].is_float and case[0] not in ON_REALS])
def test_on_floats(op, dtype):
    operands = columns([dtype] * OPS[op].arity)
    with np.errstate(all="ignore"):
        found = composed(op, dtype, operands)
        expected = ON_FLOATS[op](*operands).astype(found.dtype)
    agree = same_bits(found, expected) | (op == "clamp" and found == expected)
    assert agree.all(), [column[~agree][:3] for column in (*operands, found, expected)]


@pytest.mark.parametrize(("op", "dtype"), [case for case in COMPOSED if case[0] in ON_REALS])
def test_against_the_real_formula(op, dtype):
    rng = np.random.default_rng(0)
    operands = np.array([rng.uniform(-1, 0, 500), rng.uniform(1, 2, 500), rng.uniform(-2, 3, 500)], dtype.value)
    expected = [float(ON_REALS[op](*map(Fraction, row))) for row in operands.T.tolist()]
    np.testing.assert_allclose(composed(op, dtype, operands), expected, 0, 8 * np.finfo(operands.dtype).eps)


@pytest.mark.parametrize("dtype", dtypes_of(OPS["mix"]))
def test_interpolations_reach_their_ends_exactly(dtype):
    low, high = np.sort(np.random.default_rng(0).normal(0, [[1e-3], [1e3]], (2, 500)).astype(dtype.value), axis=0)
    assert (composed("mix", dtype, [low, high, scalar(dtype, 0)]) == low).all()
    assert (composed("mix", dtype, [low, high, scalar(dtype, 1)]) == high).all()
    assert (composed("smoothstep", dtype, [low, high, low]) == 0).all()
    assert (composed("smoothstep", dtype, [low, high, high]) == 1).all()
