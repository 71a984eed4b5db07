"""Folding gives the bits that a thread would compute, or leaves the operation alone."""

import math

import numpy as np
import pytest
from laws.values import columns, dtypes_of, same_bits

from lanewise.core.dtypes import DType
from lanewise.core.folding import fold_typed
from lanewise.core.ir import Const
from lanewise.core.ops import OPS
from lanewise.core.passes.constants import folded
from lanewise.simulator.spellings import scalar, spelling

_MOST_ROWS = 250


def results_of(op, dtype):
    if op.result != "converted":
        return [op.result_of(dtype)]
    return [other for other in dtypes_of(op) if op.id == "cast" or other.bits == dtype.bits]


@pytest.mark.parametrize(
    ("op", "dtype"), [(op.id, dtype) for op in OPS.values() if not op.ulps for dtype in dtypes_of(op)]
)
def test_agrees_with_the_reference(op, dtype):
    dtypes = [DType.BOOL, dtype, dtype] if op == "select" else [dtype] * OPS[op].arity
    arrays = columns(dtypes, 40)
    chosen = np.random.default_rng(0).permutation(len(arrays[0]))[:_MOST_ROWS]
    arrays = [array[chosen] for array in arrays]
    rows = [list(map(Const.of, dtypes, row)) for row in zip(*(array.tolist() for array in arrays), strict=True)]
    for result in results_of(OPS[op], dtype):
        with np.errstate(all="ignore"):
            expected = spelling(op, dtype, result)(*arrays)
        pairs = [(row, folded(op, row, result), value) for row, value in zip(rows, expected, strict=True)]
        assert sum(constant is not None for _, constant, _ in pairs) > len(pairs) / 3
        for row, constant, value in pairs:
            assert constant in (None, Const.of(result, value.item())), row


@pytest.mark.parametrize(
    ("op", "dtype", "values"),
    [
        ("sin", DType.FLOAT32, [1]),
        ("rsqrt", DType.FLOAT64, [2]),
        ("pow", DType.FLOAT32, [3, 0.5]),
        ("trunc_div", DType.INT32, [1, 0]),
        ("floor_mod", DType.UINT64, [1, 0]),
        ("min", DType.FLOAT32, [0.0, -0.0]),
        ("clamp", DType.FLOAT32, [-0.0, 0.0, 1]),
        ("div", DType.FLOAT32, [0, 0]),
        ("neg", DType.FLOAT32, [math.nan]),
        ("copysign", DType.FLOAT32, [1, math.nan]),
    ],
)
def test_what_backends_may_differ_on_is_not_folded(op, dtype, values):
    assert folded(op, [Const.of(dtype, value) for value in values], dtype) is None


def test_the_bits_of_a_nan_are_not_lost():
    assert folded("bitcast", [Const.of(DType.INT32, 0x7FC00001)], DType.FLOAT32) is None
    assert folded("bitcast", [Const.of(DType.INT32, 0x7F800000)], DType.FLOAT32) == Const.of(DType.FLOAT32, math.inf)


@pytest.mark.parametrize(
    ("values", "expected"),
    [([1e308, 1e308, -math.inf], -math.inf), ([-1e-300, 1e-300, 0], -0.0), ([2, 3, -6], 0.0), ([2, 3, -0.0], 6)],
)
def test_fma_never_rounds_its_product(values, expected):
    found = fold_typed("fma", [Const.of(DType.FLOAT64, value) for value in values])
    assert same_bits(scalar(DType.FLOAT64, found.value), scalar(DType.FLOAT64, expected))
