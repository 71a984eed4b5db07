"""Softmax of each row. One thread takes a row, in three plain loops."""

import math
from typing import TypeVar

from lanewise import Tensor, float32, gpu, kernel

M = TypeVar("M")
N = TypeVar("N")


@kernel
def softmax(x: Tensor[float32, M, N], y: Tensor[float32, M, N]) -> None:
    row = gpu.global_id(0)
    peak = -math.inf
    for col in range(x.shape[1]):
        peak = max(peak, x[row, col])
    total = 0.0
    for col in range(x.shape[1]):
        total += math.exp(x[row, col] - peak)
    for col in range(x.shape[1]):
        y[row, col] = math.exp(x[row, col] - peak) / total
