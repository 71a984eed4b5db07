"""The median of each pixel's neighbourhood. Shows an insertion sort in a private array, and a short-circuit guard."""

from typing import TypeVar

from lanewise import Index, Tensor, gpu, kernel, uint8

M = TypeVar("M")
N = TypeVar("N")


@kernel
def median_filter(image: Tensor[uint8, M, N], out: Tensor[uint8, M, N], row: Index, col: Index) -> None:
    radius = gpu.meta("RADIUS", 1)
    height, width = image.shape
    window = gpu.local(uint8, (2 * radius + 1) ** 2)
    count = 0
    for y in range(row - radius, row + radius + 1):
        for x in range(col - radius, col + radius + 1):
            pixel = image[gpu.clamp(y, 0, height - 1), gpu.clamp(x, 0, width - 1)]
            slot = count
            while slot > 0 and window[slot - 1] > pixel:
                window[slot] = window[slot - 1]
                slot -= 1
            window[slot] = pixel
            count += 1
    out[row, col] = window[len(window) // 2]
