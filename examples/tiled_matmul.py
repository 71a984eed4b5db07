"""Matrix product through tiles in shared memory. Shows a block of two axes, and threads past the edge that help."""

from typing import TypeVar

from lanewise import Tensor, float32, gpu, kernel

M = TypeVar("M")
K = TypeVar("K")
N = TypeVar("N")

TILE = 16


@kernel(block=(TILE, TILE))
def tiled_matmul(a: Tensor[float32, M, K], b: Tensor[float32, K, N], c: Tensor[float32, M, N]) -> None:
    col, row = gpu.global_id(0), gpu.global_id(1)
    x, y = gpu.local_id(0), gpu.local_id(1)
    rows, cols = c.shape
    depth = len(b)
    left = gpu.shared(float32, (TILE, TILE))
    right = gpu.shared(float32, (TILE, TILE))
    acc = 0.0
    for start in range(0, depth, TILE):
        left[y, x] = a[row, start + x] if row < rows and start + x < depth else 0.0
        right[y, x] = b[start + y, col] if col < cols and start + y < depth else 0.0
        gpu.barrier()  # the tiles are full
        for k in range(TILE):
            acc += left[y, k] * right[k, x]
        gpu.barrier()  # every thread has read them
    if row < rows and col < cols:
        c[row, col] = acc
