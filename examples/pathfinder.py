"""One row of Rodinia's cheapest path down a wall. The host launches it for each row, and swaps the two buffers."""

from typing import TypeVar

from lanewise import Index, Tensor, int16, int32, kernel

M = TypeVar("M")
N = TypeVar("N")


@kernel
def pathfinder(wall: Tensor[int16, M, N], row: int, above: Tensor[int32, N], costs: Tensor[int32, N], j: Index) -> None:
    left, right = max(j - 1, 0), min(j + 1, len(above) - 1)
    costs[j] = wall[row, j] + min(above[left], above[j], above[right])
