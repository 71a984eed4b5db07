"""The Triton functions that generated kernels may call. A module includes those that it names."""

import re

from lanewise.backends.mentions import definitions_for
from lanewise.backends.triton import assembly

_SOURCE = """
def any_of(lanes):
    return tl.max(lanes.to(tl.int32)) != 0

def opaque(x):
    # Hides a value from Triton's analysis of alignment. The program's number is never negative, so this is x.
    return x ^ (tl.program_id(0) >> 31).to(x.dtype)

def hidden_zeros(count: tl.constexpr):
    return tl.arange(0, count) & (tl.program_id(0) >> 31)

def divide(a, b, unsigned: tl.constexpr):
    # On magnitudes, since Triton's analyses take the operands of a signed division to be positive.
    if a.dtype == unsigned:
        return a // tl.maximum(b, 1)
    else:
        quotient = divide(tl.abs(a).to(unsigned), tl.abs(b).to(unsigned), unsigned).to(a.dtype)
        return tl.where((a < 0) ^ (b < 0), 0 - quotient, quotient)

def remainder(a, b, unsigned: tl.constexpr):
    return a - b * divide(a, b, unsigned)

def saturate(x, least, greatest):
    inside = tl.where(x != x, 0, x.to(least.dtype))
    return tl.where(x <= least.to(x.dtype), least, tl.where(x >= greatest.to(x.dtype), greatest, inside))

def count_ones(x):
    bits = x.to(tl.uint64) if x.dtype.primitive_bitwidth == 64 else x.to(tl.uint32)
    ones: tl.constexpr = (1 << x.dtype.primitive_bitwidth) - 1
    bits -= (bits >> 1) & (ones // 3)
    bits = (bits & (ones // 5)) + ((bits >> 2) & (ones // 5))
    bits = (bits + (bits >> 4)) & (ones // 17)
    return ((bits * (ones // 255)) >> (x.dtype.primitive_bitwidth - 8)).to(x.dtype)

def leading_zeros(x, width: tl.constexpr):
    for step in tl.static_range(6 if width == 64 else 5):
        x |= x >> (1 << step)
    return width - count_ones(x)

def high_half(x):
    return (x.to(tl.int32, bitcast=True) >> 16).to(tl.int16).to(tl.bfloat16, bitcast=True)

def leading_bits(x):
    # The product's rounding leaves eight of them.
    return tl.fma(x, -65536.0, x * 65537.0)

def thirds(x):
    high = leading_bits(x)
    middle = leading_bits(x - high)
    return high_half(high), high_half(middle), high_half(x - high - middle)

def split_dot(a, b, total):
    # The three products left out are below a float32's rounding. Matrix units truncate their sums, so the smallest
    # terms go first, and the running total is added outside them.
    a0, a1, a2 = thirds(a)
    b0, b1, b2 = thirds(b)
    small = tl.dot(a2, b0, tl.dot(a0, b2, tl.dot(a1, b1)))
    return total + tl.dot(a0, b0, tl.dot(a1, b0, tl.dot(a0, b1, small)))

def write_record(record, lanes, words):
    for place in tl.static_range(len(words)):
        tl.store(record + place, words[place], lanes)

def write_own_record(record, lanes, words):
    for place in tl.static_range(len(words)):
        store_global_64((record + place).to(tl.int64), lanes, tl.cast(words[place], tl.int64))

def combine_mul(a, b):
    return a * b

def combine_min(a, b):
    return tl.minimum(a, b, tl.PropagateNan.ALL)

def combine_max(a, b):
    return tl.maximum(a, b, tl.PropagateNan.ALL)

def combine_and(a, b):
    return a & b

def combine_or(a, b):
    return a | b

def combine_xor(a, b):
    return a ^ b
"""

_SOURCES = (*_SOURCE.strip().split("\n\n"), *assembly.sources())
FUNCTIONS = {re.findall(r"def (\w+)", source)[0]: source for source in _SOURCES}
MODULES = ("triton", "tl", "libdevice")

_IMPORTS = "import triton\nimport triton.language as tl\nfrom triton.language.extra import libdevice"


def module_text(title: str, kernel: str) -> str:
    """`title` must be safe in a comment."""
    functions = definitions_for(kernel, FUNCTIONS)
    return "\n\n\n".join([f"# {title}\n{_IMPORTS}", *(f"@triton.jit\n{each}" for each in (*functions, kernel))]) + "\n"
