"""The grids of kernels that have blocks."""

import numpy as np
import pytest
from runtime.kernels import MATRICES, VECTORS, compiled
from runtime.producers import Interface
from support.sources import python_kernel

from lanewise import LaunchError

IDS = "i, t, b = gpu.global_id(0), gpu.local_id(0), gpu.block_id(0)"
BY_THREAD = "out[i] = float32(t)"
BY_BLOCK = "out[b] = 1.0"


@pytest.fixture
def grid_of(mock):
    def launch(line, *, block=8, ids=IDS, **options):
        tensors = [Interface(np.zeros(shape, np.float32)) for shape in (3, 20, 17)]
        compiled(VECTORS, ids, line, backend="mock", block=block)(*tensors, **options)
        return mock.geometries.pop().grid if mock.geometries else None

    return launch


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (BY_THREAD, (24, 2, 1)),
        (BY_BLOCK, (136, 2, 1)),
        ("x[b] = y[i]", (24, 2, 1)),
        ("out[b] = y[i]", (136, 2, 1)),
        ("out[i] = x[b]; x[b] = 1.0", (24, 2, 1)),
        ("gpu.atomic_add(out, 0, x[b] + y[i])", (24, 2, 1)),
        ("cells = gpu.shared(float32, 99); cells[b] = y[i]; out[i] = cells[b]", (24, 2, 1)),
        ("out[t] = float32(gpu.local_id(1) + gpu.block_size(2))", (8, 2, 1)),
        ("x[gpu.block_id(1)] = float32(t)", (8, 6, 1)),
        ("gpu.launch(len(y) + 5, 3); out[b] = 1.0", (32, 4, 1)),
    ],
)
def test_the_default_grid_is_whole_blocks(grid_of, line, expected):
    assert grid_of(line, block=(8, 2)) == expected


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("out[i] = 1.0; y[b] = 1.0", r"out.shape\[0\] is 17 threads, y.shape\[0\] is 20 blocks; a block has 8"),
        ("out[i] = 1.0; y[i] = float32(t)", r"out.shape\[0\] is 17 threads, y.shape\[0\] is 20 threads"),
        ("out[b] = 1.0; x[b] = 1.0", "is 17 blocks, x.* is 3 blocks"),
        ("out[8 * b + t] = 1.0", r"exactly global_id\(0\) or block_id\(0\)"),
        ("out[t] = float32(gpu.block_count(0))", "no tensor dimension"),
    ],
)
def test_work_is_never_dropped_silently(grid_of, line, reason):
    with pytest.raises(LaunchError, match=f"{reason}.*pass grid= or blocks="):
        grid_of(line)
    assert grid_of(line, blocks=2) == (16, 1, 1)


@pytest.mark.parametrize(
    ("line", "launch", "expected"),
    [
        (BY_THREAD, {"grid": (9, 3, 5)}, (16, 4, 5)),
        (BY_THREAD, {"blocks": [np.int32(3), 2, 5]}, (24, 4, 5)),
        (BY_THREAD, {"blocks": (4, 0)}, None),
        (BY_THREAD, {"blocks": (2**16, 2**15 - 1)}, (2**19, 2**16 - 2, 1)),
        (BY_BLOCK, {"grid": 16}, (16, 2, 1)),
        (BY_BLOCK, {"blocks": 3}, (24, 2, 1)),
        ("out[b] = x[i]", {"grid": 9}, (16, 2, 1)),
    ],
)
def test_a_given_grid(grid_of, line, launch, expected):
    assert grid_of(line, block=(8, 2), **launch) == expected


@pytest.mark.parametrize(
    ("line", "launch", "message"),
    [
        (BY_BLOCK, {"grid": 3}, r"grid= counts threads, and \(3, 1, 1\) is not whole blocks .* pass blocks="),
        (BY_THREAD, {"grid": 8, "blocks": 1}, "not both"),
        (BY_THREAD, {"grid": 2**31 - 1}, "rounded up to whole blocks, has 2147483648 threads on axis 0"),
        (BY_THREAD, {"blocks": np.int32(2**28)}, "blocks= has 2147483648 threads on axis 0"),
        (BY_THREAD, {"blocks": (2**16, 2**15)}, r"65536 x 32768 x 1 blocks, .* fewer than 2\^31"),
        *((BY_THREAD, {"blocks": bad}, "blocks=") for bad in (-1, 1.0, True, (), (1, 1, 1, 1), "2")),
        (BY_THREAD, {"trace": (0, 0, 0)}, r"trace= belongs to `compile`.*compile\(backend, trace="),
    ],
)
def test_a_refused_launch(grid_of, line, launch, message):
    with pytest.raises(LaunchError, match=message):
        grid_of(line, **launch)


def test_a_launch_cannot_set_the_size_of_a_block():
    with pytest.raises(LaunchError, match="belongs to the kernel's marker; blocks= counts blocks"):
        compiled(VECTORS, IDS, BY_THREAD, block=8)(*np.zeros((3, 8), np.float32), block=8)


def test_a_free_kernel_counts_in_blocks_but_is_never_rounded(grid_of):
    for launch, expected in [({}, (17, 1, 1)), ({"grid": 9}, (9, 1, 1)), ({"blocks": 2}, (16, 2, 1))]:
        assert grid_of("out[i] = 1.0", ids="i = gpu.global_id(0)", block=(8, 2), **launch) == expected


def test_threads_added_by_rounding_count_for_the_same_view():
    x = np.ones((2, 4), np.float32)
    line = "out[0, gpu.global_id(0)] = x[0, gpu.global_id(0)] + float32(gpu.local_id(0))"
    compiled(MATRICES, line, block=4)(x, x)
    assert x[0].tolist() == [1, 2, 3, 4]
    with pytest.raises(LaunchError, match="same view"):
        compiled(MATRICES, line, block=(4, 2))(x, x, grid=(4, 1))


def test_the_traced_thread_must_be_in_the_grid():
    run = python_kernel(VECTORS, f"{IDS}; {BY_THREAD}").compile("simulator", trace=511)
    tensors = np.zeros((3, 512), np.float32)
    run(*tensors, grid=257)
    with pytest.raises(LaunchError, match=r"traced thread \(511, 0, 0\) is outside the grid, which has \(256, 1, 1\)"):
        run(*tensors, grid=256)


def test_a_value_that_only_the_trace_shows_leaves_the_grid_alone(mock):
    run = python_kernel(VECTORS, "j = gpu.global_id(1); out[gpu.global_id(0)] = 1.0").compile("mock", trace=0)
    run(*map(Interface, np.zeros((3, 5), np.float32)))
    assert mock.geometries.pop().grid == (5, 1, 1)
