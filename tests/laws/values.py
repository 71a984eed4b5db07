"""Seeded operands: every combination of a dtype's edge values, and random ones."""

import itertools

import ml_dtypes
import numpy as np

from lanewise.core.dtypes import DType
from lanewise.simulator.spellings import bits_of, numpy_dtype


def dtypes_of(op, kinds=None):
    """The dtypes that a row takes, among these kinds."""
    narrow_too = op.result == "converted"
    return [dtype for dtype in DType if dtype.kind in (kinds or op.kinds) and (narrow_too or dtype.computed is dtype)]


def edges(dtype):
    if dtype is DType.BOOL:
        return np.array([False, True])
    if dtype.is_integer:
        small = [0, 1, 2, 3, 7, -1, -2, -7, dtype.bits - 1, dtype.bits, (1 << 24) + 1, 1 << dtype.bits - 2]
        values = {dtype.wrap(x) for x in (*small, dtype.least, dtype.least + 1, dtype.greatest - 1, dtype.greatest)}
        return np.array(sorted(values), numpy_dtype(dtype))
    info = ml_dtypes.finfo(numpy_dtype(dtype))
    tiny, normal, eps, most = map(float, (info.smallest_subnormal, info.smallest_normal, info.eps, info.max))
    sizes = [0, tiny, normal - tiny, normal, 0.5 - eps / 4, 0.5, 1, 1 + eps, 2.5, 3, 2 / eps, most, np.inf]
    return np.array([*sizes, *(-float(size) for size in sizes), np.nan], numpy_dtype(dtype))


def random_values(dtype, count, rng):
    """Half have random bits, and half are of like size, so that they cancel and round."""
    if dtype is DType.BOOL:
        return rng.random(count) < 0.5
    wild = np.frombuffer(rng.bytes(count * dtype.itemsize), numpy_dtype(dtype))
    tame = rng.normal(0, 30, count) if dtype.is_float else rng.integers(-40, 40, count)
    return np.concatenate([wild[: count // 2], tame[count // 2 :].astype(wild.dtype)])


def columns(dtypes, count=2000):
    """An array for each dtype. Random values meet one another, and edge values too."""
    rng, pools = np.random.default_rng(0), [edges(dtype) for dtype in dtypes]
    places = np.array(list(itertools.product(*(range(len(pool)) for pool in pools)))).T
    arrays = []
    for dtype, pool, chosen in zip(dtypes, pools, places, strict=True):
        mixed = rng.permutation(np.concatenate([rng.choice(pool, count // 4), random_values(dtype, count // 4, rng)]))
        arrays.append(np.concatenate([pool[chosen], random_values(dtype, count, rng), mixed]))
    return arrays


def same_bits(a, b):
    """Any NaN is as good as another."""
    a, b = np.broadcast_arrays(a, b)
    assert a.dtype == b.dtype
    with np.errstate(invalid="ignore"):
        return (bits_of(a) == bits_of(b)) | ((a != a) & (b != b))
