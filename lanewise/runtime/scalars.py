"""Scalar arguments: checked, and made into numbers that their dtype holds exactly."""

import math
import struct
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from lanewise.core.dtypes import DType
from lanewise.core.errors import LaunchError
from lanewise.runtime.tensors.numpy_arrays import to_numpy

Converter = Callable[[Any], float]

_FORMATS = {DType.FLOAT16: struct.Struct("<e"), DType.FLOAT32: struct.Struct("<f"), DType.FLOAT64: struct.Struct("<d")}


def rounder(dtype: DType) -> Callable[[float], float]:
    """Rounds to the nearest value of a float dtype, and raises `OverflowError` where that would be an infinity."""
    if dtype is DType.BFLOAT16:
        return _to_bfloat16
    pack, unpack = _FORMATS[dtype].pack, _FORMATS[dtype].unpack
    return lambda value: unpack(pack(value))[0]


def _to_bfloat16(value: float) -> float:
    rounded = float(to_numpy(DType.BFLOAT16).type(rounder(DType.FLOAT32)(value)))
    if math.isinf(rounded) and not math.isinf(value):
        raise OverflowError
    return rounded


def converter(name: str, dtype: DType) -> Converter:
    return _float_converter(name, dtype) if dtype.is_float else _integer_converter(name, dtype)


def _float_converter(name: str, dtype: DType) -> Converter:
    rounded = rounder(dtype)

    def convert(value: Any) -> float:
        if type(value) is not float and not (_is_number(value, (int, Real)) or _is_bfloat16(value)):
            raise LaunchError(f"`{name}` must be a number ({dtype}), not {type(value).__name__}")
        try:
            return rounded(float(value))
        except OverflowError:
            raise LaunchError(_out_of_range(name, value, dtype)) from None

    return convert


def _integer_converter(name: str, dtype: DType) -> Converter:
    least, greatest = dtype.least, dtype.greatest
    wanted = "True or False" if dtype is DType.BOOL else f"an integer ({dtype})"

    def convert(value: Any) -> float:
        if type(value) is not int and not _is_number(value, (int, Integral)):
            raise LaunchError(f"`{name}` must be {wanted}, not {type(value).__name__}")
        number = int(value)
        if not least <= number <= greatest:
            raise LaunchError(f"{_out_of_range(name, number, dtype)}, {least} to {greatest}")
        return number

    return convert


def _is_number(value: object, kinds: tuple[type, ...]) -> bool:
    """NumPy does not count its booleans as integers, and does count its durations."""
    return isinstance(value, (*kinds, np.bool_)) and not isinstance(value, np.timedelta64)


def _is_bfloat16(value: object) -> bool:
    return isinstance(value, np.generic) and value.dtype.name == DType.BFLOAT16


def _out_of_range(name: str, value: Any, dtype: DType) -> str:
    return f"`{name}` is {shown(value)}, which is outside the range of {dtype}"


def shown(number: Any) -> str:
    """The interpreter refuses to print a very long integer."""
    is_long = isinstance(number, int) and number.bit_length() > 256
    return f"an integer of {number.bit_length()} bits" if is_long else str(number)
