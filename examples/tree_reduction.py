"""The sum of each block's elements, by halving a shared array. Shows a default grid that comes from `block_id`."""

from lanewise import Tensor, float32, gpu, kernel

BLOCK = 256


@kernel(block=BLOCK)
def tree_reduction(x: Tensor[float32, int], sums: Tensor[float32, int]) -> None:
    gpu.require(len(sums) * BLOCK >= len(x))
    i, t = gpu.global_id(0), gpu.local_id(0)
    partial = gpu.shared(float32, BLOCK)
    partial[t] = x[i] if i < len(x) else 0.0
    half = BLOCK >> 1
    while half > 0:
        gpu.barrier()
        if t < half:
            partial[t] += partial[t + half]
        half >>= 1
    # Thread 0 wrote the last sum itself, so it needs no barrier to read it.
    if t == 0:
        sums[gpu.block_id(0)] = partial[0]
