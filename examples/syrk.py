"""PolyBench's symmetric rank-k update of a lower triangle. Each thread sums straight into its own element."""

from typing import TypeVar

from lanewise import Index, Tensor, float32, kernel

N = TypeVar("N")
K = TypeVar("K")


@kernel
def syrk(alpha: float, a: Tensor[float32, N, K], beta: float, c: Tensor[float32, N, N], i: Index, j: Index) -> None:
    if j > i:
        return
    c[i, j] *= beta
    for k in range(a.shape[1]):
        c[i, j] += alpha * a[i, k] * a[j, k]
