"""Each kind of schedule gives NumPy's answer. A small launch would not choose most of them, so they are asked for."""

from pathlib import Path

import numpy as np
import pytest
from support import backends
from support.drawing import RNG, normal
from support.sources import python_kernel

import lanewise

PRODUCT = "a: Tensor[float32, M, K], b: Tensor[float32, K, N], c: Tensor[float32, M, N], i: Index, j: Index"
SUM_OF_PRODUCTS = "acc = 0.0\nfor k in range({}):\n    acc += a[i, k] * b[k, j]\nc[i, j] = acc"


@pytest.fixture(params=["triton-interpreter", pytest.param("triton-wandering", marks=pytest.mark.gpu)])
def using(request):
    with backends.opened(request.param) as backend:
        yield lambda features, kernel, *arguments, **launch: backend.compile(kernel, using=features)(
            *arguments, **launch
        )


def whole(high, *shape, dtype=np.int32):
    return RNG.integers(0, high, shape).astype(dtype)


# Loops shared out among programs


@pytest.mark.parametrize("length", [64, 211])
def test_parts_hand_totals_from_loop_to_loop(using, length):
    kernel = python_kernel(
        "x: Tensor[float32, M, N], totals: Tensor[float32, M], row: Index",
        """
        largest, total = -math.inf, 0.0
        for k in range(x.shape[1]):
            largest = max(largest, x[row, k])
        for k in range(x.shape[1]):
            total += math.exp(x[row, k] - largest)
        for k in range(x.shape[1]):
            x[row, k] = math.exp(x[row, k] - largest) / total
        totals[row] += total
        """,
    )
    x, totals = normal(3, length), np.ones(3, np.float32)
    weights = np.exp(x - x.max(1, keepdims=True), dtype=float)
    using("parts", kernel, x, totals)
    np.testing.assert_allclose(x, weights / weights.sum(1, keepdims=True), rtol=1e-5)
    np.testing.assert_allclose(totals, 1 + weights.sum(1), rtol=1e-5)


def test_a_write_before_a_shared_loop_happens_once(using):
    kernel = python_kernel(
        "x: Tensor[int32, M, N], visits: Tensor[int32, M], out: Tensor[int32, M], row: Index",
        """
        gpu.atomic_add(visits, row, 1)
        if row == 1:
            out[row] = -1
            return
        total, seen = 0, False
        for k in range(x.shape[1]):
            total += x[row, k]
            seen = seen or x[row, k] == 100
        out[row] = total if seen else 0
        """,
    )
    x, visits, out = whole(9, 4, 130), np.zeros(4, np.int32), np.zeros(4, np.int32)
    x[2, 77] = 100
    using("parts", kernel, x, visits, out)
    assert (visits.tolist(), out.tolist()) == ([1] * 4, [0, -1, x[2].sum(), 0])


@pytest.mark.parametrize("features", ["tiles", "parts", "solo"])
@pytest.mark.parametrize("comparison", ["<", "<=", ">", ">="])
def test_a_choice_breaks_ties_as_the_loop_does(using, features, comparison):
    body = f"""
at, best, beside = -7, x[row, 0], 0.5
for k in range(x.shape[1]):
    if x[row, k] {comparison} best:
        at, best, beside = k, x[row, k], x[row, k] * k
places[row], values[row] = at, best + beside
"""
    kernel = python_kernel(
        "x: Tensor[float32, M, N], places: Tensor[int32, M], values: Tensor[float32, M], row: Index", body
    )
    x = whole(4, 5, 90, dtype=np.float32)
    x[1, 1:], x[2, ::3], x[3], x[4, 50:] = np.nan, np.nan, np.inf, -np.inf
    got, expected = ({"places": np.zeros(5, np.int32), "values": np.zeros(5, np.float32)} for _ in "ab")
    with np.errstate(invalid="ignore"):
        for row in range(5):
            exec(body, {"x": x, "row": row, **expected})
    using(features, kernel, x, *got.values())
    np.testing.assert_equal(got, expected)


@pytest.mark.parametrize("features", ["parts+dots", "parts+dots+unsure"])
def test_parts_share_a_deep_product(using, features):
    a, b, c = normal(17, 301), normal(301, 18), normal(17, 18)
    a[3, 200] = np.inf
    using(features, python_kernel(PRODUCT, SUM_OF_PRODUCTS.format("len(b)")), a, b, c)
    np.testing.assert_allclose(c, a.astype(float) @ b, atol=1e-4)


