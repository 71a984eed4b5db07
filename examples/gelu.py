"""The tanh form of GELU. Shows a device function, `Index`, and a dtype that each call chooses."""

import math
from typing import TypeVar

from lanewise import Index, Tensor, bfloat16, device, float16, float32, float64, kernel

N = TypeVar("N")
T = TypeVar("T", float16, bfloat16, float32, float64)

SCALE = math.sqrt(2 / math.pi)


@device
def activate(x: T) -> T:
    return 0.5 * x * (1 + math.tanh(SCALE * (x + 0.044715 * x**3)))


@kernel
def gelu(x: Tensor[T, N], y: Tensor[T, N], i: Index) -> None:
    y[i] = activate(x[i])
