"""NumPy arrays, and the dtypes that other libraries share with them."""

from collections.abc import Hashable
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from lanewise.core.dtypes import DType
from lanewise.core.launch.views import HOST, TensorView
from lanewise.runtime.tensors.adapter import Adapter, Borrowed, Unusable, dtype_named, element_strides
from lanewise.runtime.tensors.torch_tensors import raise_version


class NumPyAdapter(Adapter):
    def __init__(self) -> None:
        self.on_write = _tell_owner

    def glance(self, tensor: Any) -> tuple[int, Hashable]:
        address, read_only = tensor.__array_interface__["data"]
        return address, (tensor.__class__, tensor.dtype, tensor.shape, tensor.strides, read_only)

    def borrow(self, tensor: np.ndarray[Any, Any]) -> Borrowed:
        if type(tensor) is not np.ndarray and isinstance(tensor, np.ma.MaskedArray):
            raise Unusable("is a masked array, and a kernel would ignore its mask; pass its .filled() or its .data")
        address, read_only = tensor.__array_interface__["data"]
        dtype = native_dtype(tensor.dtype)
        strides = element_strides(tensor.strides, tensor.shape, dtype)
        return Borrowed(TensorView(address, dtype, tensor.shape, strides, HOST, not read_only), tensor)

    def dtype(self, tensor: np.ndarray[Any, Any]) -> DType:
        return from_numpy(tensor.dtype)


def _tell_owner(array: Any) -> None:
    """The array may be a view of what a tensor's `numpy()` gave, by way of a memoryview or `as_strided`'s stand-in."""
    while (base := array.obj if type(array) is memoryview else getattr(array, "base", None)) is not None:
        array = base
    if not isinstance(array, np.ndarray):
        raise_version(array)


def to_numpy(dtype: DType) -> np.dtype[Any]:
    if dtype is DType.BFLOAT16:
        # It gives NumPy that name, and takes longer to import than all the rest of a first compile.
        import_module("ml_dtypes")
    return np.dtype(dtype.value)


@lru_cache(maxsize=64)
def from_numpy(dtype: np.dtype[Any]) -> DType:
    return dtype_named(dtype.name)


def native_dtype(dtype: np.dtype[Any]) -> DType:
    known = from_numpy(dtype)
    if not dtype.isnative:
        raise Unusable(f"has dtype {dtype.str}, whose byte order is not this machine's; convert it to {known}")
    return known
