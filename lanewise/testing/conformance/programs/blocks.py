"""Threads that work together: shared arrays, barriers, votes, and meetings in loops and branches."""

from collections.abc import Iterator

from lanewise import Index, Tensor, float32, gpu, int32, kernel, uint32
from lanewise.core.dtypes import DType
from lanewise.core.errors import FaultKind
from lanewise.core.plugins.capabilities import BARRIER, BLOCK_REDUCE, BLOCKS, SHARED_ARRAY, SHUFFLE, WARP_REDUCE
from lanewise.testing.conformance.checks import Check
from lanewise.testing.conformance.programs import K, T, X, Y, between, on, program

_BLOCK = 70
"""Two warps and a short one."""

_DIVERGENCE: FaultKind = "barrier-divergence"


@kernel(block=_BLOCK)
def shared_alone(i: Index, x: Tensor[int32, X], out: Tensor[int32, X]) -> None:
    cells = gpu.shared(int32, _BLOCK)
    cells[gpu.local_id(0)] = x[i]
    out[i] = cells[gpu.local_id(0)]


@kernel(block=_BLOCK)
def exchange(i: Index, x: Tensor[T, X], partner: Tensor[int32, X], out: Tensor[T, X]) -> None:
    cells = gpu.shared(T, _BLOCK)  # type: ignore[misc]
    cells[gpu.local_id(0)] = x[i]
    gpu.barrier()
    out[i] = cells[partner[i]]


@kernel(block=_BLOCK)
def through_a_tensor(i: Index, partner: Tensor[int32, X], cells: Tensor[int32, K, X], out: Tensor[int32, X]) -> None:
    cells[gpu.block_id(0), gpu.local_id(0)] = i
    gpu.barrier()
    out[i] = cells[gpu.block_id(0), partner[i]]


@kernel(block=_BLOCK)
def late_warp(i: Index, following: Tensor[int32, K], out: Tensor[int32, X]) -> None:
    """The other warps reach the barrier long before the first, so one that does not wait is not saved by luck."""
    cells, place = gpu.shared(int32, _BLOCK), gpu.local_id(0)
    for _ in range(50 if place < 32 else 0):
        place = following[place]
    cells[gpu.local_id(0)] = i + place
    gpu.barrier()
    out[i] = cells[_BLOCK - 1 - gpu.local_id(0)]


@kernel(block=(6, 7))
def two_arrays_in_a_loop(i: Index, j: Index, steps: int, x: Tensor[float32, X, Y]) -> None:
    a, b = gpu.local_id(0), gpu.local_id(1)
    tile, flags = gpu.shared(float32, (7, 6)), gpu.shared(bool, 3)
    value = x[i, j]
    for step in range(steps):
        tile[b, a] = value
        if a == step and b < 3:
            flags[b] = value > 0
        gpu.barrier()
        value += tile[6 - b, 5 - a] if flags[1] else tile[b, 0]
        gpu.barrier()
    x[i, j] = value


@kernel(block=1024)
def all_the_memory(i: Index, x: Tensor[int32, X], out: Tensor[int32, X]) -> None:
    cells = gpu.shared(int32, (12, 1024))
    for row in range(12):
        cells[row, gpu.local_id(0)] = x[i] + row
    gpu.barrier()
    out[i] = cells[0, 1023 - gpu.local_id(0)] + cells[11, 1023 - gpu.local_id(0)]


@kernel(block=_BLOCK)
def blocks_part_ways(i: Index, counts: Tensor[int32, K], x: Tensor[int32, X]) -> None:
    count = counts[gpu.block_id(0)]
    if count < 0:
        return
    for _ in range(count):
        x[i] -= gpu.block_reduce_max(x[i] + gpu.local_id(0))


