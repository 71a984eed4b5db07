"""Dropout. Its random numbers come from a device function in another file."""

from typing import TypeVar

from splitmix import uniform

from lanewise import Index, Tensor, float16, gpu, kernel, uint64

N = TypeVar("N")


@kernel
def dropout(x: Tensor[float16, N], y: Tensor[float16, N], rate: float, seed: uint64, i: Index) -> None:
    gpu.require(0 <= rate < 1)
    y[i] = 0 if uniform(seed, i) < rate else x[i] / (1 - rate)
