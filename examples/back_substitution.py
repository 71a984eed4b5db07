"""Solves an upper triangular system, one column to a thread. Shows a falling loop that reads its own earlier writes."""

from typing import TypeVar

from lanewise import Index, Tensor, float64, kernel

N = TypeVar("N")
K = TypeVar("K")


@kernel
def back_substitution(u: Tensor[float64, N, N], b: Tensor[float64, N, K], x: Tensor[float64, N, K], col: Index) -> None:
    for i in range(len(u) - 1, -1, -1):
        rest = b[i, col]
        for j in range(i + 1, len(u)):
            rest -= u[i, j] * x[j, col]
        x[i, col] = rest / u[i, i]
