"""The assignment step of k-means, with the sums that the next centres need. Shows a helper that returns a tuple."""

import math
from typing import TypeVar

from lanewise import Index, Tensor, device, float32, gpu, int32, kernel

N = TypeVar("N")
K = TypeVar("K")
D = TypeVar("D")


@device
def nearest(point: Tensor[float32, D], centres: Tensor[float32, K, D]) -> tuple[int, float]:
    best, least = 0, math.inf
    for k in range(len(centres)):
        distance = 0.0
        for d in range(len(point)):
            distance += (point[d] - centres[k, d]) ** 2
        if distance < least:
            best, least = k, distance
    return best, least


@kernel
def kmeans(
    points: Tensor[float32, N, D],
    centres: Tensor[float32, K, D],
    labels: Tensor[int32, N],
    sums: Tensor[float32, K, D],
    counts: Tensor[int32, K],
    radii: Tensor[float32, K],
    i: Index,
) -> None:
    label, distance = nearest(points[i], centres)
    labels[i] = label
    gpu.atomic_add(counts, label, 1)
    gpu.atomic_max(radii, label, math.sqrt(distance))
    for d in range(points.shape[1]):
        gpu.atomic_add(sums[label], d, points[i, d])
