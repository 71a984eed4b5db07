"""The cost model picks the kind of schedule that a launch needs. How fast that runs is for the benchmarks to say."""

import cases
import pytest
from calibration.launches import lifted
from support.sources import python_kernel, specialised

import lanewise
from lanewise.backends.triton.backend import TritonBackend
from lanewise.backends.triton.planning.search import descents, shortlist


def chosen(case):
    program, _, assumptions = lifted(case)
    return shortlist(descents(program, assumptions, exact=False, tf32=False), 1)[0].tiling


def test_a_long_loop_is_shared_out_only_on_a_small_grid():
    assert chosen(cases.row_sum(4, 1 << 24)).parts >= 32
    assert chosen(cases.column_sum(1 << 22, 8)).parts >= 32
    assert chosen(cases.matmul("float16", 64, 1 << 18, 64)).parts >= 16
    assert chosen(cases.row_sum(1 << 16, 1024)).parts == 1


def test_a_row_stays_whole_between_loops():
    assert max(chosen(cases.softmax(20000, 2000)).sizes.values()) == 2048


def test_only_a_small_target_is_privatised():
    assert chosen(cases.histogram(1 << 24)).privatised == {"counts"}
    assert not chosen(cases.embedding_backward(4096, 50000, 512)).privatised


@pytest.mark.parametrize(
    "case",
    [
        *(cases.matmul(dtype, 1500, 3000, 2500) for dtype in ("float16", "float32", "int8")),
        cases.attention("float16", 16, 2048, 128, causal=True),
        cases.convolution(64, 256, 112, 112),
    ],
    ids=lambda case: case.title,
)
def test_a_large_product_is_a_dot(case):
    assert chosen(case).dots


def test_threads_that_part_ways_run_alone():
    assert chosen(cases.mandelbrot(2000, 2000)).is_solo
    assert chosen(cases.median_filter(2000, 2000)).is_solo


@pytest.mark.parametrize("transposed", [False, True])
def test_the_widest_axis_follows_the_strides(transposed):
    rows, *_, across = (chosen(cases.matvec(1 << 16, 4096, transposed=transposed)).sizes[axis] for axis in range(4))
    along, against = (rows, across) if transposed else (across, rows)
    assert along >= 32 and along > against


def test_the_alternatives_differ_and_start_with_the_default():
    kernel = python_kernel("x: Tensor[float32, M, N], i: Index, j: Index", "x[i, j] += 1")
    backend, request = TritonBackend(), specialised(kernel, [(999, 999)], (999, 999))
    alternatives = backend.alternatives(*request)
    assert alternatives[0] == backend.lower(*request)
    assert len(set(alternatives)) == len(alternatives) > 8


def test_tf32_is_used_only_when_asked_for():
    case = cases.matmul("float32", 2048, 2048, 2048)
    for precision in ("ieee", "tf32"):
        artifacts = TritonBackend().lower(*specialised(case.kernel, [(2048, 2048)] * 3, case.grid, precision=precision))
        assert (b"tf32" in artifacts.modules[0].content) == (precision == "tf32")
    with pytest.raises(lanewise.PluginError, match="tf32"):
        case.kernel.compile("triton", precision="half")
