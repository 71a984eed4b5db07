"""What the printed code calls: memory, and the operations that Python defines differently."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

from lanewise.core.dtypes import DType
from lanewise.core.launch.views import Layout

C_TYPES: dict[DType, Any] = {DType.BOOL: ctypes.c_bool, DType.INT32: ctypes.c_int32, DType.FLOAT32: ctypes.c_float}


class Fault(Exception):
    """Its arguments are the number of a statement and, for an access, the index and the shape."""


class Tensor:
    def __init__(self, dtype: DType, address: int, layout: Layout) -> None:
        self.shape = layout.shape
        self._strides = layout.strides
        self._elements = ctypes.cast(address, ctypes.POINTER(C_TYPES[dtype]))

    def load(self, site: int, index: Sequence[int]) -> Any:
        return self._elements[self._offset(site, index)]

    def store(self, site: int, index: Sequence[int], value: float) -> None:
        self._elements[self._offset(site, index)] = value

    def _offset(self, site: int, index: Sequence[int]) -> int:
        offset = 0
        for i, extent, stride in zip(index, self.shape, self._strides, strict=True):
            if not 0 <= i < extent:
                raise Fault(site, index, self.shape)
            offset += i * stride
        return offset


def int32(x: float) -> int:
    """An integer wraps, and a float truncates and saturates."""
    if isinstance(x, float):
        return 0 if math.isnan(x) else int(min(max(x, -(2**31)), 2**31 - 1))
    return ctypes.c_int32(x).value


def float32(x: float) -> float:
    """A double has over twice the digits, so a sum, product, quotient or root survives being rounded twice."""
    return ctypes.c_float(x).value


def divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def quotient(a: int, b: int) -> int:
    """Division by zero is a fault of its own, so any answer will do."""
    return math.trunc(a / b) if b else 0


def remainder(a: float, b: float) -> float:
    return math.fmod(a, b) if b and math.isfinite(a) else math.nan


def whole(x: float) -> float:
    return math.copysign(math.floor(x), x) if math.isfinite(x) else x
