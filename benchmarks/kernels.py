"""The per-thread kernels that the GPU benchmark times. None is tuned: each is the plain loop."""

import math
from typing import TypeVar

from lanewise import Tensor, float16, float32, gpu, int32, kernel

M, N, K = TypeVar("M"), TypeVar("N"), TypeVar("K")


@kernel
def gelu(x: Tensor[float32, N], out: Tensor[float32, N]) -> None:
    i = gpu.global_id(0)
    v = x[i]
    out[i] = 0.5 * v * (1.0 + math.tanh(0.79788456 * (v + 0.044715 * v * v * v)))


@kernel
def softmax(x: Tensor[float32, M, N], out: Tensor[float32, M, N]) -> None:
    row = gpu.global_id(0)
    largest = -math.inf
    for k in range(x.shape[1]):
        largest = max(largest, x[row, k])
    total = 0.0
    for k in range(x.shape[1]):
        total += math.exp(x[row, k] - largest)
    for k in range(x.shape[1]):
        out[row, k] = math.exp(x[row, k] - largest) / total


@kernel
def matmul_float16(a: Tensor[float16, M, K], b: Tensor[float16, K, N], c: Tensor[float16, M, N]) -> None:
    row, col = gpu.global_id(0), gpu.global_id(1)
    acc = 0.0
    for k in range(a.shape[1]):
        acc += a[row, k] * b[k, col]
    c[row, col] = acc


@kernel
def matmul_float32(a: Tensor[float32, M, K], b: Tensor[float32, K, N], c: Tensor[float32, M, N]) -> None:
    row, col = gpu.global_id(0), gpu.global_id(1)
    acc = 0.0
    for k in range(a.shape[1]):
        acc += a[row, k] * b[k, col]
    c[row, col] = acc


@kernel
def min_plus(a: Tensor[float32, M, K], b: Tensor[float32, K, N], c: Tensor[float32, M, N]) -> None:
    row, col = gpu.global_id(0), gpu.global_id(1)
    best = math.inf
    for k in range(a.shape[1]):
        best = min(best, a[row, k] + b[k, col])
    c[row, col] = best


@kernel
def transpose(x: Tensor[float32, N, M], out: Tensor[float32, M, N]) -> None:
    row, col = gpu.global_id(0), gpu.global_id(1)
    out[row, col] = x[col, row]


@kernel
def stencil(x: Tensor[float32, M, N], out: Tensor[float32, M, N]) -> None:
    row, col = gpu.global_id(0), gpu.global_id(1)
    if 0 < row < x.shape[0] - 1 and 0 < col < x.shape[1] - 1:
        out[row, col] = 0.25 * (x[row - 1, col] + x[row + 1, col] + x[row, col - 1] + x[row, col + 1])


@kernel
def matvec(a: Tensor[float32, M, N], x: Tensor[float32, N], out: Tensor[float32, M]) -> None:
    row = gpu.global_id(0)
    acc = 0.0
    for k in range(a.shape[1]):
        acc += a[row, k] * x[k]
    out[row] = acc


@kernel
def atomic_sum(x: Tensor[float32, N], out: Tensor[float32, int]) -> None:
    gpu.atomic_add(out, 0, x[gpu.global_id(0)])


@kernel
def gather(x: Tensor[float32, M, N], rows: Tensor[int32, K], out: Tensor[float32, K, N]) -> None:
    row, col = gpu.global_id(0), gpu.global_id(1)
    out[row, col] = x[rows[row], col]