def test_a_part_reports_its_fault(using):
    kernel = python_kernel(
        "x: Tensor[int32, K], at: Tensor[int32, M, N], out: Tensor[int32, M], row: Index",
        "total = 0\nfor k in range(at.shape[1]):\n    total += x[at[row, k]]\nout[row] = total",
    )
    at = whole(5, 2, 100)
    at[1, 93] = 5
    with pytest.raises(lanewise.KernelFault, match=r"x\[5\]"):
        using("parts", kernel, whole(9, 5), at, whole(1, 2))


# Privatised atomics

UPDATES = {"add": np.add, "min": np.minimum, "max": np.maximum, "or": np.bitwise_or, "xor": np.bitwise_xor}
ATOMICS = [(op, dtype) for op in UPDATES for dtype in ("int32", "uint64", "float32", "float64")]


@pytest.mark.parametrize(("op", "dtype"), [each for each in ATOMICS if not ("or" in each[0] and "float" in each[1])])
def test_privatised_atomics_reach_a_strided_tensor(using, op, dtype):
    kernel = python_kernel(
        f"keys: Tensor[int32, N], x: Tensor[{dtype}, N], bins: Tensor[{dtype}, M, K]",
        f"i = gpu.global_id(0)\nif keys[i] != 3:\n    gpu.atomic_{op}(bins, (keys[i], i % 3), x[i])",
    )
    keys, x, bins = whole(11, 1500), whole(50, 1500, dtype=dtype), whole(50, 6, 13, dtype=dtype)[::2].T
    if "float" in dtype:
        x[np.flatnonzero(keys == 5)[0]] = np.nan
    expected, taken = bins.copy(), np.flatnonzero(keys != 3)
    with np.errstate(invalid="ignore"):
        UPDATES[op].at(expected, (keys[taken], taken % 3), x[taken])
    using("privatised", kernel, keys, x, bins)
    np.testing.assert_array_equal(bins, expected)


def test_a_key_past_the_tensor_faults_though_the_copy_has_room(using):
    kernel = python_kernel(
        "keys: Tensor[int32, N], bins: Tensor[int32, M]", "gpu.atomic_add(bins, keys[gpu.global_id(0)], 1)"
    )
    keys, memory = whole(9, 300), np.zeros(16, np.int32)
    keys[123] = 9
    with pytest.raises(lanewise.KernelFault, match=r"bins\[9\]"):
        using("privatised", kernel, keys, memory[:9])
    assert not memory[9:].any()


# Sums that are run again unless they are finite


@pytest.mark.parametrize(
    ("left", "right"),
    [(3.4e38, 0.5), (np.inf, 1), (np.inf, 0), (np.nan, 1), (1e-40, 1), (1.2345678e-36, 1), (1e-45, 3e38), (3e30, 7e-3)],
)
def test_a_split_product_is_right_at_the_ends_of_float32(using, left, right):
    a, b, c = np.zeros((20, 40), np.float32), np.full((40, 19), right, np.float32), normal(20, 19)
    a[7, 33] = left
    using("dots+unsure", python_kernel(PRODUCT, SUM_OF_PRODUCTS.format("len(b)")), a, b, c)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(c, (a[:, :, None] * b).sum(1))


def test_a_split_product_keeps_every_bit(using):
    a = (whole(1 << 23, 64, 32) | whole(200, 64, 32) << 23 | whole(2, 64, 32) << 31).view(np.float32)
    a[0] = np.nextafter(2.0 ** np.arange(-16, 16, dtype=np.float32), np.float32(0))
    kernel, c = python_kernel(PRODUCT, SUM_OF_PRODUCTS.format("len(b)")), normal(64, 32)
    using("dots+unsure", kernel, a, np.eye(32, dtype=np.float32), c)
    np.testing.assert_array_equal(c, a)
    using("dots+unsure", kernel, np.eye(64, dtype=np.float32), a, c)
    np.testing.assert_array_equal(c, a)


