"""Each way of tiling gives NumPy's answer, at round and ragged sizes and with any strides."""

import ml_dtypes
import numpy as np
import pytest
from support.drawing import normal
from support.sources import BROKEN_RUNS, python_kernel

VIEWS = {
    "contiguous": lambda x: x,
    "transposed": lambda x: np.asfortranarray(x),
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "every second": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
}


def product_kernel(dtype, term="a[i, k] * b[k, j]", guard="True"):
    return python_kernel(
        f"a: Tensor[{dtype}, M, K], b: Tensor[{dtype}, K, N], c: Tensor[float32, M, N]",
        f"""
        i, j = gpu.global_id(0), gpu.global_id(1)
        if {guard}:
            acc = {"float64(0)" if dtype == "float64" else "0.0"}
            for k in range(a.shape[1]):
                acc += {term}
            c[i, j] = float32(acc)
        """,
    )


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize(("m", "k", "n"), [(32, 64, 32), (37, 45, 19), (1, 70, 9), (5, 0, 6), (20, 1, 20)])
def test_product(backend, dtype, m, k, n):
    a, b, c = normal(m, k, dtype=dtype), normal(k, n, dtype=dtype), normal(m, n)
    backend.run(product_kernel(np.dtype(dtype).name), a, b, c)
    np.testing.assert_allclose(c, a.astype(float) @ b.astype(float), atol=2e-5)


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_product_of_strided_tensors(backend, view):
    a, b, c = view(normal(33, 40)), view(normal(40, 18)), view(normal(33, 18))
    backend.run(product_kernel("float32"), a, b, c)
    np.testing.assert_allclose(c, a.astype(float) @ b, atol=2e-5)


def test_ragged_edges_are_masked_after_the_factors(backend):
    a, b, c = normal(21, 19), 1 + np.abs(normal(19, 23)), normal(21, 23)
    backend.run(product_kernel("float32", "math.exp(a[i, k]) * (1.0 / b[k, j])"), a, b, c)
    np.testing.assert_allclose(c, np.exp(a.astype(float)) @ (1 / b), rtol=1e-5)


def test_guarded_product_on_a_larger_grid(backend):
    a, b, c = normal(21, 19), normal(19, 23), normal(21, 23)
    kernel = product_kernel("float32", guard="i < a.shape[0] and j < b.shape[1] and j <= i")
    expected = np.where(np.tri(21, 23, dtype=bool), a.astype(float) @ b, c)
    backend.run(kernel, a, b, c, grid=(32, 40))
    np.testing.assert_allclose(c, expected, atol=2e-5)


def test_batched_product_with_an_epilogue(backend):
    kernel = python_kernel(
        "a: Tensor[float16, int, M, K], b: Tensor[float16, N, K], bias: Tensor[float32, N],"
        "c: Tensor[float32, int, M, N]",
        """
        batch, i, j = gpu.global_id(0), gpu.global_id(1), gpu.global_id(2)
        acc = bias[j]
        for k in range(b.shape[1]):
            acc += b[j, k] * a[batch, i, k]
        c[batch, i, j] = max(acc, 0.0)
        """,
    )
    a, b, bias, c = normal(3, 20, 35, dtype=np.float16), normal(17, 35, dtype=np.float16), normal(17), normal(3, 20, 17)
    backend.run(kernel, a, b, bias, c)
    np.testing.assert_allclose(c, np.maximum(a.astype(float) @ b.T + bias, 0), atol=2e-5)


def test_nested_products(backend):
    kernel = python_kernel(
        "q: Tensor[float32, M, K], keys: Tensor[float32, N, K], v: Tensor[float32, N, K], out: Tensor[float32, M, K]",
        """
        i, d = gpu.global_id(0), gpu.global_id(1)
        total, acc = 0.0, 0.0
        for j in range(keys.shape[0]):
            score = 0.0
            for k in range(q.shape[1]):
                score += q[i, k] * keys[j, k]
            weight = math.exp(score / 8)
            total += weight
            acc += weight * v[j, d]
        out[i, d] = acc / total
        """,
    )
    q, keys, v, out = normal(19, 24), normal(41, 24), normal(41, 24), normal(19, 24)
    backend.run(kernel, q, keys, v, out)
    weights = np.exp(q.astype(float) @ keys.T / 8)
    np.testing.assert_allclose(out, weights @ v / weights.sum(1, keepdims=True), atol=1e-5)


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("shape", [(3, 256), (9, 37), (4, 1), (1, 1500)])
def test_row_softmax(backend, view, shape):
    kernel = python_kernel(
        "x: Tensor[float32, M, N], out: Tensor[float32, M, N]",
        """
        row = gpu.global_id(0)
        largest, total = -math.inf, 0.0
        for k in range(x.shape[1]):
            largest = max(largest, x[row, k])
        for k in range(x.shape[1]):
            out[row, k] = math.exp(x[row, k] - largest)
            total += out[row, k]
        for k in range(x.shape[1]):
            out[row, k] /= total
        """,
    )
    x, out = view(normal(*shape) - 200), view(normal(*shape))
    backend.run(kernel, x, out)
    weights = np.exp(x.astype(float) + 200)
    np.testing.assert_allclose(out, weights / weights.sum(1, keepdims=True), rtol=1e-5)


