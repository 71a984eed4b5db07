"""Launches that are too large to follow whole."""

import tracemalloc

import numpy as np
import pytest
from support.examples import EXAMPLES
from support.sources import python_kernel

import lanewise
from lanewise.profiling import profile
from lanewise.simulator.profile import planning

INTEGERS = "x: Tensor[int32, int], y: Tensor[int32, int]"


@pytest.fixture
def thrifty(monkeypatch):
    monkeypatch.setattr(planning, "_EXACT_BUDGET", 1 << 16)
    monkeypatch.setattr(planning, "_SAMPLE_BUDGET", 1 << 16)


def example(name):
    return lanewise.load(EXAMPLES / f"{name}.py")[name]


def test_a_large_product_in_bounded_memory():
    a, b, c = (np.ones((1024, 1024), np.float32) for _ in range(3))
    tracemalloc.start()
    try:
        report = profile(example("matmul"), a, b, c)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 40 << 20
    assert report.sampled
    assert report.counted_threads % 32 == 0
    assert "scaled up from a sample" in str(report)
    assert (report.total.float_operations, report.total.bytes_requested) == (2 << 30, (8 << 30) + (4 << 20))
    assert report.total.bytes_in_sectors == (1 + 4) * 32 * (1 << 25) + (4 << 20)
    assert report.roofline.at_best.bytes == 12 << 20


def test_sampled_blocks_scale_exactly_where_all_do_the_same(thrifty):
    sampled, whole = (
        profile(example("tiled_matmul"), *(np.ones((112, 112), np.float32) for _ in range(3)), sample=sample)
        for sample in (True, False)
    )
    assert (sampled.sampled, whole.sampled) == (True, False)
    assert sampled.counted_threads % 256 == 0
    assert (sampled.lines, sampled.footprints) == (whole.lines, whole.footprints)


def test_a_sample_of_uneven_work_is_close_and_repeatable(thrifty):
    kernel = python_kernel(INTEGERS, "i = gpu.global_id(0)\nif x[i] < i:\n    y[i] = x[x[i]] + 1")
    count = 1 << 18
    x = np.random.default_rng(0).integers(0, count, count, np.int32)
    report, again = (profile(kernel, x, np.zeros_like(x)) for _ in range(2))
    assert report == again
    assert report.counted_threads < count / 10
    taken = np.count_nonzero(x < np.arange(count))
    assert report.total.integer_operations == pytest.approx(taken, rel=0.03)
    assert report.footprints[1].written == 4 * taken


def test_the_first_and_last_threads_stand_for_themselves(thrifty):
    body = "i = gpu.global_id(0)\ny[i] = x[i]\nif i == 0 or i == len(y) - 1:\n    y[i] += 1"
    x = np.zeros(300_001, np.int32)
    report = profile(python_kernel(INTEGERS, body), x, x.copy())
    assert report.sampled
    assert (report.line(8).bytes_requested, report.line(10).integer_operations) == (8 * 300_001, 2)


def test_a_long_loop_is_thinned():
    body = "total = 0\nfor k in range(len(x) - 1, -1, -3):\n    total += x[k]\ny[gpu.global_id(0)] = total"
    report = profile(python_kernel(INTEGERS, body), np.ones(3_000_001, np.int32), np.zeros(2, np.int32))
    assert [span.line for span in report.thinned_loops] == [8]
    assert "some iterations of the loop at line 8" in str(report).replace("\n", " ")
    assert (report.line(9).integer_operations, report.footprints[0].read) == (2 * 1_000_001, 4 * 1_000_001)


def test_thinning_does_not_lose_short_loops_beside_a_long_one():
    body = "i = gpu.global_id(0)\nfor k in range(x[i]):\n    y[i] += 1"
    x = np.full(64, 10, np.int32)
    x[5] = 200_000
    report = profile(python_kernel(INTEGERS, body), x, 0 * x)
    assert report.thinned_loops
    assert report.line(9).integer_operations == x.sum()


def test_a_loop_that_steers_is_never_thinned(thrifty):
    body = "at = 0\nfor k in range(500):\n    at += x[k]\nfor k in range(at):\n    y[gpu.global_id(0)] += 1"
    report = profile(python_kernel(INTEGERS, body), np.ones(500, np.int32), np.zeros(1, np.int32))
    assert [span.line for span in report.thinned_loops] == [10]
    assert report.line(11).integer_operations == 500


def test_threads_that_share_out_work_through_atomics_are_all_followed(thrifty):
    body = "job = gpu.atomic_add(x, 0, 1)\nwhile job < len(y):\n    y[job] = 1\n    job = gpu.atomic_add(x, 0, 1)"
    taken, done = np.zeros(1, np.int32), np.zeros(100_000, np.int32)
    report = profile(python_kernel(INTEGERS, body), taken, done, grid=50_000)
    assert not report.sampled
    assert (report.line(9).bytes_requested, report.total.atomics, taken[0]) == (400_000, 150_000, 150_000)


def test_an_atomic_whose_result_steers_nothing_allows_a_sample(thrifty):
    kernel = python_kernel(INTEGERS, "y[gpu.global_id(0)] = gpu.atomic_add(x, 0, 1)")
    report = profile(kernel, np.zeros(1, np.int32), np.zeros(100_000, np.int32), grid=100_000)
    assert (report.sampled, report.total.atomics) == (True, 100_000)
