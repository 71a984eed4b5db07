"""The vocabulary of `facts.Call`: each intrinsic with the least and most arguments that it takes.

A name that is also a row of `ops` means that row, once the checker has brought its operands to one type.
"""

from typing import NamedTuple


class Arity(NamedTuple):
    least: int
    most: int | None


def _taking(least: int, most: int | None, names: str) -> dict[str, Arity]:
    return dict.fromkeys(names.split(), Arity(least, most))


# Those that bring the threads of a block or a warp together.
MEETINGS = {
    **_taking(0, 0, "barrier"),
    **_taking(1, 1, "block_reduce_sum block_reduce_prod block_reduce_min block_reduce_max block_scan_sum"),
    **_taking(1, 1, "ballot warp_any warp_all warp_reduce_sum warp_reduce_min warp_reduce_max"),
    **_taking(2, 2, "shuffle shuffle_xor shuffle_up shuffle_down"),
}

# Any one of these makes a kernel cooperative.
COOPERATIVE = {
    **_taking(0, 0, "lane_id"),
    **_taking(1, 1, "local_id block_id block_size block_count"),
    **_taking(2, 2, "shared"),
    **MEETINGS,
}

# The members of `gpu`, in snake case.
GPU = {
    **_taking(1, 1, "global_id grid_size require"),
    **_taking(1, 3, "launch"),
    **_taking(1, 2, "meta assert"),
    **_taking(2, 2, "dim local bitcast"),
    **_taking(3, 3, "atomic_add atomic_min atomic_max atomic_and atomic_or atomic_xor atomic_exchange"),
    **_taking(4, 4, "atomic_cas"),
    **_taking(1, 1, "sin cos tan asin acos atan sinh cosh tanh exp exp2 expm1 log log2 log10 log1p sqrt rsqrt erf"),
    # These four keep their operand's type, and `round` goes to even.
    **_taking(1, 1, "floor ceil trunc round"),
    **_taking(1, 1, "fract abs sign isnan isinf popcount clz"),
    **_taking(2, 2, "atan2 pow fmod step"),
    **_taking(2, None, "min max"),
    **_taking(3, 3, "fma clamp mix smoothstep"),
    **COOPERATIVE,
}

INTRINSICS = {
    **GPU,
    **_taking(2, 2, "add sub mul floor_div floor_mod trunc_mod and or xor shl shr eq ne lt le gt ge copysign"),
    **_taking(1, 1, "neg positive not logical_not"),  # `not` flips bits; `logical_not` tests for zero
    **_taking(2, 2, "true_div"),  # a float, even of integers
    **_taking(2, 2, "float_pow"),  # likewise
    **_taking(2, 2, "shr_unsigned"),  # of the operand's bits as an unsigned integer
    **_taking(1, 1, "round_half_up"),
    **_taking(1, 1, "floor_to_int ceil_to_int trunc_to_int round_to_int"),
    **_taking(1, 1, "shape"),  # the tuple of an array's extents
    **_taking(1, 1, "length"),  # an array's first extent, or a tuple's size
    **_taking(1, 1, "size"),  # how many elements an array has
    **_taking(2, 2, "is_among"),  # whether a number equals an item of a tuple
    **_taking(1, None, "min max"),  # also of one tuple
    **_taking(1, None, "hypot"),
    **_taking(1, 2, "log_to_base"),  # the natural logarithm, if no base is given
    **_taking(0, None, "print"),
}
