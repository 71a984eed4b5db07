"""Random numbers from a counter: the n-th output of SplitMix64. Shows 64-bit arithmetic that wraps."""

from lanewise import Index, Tensor, device, float32, kernel, uint64


@device
def random_bits(seed: uint64, n: int) -> uint64:
    z = seed + uint64(n + 1) * 0x9E3779B97F4A7C15
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9
    z = (z ^ z >> 27) * 0x94D049BB133111EB
    return z ^ z >> 31


@device
def uniform(seed: uint64, n: int) -> float32:
    """At least 0 and below 1."""
    return float32(random_bits(seed, n) >> 40) / 2**24


@kernel
def splitmix(seed: uint64, out: Tensor[uint64, int], i: Index) -> None:
    out[i] = random_bits(seed, i)
