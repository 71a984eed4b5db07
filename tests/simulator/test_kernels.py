"""Both engines against NumPy and plain loops, at sizes that span several tiles and end raggedly."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(dtype)


def integers(low, high, *shape):
    return np.random.default_rng(sum(shape)).integers(low, high, shape, dtype=np.int32)


LAYOUTS = {
    "plain": lambda x: x.copy(),
    "transposed": lambda x: x.T.copy().T,
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "every second": lambda x: x.repeat(2, axis=1)[:, ::2],
}


@pytest.mark.parametrize("output", LAYOUTS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_strides(compiled, layout, output):
    source = """
    def add[M, N](a: Tensor[float32, M, N], b: Tensor[float32, M, N], c: Tensor[float32, M, N], scale: float):
        i, j = gpu.global_id(0), gpu.global_id(1)
        c[i, j] = a[i, j] * scale + b[i, j]
    """
    a, b, c = LAYOUTS[layout](normal(301, 259)), np.broadcast_to(normal(259), (301, 259)), normal(301, 259)
    c = LAYOUTS[output](c)
    compiled(source)(a, b, c, 0.1)
    assert_array_equal(c, a * np.float32(0.1) + b)


def test_a_load_keeps_its_value_after_a_store(compiled):
    source = """
    def swap[N](a: Tensor[float32, N], b: Tensor[float32, N], c: Tensor[float32, N]):
        i = gpu.global_id(0)
        x, y = a[i], b[i]
        c[i] = y
        b[i] = x
    """
    a, b = normal(100), normal(1, 100)[0]
    x, y = a.copy(), b.copy()
    compiled(source)(x, y, x)
    assert_array_equal([x, y], [b, a])


def test_a_temporary_that_a_selection_shares_is_not_overwritten(compiled):
    source = """
    def pick[N](x: Tensor[float32, N], out: Tensor[float32, N], flag: int):
        i = gpu.global_id(0)
        doubled = x[i] * 2.0
        chosen = doubled if flag > 0 else 0.0
        out[i] = (doubled + 1.0) * chosen
    """
    x, out = normal(10), normal(10)
    compiled(source)(x, out, 1)
    assert_array_equal(out, (x * 2 + 1) * (x * 2))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, ml_dtypes.bfloat16, np.int8, np.int64])
def test_a_selection_keeps_every_bit(compiled, dtype):
    source = """
    def choose[T, N](keep: Tensor[bool, N], x: Tensor[T, N], out: Tensor[T, N], odd: Tensor[bool, N], other: T):
        i = gpu.global_id(0)
        out[i] = x[i] if keep[i] else other
        odd[i] = i % 2 == 1 if keep[i] else i % 3 == 1
    """
    values = [-0.0, np.inf, -3.5] if np.dtype(dtype).kind != "i" else [-128, 0, 5]
    keep, x, i = normal(5000) > 0, np.resize(np.array(values, dtype), 5000), np.arange(5000)
    out, odd = np.zeros_like(x), np.zeros_like(keep)
    compiled(source)(keep, x, out, odd, 2)
    assert out.tobytes() == np.where(keep, x, dtype(2)).tobytes()
    assert_array_equal(odd, np.where(keep, i % 2 == 1, i % 3 == 1))


MATMUL = """
def matmul[T, B, M, K, N](a: Tensor[T, B, M, K], b: Tensor[T, B, K, N], c: Tensor[float32, B, M, N]):
    batch, row, col = gpu.global_id(0), gpu.global_id(1), gpu.global_id(2)
    if row < c.shape[1] and col < c.shape[2]:
        acc = 0.0
        for k in range(a.shape[2]):
            acc += a[batch, row, k] * b[batch, k, col]
        c[batch, row, col] = max(acc, 0.0)
