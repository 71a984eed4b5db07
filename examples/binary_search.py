"""Finds where each query belongs among sorted keys of any dtype. Shows a namespace import and a boolean output."""

from typing import TypeVar

import lanewise as lw

N = TypeVar("N")
T = TypeVar("T", bound=float)


@lw.kernel
def binary_search(
    keys: lw.Tensor[T, int], queries: lw.Tensor[T, N], places: lw.Tensor[int, N], found: lw.Tensor[bool, N]
) -> None:
    i = lw.gpu.global_id(0)
    low, high = 0, len(keys)
    while low < high:
        middle = low + (high - low) // 2
        if keys[middle] < queries[i]:
            low = middle + 1
        else:
            high = middle
    places[i] = low
    found[i] = low < len(keys) and keys[low] == queries[i]
