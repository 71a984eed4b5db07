"""Counts bytes in each block, then adds up the blocks. Shows atomics on a shared array, which starts unset."""

from typing import Literal

from lanewise import Tensor, gpu, kernel, uint8, uint32

BINS = 256


@kernel(block=BINS)
def shared_histogram(data: Tensor[uint8, int], counts: Tensor[uint32, Literal[256]]) -> None:
    each = gpu.meta("BYTES_PER_THREAD", 64)
    gpu.launch((len(data) + each - 1) // each)
    t = gpu.local_id(0)
    bins = gpu.shared(uint32, BINS)
    bins[t] = 0
    gpu.barrier()  # every bin is clear
    for i in range(gpu.global_id(0), len(data), gpu.grid_size(0)):
        gpu.atomic_add(bins, data[i], 1)
    gpu.barrier()  # every byte is counted
    gpu.atomic_add(counts, t, bins[t])
