"""Each kind of schedule gives NumPy's answer. A small launch would not choose most of them, so they are asked for."""

import numpy as np
import pytest
from support import backends
from support.drawing import RNG
from support.sources import python_kernel

import lanewise

PRODUCT = "a: Tensor[float32, M, int], b: Tensor[float32, int, N], c: Tensor[float32, int, int], i: Index, j: Index"
SUM_OF_PRODUCTS = "acc = 0.0\nfor k in range(a.shape[1]):\n    acc += a[i, k] * b[k, j]\nc[i, j] = acc"


def whole(high, *shape, dtype=np.float32):
    """Their sums are exact in any order."""
    return RNG.integers(-high * (np.dtype(dtype).kind == "f"), high, shape).astype(dtype)


# Contractions in shared memory


@pytest.mark.parametrize(("m", "k", "n"), [(37, 19, 45), (64, 32, 64), (5, 0, 3)])
def test_a_staged_product(using, m, k, n):
    a, b, c = whole(9, m, k), whole(9, n, k).T, np.ones((m, n), np.float32)
    using("staged", python_kernel(PRODUCT, SUM_OF_PRODUCTS), a, b, c)
    np.testing.assert_array_equal(c, a @ b)


def test_any_reduction_of_two_panels_is_staged(using):
    kernel = python_kernel(
        "a: Tensor[int8, M, K], b: Tensor[float16, N, K], rows: Tensor[int32, M], out: Tensor[float32, M, N, 3]",
        """
        i, j = gpu.global_id(0), gpu.global_id(1)
        nearest, place, total = math.inf, -1, 0.0
        for k in range(a.shape[1]):
            left = a[rows[i], k] * 2
            gap = abs(left - b[j, k])
            if gap < nearest:
                nearest, place = gap, k
            if left > 3 and k <= i:
                total += b[j, k]
        out[i, j, 0], out[i, j, 1], out[i, j, 2] = nearest, place, total
        """,
    )
    a, b, rows = whole(9, 21, 23, dtype=np.int8), whole(30, 35, 23, dtype=np.float16), whole(21, 21, dtype=np.int32)
    out, left = np.zeros((21, 35, 3), np.float32), 2.0 * a[rows]
    using("staged", kernel, a, b, rows, out)
    gaps, counted = np.abs(left[:, None] - b), (left > 3) & np.tri(21, 23, dtype=bool)
    np.testing.assert_array_equal(out, np.stack([gaps.min(2), gaps.argmin(2), counted @ b.T.astype(float)], 2))


def test_a_staged_load_is_no_fault_where_no_lane_wants_it(using):
    body = "if i < len(a) and j < b.shape[1]:\n" + "".join(f"    {line}\n" for line in SUM_OF_PRODUCTS.split("\n"))
    a, b, c = whole(9, 20, 11), whole(9, 11, 13), np.ones((33, 40), np.float32)
    using("staged", python_kernel(PRODUCT, body), a, b, c, grid=(33, 40))
    np.testing.assert_array_equal(c, np.pad(a @ b, [(0, 13), (0, 27)], constant_values=1))


def test_a_staged_load_names_the_thread_that_wanted_it(using):
    body = "acc = 0.0\nfor k in range(a.shape[1]):\n    if k < len(b) or i * 100 + j == 1705:\n"
    kernel = python_kernel(PRODUCT, body + "        acc += a[i, k] * b[k, j]\nc[i, j] = acc")
    with pytest.raises(lanewise.KernelFault, match=r"thread \(17, 5\) reads b\[11, 5\], but b has shape \(11, 13\)"):
        using("staged", kernel, whole(9, 20, 12), whole(9, 11, 13), np.ones((20, 13), np.float32))


@pytest.mark.parametrize("start", ["starts[0]", "11 % (len(b) - 4)"])
def test_a_thread_fetches_what_its_own_lanes_do_not_want(using, start):
    body = f"""
    if i % 2 and j % 2:
        start, acc = {start}, 0.0
        for k in range(len(b)):
            acc += a[i, start + k] * b[k, j]
        c[i, j] = acc
    """
    a, b, c = whole(9, 21, 15), whole(9, 11, 13), np.ones((21, 13), np.float32)
    expected = c.copy()
    expected[1::2, 1::2] = (a[:, 4:] @ b)[1::2, 1::2]
    using("staged", python_kernel(f"starts: Tensor[int32, 1], {PRODUCT}", body), np.int32([4]), a, b, c)
    np.testing.assert_array_equal(c, expected)


