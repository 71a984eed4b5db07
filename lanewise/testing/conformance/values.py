"""The numbers that checks try: the edges of each dtype, and seeded random ones."""

import itertools
import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from lanewise.core.dtypes import DType
from lanewise.runtime.tensors.numpy_arrays import to_numpy
from lanewise.testing.conformance.trials import Array, generator

WORDS = [dtype for dtype in DType if dtype.computed is dtype and dtype is not DType.BOOL]
"""The dtypes of arithmetic."""

_FLOATS = [dtype for dtype in DType if dtype.is_float]
_INTEGER_WIDTHS = (8, 16, 32, 64)


def float_info(dtype: DType) -> Any:
    if dtype is not DType.BFLOAT16:
        return np.finfo(to_numpy(dtype))
    import ml_dtypes  # it is slow to import

    return ml_dtypes.finfo(to_numpy(dtype))  # type: ignore[no-untyped-call]


def array_of(dtype: DType, values: Iterable[float]) -> Array:
    """Floats round, and integers wrap."""
    if dtype.is_integer:
        return np.array([dtype.wrap(int(value)) for value in values], to_numpy(dtype))
    with np.errstate(all="ignore"):
        return np.array(list(values), np.float64).astype(to_numpy(dtype))


def bits_of(values: Array) -> Array:
    return values.view(f"u{values.itemsize}")


