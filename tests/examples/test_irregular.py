"""Kernels whose loops and addresses depend on their data, against NumPy."""

import numpy as np
import pytest
from numpy import float32, float64, int32, int64, uint8, uint32, uint64
from numpy.testing import assert_allclose, assert_array_equal

import lanewise


def compressed_rows(present):
    return np.concatenate([[0], present.sum(1).cumsum()]), np.nonzero(present)[1].astype(int32)


def test_spmv(example):
    m, n = example.sizes((13, 17), gpu=(2003, 1501))
    present = example.random.random((m, n)) < example.random.random((m, 1)) / 2
    present[[0, 5, -1]] = False
    dense, x, y = example.normal(m, n) * present, example.normal(n), np.full(m, np.nan, float32)
    example.run(*compressed_rows(present), dense[present], x, y)
    assert_allclose(y, dense.astype(float64) @ x, atol=2e-4)


def test_bfs(example):
    n = example.sizes(21, gpu=3001)
    linked = example.random.random((n, n)) < 3 / n
    linked[0, 1:4] = True
    starts, edges = compressed_rows(linked)
    levels, frontier, reached = np.full(n, -1, int32), np.zeros(1, int32), np.arange(n) == 0
    levels[0] = level = 0
    run = example.compile()
    while len(frontier):
        level += 1
        expected = np.flatnonzero(linked[reached].any(0) & ~reached)
        queue, queued = np.zeros(n, int32), np.zeros(1, int32)
        run(starts.astype(int32), edges, frontier, level, levels, queue, queued)
        frontier = queue[: queued[0]]
        assert_array_equal(np.sort(frontier), expected)
        assert_array_equal(np.flatnonzero(levels == level), expected)
        reached[expected] = True


def test_kmeans(example):
    n, k, d = example.sizes((29, 3, 5), gpu=(100_003, 13, 7))
    # Whole coordinates make each distance exact, so that even ties have one right answer.
    points, centres = (example.random.integers(-9, 10, (count, d)).astype(float32) for count in (n, k))
    labels, counts = np.zeros(n, int32), np.zeros(k, int32)
    sums, radii = np.zeros((k, d), float32), np.zeros(k, float32)
    example.run(points, centres, labels, sums, counts, radii)
    distances = np.linalg.norm(points[:, None] - centres, axis=2)
    members = np.eye(k)[distances.argmin(1)]
    assert_array_equal(labels, distances.argmin(1))
    assert_array_equal(counts, members.sum(0))
    assert_array_equal(sums, members.T @ points)
    assert_array_equal(radii, (members * distances).max(0))


def test_histogram(example):
    data = example.random.integers(256, size=example.sizes(301, gpu=10_000_019), dtype=uint8)
    counts = np.zeros(256, uint32)
    example.run(data, counts)
    assert_array_equal(counts, np.bincount(data, minlength=256))


@pytest.mark.parametrize(("dtype", "base"), [(float32, -50), (int64, -(2**62)), (uint64, 2**63 - 20)])
def test_binary_search(example, dtype, base):
    m, n = example.sizes((37, 45), gpu=(100_003, 50_021))
    keys = np.sort(example.random.integers(5, 2 * m, m)).astype(dtype) + dtype(base)
    queries = np.linspace(0, 2 * m + 5, n, dtype=int).astype(dtype) + dtype(base)
    places, found = np.zeros(n, int32), np.zeros(n, bool)
    example.run(keys, queries, places, found)
    assert_array_equal(places, np.searchsorted(keys, queries))
    assert_array_equal(found, np.isin(queries, keys))


def test_hash_table(example):
    n, distinct, slots = example.sizes((29, 9, 11), gpu=(100_003, 7001, 10_007))
    keys = example.random.choice(example.random.integers(1, 2**32, distinct, uint32), n)
    table, counts = np.zeros(slots, uint32), np.zeros(slots, int32)
    run = example.compile()
    run(keys, table, counts)
    order = np.argsort(table)[np.count_nonzero(table == 0) :]
    assert_array_equal([table[order], counts[order]], np.unique(keys, return_counts=True))
    with pytest.raises(lanewise.KernelFault, match="the table is full"):
        run(keys[:20], np.zeros(3, uint32), np.zeros(3, int32))
