"""A sparse matrix in CSR form, times a vector. Shows a loop whose bounds are loaded."""

from typing import TypeVar

from lanewise import Index, Tensor, float32, gpu, int32, int64, kernel

Entries = TypeVar("Entries")


@kernel
def spmv(
    starts: Tensor[int64, int],
    columns: Tensor[int32, Entries],
    values: Tensor[float32, Entries],
    x: Tensor[float32, int],
    y: Tensor[float32, int],
    row: Index,
) -> None:
    gpu.require(len(starts) == len(y) + 1)
    total = 0.0
    for entry in range(starts[row], starts[row + 1]):
        total += values[entry] * x[columns[entry]]
    y[row] = total
