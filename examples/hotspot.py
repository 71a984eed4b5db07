"""One step of Rodinia's thermal stencil, with insulated edges. Shows conditional expressions that guard loads."""

from typing import TypeVar

from lanewise import Index, Tensor, float32, kernel

M = TypeVar("M")
N = TypeVar("N")

AMBIENT = 80.0


@kernel
def hotspot(
    heat: Tensor[float32, M, N],
    power: Tensor[float32, M, N],
    out: Tensor[float32, M, N],
    conduction: float,
    cooling: float,
    i: Index,
    j: Index,
) -> None:
    rows, cols = heat.shape
    here = heat[i, j]
    north = heat[i - 1, j] if i > 0 else here
    south = heat[i + 1, j] if i < rows - 1 else here
    west = heat[i, j - 1] if j > 0 else here
    east = heat[i, j + 1] if j < cols - 1 else here
    out[i, j] = here + power[i, j] + conduction * (north + south + west + east - 4 * here) + cooling * (AMBIENT - here)