"""


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("sizes", [(3, 17, 33, 9), (1, 1, 700, 5), (2, 530, 3, 1), (2, 4, 1, 6), (1, 3, 0, 2)])
def test_batched_guarded_contraction(compiled, dtype, sizes):
    batch, m, k, n = sizes
    a, b = normal(batch, m, k, dtype=dtype), normal(batch, n, k, dtype=dtype).transpose(0, 2, 1)
    c = normal(batch, n, m).transpose(0, 2, 1)
    compiled(MATMUL)(a, b, c, grid=(batch, m + 3, n + 2))
    assert_allclose(c, np.maximum(a.astype(float) @ b.astype(float), 0), atol=1e-4)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(700, 601), (5, 1), (1, 9)])
def test_matrix_vector_and_dot_products(compiled, layout, shape):
    source = """
    def project[M, K](a: Tensor[float32, M, K], x: Tensor[float32, K], y: Tensor[float32, M]):
        i = gpu.global_id(0)
        along, norm = 0.0, 0.0
        for k in range(len(x)):
            along += x[k] * a[i, k]
            norm += x[k] * x[k]
        y[i] = along / norm
    """
    a, x, y = LAYOUTS[layout](normal(*shape)), normal(shape[1]), normal(shape[0])
    compiled(source)(a, x, y)
    assert_allclose(y, a.astype(float) @ x / (x.astype(float) @ x), rtol=1e-5, atol=1e-6)


def test_exact_adds_in_order(compiled):
    a, b, c = normal(1, 5, 300), normal(1, 300, 7), normal(1, 5, 7)
    compiled(MATMUL, exact=True)(a, b, c)
    in_order = np.add.accumulate(a[0, :, :, None] * b[0], axis=1)[:, -1]
    assert_array_equal(c[0], np.maximum(in_order, 0))


@pytest.mark.parametrize("shape", [(70, 1001), (3000, 3), (1, 1)])
def test_row_softmax(compiled, shape):
    source = """
    def softmax[M, N](x: Tensor[float32, M, N], y: Tensor[float32, M, N]):
        i = gpu.global_id(0)
        top = -math.inf
        for k in range(x.shape[1]):
            top = max(top, x[i, k])
        total = 0.0
        for k in range(x.shape[1]):
            total += math.exp(x[i, k] - top)
        for k in range(x.shape[1]):
            y[i, k] = math.exp(x[i, k] - top) / total
    """
    x, y = normal(*shape), normal(*shape)
    compiled(source)(x, y)
    assert_allclose(y, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)


def test_guarded_stencil_and_padded_convolution(compiled):
    source = """
    def blur[M, N](x: Tensor[int32, M, N], inner: Tensor[int32, M, N], padded: Tensor[int32, M, N]):
        i, j = gpu.global_id(0), gpu.global_id(1)
        if 0 < i < x.shape[0] - 1 and 0 < j < x.shape[1] - 1:
            inner[i, j] = x[i - 1, j] + x[i, j + 1]
        total = 0
        for di in range(-1, 2):
            for dj in range(-1, 2):
                if 0 <= i + di < x.shape[0] and 0 <= j + dj < x.shape[1]:
                    total += x[i + di, j + dj]
        padded[i, j] = total
    """
    x = integers(0, 99, 290, 301)
    inner, padded, expected = np.full_like(x, -1), np.zeros_like(x), np.full_like(x, -1)
    compiled(source)(x, inner, padded)
    expected[1:-1, 1:-1] = x[:-2, 1:-1] + x[1:-1, 2:]
    assert_array_equal(inner, expected)
    assert_array_equal(padded, np.lib.stride_tricks.sliding_window_view(np.pad(x, 1), (3, 3)).sum((2, 3)))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_gathered_rows_with_missing_ones(compiled, layout):
    source = """
    def embed[V, D, N](table: Tensor[float32, V, D], ids: Tensor[int32, N], out: Tensor[float32, N, D]):
        i, j = gpu.global_id(0), gpu.global_id(1)
        if ids[i] >= 0:
            out[i, j] = table[ids[i], table.shape[1] - 1 - j]
    """
    table, ids, out = LAYOUTS[layout](normal(50, 33)), integers(-9, 50, 200), np.zeros((200, 33), np.float32)
    compiled(source)(table, ids, out)
    assert_array_equal(out, np.where(ids[:, None] >= 0, table[ids, ::-1], 0))


def test_indices_that_wrap(compiled):
    source = """
    def wrapping[N](x: Tensor[int32, 4], out: Tensor[int64, N, 3]):
        i = gpu.global_id(0)
        far = i * 1073741824
        out[i, 0] = int64(far)
        out[i, 1] = int64(x[far * 4 + 1])
        out[i, 2] = int64(uint32(i - 2)) + (1 if far < 0 else 0)
    """
    out = np.zeros((6, 3), np.int64)
    compiled(source)(np.array([5, 6, 7, 8], np.int32), out)
    far = [(i * 2**30 + 2**31) % 2**32 - 2**31 for i in range(6)]
    assert out.tolist() == [[far[i], 6, (i - 2) % 2**32 + (far[i] < 0)] for i in range(6)]


def test_reductions_wrap_in_their_own_dtype(compiled):
    source = """
    def totals[N](x: Tensor[int32, N], out: Tensor[int64, 2]):
        total, count = 0, 0
        for k in range(len(x)):
            total += x[k]
            count += 2
        out[0], out[1] = int64(total), int64(count)
    """
    out = np.zeros(2, np.int64)
    compiled(source)(np.full(3, 1_000_000_000, np.int32), out)
    assert out.tolist() == [-1_294_967_296, 6]


def test_ranges_of_any_step(compiled):
    source = """
    def ranges[N](bounds: Tensor[int32, N, 3], out: Tensor[int32, N, 2]):
        i = gpu.global_id(0)
        count, last = 0, 0
        for k in range(bounds[i, 0], bounds[i, 1], bounds[i, 2]):
            count += 1
            last = k
        out[i, 0], out[i, 1] = count, last
    """
    rows = [[-(2**31), 2**31 - 1, 2**30], [2**31 - 1, -(2**31), -(2**31)], *integers(-9, 9, 200, 3).tolist()]
    rows = [row for row in rows if row[2]]
    out = np.zeros((len(rows), 2), np.int32)
    compiled(source)(np.array(rows, np.int32), out)
    assert out.tolist() == [[len(range(*row)), [0, *range(*row)][-1]] for row in rows]


def test_sparse_rows(compiled):
    source = """
    def spmv[R, Z, N](starts: Tensor[int32, R], columns: Tensor[int32, Z], x: Tensor[int32, int], y: Tensor[int32, N]):
        i = gpu.global_id(0)
        total = 0
        for k in range(starts[i], starts[i + 1]):
            total += x[columns[k]]
        y[i] = total
    """
    starts = np.cumsum([0, 300, *integers(0, 9, 3000)], dtype=np.int32)
    columns, x, y = integers(0, 40, starts[-1]), integers(0, 99, 40), np.zeros(3001, np.int32)
    compiled(source)(starts, columns, x, y)
    assert_array_equal(y, np.diff(np.cumsum([0, *x[columns]])[starts]))


def test_nested_divergent_loops(compiled):
    source = """
    def collatz[M, N](limit: Tensor[int32, N], out: Tensor[int32, M, N], rows: Tensor[int32, M]):
        i, j = gpu.global_id(0), gpu.global_id(1)
        n, steps, digits = i + 1, 0, 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
            rest = n + j
            while rest > limit[j]:
                rest //= 10
                digits += 1
            for k in range(j):
                digits += k
        out[i, j] = digits
        if j == 0:
            rows[i] = steps
    """

    def expected(n, j):
        steps = digits = 0
        while n != 1:
            n, steps = n // 2 if n % 2 == 0 else 3 * n + 1, steps + 1
            digits += sum(range(j)) + sum((n + j) // 10**power > limit[j] for power in range(9))
        return steps, digits

    limit, out, rows = integers(0, 30, 5), np.zeros((40, 5), np.int32), np.zeros(40, np.int32)
    compiled(source)(limit, out, rows)
    assert out.tolist() == [[expected(i + 1, j)[1] for j in range(5)] for i in range(40)]
    assert rows.tolist() == [expected(i + 1, 0)[0] for i in range(40)]


def test_private_arrays(compiled):
    source = """
    def sort[M, N](x: Tensor[int32, M, N, 6], out: Tensor[int32, M, N, 6]):
        i, j = gpu.global_id(0), gpu.global_id(1)
        held = gpu.local(int32, 6)
        for k in range(6):
            place = k
            while place > 0 and held[place - 1] > x[i, j, k]:
                fresh = gpu.local(int32, (2, 2))
                fresh[1, place % 2], fresh[1, 1 - place % 2] = held[place - 1], 0
                held[place] = fresh[1, 0] + fresh[1, 1]
                place -= 1
            held[place] = x[i, j, k]
        for k in range(6):
            out[i, j, k] = held[k]
    """
    x, out = integers(-99, 99, 31, 17, 6), np.zeros((31, 17, 6), np.int32)
    compiled(source)(x, out)
    assert_array_equal(out, np.sort(x))


def test_a_private_store_belongs_to_each_thread_of_a_loop_that_varies_with_one_axis(compiled):
    source = """
    def last(out: Tensor[int32, int, int]):
        i, j = gpu.global_id(0), gpu.global_id(1)
        held = gpu.local(int32, 1)
        held[0] = 0
        for k in range(i):
            held[0] = k
        out[i, j] = held[0] + j
    """
    out = np.zeros((9, 3), np.int32)
    compiled(source)(out)
    assert out.tolist() == [[max(i - 1, 0) + j for j in range(3)] for i in range(9)]


def test_narrow_and_boolean_tensors(compiled):
    source = """
    def narrow[N](keep: Tensor[bool, N], x: Tensor[bfloat16, N], small: Tensor[int8, N], odd: Tensor[bool, N]):
        i = gpu.global_id(0)
        if keep[i]:
            x[i] = x[i] + 1.0
        small[i] = small[i] + 100
        odd[i] = i % 2 == 1 and not keep[i]
    """
    x, small, odd = np.array([256, 1.5, 2, 2], ml_dtypes.bfloat16), np.arange(26, 30, dtype=np.int8), np.ones(4, bool)
    compiled(source)(np.array([True, True, False, False]), x, small, odd)
    assert (x.tolist(), small.tolist(), odd.tolist()) == ([256, 2.5, 2, 2], [126, 127, -128, -127], [0, 0, 0, 1])


def test_atomics_happen_once_for_each_thread_and_iteration(compiled):
    source = """
    def tally[N](x: Tensor[int32, N], bins: Tensor[int32, int], totals: Tensor[int64, 3]):
        i = gpu.global_id(0)
        gpu.atomic_add(bins, x[i], 1)
        for k in range(5):
            gpu.atomic_add(totals, 0, 2)
        if x[i] % 2 == 1:
            gpu.atomic_max(totals, 1, int64(x[i]))
            gpu.atomic_add(totals, 2, int64(i))
    """
    x, bins, totals = integers(0, 9, 30_001), np.zeros(9, np.int32), np.zeros(3, np.int64)
    compiled(source)(x, bins, totals, grid=(len(x), 3))
    assert_array_equal(bins, 3 * np.bincount(x))
    assert totals.tolist() == [30 * len(x), 7, 3 * np.flatnonzero(x % 2).sum()]


def test_old_values_hand_out_distinct_slots(compiled):
    source = """
    def compact[N](x: Tensor[int32, N], used: Tensor[int32, 1], out: Tensor[int32, N]):
        i = gpu.global_id(0)
        if x[i] > 0:
            out[gpu.atomic_add(used, 0, 1)] = x[i]
    """
    x, used, out = integers(-999, 999, 70_001), np.zeros(1, np.int32), np.zeros(70_001, np.int32)
    compiled(source)(x, used, out)
    assert_array_equal(np.sort(out[: used[0]]), np.sort(x[x > 0]))


def test_a_compare_and_swap_loop_loses_no_update(compiled):
    source = """
    def product[N](x: Tensor[int32, N], out: Tensor[int32, 2]):
        i = gpu.global_id(0)
        seen = 1
        while True:
            found = gpu.atomic_cas(out, i % 2, seen, seen * x[i])
            if found == seen:
                break
            seen = found
    """
    x, out = 2 * integers(0, 50, 600) + 1, np.ones(2, np.int32)
    compiled(source)(x, out)
    assert_array_equal(out, x.reshape(-1, 2).prod(0, dtype=np.int32))
