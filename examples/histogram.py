"""Counts bytes. Shows `gpu.launch`, and a loop that steps by the size of the grid."""

from typing import Literal

from lanewise import Tensor, gpu, kernel, uint8, uint32


@kernel
def histogram(data: Tensor[uint8, int], counts: Tensor[uint32, Literal[256]]) -> None:
    each = gpu.meta("BYTES_PER_THREAD", 8)
    gpu.launch((len(data) + each - 1) // each)
    for i in range(gpu.global_id(0), len(data), gpu.grid_size(0)):
        gpu.atomic_add(counts, data[i], 1)
