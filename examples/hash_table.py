"""Counts nonzero keys in an open-addressed hash table. Shows compare-and-swap in a loop with `break`."""

from typing import TypeVar

from lanewise import Index, Tensor, device, gpu, int32, kernel, uint32

Slots = TypeVar("Slots")

EMPTY = 0


@device
def scramble(h: uint32) -> uint32:
    """The last step of MurmurHash3."""
    h = (h ^ h >> 16) * 0x85EBCA6B
    h = (h ^ h >> 13) * 0xC2B2AE35
    return h ^ h >> 16


@kernel
def hash_table(keys: Tensor[uint32, int], table: Tensor[uint32, Slots], counts: Tensor[int32, Slots], i: Index) -> None:
    key = keys[i]
    home = slot = int32(scramble(key) >> 1) % len(table)
    while True:
        owner = gpu.atomic_cas(table, slot, EMPTY, key)
        claimed = owner == EMPTY
        if claimed or owner == key:
            break
        slot = (slot + 1) % len(table)
        assert slot != home, "the table is full"
    gpu.atomic_add(counts, slot, 1)
