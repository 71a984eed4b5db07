"""The gravity of all pairs of bodies, in float64. Shows a fixed extent, and variables that widen to what they hold."""

from typing import Literal, TypeVar

from lanewise import Index, Tensor, float64, gpu, kernel

N = TypeVar("N")


@kernel
def nbody(
    positions: Tensor[float64, N, Literal[3]],
    masses: Tensor[float64, N],
    accelerations: Tensor[float64, N, Literal[3]],
    softening: float64,
    i: Index,
) -> None:
    here = positions[i]
    ax, ay, az = 0.0, 0.0, 0.0
    for j in range(len(positions)):
        if j == i:
            continue
        dx, dy, dz = positions[j, 0] - here[0], positions[j, 1] - here[1], positions[j, 2] - here[2]
        pull = masses[j] * gpu.rsqrt(dx * dx + dy * dy + dz * dz + softening**2) ** 3
        ax += pull * dx
        ay += pull * dy
        az += pull * dz
    accelerations[i, 0], accelerations[i, 1], accelerations[i, 2] = ax, ay, az
