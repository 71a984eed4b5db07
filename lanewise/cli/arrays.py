"""Arrays on the command line: `.npy` files, made-up data and summaries."""

import math
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO

import click
import numpy as np
from numpy.typing import NDArray

from lanewise.core.dtypes import DType
from lanewise.runtime.tensors.numpy_arrays import to_numpy

Array = NDArray[Any]

# The .npy format has no name for bfloat16, so NumPy stores it as two opaque bytes.
_STORED_BFLOAT16 = np.dtype("V2")
_CHUNK = 1 << 20
_SHOWN = 8


def open_array(name: str, path: Path) -> Array:
    """A read-only mapping of the file. Mapping checks the header against the file's size, and never unpickles."""
    if not os.path.isfile(path):
        raise click.UsageError(f"{name}: {path} is neither a number nor a .npy file")
    try:
        with warnings.catch_warnings(action="ignore"):
            array: Array = np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, OverflowError, TypeError, SyntaxError, TokenError, RecursionError) as error:
        raise click.UsageError(f"{name}: {path} is not a whole .npy file of numbers ({error})") from None
    if array.dtype == _STORED_BFLOAT16:
        array = array.view(to_numpy(DType.BFLOAT16))
    if array.dtype.name not in tuple(DType):
        raise click.UsageError(f"{name}: {path} holds {array.dtype}, and the dtypes are {', '.join(DType)}")
    require_memory(array.nbytes)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def is_array_file(path: Path) -> bool:
    """An empty file counts, as one that `mktemp` made would be."""
    magic = np.lib.format.MAGIC_PREFIX
    with path.open("rb") as stream:
        return path.suffix == ".npy" or stream.read(len(magic)) in (magic, b"")


def save_array(array: Array, stream: BinaryIO) -> None:
    stored = array.view(_STORED_BFLOAT16) if array.dtype.name == DType.BFLOAT16 else array
    np.save(stream, stored, allow_pickle=False)


def require_memory(size: int) -> None:
    """The system would grant more than it has, and kill the process once that was filled."""
    if hasattr(os, "sysconf") and size > (memory := os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")):
        raise click.UsageError(f"the tensors need {size >> 20} MiB, and this machine has {memory >> 20} MiB")


def random_array(dtype: DType, shape: tuple[int, ...], below: int, random: np.random.Generator) -> Array:
    """Floats lie in [0, 1]. Integers lie in [1, `below`), where they are good indices and good divisors."""
    array = np.empty(shape, to_numpy(dtype))
    for chunk in _chunks(array):
        if dtype.is_float:
            chunk[:] = random.random(chunk.size)
        elif dtype is DType.BOOL:
            chunk[:] = random.integers(0, 2, chunk.size)
        else:
            chunk[:] = random.integers(1, min(below, int(dtype.greatest) + 1), chunk.size) if below > 1 else 0
    return array


def described(array: Array) -> str:
    return f"{array.dtype.name}[{', '.join(map(str, array.shape))}]"


def summary(array: Array) -> str:
    """Statistics of the finite elements, counts of the others, and the first few."""
    if not array.size:
        return "empty"
    if array.dtype == np.bool_:
        statistics = [f"{np.count_nonzero(array)} of {array.size} true"]
    else:
        statistics = list(_statistics(array))
    first = ", ".join(_number(value) for value in array.flat[:_SHOWN].tolist())
    return f"{', '.join(statistics)}\n  [{first}{', ...' if array.size > _SHOWN else ''}]"


def _statistics(array: Array) -> Iterator[str]:
    least, greatest, total, finite, nans = math.inf, -math.inf, 0.0, 0, 0
    for chunk in _chunks(array):
        with np.errstate(all="ignore"):
            values = chunk if array.dtype.kind in "iu" else chunk.astype(np.float64)
            nans += int(np.count_nonzero(np.isnan(values)))
            values = values[np.isfinite(values)]
            # Dividing first keeps a sum of very large numbers finite.
            total += float((values / array.size).sum())
        if values.size:
            least, greatest = min(least, values.min().item()), max(greatest, values.max().item())
            finite += values.size
    if finite:
        yield f"min {_number(least)}, max {_number(greatest)}, mean {_number(total * (array.size / finite))}"
    if nans:
        yield f"{nans} NaN"
    if infinite := array.size - finite - nans:
        yield f"{infinite} infinite"


def _number(value: float) -> str:
    return str(value).lower() if isinstance(value, int) else f"{value:.6g}"


def _chunks(array: Array) -> Iterator[Array]:
    """Views that together cover a contiguous array, so that temporaries stay small."""
    flat = array.ravel("K")
    return (flat[start : start + _CHUNK] for start in range(0, flat.size, _CHUNK))
