"""Causal attention in one pass over the keys. Shows a private array sized by `gpu.meta`, and views as arguments."""

import math
from typing import TypeVar

from lanewise import Index, Tensor, device, float32, gpu, kernel

Heads = TypeVar("Heads")
Time = TypeVar("Time")
Depth = TypeVar("Depth")


@device
def dot(a: Tensor[float32, Depth], b: Tensor[float32, Depth]) -> float32:
    total = 0.0
    for d in range(len(a)):
        total += a[d] * b[d]
    return total


@kernel
def attention(
    q: Tensor[float32, Heads, Time, Depth],
    k: Tensor[float32, Heads, Time, Depth],
    v: Tensor[float32, Heads, Time, Depth],
    out: Tensor[float32, Heads, Time, Depth],
    head: Index,
    now: Index,
) -> None:
    depth = gpu.meta("DEPTH", 32)
    gpu.require(q.shape[2] == depth)
    mixed = gpu.local(float32, depth)
    for d in range(depth):
        mixed[d] = 0.0
    peak, total = -math.inf, 0.0
    for past in range(now + 1):
        score = dot(q[head, now], k[head, past]) / math.sqrt(depth)
        new_peak = max(peak, score)
        fade, weight = math.exp(peak - new_peak), math.exp(score - new_peak)
        for d in range(depth):
            mixed[d] = mixed[d] * fade + weight * v[head, past, d]
        peak, total = new_peak, total * fade + weight
    for d in range(depth):
        out[head, now, d] = mixed[d] / total
