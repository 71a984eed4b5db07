"""Cross-entropy loss from float16 logits. Shows an early return, an assertion and a 64-bit index."""

import math
from typing import TypeVar

from lanewise import Index, Tensor, float16, float32, int64, kernel

Tokens = TypeVar("Tokens")
Classes = TypeVar("Classes")

IGNORED = -100


@kernel
def cross_entropy(
    logits: Tensor[float16, Tokens, Classes], targets: Tensor[int64, Tokens], losses: Tensor[float32, Tokens], i: Index
) -> None:
    row, target = logits[i], targets[i]
    if target == IGNORED:
        losses[i] = 0
        return
    assert 0 <= target < len(row), "the target is not a class"
    peak = -math.inf
    for j in range(len(row)):
        peak = max(peak, row[j])
    total = 0.0
    for j in range(len(row)):
        total += math.exp(row[j] - peak)
    losses[i] = math.log(total) + peak - row[target]
