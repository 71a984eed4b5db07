"""Sorts each row in place with a bitonic network. Shows a block whose size is a `gpu.meta`, a power of two."""

import math

from lanewise import Tensor, float32, gpu, kernel


@kernel(block=gpu.meta("BLOCK", 256))
def bitonic_sort(x: Tensor[float32, int, int]) -> None:
    gpu.require(x.shape[1] <= gpu.block_size(0) and gpu.popcount(gpu.block_size(0)) == 1)
    row, t = gpu.block_id(0), gpu.local_id(0)
    width = x.shape[1]
    keys = gpu.shared(float32, gpu.block_size(0))
    keys[t] = x[row, t] if t < width else math.inf
    run = 2
    while run <= len(keys):
        stride = run >> 1
        while stride > 0:
            gpu.barrier()
            other = t ^ stride
            if t < other:
                first, second = keys[t], keys[other]
                if (first > second) == ((t & run) == 0):
                    keys[t] = second
                    keys[other] = first
            stride >>= 1
        run *= 2
    gpu.barrier()
    if t < width:
        x[row, t] = keys[t]
