import random

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from runtime.kernels import ADD, DOUBLE, VECTORS, compiled
from runtime.producers import Interface, floats

from lanewise import LaunchError

CUBES = "x: Tensor[uint8, int, int, int], out: Tensor[int16, int, int, int]", "out[0, 0, 0] = int16(x[0, 0, 0])"


def test_in_place():
    run, x, y = compiled(*ADD), floats(1, 2), floats(10, 20)
    run(x, y, x)
    run(x, x, x[:])
    assert x.tolist() == [22, 44]


def test_inputs_may_overlap():
    x, out = floats(1, 2, 4), floats(0, 0)
    compiled(*ADD)(x[:-1], x[1:], out)
    assert out.tolist() == [3, 6]


def test_overlap_is_tested_at_every_launch():
    run, memory = compiled(*ADD), np.ones(32, np.float32)
    y = np.ones(8, np.float32)
    run(memory[:8], y, memory[8:16])
    run(memory[:8], y, memory[:8])
    before = memory.copy()
    for x, out in ((memory[:8], memory[4:12]), (memory[4:12], memory[:8]), (memory[7::-1], memory[:8])):
        with pytest.raises(LaunchError, match="`out` is written by the kernel and overlaps `x`"):
            run(x, y, out)
    np.testing.assert_array_equal(memory, before)


def test_interleaved_views_share_nothing():
    run, a = compiled(*DOUBLE), np.arange(12, dtype=np.float32).reshape(3, 4)
    run(a[:, :2], a[:, 2:])
    assert a.tolist() == [[0, 1, 0, 2], [4, 5, 8, 10], [8, 9, 16, 18]]
    with pytest.raises(LaunchError, match="overlaps"):
        run(a[:, :2], a[:, 1:3])


def test_a_transpose_is_not_the_same_view():
    a = np.ones((3, 3), np.float32)
    with pytest.raises(LaunchError, match="overlaps"):
        compiled(*DOUBLE)(a.T, a)


def test_the_same_view_needs_threads_that_own_their_elements():
    x, y = floats(1, 2), floats(1, 2)
    with pytest.raises(LaunchError, match="only its own element"):
        compiled(VECTORS, "i = gpu.global_id(0)", "out[i] = x[1 - i]")(x, y, x)
    with pytest.raises(LaunchError, match="only its own element"):
        compiled(*ADD)(x, y, x, grid=(2, 2))


def test_the_backend_is_told_of_the_same_view(mock):
    run, (x, y, out) = compiled(*ADD, backend="mock"), map(Interface, np.ones((3, 4), np.float32))
    for arguments in ((x, x, out), (x, y, x), (x, y, out), (x, y, x)):
        run(*arguments)
    assert [geometry.aliased for geometry in mock.geometries] == [False, True]


def test_addresses_are_never_followed(mock):
    def unmapped(offset):
        return Interface(floats(0), shape=(2**20, 2**20), strides=(2**23, 4), data=(4096 + offset, False))

    run = compiled(*DOUBLE, backend="mock")
    run(unmapped(0), unmapped(2**22))
    with pytest.raises(LaunchError, match="overlaps `x`"):
        run(unmapped(0), unmapped(2**22 - 4))


def test_agrees_with_counting_bytes():
    run, memory, rng = compiled(*CUBES), np.zeros(1024, np.uint8), random.Random(0)

    def view(dtype):
        size = np.dtype(dtype).itemsize
        start, shape = 256 + rng.randrange(12) * size, [rng.randint(1, 3) for _ in range(3)]
        strides = [rng.randint(-9, 9) * size for _ in range(3)]
        touched = [start + np.dot(index, strides) + byte for index in np.ndindex(*shape) for byte in range(size)]
        return as_strided(memory[start : start + size].view(dtype), shape, strides), touched

    outcomes = set()
    for _ in range(600):
        (x, read), (out, written) = view(np.uint8), view(np.int16)
        expected = "one another" if len(set(written)) < len(written) else "overlaps `x`" if {*read} & {*written} else ""
        outcomes.add(expected)
        if expected:
            with pytest.raises(LaunchError, match=expected):
                run(x, out)
        else:
            run(x, out)
    assert len(outcomes) == 3


def test_intricate_strides_are_refused_in_bounded_work(mock):
    # The example of a hard case in the documentation of `numpy.shares_memory`.
    def unmapped(offset, shape, strides):
        return Interface(np.zeros(1, np.int8), shape=shape, strides=strides, data=(4096 + offset, False))

    x = unmapped(0, (1049, 1049, 1049), (36674, 61119, 85569))
    out = unmapped(64023025, (1049, 1049, 1), (12223, 12224, 1))
    run = compiled(
        "x: Tensor[int8, int, int, int], out: Tensor[int8, int, int, int]", "out[0, 0, 0] = 1", backend="mock"
    )
    with pytest.raises(LaunchError, match="too intricate to tell whether `out` overlaps `x`"):
        run(x, out)