@cache
def famous(dtype: DType) -> Array:
    """The values that compilers treat specially, best first. Neighbours make telling pairs, such as -7 and 2."""
    if dtype is DType.BOOL:
        return array_of(dtype, [0, 0, 1, 1])
    if dtype.is_integer:
        least, greatest = dtype.least, dtype.greatest
        return array_of(dtype, [least or greatest // 2 + 1, -1, 0, -7, 2, 33, 1, greatest, 10, -2, 64, 3])
    info = float_info(dtype)
    tiny, huge = float(info.smallest_subnormal), float(info.max)
    return array_of(dtype, [-0.0, 0.0, math.inf, 1, 3, 0.5, math.nan, 2, -2.5, tiny, -1, -math.inf, 0.1, huge, 4])


@cache
def edges(dtype: DType) -> Array:
    """Few enough that every pair can be tried."""
    if dtype.is_float:
        info = float_info(dtype)
        step, normal, tiny = float(info.eps), float(info.smallest_normal), float(info.smallest_subnormal)
        ties = [1.5, 2.5, 0.5 - step / 4, 1 / step - 0.5, 1 / step + 1, 1 + step, step / 2]
        sizes = [0, 1, 0.5, 2, 7, math.inf, tiny, normal - tiny, normal, float(info.max), math.pi, 1e22, *ties]
        more = [sign * size for size in sizes for sign in (1, -1)]
    else:
        counts = [5, 7, 8, 31, 32, 63, 65, -31, -32, -33, -64]
        patterns = [0x5555555555555555, 1_000_000_007, 1 << 16, 1 << 32, (1 << 32) - 1, 50_331_651]
        more = [dtype.least + 1, dtype.greatest - 1, dtype.greatest // 2, *counts, *patterns]
    return _distinct(np.concatenate([famous(dtype), array_of(dtype, more)]))


@cache
def boundaries(dtype: DType) -> Array:
    """Where a conversion saturates, wraps or has a tie to break, and where a function overflows or loses digits."""
    limits = [1 << (bits - signed) for bits in _INTEGER_WIDTHS for signed in (0, 1)]
    formats = [float_info(each) for each in _FLOATS]
    if dtype is DType.BOOL:
        return edges(dtype)
    if dtype.is_integer:
        halves = [(top, top - info.nmant - 1) for info in formats for top in (info.nmant + 1, 30, 31, 62, 63)]
        ties = [(1 << top) + (odd << half) for top, half in halves for odd in (1, 3) if half >= 0]
        whole = [sign * size + nudge for size in (*limits, *ties, 65520) for sign in (1, -1) for nudge in (-1, 0, 1)]
        return _distinct(array_of(dtype, whole))
    sizes = [limit + nudge for limit in limits for nudge in (-1, -0.5, 0, 1)]
    sizes += [math.pi * n / 2 for n in (1, 2, 3, 4, 1e3, 1e5, 1e7)] + [105615, 2.0**40, 1e15, 1e30, 1e300]
    sizes += [1, 1e-4, 1e-8, 1e-20, 10, 1000]
    for info in formats:
        step, tiny = float(info.eps), float(info.smallest_subnormal)
        sizes += [1 + step / 2, 1 + 3 * step / 2, tiny / 2, 3 * tiny / 2, float(info.max) * (1 + step / 4)]
        sizes += [(2 - step / 2) * 2.0 ** (info.maxexp - 1)]
        sizes += [log(size) for log in (math.log, math.log2) for size in (float(info.max), tiny)]
    centres = bits_of(array_of(dtype, [sign * size for size in sizes for sign in (1, -1)]))
    return _distinct(_quiet(np.concatenate([centres, centres - 1, centres + 1]).view(to_numpy(dtype))))


def _distinct(values: Array) -> Array:
    _, firsts = np.unique(bits_of(values), return_index=True)
    return values[np.sort(firsts)]


def _quiet(values: Array) -> Array:
    """With just the one NaN, since payloads are unspecified."""
    with np.errstate(invalid="ignore"):
        values[values != values] = math.nan
    return values


def random_values(dtype: DType, count: int, random: np.random.Generator) -> Array:
    """A mixture: any bits at all, and numbers of the sizes at which functions are interesting."""
    if dtype is DType.BOOL:
        return random.random(count) < 0.5
    anything = np.frombuffer(random.bytes(count * dtype.itemsize), to_numpy(dtype)).copy()
    if dtype.is_integer:
        shifts = random.integers(0, dtype.bits, count) * (random.random(count) < 0.6)
        shortened: Array = anything >> shifts.astype(anything.dtype)
        return shortened
    moderate = random.uniform(-1, 1, count) * random.choice([1e-3, 1, 1, 4, 20, 100, 800, 1e5], count)
    return np.where(random.random(count) < 0.25, _quiet(anything), array_of(dtype, moderate))


@cache
def columns(dtypes: tuple[DType, ...], count: int, seed: int) -> Sequence[Array]:
    """`count` rows of operands: every combination of edges, as far as there is room, and then random ones."""
    pools = [
        np.concatenate([edges(dtype), boundaries(dtype)]) if len(dtypes) == 1 else edges(dtype) for dtype in dtypes
    ]
    most = int((count * 3 / 4) ** (1 / len(dtypes)))
    places = np.array(list(itertools.product(*(range(min(len(pool), most)) for pool in pools))))
    random = generator(seed, dtypes, count)
    drawn = [random_values(dtype, count - len(places), random) for dtype in dtypes]
    if len(dtypes) == 3 and dtypes[0].is_float:
        # The product is a tie, and the addend that breaks it is lost if the sum is first rounded to a wider float.
        digits = float_info(dtypes[0]).nmant + 1
        tie = (1 + 2.0 ** -(digits // 2), 1 + 2.0 ** (digits // 2 - digits), 2.0 ** (-4 * digits))
        for column, value in zip(drawn, tie, strict=True):
            column[0] = value
    return [np.concatenate([pool[chosen], rest]) for pool, chosen, rest in zip(pools, places.T, drawn, strict=True)]


def small_numbers(dtype: DType, shape: Sequence[int], random: np.random.Generator, most: int = 9) -> Array:
    """Whole numbers, so that their sums and products are the same in any order."""
    if dtype is DType.BOOL:
        return random.random(shape) < 0.5
    return random.integers(int(max(-most, dtype.least)), most, shape, endpoint=True).astype(to_numpy(dtype))


def addends(dtype: DType, shape: Sequence[int], random: np.random.Generator, terms: int, *, ordered: bool) -> Array:
    """Numbers to be summed, up to `terms` at a time.

    If the order is promised, floats are such that another order shows. If not, they are whole, and as long as can be
    while every partial sum is exact, so that a loss of precision shows.
    """
    if not dtype.is_float:
        return random_values(dtype, math.prod(shape), random).reshape(shape)
    if ordered:
        return (random.normal(size=shape) * 2.0 ** random.integers(-6, 6, shape)).astype(to_numpy(dtype))
    most = 2 ** (float_info(dtype.computed).nmant + 1) // terms
    return small_numbers(dtype, shape, random, min(most, int(float(float_info(dtype).max))))


def factors(dtype: DType, shape: Sequence[int], random: np.random.Generator, terms: int, *, ordered: bool) -> Array:
    """The same, for products. Integers are odd, or a long product would be zero."""
    if not dtype.is_float:
        return addends(dtype, shape, random, terms, ordered=ordered) | 1
    short = np.where(random.random(shape) < 3 / terms, random.choice([0.5, 1.5, 2], shape), 1)
    sizes = 2 ** random.uniform(-0.5, 0.5, shape) if ordered else short
    return np.where(random.random(shape) < 0.5, sizes, -sizes).astype(to_numpy(dtype))