def test_a_split_product_is_as_accurate_as_the_plain_loop(using):
    a, b, c = 1 + np.abs(normal(16, 1024)), 1 + np.abs(normal(1024, 16)), normal(16, 16)
    using("dots+unsure", python_kernel(PRODUCT, SUM_OF_PRODUCTS.format("len(b)")), a, b, c)
    in_order, true = np.cumsum(a[:, :, None] * b, 1, np.float32)[:, -1], a.astype(float) @ b
    assert np.abs(c / true - 1).max() <= np.abs(in_order / true - 1).max()


@pytest.mark.parametrize("hidden", [1, np.inf, np.nan])
def test_a_triangular_product_ignores_what_it_does_not_reach(using, hidden):
    a, b, c = normal(40, 40), normal(40, 17), normal(40, 17)
    a[np.triu_indices(40, 1)] = b[30, 4] = hidden
    using("dots+unsure", python_kernel(PRODUCT, SUM_OF_PRODUCTS.format("i + 1")), a, b, c)
    np.testing.assert_allclose(c, [a[i, : i + 1].astype(float) @ b[: i + 1] for i in range(40)], atol=2e-5)


def test_an_inner_product_that_overflows_its_split_is_run_again(using):
    kernel = python_kernel(
        "a: Tensor[float32, M, K], b: Tensor[float32, N, K], out: Tensor[float32, M], i: Index",
        """
        least = math.inf
        for j in range(len(b)):
            score = 0.0
            for k in range(b.shape[1]):
                score += a[i, k] * b[j, k]
            if score < least:
                least = score
        out[i] = least
        """,
    )
    a, b, out = normal(18, 20), normal(35, 20), normal(18)
    b[33] *= 1e30
    using("dots+unsure", kernel, a, b, out)
    np.testing.assert_allclose(out, (a.astype(float) @ b.T).min(1), rtol=1e-4)


def test_a_product_of_bytes_is_exact(using):
    kernel = python_kernel(
        PRODUCT.replace("float32", "int8", 2).replace("float32", "int32"),
        SUM_OF_PRODUCTS.format("len(b)").replace("0.0", "0"),
    )
    a, b, c = whole(256, 19, 70, dtype=np.int8), whole(256, 70, 33, dtype=np.int8), whole(9, 19, 33)
    using("dots", kernel, a, b, c)
    np.testing.assert_array_equal(c, a.astype(int) @ b)


@pytest.mark.parametrize(
    ("factor", "values"),
    [
        ("a[i if k >= 0 else 0, 0]", lambda a: a[:, :1].repeat(37, 1)),
        ("(a[i, 0] if k >= 0 else 0)", lambda a: a[:, :1].repeat(37, 1)),
        ("(a[i if k >= 0 else 0, 0] if k % 3 else 0)", lambda a: a[:, :1] * (np.arange(37) % 3 > 0)),
        ("(a[0, k] if i + k >= 0 else 0)", lambda a: a[:1].repeat(18, 0)),
    ],
)
def test_a_factor_may_vary_only_through_a_proven_condition(using, factor, values):
    kernel = python_kernel(
        PRODUCT.replace("float32", "float64"),
        f"acc = float64(0)\nfor k in range(len(b)):\n    acc += {factor} * (b[k, j] + 1)\nc[i, j] = acc",
    )
    a, b, c = (whole(9, *shape, dtype=float) for shape in ((18, 37), (37, 17), (18, 17)))
    using("dots", kernel, a, b, c)
    np.testing.assert_array_equal(c, values(a) @ (b + 1))


# One hardware thread for each lane


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32", "int64"])
def test_threads_alone_sort_private_arrays(using, dtype):
    kernel = python_kernel(
        f"x: Tensor[{dtype}, M, N, 5], tickets: Tensor[int32, M, N], counter: Tensor[int32, 1]",
        f"""
        i, j = gpu.global_id(0), gpu.global_id(1)
        kept = gpu.local({dtype}, 5)
        for k in range(5):
            slot = k
            while slot > 0 and float64(kept[slot - 1]) > float64(x[i, j, k]):
                kept[slot] = kept[slot - 1]
                slot -= 1
            kept[slot] = x[i, j, k]
        for k in range(5):
            x[i, j, k] = kept[k]
        tickets[i, j] = gpu.atomic_add(counter, 0, 1)
        """,
    )
    x, tickets = (whole(7, 3, 5, 5) - 3).astype(dtype), whole(1, 3, 5)
    expected = np.sort(x)
    using("solo", kernel, x, tickets, whole(1, 1))
    np.testing.assert_array_equal(x, expected)
    assert sorted(tickets.ravel()) == list(range(15))


