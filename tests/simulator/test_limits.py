"""Memory stays bounded, and offsets stay right, however large the launch."""

import gc
import tracemalloc
import weakref
from contextlib import suppress

import numpy as np
import pytest
from support.simulating import fault_of, kernel_with

import lanewise

MOST_EXTRA_BYTES = 16 << 20


def run_in_bounded_memory(run, *arguments, **launch):
    tracemalloc.start()
    try:
        run(*arguments, **launch)
        assert tracemalloc.get_traced_memory()[1] < MOST_EXTRA_BYTES
    finally:
        tracemalloc.stop()


COUNT = """
def count(out: Tensor[int64, 1], n: int):
    i, j = gpu.global_id(0), gpu.global_id(1)
    total = int64(0)
    for k in range(n):
        total += int64(i ^ j ^ k) & 1
    gpu.atomic_add(out, 0, total)
"""


def test_a_large_grid(compiled):
    out = np.zeros(1, np.int64)
    run_in_bounded_memory(compiled(COUNT), out, 1, grid=(2000, 2002))
    assert out[0] == 1000 * 2002


@pytest.mark.parametrize("engine", ["lifted"])
def test_a_long_loop(compiled):
    out = np.zeros(1, np.int64)
    run_in_bounded_memory(compiled(COUNT), out, 10_000_000, grid=(2, 1))
    assert out[0] == 10_000_000


def test_the_largest_private_array(compiled):
    source = """
    def big(out: Tensor[float64, int]):
        i = gpu.global_id(0)
        held = gpu.local(float64, 4096)
        held[7] = 0.0
        held[i % 4096] = 2.0
        out[i] = held[7]
    """
    out = np.zeros(5000)
    run_in_bounded_memory(compiled(source), out)
    assert np.flatnonzero(out).tolist() == [7, 4103]


def test_many_values_alive_at_once(compiled):
    lines = [
        "def long(x: Tensor[float64, int]):",
        "i = gpu.global_id(0)",
        *(f"v{n} = x[i] + {n}.0" for n in range(300)),
        "x[i] = 0.0",
        *(f"x[i] += v{n}" for n in range(300)),
    ]
    x = np.ones(20_000)
    run_in_bounded_memory(compiled("\n    ".join(lines)), x)
    assert (x == sum(range(301))).all()


@pytest.mark.parametrize("engine", ["lifted"])
def test_a_guarded_contraction_builds_no_cube(compiled):
    source = """
    def matmul(a: Tensor[float32, int, int], b: Tensor[float32, int, int], c: Tensor[float32, int, int]):
        i, j = gpu.global_id(0), gpu.global_id(1)
        if i + j < 1000 and i < a.shape[0]:
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = gpu.erf(total) * total
    """
    a, b, c = np.ones((500, 600), np.float32), np.ones((600, 700), np.float32), np.zeros((520, 700), np.float32)
    run_in_bounded_memory(compiled(source), a, b, c)
    i, j = np.indices(c.shape)
    assert (c == 600 * ((i + j < 1000) & (i < 500))).all()


def test_loops_nested_to_the_limit(compiled):
    depth = 28
    loops = [f"{' ' * level}for k{level} in range({1 + (level % 9 == 0)}):" for level in range(depth)]
    head = ["def deep(x: Tensor[int32, int, int], out: Tensor[int32, int]):", "i, total = gpu.global_id(0), 0"]
    lines = [*head, *loops, f"{' ' * depth}total += x[x[k0, k27], i]", "out[i] = total"]
    x, out = np.array([[1, 0, 5, 6], [1, 1, 7, 8]], np.int32), np.zeros(4, np.int32)
    compiled("\n    ".join(lines))(x, out)
    assert out.tolist() == (4 * x[0] + 12 * x[1]).tolist()


def test_offsets_past_two_to_the_31(compiled):
    source = """
    def corners(x: Tensor[uint8, int, int], rows: Tensor[int32, int]):
        i = gpu.global_id(0)
        x[49_998 + i, 49_999] = 7
        x[rows[i], i] = x[49_998 + i, 49_999] + x[rows[i], 5] + 1
    """
    x = np.zeros((50_000, 50_000), np.uint8)  # pages that nothing touches take no memory
    x[49_000, 5] = 2
    compiled(source)(x, np.array([49_000, 45_000], np.int32), grid=2)
    assert (x.ravel()[2_499_999_999], x[49_998, -1], x[49_000, 0], x[45_000, 1]) == (7, 7, 10, 8)


@pytest.mark.parametrize(("step", "grid"), [(50_000, 5000), (1, 100_000)], ids=["down a column", "along a row"])
def test_the_shadow_of_a_huge_tensor_is_only_as_large_as_what_is_touched(compiled, step, grid):
    source = """
    def scatter(x: Tensor[uint8, int, int], places: Tensor[int64, int]):
        place = places[gpu.global_id(0)]
        x[place // 50_000, place % 50_000] += 1
    """
    x, places = np.zeros((50_000, 50_000), np.uint8), 2_499_999_999 - step * np.arange(grid)
    run_in_bounded_memory(compiled(source), x, places)
    assert x.ravel()[places].all()
    places[-1] = places[0]
    assert "x[49999, 49999]" in fault_of(compiled(source), x, places).message


def test_the_shadow_of_a_view_does_not_span_its_gaps(compiled):
    x = np.zeros((20_000, 5000), np.int32)[:, 7]
    run_in_bounded_memory(compiled(kernel_with("x[i ^ 1] = i")), x, 0, grid=len(x))
    assert x[:4].tolist() == [1, 0, 3, 2]


@pytest.mark.parametrize("engine", ["lifted"])
def test_a_large_grid_of_blocks_that_own_their_elements(compiled):
    x = np.zeros(1 << 23, np.int32)
    run_in_bounded_memory(compiled(kernel_with("s[t] = i\ngpu.barrier()\nx[i] = s[63 - t]", 64)), x, 0)
    assert (x.reshape(-1, 64)[:, ::-1].ravel() == np.arange(len(x))).all()


def test_the_largest_shared_array(compiled):
    source = """
    @kernel(block=2)
    def big(x: Tensor[uint8, int]):
        s = gpu.shared(uint8, 48 * 1024)
        i = gpu.global_id(0)
        s[i * 7] = 3
        gpu.barrier()
        x[i] = s[(i ^ 1) * 7]
    """
    x = np.zeros(2000, np.uint8)
    run_in_bounded_memory(compiled(source), x)
    assert (x == 3).all()


def test_the_largest_grid_faults_at_once(compiled):
    source = """
    def past(x: Tensor[int32, int]):
        x[gpu.global_id(2)] = 1
    """
    with pytest.raises(lanewise.KernelFault, match=r"thread \(0, 0, 4\)"):
        compiled(source)(np.zeros(4, np.int32), grid=(2**31 - 1,) * 3)


@pytest.mark.parametrize("body", ["x[i] = 1", "x[i + 1] = 1", "x[0] = 1", "s[t] = 1\nx[i] = s[0]", "x[i] = s[0]"])
def test_a_launch_lets_go_of_its_tensors_at_once(compiled, body):
    run, x = compiled(kernel_with(body, 4)), np.zeros(4, np.int32)
    held = weakref.ref(x)
    gc.disable()
    try:
        with suppress(lanewise.KernelFault):
            run(x, 0, grid=4)
        del x
        assert held() is None
    finally:
        gc.enable()
