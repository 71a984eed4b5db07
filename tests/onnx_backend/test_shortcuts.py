"""Each cheaper form that a construct may take gives what the reference engine does."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from support.onnx_graphs import graph_text
from support.sources import python_kernel

import lanewise
from lanewise.core.dtypes import DType

pytestmark = pytest.mark.needs("onnx")

ROWS = "i: Index, x: Tensor[float32, M, K], y: Tensor[float32, M]"
MATRICES = "i: Index, j: Index, a: Tensor[float32, M, K], b: Tensor[float32, K, N], c: Tensor[float32, M, N]"
FLOATS = [0.0, -0.0, 1e-45, -1e-45, 5e-324, -5e-324, 1.5, -2.5, 3e38, -3e38, np.inf, -np.inf, np.nan]


def agree(kernel, *arguments, **launch):
    """On the fault, or else on every bit but a NaN's."""

    def outcome(run):
        copies = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
        try:
            run(*copies, **launch)
        except lanewise.KernelFault as fault:
            return fault.kind
        return repr([np.asarray(each).tolist() for each in copies])

    assert outcome(kernel.compile("onnx")) == outcome(kernel.compile("simulator", reference=True))


def numbered(dtype, *shape):
    numbers = np.arange(np.prod(shape)).reshape(shape) % 101
    return (numbers % 3 if dtype == "bool" else numbers).astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)


@pytest.mark.parametrize("dtype", [each.value for each in DType])
@pytest.mark.parametrize("guard", ["True", "0 <= i + a < len(y) and 0 <= j + b < y.shape[2]"])
def test_a_window_is_stored_between_the_old_contents(dtype, guard):
    parameters = f"i: Index, j: Index, x: Tensor[{dtype}, M, N], y: Tensor[{dtype}, int, 3, int], a: int, b: int"
    kernel = python_kernel(parameters, f"gpu.launch(len(x), x.shape[1])\nif {guard}:\n    y[i + a, 1, j + b] = x[i, j]")
    assert "Scatter" not in graph_text(kernel)
    for rows, a, b in itertools.product([0, 1, 4], [-(2**31), -1, 0, 2, 2**31 - 1], [-4, -1, 0, 2, 5]):
        agree(kernel, numbered(dtype, 2, 3), numbered(dtype, rows, 3, 5)[::-1], a, b)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "bfloat16", "float64"])
def test_a_window_is_loaded_whether_or_not_it_sticks_out(dtype):
    parameters = f"i: Index, x: Tensor[{dtype}, K], y: Tensor[{dtype}, N], a: int"
    kernel = python_kernel(parameters, "if 0 <= i + a < len(x):\n    y[i] = x[i + a]")
    for length, a in itertools.product([0, 2, 9], [-5, -1, 0, 5, 6, 9]):
        agree(kernel, numbered(dtype, length), numbered(dtype, 4), a)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint32", "int64", "uint64"])
def test_a_selection_between_integers_whose_difference_wraps(dtype):
    least, greatest = np.iinfo(dtype).min, np.iinfo(dtype).max
    x, y = np.array([*itertools.product([least, least + 1, 0, 1, greatest - 1, greatest], repeat=2)] * 2, dtype).T
    parameters = f"i: Index, holds: Tensor[bool, N], x: Tensor[{dtype}, N], y: Tensor[{dtype}, N]"
    agree(python_kernel(parameters, "y[i] = x[i] if holds[i] else y[i]"), np.arange(72) < 36, x, y)


