"""What a backend may assume when it lowers a kernel. It is coarse, so that many launches share one artifact."""

from msgspec import Struct

Option = bool | int | float | str

ROUND = 16
"""A number is round if it is a multiple of this."""


def power_of_two_above(count: int) -> int:
    return 1 << (max(count, 1) - 1).bit_length()


def rounded_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


class TensorHints(Struct, frozen=True):
    """`order` lists the dimensions from the shortest stride to the longest.

    The `round_` sets hold the dimensions whose extent or stride is round. `wide` offsets need 64 bits.
    """

    order: tuple[int, ...]
    unit_strides: frozenset[int] = frozenset()
    round_strides: frozenset[int] = frozenset()
    round_extents: frozenset[int] = frozenset()
    aligned: bool = False
    wide: bool = True


class AxisHints(Struct, frozen=True):
    """The length of an axis of the lifted form.

    `at_most` is a power of two, or None when the length is large or unknown. `multiple_of` is a power of two too,
    or 0 when the length may vary from lane to lane or be zero.
    """

    at_most: int | None = None
    multiple_of: int = 0


class Assumptions(Struct, frozen=True):
    """What holds for a family of launches.

    `proven` holds the sites of the lifted form that cannot fault, and `proven_indices` each site and dimension whose
    index is in bounds. `natural_divisions` holds the result ids of integer divisions and remainders whose dividend
    is never negative and whose divisor is positive.
    """

    tensors: tuple[TensorHints, ...]
    axes: tuple[AxisHints, ...]
    proven: frozenset[int] = frozenset()
    proven_indices: frozenset[tuple[int, int]] = frozenset()
    natural_divisions: frozenset[int] = frozenset()
    round_scalars: frozenset[str] = frozenset()
    aliased: bool = True


class Specialisation(Struct, frozen=True):
    """`options` gives every option that the backend declares. With no `assumptions`, the artifact suits any launch."""

    exact: bool = False
    options: tuple[tuple[str, Option], ...] = ()
    assumptions: Assumptions | None = None
