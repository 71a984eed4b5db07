"""A product of int8 matrices, summed in int32 and scaled back to int8. Shows narrow integers and rounding."""

from typing import TypeVar

from lanewise import Index, Tensor, float32, gpu, int8, kernel

M = TypeVar("M")
K = TypeVar("K")
N = TypeVar("N")


@kernel
def quantised_matmul(
    a: Tensor[int8, M, K], b: Tensor[int8, K, N], scales: Tensor[float32, N], c: Tensor[int8, M, N], i: Index, j: Index
) -> None:
    acc = 0
    for k in range(a.shape[1]):
        acc += a[i, k] * b[k, j]
    c[i, j] = gpu.clamp(round(acc * scales[j]), -128, 127)