@pytest.mark.parametrize(
    ("value", "if_false", "if_true"),
    [("5 if x[i] else 1", 1, 5), ("int(x[i])", 0, 1), ("int(not x[i])", 1, 0), ("int(x[i] == x[1])", 0, 1)],
)
def test_any_byte_but_zero_is_true(value, if_false, if_true):
    run = python_kernel("i: Index, x: Tensor[bool, N], y: Tensor[int32, N]", f"y[i] = {value}").compile("onnx")
    run(np.uint8([0, 1, 2, 255]).view(bool), y := np.full(4, -1, np.int32))
    assert y.tolist() == [if_false, if_true, if_true, if_true]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("value", "node"),
    [
        ("v if v > 0 else 0.1 * v", "Max"),
        ("v * 3 if v <= 0 else 0.5 * v", "Min"),
        ("v * 3 if 0 <= v else v", "Max"),
        ("1e-30 * v if 0 > v else v", "Max"),
        ("v if v >= -0.0 else 1e30 * v", "Min"),
        ("v if v > 0 else -0.5 * v", "GatherElements"),
        ("v if v > 0 else 0.0 * v", "GatherElements"),
        ("v if v > 0 else math.inf * v", "GatherElements"),
        ("v if v > 1 else 0.5 * v", "GatherElements"),
        ("v if v != 0 else 0.5 * v", "GatherElements"),
        ("v if v > 0 else 0.5 * y[i]", "GatherElements"),
        ("v if v >= 0 else 0.0", "GatherElements"),
        ("v if v > 0 else -0.0", "GatherElements"),
        ("y[i] if v > 0 else 0.0", "GatherElements"),
        ("v if i % 2 else 0.0", "Where"),
    ],
)
def test_a_selection_between_floats(dtype, value, node):
    kernel = python_kernel(f"i: Index, x: Tensor[{dtype}, N], y: Tensor[{dtype}, N]", f"v = x[i]\ny[i] = {value}")
    assert f"= {node} " in graph_text(kernel)
    x = np.array(FLOATS * 2, dtype)
    agree(kernel, x, x[::-1])


@pytest.mark.parametrize("condition", ["v > 0", "v > 1.5", "-2.5 < v", "v > 1e-45", "v > -math.inf"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
def test_a_threshold(dtype, condition):
    parameters = f"i: Index, x: Tensor[{dtype}, N], y: Tensor[{dtype}, N]"
    kernel = python_kernel(parameters, f"v = x[i]\ny[i] = v if {condition} else 0.0")
    assert ("ThresholdedRelu" in graph_text(kernel)) == (dtype != "float64")
    x = np.array(FLOATS * 3).astype(numbered(dtype, 1).dtype)
    agree(kernel, x, x[::-1])


@pytest.mark.parametrize(
    ("guard", "folds"),
    [
        *((each, True) for each in ("i < len(y)", "len(y) > i", "not i >= len(y)", "not len(y) <= i")),
        *((each, False) for each in ("i < len(x)", "i + 1 < len(y)", "len(y) < i", "i > len(y)")),
    ],
)
def test_a_guard_against_the_end_of_the_grid(guard, folds):
    kernel = python_kernel("i: Index, x: Tensor[float32, K], y: Tensor[float32, N]", f"if {guard}:\n    y[i] = 7")
    assert ("Range" not in graph_text(kernel)) == folds
    for grid in (None, 2, 4, 9):
        agree(kernel, np.zeros(3, np.float32), np.zeros(4, np.float32), grid=grid)


@pytest.mark.parametrize("length", [0, 1, 2, 33])
def test_a_sum_from_zero_is_never_negative_zero(length):
    sums = python_kernel(ROWS, "t = 0.0\nfor k in range(x.shape[1]):\n    t += x[i, k]\ny[i] = t")
    products = python_kernel(MATRICES, "t = 0.0\nfor k in range(len(b)):\n    t += a[i, k] * b[k, j]\nc[i, j] = t")
    for m, n in itertools.product([1, 20], repeat=2):
        a = np.full((m, length), -0.0, np.float32)
        agree(sums, a, np.ones(m, np.float32))
        agree(products, a, np.ones((length, n), np.float32), np.ones((m, n), np.float32))


@pytest.mark.parametrize("op", ["min", "max"])
@pytest.mark.parametrize("special", [[], [np.nan], [np.inf, -np.inf], [np.inf, -np.inf, np.nan]])
def test_an_extreme_keeps_nan_to_its_own_row(op, special):
    kernel = python_kernel(ROWS, f"for k in range(x.shape[1]):\n    y[i] = {op}(y[i], x[i, k])")
    for place in (0, 17, 37):
        x = numbered("float32", 3, 40) + 1
        x[1, place : place + len(special)] = special
        agree(kernel, x, np.full(3, 20, np.float32))
