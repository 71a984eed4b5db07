"""Tensors that come through `__cuda_array_interface__`."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from lanewise.core.dtypes import DType
from lanewise.core.launch.views import Device, TensorView
from lanewise.runtime.tensors.adapter import Borrowed, Unusable, contiguous_strides, element_strides
from lanewise.runtime.tensors.numpy_arrays import native_dtype

Interface = Mapping[str, Any]
Sizes = tuple[int, ...]
Locate = Callable[[int], Device | None]
"""Finds the device that holds an address, which the interface does not say. It gives None with no device to ask."""

_FIRST_DEVICE = Device("cuda")


def is_complete(interface: Interface) -> bool:
    """Before version 3 it names no stream, and it can only call bfloat16 "two bytes"."""
    return "stream" in interface and np.dtype(interface["typestr"]).kind != "V"


def is_writable(interface: Interface) -> bool:
    return not interface["data"][1]


def borrow(producer: object, interface: Interface, locate: Locate) -> Borrowed:
    if interface.get("mask") is not None:
        raise Unusable("is a masked array, and a kernel would ignore its mask")
    described, byte_strides = np.dtype(interface["typestr"]), interface.get("strides")
    if described.kind == "V" and isinstance(declared := getattr(producer, "dtype", None), np.dtype):
        described = declared
    dtype, shape, strides = _layout(
        described, tuple(interface["shape"]), None if byte_strides is None else tuple(byte_strides)
    )
    address = int(interface["data"][0] or 0)
    device = (locate(address) if address and all(shape) else None) or _FIRST_DEVICE
    view = TensorView(address, dtype, shape, strides, device, is_writable(interface))
    return Borrowed(view, producer, stream=interface.get("stream"))


@lru_cache(maxsize=1024)
def _layout(described: np.dtype[Any], extents: Sizes, byte_strides: Sizes | None) -> tuple[DType, Sizes, Sizes]:
    dtype, shape = native_dtype(described), tuple(map(int, extents))
    if byte_strides is None:
        return dtype, shape, contiguous_strides(shape)
    return dtype, shape, element_strides(tuple(map(int, byte_strides)), shape, dtype)
