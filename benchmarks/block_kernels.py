"""Cooperative kernels to time beside those in examples/."""

import math

from lanewise import Tensor, float32, gpu, kernel


@kernel(block=256)
def block_softmax(x: Tensor[float32, int, int], out: Tensor[float32, int, int]) -> None:
    row, t = gpu.block_id(0), gpu.local_id(0)
    top = -math.inf
    for k in range(t, x.shape[1], 256):
        top = max(top, x[row, k])
    top = gpu.block_reduce_max(top)
    total = 0.0
    for k in range(t, x.shape[1], 256):
        total += math.exp(x[row, k] - top)
    total = gpu.block_reduce_sum(total)
    for k in range(t, x.shape[1], 256):
        out[row, k] = math.exp(x[row, k] - top) / total


@kernel(block=256)
def warp_matvec(a: Tensor[float32, int, int], x: Tensor[float32, int], out: Tensor[float32, int]) -> None:
    gpu.launch(32 * len(out))
    row = gpu.global_id(0) // 32
    if row < len(out):
        total = 0.0
        for k in range(gpu.lane_id(), len(x), 32):
            total += a[row, k] * x[k]
        total = gpu.warp_reduce_sum(total)
        if gpu.lane_id() == 0:
            out[row] = total


@kernel(block=(32, 8))
def tiled_transpose(x: Tensor[float32, int, int], out: Tensor[float32, int, int]) -> None:
    rows, cols = x.shape
    gpu.launch(cols, (rows + 31) // 32 * 8)
    left, top = 32 * gpu.block_id(0), 32 * gpu.block_id(1)
    across, down = gpu.local_id(0), gpu.local_id(1)
    tile = gpu.shared(float32, (32, 33))
    for k in range(0, 32, 8):
        if top + down + k < rows and left + across < cols:
            tile[down + k, across] = x[top + down + k, left + across]
    gpu.barrier()
    for k in range(0, 32, 8):
        if left + down + k < cols and top + across < rows:
            out[left + down + k, top + across] = tile[across, down + k]
