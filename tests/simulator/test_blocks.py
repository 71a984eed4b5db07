"""Shared arrays and meetings, with blocks of every shape and tiles of every size."""

import math

import numpy as np
import pytest
from support.simulating import fault_of, kernel_with, words, zeros

from lanewise.simulator import reference
from lanewise.simulator.lifted import tiling

BLOCKS = [(1, 1, 1), (5, 1, 1), (70, 1, 1), (8, 8, 1), (3, 5, 3), (1, 4, 9)]


@pytest.fixture(params=[64, 1 << 16], ids=["small tiles", "one tile"])
def any_tiles(request, monkeypatch):
    monkeypatch.setattr(tiling, "_MOST_LANES", request.param)
    monkeypatch.setattr(reference, "_MOST_LANES", request.param)


def by_block(array, block):
    """One row for each block, with its threads in the order of their numbers."""
    split = array.reshape([n for extent, size in zip(array.shape, block, strict=True) for n in (extent // size, size)])
    return split.transpose(0, 2, 4, 5, 3, 1).reshape(-1, math.prod(block))


@pytest.mark.usefixtures("any_tiles")
@pytest.mark.parametrize("block", BLOCKS)
def test_threads_meet_by_their_numbers(compiled, block):
    size = math.prod(block)
    source = f"""
    @kernel(block={block})
    def meet(x: Tensor[int32, int, int, int], out: Tensor[int32, 5, int, int, int]):
        i, j, k = gpu.global_id(0), gpu.global_id(1), gpu.global_id(2)
        t = gpu.local_id(0) + {block[0]} * (gpu.local_id(1) + {block[1]} * gpu.local_id(2))
        s, v = gpu.shared(int32, {size}), x[i, j, k]
        s[t] = v
        gpu.barrier()
        out[0, i, j, k] = s[{size - 1} - t]
        out[1, i, j, k] = gpu.block_reduce_max(v)
        out[2, i, j, k] = gpu.block_scan_sum(v)
        out[3, i, j, k] = gpu.warp_reduce_sum(v)
        out[4, i, j, k] = gpu.shuffle(v, v)
    """
    x = np.random.default_rng(0).integers(-3, 36, np.multiply(block, (3, 2, 2)), np.int32)
    out = zeros(5, *x.shape)
    compiled(source)(x, out)
    for row, *found in zip(*(by_block(part, block).tolist() for part in (x, *out)), strict=True):
        warps = [row[t // 32 * 32 :][:32] for t in range(size)]
        shuffled = [warp[v] if 0 <= v < len(warp) else v for v, warp in zip(row, warps, strict=True)]
        assert found == [row[::-1], [max(row)] * size, np.cumsum(row).tolist(), list(map(sum, warps)), shuffled]


def test_an_exact_sum_joins_neighbours_in_pairs(compiled):
    source = """
    @kernel(block=5)
    def total(x: Tensor[float32, 5], out: Tensor[float32, 2, 5]):
        t = gpu.local_id(0)
        out[0, t], out[1, t] = gpu.block_reduce_sum(x[t]), gpu.block_scan_sum(x[t])
    """
    x, out = np.array([2**24, 1, 1, 1, 1], np.float32), np.zeros((2, 5), np.float32)
    compiled(source, exact=True)(x, out, blocks=1)
    a, b, c, d, e = x
    assert out[0].tolist() == [(a + b) + (c + d) + e] * 5
    assert out[1].tolist() == [a, a + b, a + (b + c), (a + b) + (c + d), a + ((b + c) + (d + e))]


@pytest.mark.usefixtures("any_tiles")
def test_blocks_leave_a_loop_with_barriers_one_by_one(compiled):
    body = """
    v = i
    for k in range(b % 5):
        s[t] = v
        gpu.barrier()
        v = s[(t + 1) % 4]
        gpu.barrier()
    x[i] = v
    """
    x = zeros(400)
    compiled(kernel_with(body, 4))(x, 0)
    assert x.tolist() == [4 * b + (t + b % 5) % 4 for b in range(100) for t in range(4)]


@pytest.mark.usefixtures("any_tiles")
@pytest.mark.parametrize(
    "store",
    [
        "if b == 70:\n  s[t] = s[t] + 1",
        "if b == 70:\n  s[t] = 6",
        "k = 0\nwhile k < (b == 70) + 1:\n  s[t] = 5 + k\n  k += 1 + x[i]",
    ],
)
def test_a_store_by_one_block_is_not_seen_by_the_others(compiled, store):
    x = zeros(400)
    compiled(kernel_with(f"s[t] = 5\ngpu.barrier()\n{store}\ngpu.barrier()\nx[i] = s[3 - t]", 4))(x, 0)
    assert x.tolist() == [5 + (i // 4 == 70) for i in range(400)]


@pytest.mark.parametrize(
    ("body", "parting"),
    [
        ("if i >= n:\n  return\ngpu.barrier()", "thread (80,) waits at this barrier, but thread (90,) of its block "
         "leaves by the `return` at line 8"),
        ("if i > n:\n  gpu.barrier()", "thread (91,) waits at this barrier, but thread (80,) of its block "
         "takes the other branch of the condition at line 7"),
        ("if b > 0:\n  for k in range(1 + i // n):\n    x[i] = gpu.block_reduce_sum(k)", "thread (90,) waits at this "
         "block operation, but thread (80,) of its block runs fewer iterations of the loop at line 8"),
        ("if i < n + 25:\n  x[i] = gpu.shuffle(i, 0)", "thread (112,) waits at this warp operation, but "
         "thread (115,) of its warp takes the other branch of the condition at line 7"),
    ],
)  # fmt: skip
def test_divergence_names_the_threads_and_where_they_part(compiled, body, parting):
    fault = fault_of(compiled(kernel_with(body, 40)), zeros(160), 90, grid=160)
    assert (fault.kind, words(fault).split(". ")[0]) == ("barrier-divergence", parting)


def test_a_shared_array_has_bounds(compiled):
    fault = fault_of(compiled(kernel_with("s[i + j] = 1", (4, 2))), zeros(1), 0, grid=(64, 4))
    assert fault.message == "thread (61, 3) writes s[64], but s has shape (64,)"


def test_lines_come_in_thread_order_across_blocks(compiled, capsys):
    compiled(kernel_with("if j % 3000 == 0:\n  print(t, j)", (2, 2)))(zeros(1), 0, grid=(2, 6002))
    assert capsys.readouterr().out.splitlines() == [f"{t} {j}" for t in (0, 1) for j in (0, 3000, 6000)]


def test_loops_nested_to_the_limit_in_blocks_of_three_axes(compiled):
    loops = [f"{' ' * level}for k{level} in range({1 + (level % 9 == 0)}):" for level in range(28)]
    lines = ["s[t + 2 * gpu.local_id(1) + 4 * gpu.local_id(2)] = 1", "gpu.barrier()", "total = 0", *loops]
    lines += [f"{' ' * 28}total += s[(k0 ^ k27) + t] if i + k9 < n else 0", "gpu.atomic_add(x, 0, total)"]
    x = zeros(1)
    compiled(kernel_with("\n".join(lines), (2, 2, 2)))(x, 4, grid=(4, 4, 4))
    assert x[0] == 16 * 8 * 7
