"""A strided 2-D convolution with zero padding. Shows `continue`, chained comparisons and formulas over shapes."""

import math
from typing import TypeVar

from lanewise import Index, Tensor, float32, gpu, kernel

In = TypeVar("In")
Out = TypeVar("Out")
Size = TypeVar("Size")


@kernel
def convolution(
    image: Tensor[float32, In, int, int],
    filters: Tensor[float32, Out, In, Size, Size],
    out: Tensor[float32, Out, int, int],
    f: Index,
    row: Index,
    col: Index,
) -> None:
    stride = gpu.meta("STRIDE", 1)
    channels, height, width = image.shape
    size = filters.shape[2]
    gpu.require(out.shape[1] == math.ceil(height / stride) and out.shape[2] == math.ceil(width / stride))
    acc = 0.0
    for i in range(size):
        y = row * stride + i - size // 2
        if not 0 <= y < height:
            continue
        for j in range(size):
            x = col * stride + j - size // 2
            if 0 <= x < width:
                for c in range(channels):
                    acc += image[c, y, x] * filters[f, c, i, j]
    out[f, row, col] = acc
