"""Kernels whose threads work together, against NumPy. Each test runs a size of whole blocks, and a ragged one."""

import numpy as np
import pytest
from numpy import float32, float64, int32, uint8, uint32
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import lanewise


def test_tiled_matmul(example):
    run = example.compile()
    for m, k, n in example.sizes([(16, 32, 16), (5, 21, 19)], gpu=[(1024, 1024, 1024), (1001, 777, 513)]):
        a, b, c = example.normal(m, k), example.normal(k, n), np.full((m, n), np.nan, float32)
        run(a, b, c)
        assert_allclose(c, a.astype(float64) @ b, atol=1e-6 * k)


def test_tree_reduction(example):
    run = example.compile()
    for n in example.sizes([256, 601], gpu=[1 << 24, 10_000_019]):
        x, sums = example.normal(n), np.full(-(-n // 256), np.nan, float32)
        run(x, sums)
        assert_allclose(sums, np.add.reduceat(x.astype(float64), range(0, n, 256)), atol=2e-5)
    with pytest.raises(lanewise.LaunchError, match="requirement"):
        run(x, sums[1:])


def test_scan(example):
    run = example.compile()
    for shape in example.sizes([(1, 128), (2, 301)], gpu=[(1024, 4096), (3001, 1777)]):
        x, out = example.random.integers(-(2**31), 2**31, shape, int32), np.zeros(shape, int32)
        run(x, out)
        assert_array_equal(out, x.cumsum(1, int32))


def test_bitonic_sort(example):
    for block, shape in example.sizes([(64, (1, 64)), (16, (3, 11))], gpu=[(1024, (4096, 1024)), (256, (10_007, 201))]):
        x = example.normal(*shape).round(2)
        expected = np.sort(x)
        example.run(x, meta={"BLOCK": block})
        assert_array_equal(x, expected)


def test_halo_stencil(example):
    run = example.compile()
    for shape in example.sizes([(8, 32), (11, 37)], gpu=[(2048, 2048), (1001, 1777)]):
        image, out = example.normal(*shape), np.full(shape, np.nan, float32)
        run(image, out)
        windows = sliding_window_view(np.pad(image, 2, "edge"), (5, 5))
        assert_allclose(out, windows.mean((2, 3), float64), atol=1e-6)


def test_warp_reduction(example):
    run = example.compile()
    for n in example.sizes([256, 601], gpu=[1 << 22, 3_000_017]):
        # Small whole numbers have one sum, in whatever order the blocks add theirs.
        x, y = example.random.integers(-2, 3, (2, n)).astype(float32)
        total = float32([5])
        run(x, y, total)
        assert total[0] == 5 + x.astype(float64) @ y


def test_shared_histogram(example):
    run = example.compile(meta={"BYTES_PER_THREAD": example.sizes(2, gpu=64)})
    for n in example.sizes([512, 1301], gpu=[1 << 24, 10_000_019]):
        data, counts = example.random.binomial(255, 0.9, n).astype(uint8), np.zeros(256, uint32)
        run(data, counts)
        assert_array_equal(counts, np.bincount(data, minlength=256))
