"""What a backend may assume when it lowers a kernel. It is coarse, so that many launches share one artifact."""

from msgspec import Struct

from lanewise.core.sizes import rounded_up

Option = bool | int | float | str

ROUND = 16
"""A number is round if it is a multiple of this."""


def roughly(count: int) -> int:
    """Rounds up to three significant bits, so by less than a quarter."""
    return rounded_up(count, 1 << max(count.bit_length() - 3, 0))


class TensorHints(Struct, frozen=True):
    """`order` lists the dimensions from the shortest stride to the longest.

    `wide` offsets need 64 bits. The rest are empty if unknown: `extents` and `strides` give each one's magnitude
    `roughly`, and the `_divisors` its greatest common divisor with `ROUND`.
    """

    order: tuple[int, ...]
    unit_strides: frozenset[int] = frozenset()
    aligned: bool = False
    wide: bool = True
    extents: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    extent_divisors: tuple[int, ...] = ()
    stride_divisors: tuple[int, ...] = ()


class AxisHints(Struct, frozen=True):
    """The length of an axis of the lifted form.

    `at_most` is a power of two, or None when the length is large or unknown. `multiple_of` is a power of two too,
    or 0 when the length may vary from lane to lane or be zero. Otherwise `about` is the length, `roughly`.
    """

    at_most: int | None = None
    multiple_of: int = 0
    about: int | None = None


class Assumptions(Struct, frozen=True):
    """What holds for a family of launches.

    `proven` holds the sites of the lifted form that cannot fault, and `proven_indices` each site and dimension whose
    index is in bounds. `natural_divisions` holds the result ids of integer divisions and remainders whose dividend
    is never negative and whose divisor is positive. `trips` pairs the id of a loop's index with about how many
    iterations a typical lane makes, where data does not decide that. `truths` holds the result ids of conditions
    that hold in every lane inside their axes, and `unwrapped` those of arithmetic that wraps in none.
    """

    tensors: tuple[TensorHints, ...]
    axes: tuple[AxisHints, ...]
    proven: frozenset[int] = frozenset()
    proven_indices: frozenset[tuple[int, int]] = frozenset()
    natural_divisions: frozenset[int] = frozenset()
    round_scalars: frozenset[str] = frozenset()
    aliased: bool = True
    truths: frozenset[int] = frozenset()
    trips: tuple[tuple[int, int], ...] = ()
    unwrapped: frozenset[int] = frozenset()


class Specialisation(Struct, frozen=True):
    """`options` gives every option that the backend declares. With no `assumptions`, the artifact suits any launch."""

    exact: bool = False
    options: tuple[tuple[str, Option], ...] = ()
    assumptions: Assumptions | None = None