def test_a_guarded_product_may_have_both_factors_in_one_panel(using):
    body = SUM_OF_PRODUCTS.replace("acc += a[i, k] * b[k, j]", "v = a[i, k]\n    if b[k, j] > 0: acc += v * v")
    a, b, c = whole(9, 21, 11), whole(9, 11, 13), np.ones((21, 13), np.float32)
    using("staged", python_kernel(PRODUCT, body), a, b, c)
    np.testing.assert_array_equal(c, (a * a) @ (b > 0))


def test_a_failed_fetch_comes_before_what_follows_from_it(using):
    body = SUM_OF_PRODUCTS.replace("acc +=", "assert b[k, j] > 0\n    acc +=")
    a, b, c = (np.ones(shape, np.float32) for shape in [(20, 12), (11, 13), (20, 13)])
    with pytest.raises(lanewise.KernelFault, match=r"reads b\[11, \d+\], but b has shape \(11, 13\)"):
        using("staged", python_kernel(PRODUCT, body), a, b, c)


# Loops shared out among a team


@pytest.mark.parametrize("length", [3, 211])
def test_a_team_works_on_a_row_in_place(using, length):
    kernel = python_kernel(
        "x: Tensor[float32, M, N], totals: Tensor[float32, M], row: Index",
        """
        largest, total = -math.inf, totals[row]
        totals[row] = 0.0
        for k in range(x.shape[1]):
            largest = max(largest, x[row, k])
        for k in range(x.shape[1]):
            x[row, k] -= largest + total
        x[row, 0] = x[row, x.shape[1] - 1]
        totals[row] += largest
        """,
    )
    x, totals = whole(99, 7, length), whole(9, 7)
    expected, largest = x - x.max(1, keepdims=True) - totals[:, None], x.max(1)
    expected[:, 0] = expected[:, -1]
    using("team", kernel, x, totals)
    np.testing.assert_array_equal(x, expected)
    np.testing.assert_array_equal(totals, largest)


@pytest.mark.parametrize("comparison", ["<", "<=", ">", ">="])
def test_a_team_breaks_ties_as_the_loop_does(using, comparison):
    kernel = python_kernel(
        "x: Tensor[int32, M, N], ends: Tensor[int32, M], out: Tensor[int64, M], row: Index",
        f"""
        best = 2
        found: int64 = -1
        for k in range(1, ends[row]):
            if x[row, k] {comparison} best:
                best, found = x[row, k], int64(k) << 33
        out[row] = found
        """,
    )
    x, ends, out = whole(5, 9, 150, dtype=np.int32), np.arange(9, dtype=np.int32) * 18, np.zeros(9, np.int64)
    using("team", kernel, x, ends, out)
    for row, end, found in zip(x, ends, out, strict=True):
        keys = np.r_[2, row[1:end]] * (1 if "<" in comparison else -1)
        place = np.flatnonzero(keys == keys.min())[-1 if "=" in comparison else 0]
        assert found == (place << 33 if place else -1)


def test_a_team_has_each_effect_once(using, capsys):
    kernel = python_kernel(
        "x: Tensor[int32, M, N], counts: Tensor[int32, 3], row: Index",
        """
        gpu.atomic_add(counts, 0, 1)
        total = 0
        for k in range(x.shape[1]):
            total += x[row, k]
            gpu.atomic_add(counts, 1 + x[row, k] % 2, 1)
        print(row, total)
        """,
    )
    x, counts = whole(9, 5, 70, dtype=np.int32), np.zeros(3, np.int32)
    using("team", kernel, x, counts)
    assert counts.tolist() == [5, *np.bincount(x.ravel() % 2)]
    assert capsys.readouterr().out == "".join(f"{row} {total}\n" for row, total in enumerate(x.sum(1)))


def test_a_fault_in_a_shared_loop_comes_before_what_follows_from_it(using):
    kernel = python_kernel(
        "x: Tensor[int32, N], ends: Tensor[int32, M], row: Index",
        "least = 9\nfor k in range(ends[row]):\n    least = min(least, x[k])\nassert least > 0",
    )
    with pytest.raises(lanewise.KernelFault, match=r"thread \(2,\) reads x\[75\]"):
        using("team", kernel, np.ones(75, np.int32), np.array([75, 3, 76], np.int32))


