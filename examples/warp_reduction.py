"""Adds a dot product to a total. Shows shuffles in a device function, which one warp alone may call."""

from typing import Literal, TypeVar

from lanewise import Tensor, device, float32, gpu, kernel

N = TypeVar("N")

WARPS = 8


@device
def warp_sum(value: float) -> float:
    """What `gpu.warp_reduce_sum` does."""
    distance = 16
    while distance > 0:
        value += gpu.shuffle_xor(value, distance)
        distance >>= 1
    return value


@kernel(block=32 * WARPS)
def warp_reduction(x: Tensor[float32, N], y: Tensor[float32, N], total: Tensor[float32, Literal[1]]) -> None:
    i, lane, warp = gpu.global_id(0), gpu.lane_id(), gpu.local_id(0) >> 5
    sums = gpu.shared(float32, WARPS)
    own = warp_sum(x[i] * y[i] if i < len(x) else 0.0)
    if lane == 0:
        sums[warp] = own
    gpu.barrier()
    if warp == 0:
        whole = warp_sum(sums[lane] if lane < WARPS else 0.0)
        if lane == 0:
            gpu.atomic_add(total, 0, whole)