def test_reductions_propagate_nan(backend):
    kernel = python_kernel(
        "x: Tensor[float32, M, N], out: Tensor[float32, M, 3]",
        """
        row = gpu.global_id(0)
        low, high, product = math.inf, -math.inf, 1.0
        for k in range(x.shape[1]):
            low, high = min(low, x[row, k]), max(high, x[row, k])
            product *= x[row, k]
        out[row, 0], out[row, 1], out[row, 2] = low, high, product
        """,
    )
    x, out = normal(4, 21), normal(4, 3)
    x[1, 7], x[2, 20] = np.nan, np.inf
    backend.run(kernel, x, out)
    np.testing.assert_allclose(out, np.stack([x.min(1), x.max(1), x.prod(1)], 1), rtol=1e-5)


@pytest.mark.parametrize(
    "comparison", ["x[row, k] > best", "best <= x[row, k]", "x[row, k] < best", "best > x[row, k]"]
)
def test_a_comparison_that_keeps_an_extreme_skips_nan(backend, comparison):
    body = f"best = x[row, 0]\nfor k in range(1, x.shape[1]):\n    if {comparison}: best = x[row, k]\nout[row] = best"
    kernel = python_kernel("x: Tensor[float32, M, N], out: Tensor[float32, M], row: Index", body)
    x, out, expected = normal(4, 21), normal(4), normal(4)
    x[1, 7] = x[2, 0] = x[3, 1:] = np.nan
    for row in range(4):
        exec(body, {"x": x, "out": expected, "row": row})
    backend.run(kernel, x, out)
    np.testing.assert_array_equal(out, expected)


def test_exact_adds_in_order_and_fuses_nothing(backend):
    a, b, c = normal(5, 40), normal(40, 6), normal(5, 6)
    backend.run(product_kernel("float32"), a, b, c, exact=True)
    np.testing.assert_array_equal(c, np.cumsum(a[:, :, None] * b, axis=1, dtype=np.float32)[:, -1])


def test_a_loop_that_no_thread_enters_touches_nothing(backend):
    kernel = python_kernel(
        "x: Tensor[float32, N], out: Tensor[float32, M]",
        """
        i = gpu.global_id(0)
        acc = 1.0
        if i > 100:
            for k in range(x.shape[0]):
                acc += x[k + 2000000000]
        out[i] = acc
        """,
    )
    out = normal(5)
    backend.run(kernel, normal(16), out)
    np.testing.assert_array_equal(out, 1)


@pytest.mark.parametrize("expression", BROKEN_RUNS)
def test_an_index_that_only_starts_at_a_round_number(backend, expression):
    kernel = python_kernel(
        "x: Tensor[int32, K], out: Tensor[int32, M, N], n: int32, shift: int32",
        f"""
        i, j = gpu.global_id(0), gpu.global_id(1)
        start = {expression}
        out[i, j] = x[start + j] + (1000 if start > j else 0) + (2000 if j >= start else 0)
        """,
    )
    rows = 16384 if backend.name == "triton" else 32  # a GPU tiles both axes only when the grid is large
    x, out = np.arange(5 * rows + 64, dtype=np.int32), np.zeros((rows, 64), np.int32)
    backend.run(kernel, x, out, rows, 0)
    starts = np.array([[eval(expression, {"i": i, "n": rows, "shift": 0})] for i in range(rows)])
    np.testing.assert_array_equal(out, starts + np.arange(64) + np.where(starts > np.arange(64), 1000, 2000))
