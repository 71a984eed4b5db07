"""Running sums along each row, by Hillis and Steele's method. Shows a block that walks a row of any length.

The inner loop is what `gpu.block_scan_sum(value)` does.
"""

from typing import TypeVar

from lanewise import Tensor, gpu, int32, kernel

M = TypeVar("M")
N = TypeVar("N")

BLOCK = 128


@kernel(block=BLOCK)
def scan(x: Tensor[int32, M, N], out: Tensor[int32, M, N]) -> None:
    row, t = gpu.block_id(0), gpu.local_id(0)
    width = x.shape[1]
    totals = gpu.shared(int32, BLOCK)
    carry = 0
    for start in range(0, width, BLOCK):
        col = start + t
        value = x[row, col] if col < width else 0
        total = value
        step = 1
        while step < BLOCK:
            totals[t] = total
            gpu.barrier()  # every total is there
            if t >= step:
                total += totals[t - step]
            gpu.barrier()  # every total has been read
            step *= 2
        if col < width:
            out[row, col] = carry + total
        carry += gpu.block_reduce_sum(value)
