"""A loop that runs ahead of its exit test, or that checks its indices once, gives what a plain one does."""

import textwrap

import numpy as np
import pytest
from support import backends
from support.sources import python_kernel, specialised

import lanewise
from lanewise.core.launch.manifest import unpacked
from lanewise.core.plugins import registry

ON_EACH = backends.only("opencl", "wgsl", "spirv", "mlir", "cuda", "ptx")
ROWS = "table: Tensor[int32, M, K], rows: Tensor[int32, N], out: Tensor[int32, N, 2], i: Index"
TABLE = np.arange(35, dtype=np.int32).reshape(5, 7)


def source_of(kernel, shapes, grid, backend="cuda"):
    return unpacked(registry.backend(backend).lower(*specialised(kernel, shapes, grid)))[0]


def fibonacci(limit, most):
    a, b, k = 0, 1, -1
    for k in range(most):  # noqa: B007
        a, b = b, a + b
        if a > limit:
            break
    return a, b, k


FIBONACCI = python_kernel(
    "most: int, out: Tensor[int32, N, 3], i: Index",
    """
    a, b, last = 0, 1, -1
    for k in range(most):
        a, b, last = b, a + b, k
        if a > i:
            break
    out[i, 0], out[i, 1], out[i, 2] = a, b, last
    """,
)


@ON_EACH
def test_a_loop_ends_at_its_exit_or_its_count_whichever_comes_first(backend):
    run, out = backend.compile(FIBONACCI), np.zeros((200, 3), np.int32)
    for most in (-3, 0, 1, 2, 3, 4, 5, 9, 2**31 - 1):
        run(most, out)
        assert out.tolist() == [list(fibonacci(i, most)) for i in range(200)]


@ON_EACH
def test_iterations_after_the_last_may_overflow(backend):
    body = "v, steps = x[i], 0\nwhile v < 1 << 30:\n    v *= 2\n    steps += 1\nx[i] = steps"
    x = np.arange(1, 100, dtype=np.int32) ** 4
    expected = [31 - int(each).bit_length() for each in x]
    backend.run(python_kernel("x: Tensor[int32, N], i: Index", body), x)
    assert x.tolist() == expected


def test_only_a_loop_with_no_effects_runs_ahead():
    body = "v = x[i]\nwhile v < 9.0:\n    v = v * 1.25 + {}\nx[i] = v"
    pure, loading = (
        python_kernel("x: Tensor[float32, N], i: Index", body.format(each)) for each in ("1.0", "x[i + 1]")
    )
    assert [source_of(each, [(64,)], [63]).count("1.25f") for each in (pure, loading)] == [4, 1]


SUMMING = "for k in range(table.shape[1]):\n    if {}:\n        total += table[row, k]"
SCANNING = "for k in range(table.shape[1]):\n    if {}:\n        total = total // 2 + table[row, k]"


def row_kernel(loop, condition):
    return python_kernel(ROWS, f"row, total = rows[i], 0\n{loop.format(condition)}\nout[i, 0] = total")


@pytest.mark.parametrize("feature", ["plain", "slots", "team"])
def test_a_row_that_is_not_read_may_be_out_of_bounds(using, feature):
    rows, out = np.int32([4, -1, 0, 9, 2] * 7), np.zeros((35, 2), np.int32)
    using(feature, row_kernel(SUMMING, "row >= 0 and k + row < 8"), TABLE, rows, out)
    assert out[:, 0].tolist() == [TABLE[row, : 8 - row].sum() if 0 <= row < 5 else 0 for row in rows]


@pytest.mark.parametrize("loop", [SUMMING, SCANNING], ids=["sweep", "serial"])
@pytest.mark.parametrize("feature", ["plain", "slots"])
def test_a_row_out_of_bounds_faults_where_it_is_first_read(using, loop, feature):
    rows = np.zeros(35, np.int32)
    rows[33] = 5
    with pytest.raises(lanewise.KernelFault, match=r"thread \(33,\) reads table\[5, 3\]"):
        using(feature, row_kernel(loop, "k >= 3"), TABLE, rows, np.zeros((35, 2), np.int32))


@pytest.mark.parametrize("loop", [SUMMING, SCANNING], ids=["sweep", "serial"])
def test_the_usual_copy_of_a_loop_over_a_loaded_row_notes_no_fault(loop):
    source = source_of(row_kernel(loop, "True"), [(5, 7), (35,), (35, 2)], [35])
    _, usual, rare = source.split("for (")
    assert "table_[" in usual and "fault_" not in usual
    assert "table_[" in rare and "fault_" in rare


@pytest.mark.parametrize("depth", [1, 2, 6])
def test_a_nest_of_loops_is_copied_only_once(depth):
    level = "for k{0} in range(K):\n    total = total * 3 + table[row, k{0}]\n"
    nest = "".join(textwrap.indent(level.format(n), "    " * n) for n in range(depth))
    assert source_of(row_kernel(nest, ""), [(5, 7), (35,), (35, 2)], [35]).count("for (") == 2 * depth


@ON_EACH
def test_a_branch_around_a_loop_may_be_the_very_check_of_its_indices(backend):
    kernel = python_kernel(
        "n: int, table: Tensor[int32, M, K], rows: Tensor[int32, N], out: Tensor[int32, N, N], i: Index, j: Index",
        """
        p, q, total = rows[i], rows[j], 0
        if (uint32(p) < uint32(M)) & (uint32(q) < uint32(M)) if n > 0 else i > 3:
            for k in range(K):
                total = total // 2 + table[p, k] * table[q, k]
        out[i, j] = total
        """,
    )
    rows, out = np.int32([4, -1, 0, 5, 2]), np.zeros((5, 5), np.int32)
    expected = out.copy()
    kernel.compile("simulator", reference=True)(1, TABLE, rows, expected)
    backend.run(kernel, 1, TABLE, rows, out)
    assert out.tolist() == expected.tolist()


@pytest.mark.needs("ptx")
def test_a_scatter_starts_both_its_loads_before_it_checks_its_index():
    kernel = python_kernel(
        "x: Tensor[float32, N], at: Tensor[int32, N], out: Tensor[float32, M], i: Index", "out[at[i]] = x[i]"
    )
    ptx = source_of(kernel, [(1024,), (1024,), (7,)], [1024], "ptx")
    assert ptx[: ptx.index("bra")].count("ld.global") == 2


@ON_EACH
@pytest.mark.parametrize("cells", [20, 33, 100, 128, 129])
def test_a_block_strides_over_a_few_cells(backend, cells):
    body = f"for k in range(gpu.local_id(0), {cells}, 32):\n    out[k] += k\ngpu.barrier()"
    out = np.ones(140, np.int32)
    backend.run(python_kernel("out: Tensor[int32, N]", body, block=32), out, blocks=1)
    assert out.tolist() == [1 + k * (k < cells) for k in range(140)]
