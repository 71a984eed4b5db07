"""Faults and printed lines, which read the same from both engines."""

import numpy as np
import pytest
from support.simulating import fault_of, zeros

SHIFT = """
def shift(x: Tensor[int32, int], out: Tensor[int32, int], read: int, write: int):
    i = gpu.global_id(0)
    out[i + write] = x[i + read] + 1
"""


@pytest.mark.parametrize(
    ("read", "write", "message"),
    [
        (3, 0, "thread (5,) reads x[8], but x has shape (8,)"),
        (-1, 0, "thread (0,) reads x[-1], but x has shape (8,)"),
        (0, 2, "thread (6,) writes out[8], but out has shape (8,)"),
        (0, -2, "thread (0,) writes out[-2], but out has shape (8,)"),
        (2**31 - 2, 0, "thread (0,) reads x[2147483646], but x has shape (8,)"),
    ],
)
def test_out_of_bounds_touches_nothing_outside(compiled, read, write, message):
    surroundings = zeros(24)
    fault = fault_of(compiled(SHIFT), zeros(8), surroundings[8:16], read, write, grid=8)
    assert (fault.kind, fault.span.line, fault.message) == ("out-of-bounds", 6, message)
    assert not surroundings[:8].any() and not surroundings[16:].any()

    compiled(SHIFT)(zeros(8), surroundings[8:16], 0, 0, grid=8)
    assert surroundings.sum() == 8


def test_an_empty_tensor_has_no_element(compiled):
    assert fault_of(compiled(SHIFT), zeros(0), zeros(2), 0, 0, grid=2).message.endswith("x[0], but x has shape (0,)")


def test_the_lowest_thread_is_named_whatever_the_tiles(compiled):
    source = """
    def transposed(x: Tensor[int32, int], out: Tensor[int32, int, int]):
        i, j = gpu.global_id(0), gpu.global_id(1)
        out[j, i] = x[i + j]
    """
    fault = fault_of(compiled(source), zeros(500), zeros(400, 600))
    assert fault.message == "thread (101, 399) reads x[500], but x has shape (500,)"


def test_the_earliest_iteration_is_named(compiled):
    source = """
    def product(a: Tensor[int32, int, int], b: Tensor[int32, int, int], c: Tensor[int32, int, int]):
        i, j = gpu.global_id(0), gpu.global_id(1)
        if i > 1 and j > 2 and i + j > 6:
            total = 0
            for k in range(b.shape[0]):
                total += a[i, k] * b[k, j]
            c[i, j] = total
    """
    fault = fault_of(compiled(source), zeros(9, 20), zeros(30, 9), zeros(9, 9))
    assert fault.message == "thread (2, 5) reads a[2, 20], but a has shape (9, 20)"


SCAN = """
def scan[M, N](x: Tensor[int32, M, N], out: Tensor[int32, M]):
    i = gpu.global_id(0)
    k = 0
    while x[i, k] >= 0:
        k += 1
    out[i] = k
"""


def test_lanes_that_left_a_loop_load_nothing(compiled):
    x, out = -np.eye(40, dtype=np.int32)[::-1], zeros(40)
    compiled(SCAN)(x, out)
    assert out.tolist() == list(range(39, -1, -1))

    x[[7, 23]] = 0
    assert fault_of(compiled(SCAN), x, out).message == "thread (7,) reads x[7, 40], but x has shape (40, 40)"


def test_a_private_array_has_bounds(compiled):
    source = """
    def spill(out: Tensor[int32, int]):
        i = gpu.global_id(0)
        held = gpu.local(int32, 4)
        held[i] = 1
        out[i] = held[0]
    """
    assert fault_of(compiled(source), zeros(9)).message == "thread (4,) writes held[4], but held has shape (4,)"


def test_an_atomic_has_bounds(compiled):
    source = """
    def count(x: Tensor[int32, int], bins: Tensor[int32, int]):
        gpu.atomic_add(bins, x[gpu.global_id(0)], 1)
    """
    fault = fault_of(compiled(source), np.array([1, 0, -3, 9], np.int32), zeros(2))
    assert fault.message == "thread (2,) updates bins[-3], but bins has shape (2,)"


def test_checks_ignore_lanes_outside_their_branch(compiled):
    source = """
    def divide[N](x: Tensor[int32, N], out: Tensor[int32, N]):
        i = gpu.global_id(0)
        if i > 1:
            assert x[i] < 9, "too large"
            out[i] = 12 // x[i]
    """
    out = zeros(4)
    compiled(source)(np.array([0, 9, 3, -5], np.int32), out)
    assert out.tolist() == [0, 0, 4, -3]

    fault = fault_of(compiled(source), np.array([0, 9, 3, 0], np.int32), out)
    assert (fault.kind, fault.message[:12]) == ("division-by-zero", "thread (3,):")
    fault = fault_of(compiled(source), np.array([0, 9, 9, 9], np.int32), out)
    assert fault.kind == "assertion" and fault.message.startswith("thread (2,):") and "too large" in fault.message


def test_lines_come_in_thread_order(compiled, capsys):
    source = """
    def talk(x: Tensor[float32, int, int]):
        i, j = gpu.global_id(0), gpu.global_id(1)
        if i % 40 == 0 and j % 50 == 0:
            for k in range((i + j) % 3):
                print(i, j, k)
            print(x[j, i], i > j)
    """
    compiled(source)(np.full((110, 90), 0.1, np.float32), grid=(90, 110))
    expected = []
    for i in range(0, 90, 40):
        for j in range(0, 110, 50):
            expected += [*(f"{i} {j} {k}" for k in range((i + j) % 3)), f"0.1 {str(i > j).lower()}"]
    assert capsys.readouterr().out.splitlines() == expected


def test_lines_before_a_fault_appear(compiled, capsys):
    source = """
    def talk(x: Tensor[int32, int]):
        print("before")
        print(x[gpu.global_id(0)])
    """
    fault_of(compiled(source), zeros(2), grid=3)
    assert capsys.readouterr().out == "before\n" * 3
