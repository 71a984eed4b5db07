"""A box blur that repeats the edges. Shows a block loading a tile larger than itself: its pixels and their halo."""

from typing import TypeVar

from lanewise import Tensor, float32, gpu, kernel

M = TypeVar("M")
N = TypeVar("N")

WIDE, HIGH = 32, 8
RADIUS = 2
SIDE = 2 * RADIUS + 1


@kernel(block=(WIDE, HIGH))
def halo_stencil(image: Tensor[float32, M, N], out: Tensor[float32, M, N]) -> None:
    col, row = gpu.global_id(0), gpu.global_id(1)
    x, y = gpu.local_id(0), gpu.local_id(1)
    rows, cols = image.shape
    top, left = row - y - RADIUS, col - x - RADIUS
    tile = gpu.shared(float32, (HIGH + 2 * RADIUS, WIDE + 2 * RADIUS))
    for i in range(y, tile.shape[0], HIGH):
        for j in range(x, tile.shape[1], WIDE):
            tile[i, j] = image[gpu.clamp(top + i, 0, rows - 1), gpu.clamp(left + j, 0, cols - 1)]
    gpu.barrier()
    if row < rows and col < cols:
        total = 0.0
        for down in range(SIDE):
            for across in range(SIDE):
                total += tile[y + down, x + across]
        out[row, col] = total / (SIDE * SIDE)
