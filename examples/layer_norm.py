"""Layer normalisation, forward and backward, as in llm.c. Shows row views, and atomics that sum over threads."""

from typing import TypeVar

from lanewise import Index, Tensor, float32, gpu, kernel

M = TypeVar("M")
N = TypeVar("N")

EPSILON = 1e-5


@kernel
def forward(
    x: Tensor[float32, M, N],
    weight: Tensor[float32, N],
    bias: Tensor[float32, N],
    y: Tensor[float32, M, N],
    means: Tensor[float32, M],
    scales: Tensor[float32, M],
    i: Index,
) -> None:
    row = x[i]
    width = len(row)
    mean = 0.0
    for j in range(width):
        mean += row[j]
    mean /= width
    variance = 0.0
    for j in range(width):
        variance += (row[j] - mean) ** 2
    scale = gpu.rsqrt(variance / width + EPSILON)
    for j in range(width):
        y[i, j] = (row[j] - mean) * scale * weight[j] + bias[j]
    means[i], scales[i] = mean, scale


@kernel
def backward(
    dy: Tensor[float32, M, N],
    x: Tensor[float32, M, N],
    weight: Tensor[float32, N],
    means: Tensor[float32, M],
    scales: Tensor[float32, M],
    dx: Tensor[float32, M, N],
    dweight: Tensor[float32, N],
    dbias: Tensor[float32, N],
    i: Index,
) -> None:
    width = x.shape[1]
    mean, scale = means[i], scales[i]
    shift = stretch = 0.0
    for j in range(width):
        dnorm = weight[j] * dy[i, j]
        shift += dnorm
        stretch += dnorm * (x[i, j] - mean) * scale
    for j in range(width):
        norm = (x[i, j] - mean) * scale
        gpu.atomic_add(dbias, j, dy[i, j])
        gpu.atomic_add(dweight, j, norm * dy[i, j])
        dx[i, j] = (weight[j] * dy[i, j] - (shift + norm * stretch) / width) * scale