def test_threads_alone_print_and_fault(using, capsys):
    kernel = python_kernel(
        "links: Tensor[int32, N], i: Index",
        "gpu.launch(len(links))\nat = i\nwhile at != 0:\n    print(i, at, 0.5)\n    at = links[at]",
    )
    using("solo", kernel, np.array([0, 0, 1], np.int32))
    assert sorted(capsys.readouterr().out.splitlines()) == ["1 1 0.5", "2 1 0.5", "2 2 0.5"]
    with pytest.raises(lanewise.KernelFault, match=r"links\[-4\]"):
        using("solo", kernel, np.array([0, 0, -4], np.int32))


@pytest.mark.parametrize("features", ["tiles", "solo"])
def test_a_private_array_with_constant_indices(using, features):
    kernel = python_kernel(
        "x: Tensor[int32, M, N], out: Tensor[int32, M, 2, 3], i: Index",
        """
        sums = gpu.local(int32, (2, 3))
        for r in range(2):
            for c in range(3):
                sums[r, c] = r
        for k in range(i, x.shape[1]):
            for r in range(2):
                for c in range(3):
                    if c > 0 and x[i, k] > r:
                        sums[r, c] += sums[r, c - 1] + x[i, k]
        for r in range(2):
            for c in range(3):
                out[i, 1 - r, c] = sums[r, c]
        """,
    )
    x, out, expected = whole(4, 6, 9), whole(1, 6, 2, 3), whole(1, 6, 2, 3)
    kernel.compile("simulator", reference=True)(x, expected)
    using(features, kernel, x, out)
    np.testing.assert_array_equal(out, expected)


# Shared arrays as values


@pytest.mark.parametrize("side", [32, 21])
def test_a_tiled_product_needs_no_shared_memory(using, side):
    kernel = lanewise.load(Path(__file__).parents[2] / "examples" / "tiled_matmul.py").tiled_matmul
    a, b, c = normal(side, 40), normal(40, side), normal(side, side)
    using("promoted+dots", kernel, a, b, c)
    np.testing.assert_allclose(c, a.astype(float) @ b, atol=2e-5)


def test_a_promoted_array_is_transposed_beside_one_in_memory(using):
    kernel = python_kernel(
        "x: Tensor[int32, M, N], out: Tensor[int32, M, N]",
        """
        across, down, col, row = gpu.local_id(0), gpu.local_id(1), gpu.global_id(0), gpu.global_id(1)
        turned, shifted = gpu.shared(int32, (4, 4)), gpu.shared(int32, (4, 4))
        turned[down, across] = x[row, col]
        shifted[down, across] = row
        gpu.barrier()
        out[row, col] = 100 * turned[across, down] + shifted[(down + 1) % 4, across]
        """,
        block=(4, 4),
    )
    x, out, expected = whole(99, 8, 12), whole(1, 8, 12), whole(1, 8, 12)
    kernel.compile("simulator", reference=True)(x, expected)
    using("promoted", kernel, x, out)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("value", ["1", "x", "y"])
def test_a_promoted_array_may_hold_a_value_that_threads_share(using, value):
    kernel = python_kernel(
        "b: Tensor[float32, 16, 16], c: Tensor[float32, 16, 16]",
        f"""
        x, y, total = gpu.local_id(0), gpu.local_id(1), 0.0
        left, right = gpu.shared(float32, (16, 16)), gpu.shared(float32, (16, 16))
        left[y, x], right[y, x] = float32({value}), b[y, x]
        gpu.barrier()
        for k in range(16):
            total += left[y, k] * right[k, x]
        c[y, x] = total
        """,
        block=(16, 16),
    )
    b, c = whole(9, 16, 16, dtype=np.float32), normal(16, 16)
    using("promoted+dots", kernel, b, c, grid=(16, 16))
    y, x = np.indices(b.shape)
    np.testing.assert_array_equal(c, {"1": np.ones_like(b), "x": x, "y": y}[value] @ b)
