"""A dense layer in bfloat16, summed in float32. Its activation is a device function written in TypeScript."""

from typing import TypeVar

import lanewise
from lanewise import Index, Tensor, bfloat16, kernel

M = TypeVar("M")
K = TypeVar("K")
N = TypeVar("N")

gelu = lanewise.load("gelu.ts")


@kernel
def linear(
    x: Tensor[bfloat16, M, K],
    weight: Tensor[bfloat16, N, K],
    bias: Tensor[bfloat16, N],
    y: Tensor[bfloat16, M, N],
    row: Index,
    unit: Index,
) -> None:
    acc = bias[unit]
    for k in range(x.shape[1]):
        acc += x[row, k] * weight[unit, k]
    y[row, unit] = gelu.activate(acc)