@kernel(block=_BLOCK)
def warps_part_ways(i: Index, counts: Tensor[int32, K], x: Tensor[int32, X]) -> None:
    value = x[i]
    for _ in range(counts[gpu.local_id(0) // 32]):
        value = gpu.warp_reduce_sum(value) - gpu.shuffle(value, 3)
    x[i] = value


@kernel(block=_BLOCK)
def whole_array(i: Index, x: Tensor[float32, K], out: Tensor[float32, X]) -> None:
    out[i] = gpu.block_reduce_sum(x)


@kernel(block=(10, 7))
def shuffle_edges(i: Index, j: Index, n: int, x: Tensor[int32, X, Y], out: Tensor[int32, X, Y, K]) -> None:
    value = x[i, j] * 1000 + gpu.lane_id()
    out[i, j, 0], out[i, j, 1] = gpu.shuffle_up(value, n), gpu.shuffle_up(value, 1)
    out[i, j, 2], out[i, j, 3] = gpu.shuffle_down(value, n), gpu.shuffle_down(value, 16)
    out[i, j, 4], out[i, j, 5] = gpu.shuffle_xor(value, n), gpu.shuffle_xor(value, 4)
    out[i, j, 6], out[i, j, 7] = gpu.shuffle(value, n), gpu.shuffle(value, 31)


@kernel(block=_BLOCK)
def votes(
    i: Index, x: Tensor[int32, X], ballots: Tensor[uint32, X], some: Tensor[bool, X], every: Tensor[bool, X]
) -> None:
    ballots[i], some[i], every[i] = gpu.ballot(x[i] > 0), gpu.warp_any(x[i] > 39), gpu.warp_all(x[i] > -40)


@kernel(block=_BLOCK)
def shared_bounds(i: Index, culprit: int, index: int, out: Tensor[int32, X]) -> None:
    cells = gpu.shared(int32, _BLOCK)
    cells[index if i == culprit else gpu.local_id(0)] = i
    gpu.barrier()
    out[i] = gpu.local_id(0)


@kernel(block=_BLOCK)
def fault_before_a_barrier(i: Index, x: Tensor[int32, K], out: Tensor[int32, X]) -> None:
    for _ in range(3):
        value = x[i]
        gpu.barrier()
        out[i] += value


@kernel(block=_BLOCK)
def by_a_return(i: Index, limit: int, out: Tensor[int32, X]) -> None:
    if i >= limit:
        return
    gpu.barrier()
    out[i] = i


@kernel(block=_BLOCK)
def by_a_loop(i: Index, culprit: int, out: Tensor[int32, X]) -> None:
    for _ in range(2 if i == culprit else 3):
        out[i] = gpu.block_reduce_sum(out[i])


@kernel(block=_BLOCK)
def in_a_warp(i: Index, limit: int, out: Tensor[int32, X]) -> None:
    if i < limit:
        out[i] = gpu.shuffle_xor(i, 1)


def checks() -> Iterator[Check]:
    two, three, partner = 2 * _BLOCK, 3 * _BLOCK, between(0, _BLOCK - 1)
    sharing = [BLOCKS, SHARED_ARRAY, BARRIER]
    yield from program("block", shared_alone, on(three), covers=[BLOCKS, SHARED_ARRAY])
    for dtype in DType:
        yield program("block", exchange, on(three, partner=partner), covers=sharing, dtypes=[dtype])[0]
    yield from program("block", through_a_tensor, on(three, K=3, partner=partner), covers=[BLOCKS, BARRIER])
    yield program("block", late_warp, on(three, K=_BLOCK, following=partner), covers=sharing)[0]
    yield from program("block", two_arrays_in_a_loop, on(12, 14, steps=4), covers=sharing)
    yield from program("block", all_the_memory, on(2048), covers=sharing)
    yield from program("block", blocks_part_ways, on(4 * _BLOCK, counts=[2, -1, 0, 3]), covers=[BLOCKS, BLOCK_REDUCE])
    yield from program("block", whole_array, on(two, K=173), on(two, K=5), covers=[BLOCKS, BLOCK_REDUCE])
    yield from program("warp", warps_part_ways, on(two, counts=[1, 0, 3]), covers=[BLOCKS, WARP_REDUCE, SHUFFLE])
    distances = [on(20, 7, K=8, n=n) for n in (0, 5, 31, 32, 33, -1)]
    yield from program("warp", shuffle_edges, *distances, covers=[BLOCKS, SHUFFLE])
    yield from program("warp", votes, on(6 * _BLOCK, x=between(-40, 40)), covers=[BLOCKS, WARP_REDUCE])
    strays = [on(two, fault="out-of-bounds", culprit=99, index=index) for index in (_BLOCK, -1)]
    yield from program("guard", shared_bounds, *strays, on(two, culprit=-1, index=0), covers=sharing)
    short = on(two, fault="out-of-bounds", K=two - 1)
    yield from program("guard", fault_before_a_barrier, short, on(two, K=two), covers=[BLOCKS, BARRIER])
    returns = [on(two, fault=_DIVERGENCE, limit=_BLOCK + 32), on(two, limit=_BLOCK)]
    yield from program("divergence", by_a_return, *returns, covers=[BLOCKS, BARRIER])
    loops = [on(two, fault=_DIVERGENCE, culprit=two - 1), on(two, culprit=-1)]
    yield from program("divergence", by_a_loop, *loops, covers=[BLOCKS, BLOCK_REDUCE])
    warps = [on(two, fault=_DIVERGENCE, limit=_BLOCK - 1), on(two, limit=64)]
    yield from program("divergence", in_a_warp, *warps, covers=[BLOCKS, SHUFFLE])