# Atomics


@pytest.mark.parametrize("feature", ["plain", "slots", "binned"])
@pytest.mark.parametrize(("op", "join"), [("add", np.add), ("min", np.minimum)])
def test_updates_are_joined(using, feature, op, join):
    kernel = python_kernel(
        "x: Tensor[float32, M, N], keys: Tensor[int32, M], table: Tensor[float32, 5, 3], one: Tensor[float32, K]",
        f"""
        i, j = gpu.global_id(0), gpu.global_id(1)
        if x[i, j] != 0:
            gpu.atomic_{op}(table, (keys[i], i % 3), x[i, j])
            gpu.atomic_{op}(one, len(one) - 1, x[i, j])
        """,
    )
    x, keys, table, one = whole(9, 131, 21), whole(5, 131, dtype=np.int32), whole(3, 5, 3), whole(3, 1500)
    expected, (rows, columns) = (table.copy(), one.copy()), np.nonzero(x)
    join.at(expected[0], (keys[rows], rows % 3), x[rows, columns])
    join.at(expected[1], np.full(len(rows), -1), x[rows, columns])
    using(feature, kernel, x, keys, table, one)
    np.testing.assert_array_equal(table, expected[0])
    np.testing.assert_array_equal(one, expected[1])


def test_an_update_that_no_thread_makes_is_no_fault(using):
    kernel = python_kernel(
        "x: Tensor[float32, N], at: int, out: Tensor[float32, M], i: Index",
        "if x[i] > 50:\n    gpu.atomic_add(out, at, x[i])",
    )
    x, out = whole(9, 300), np.array([-0.0], np.float32)
    using("slots", kernel, x, 1 << 30, out)
    using("slots", kernel, x, 0, out)
    assert out.tobytes() == np.float32(-0.0).tobytes()
    x[217] = 51
    with pytest.raises(lanewise.KernelFault, match=r"thread \(217,\) updates out\[1\]"):
        using("slots", kernel, x, 1, out)


# Several lanes in a thread


def test_lanes_past_the_end_have_no_effect(using):
    kernel = python_kernel(
        "x: Tensor[uint8, M, N], tickets: Tensor[int32, M, N], taken: Tensor[int32, 1], i: Index, j: Index",
        "x[i, j] += 1\ntickets[i, j] = gpu.atomic_add(taken, 0, 1)",
    )
    x, tickets, taken = np.full((13, 7), 8, np.uint8), np.zeros((13, 7), np.int32), np.zeros(1, np.int32)
    using("slots", kernel, x, tickets, taken)
    assert (x == 9).all()
    assert sorted(tickets.ravel()) == list(range(91))


@backends.only("opencl", "cuda")
def test_the_threads_that_pad_a_block_touch_no_memory(backend):
    """Their `back` would stay as it starts while `k` goes on. Only a memory checker sees that."""
    body = """
    if i >= 32:
        back = 7
        for k in range(n):
            out[i] += gpu.warp_reduce_sum(x[back + k])
            back >>= 1
    """
    kernel = python_kernel("x: Tensor[int32, N], n: int, out: Tensor[int32, M], i: Index", body, block=34)
    out = np.zeros(34, np.int32)
    backend.run(kernel, np.arange(8, dtype=np.int32), 8, out)
    assert out.tolist() == [0] * 32 + [2 * (7 + 4 + 3 + 3 + 4 + 5 + 6 + 7)] * 2


def test_a_fault_names_its_own_slot(using):
    kernel = python_kernel(
        "x: Tensor[int32, N], at: Tensor[int64, M, K], out: Tensor[int32, M, K], i: Index, j: Index",
        "out[i, j] = x[at[i, j]]",
    )
    at = np.zeros((70, 41), np.int64)
    at[69, 38] = -(1 << 40)
    with pytest.raises(lanewise.KernelFault, match=rf"thread \(69, 38\) reads x\[{at.min()}\], but x has shape \(4,\)"):
        using("slots", kernel, np.ones(4, np.int32), at, np.zeros((70, 41), np.int32))
