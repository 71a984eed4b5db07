"""Every kernel here passes both `lanewise check` and `mypy --strict`."""

import math
from typing import Literal, TypeVar

import lanewise
from lanewise import Index, Tensor, device, float32, gpu, int32, kernel, uint32

M = TypeVar("M")
K = TypeVar("K")
N = TypeVar("N")
T = TypeVar("T", bound=float)


@kernel
def matmul(a: Tensor[float32, M, K], b: Tensor[float32, K, N], c: Tensor[float32, M, N]) -> None:
    row, col = gpu.global_id(0), gpu.global_id(1)
    acc = 0.0
    for k in range(a.shape[1]):
        acc += a[row, k] * b[k, col]
    c[row, col] = acc


@device
def square(x: float32) -> float32:
    return x * x


@device
def total(row: Tensor[T, N]) -> float:
    result = 0.0
    for k in range(len(row)):
        result += row[k]
    return result


@kernel
def generic(x: Tensor[T, M, Literal[3]], y: Tensor[T, M], scale: T, i: Index) -> None:
    y[i] = total(x[i]) * scale + square(x[i][0])
    y[i] += math.sqrt(gpu.dim(x, 1))


@kernel
def mixed(x: Tensor[float32, N], keep: Tensor[lanewise.bool, N], counts: Tensor[int32, int, int], i: Index) -> None:
    gpu.require(len(x) > 0)
    scratch, line = gpu.local(float32, (2, 2)), gpu.local(int32, gpu.meta("TILE", 4))
    scratch[0, 1] = gpu.clamp(x[i], 0, 1)
    line[0] = int32(gpu.bitcast(scratch[0, 1], uint32) >> 30)
    assert not gpu.isnan(x[i]), "a number"
    if keep[i]:
        gpu.atomic_add(counts, (gpu.min(line[0], 3), 0), 1)
    keep[i] = line[0] > 0


TILE = gpu.meta("TILE", 8)


@kernel(block=(TILE, 4))
def cooperative(x: Tensor[T, M, N], counts: Tensor[int32, M], flags: Tensor[lanewise.bool, M]) -> None:
    t, row = gpu.local_id(0), gpu.block_id(0)
    tile, cells = gpu.shared(float32, (gpu.block_size(1), TILE)), gpu.shared(int32, 4)
    tile[gpu.local_id(1), t] = gpu.shuffle_down(x[row, t], 1) + gpu.block_reduce_sum(x[row])
    gpu.barrier()
    x[row, t] = total(tile[0]) * gpu.block_reduce_prod(tile) + gpu.block_reduce_max(x[row, t]) + gpu.warp_reduce_min(x)
    x[row, gpu.block_reduce_sum(counts)] = gpu.warp_reduce_sum(tile[0, t]) + gpu.block_scan_sum(0.5)
    place = gpu.block_scan_sum(flags[t]) + gpu.popcount(int32(gpu.ballot(t > 3))) + gpu.block_count(0)
    counts[place + gpu.shuffle(t, 0)] = gpu.atomic_add(cells, gpu.lane_id() & 3, gpu.block_reduce_min(counts))
    seen: bool = gpu.shuffle_xor(flags[t], 1) and gpu.shuffle_up(t > 0, 1) and gpu.warp_reduce_max(flags[t])
    flags[row] = gpu.warp_any(seen) or gpu.warp_all(counts[t])
