"""Tensors that come through DLPack.

The capsule is read but never consumed. It keeps the memory alive, and its own destructor releases it.
"""

import ctypes
from functools import cache
from typing import Any

from lanewise.core.launch.views import HOST, Device, TensorView
from lanewise.runtime.streams import DEFAULT_STREAM
from lanewise.runtime.tensors.adapter import Borrowed, Unusable, contiguous_strides, dtype_named

_VERSION = (1, 0)
_READ_ONLY, _COPIED = 1, 2
_CUDA_DEFAULT_STREAM = 1

_TYPE_CODES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_BOOL_CODE = 6
# Pinned memory (3 and 11) is the host's, and managed memory (13) is its device's.
_DEVICE_KINDS = {1: "cpu", 3: "cpu", 11: "cpu", 2: "cuda", 13: "cuda", 4: "opencl", 7: "vulkan", 8: "metal", 10: "rocm"}


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class DLManagedTensorVersioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", DLTensor),
    )


# Prototypes of our own, since those on `ctypes.pythonapi` are shared with every other library.
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def borrow(producer: Any, stream: int, *, known_writable: bool = False) -> Borrowed:
    """The producer makes `stream` wait for its pending work. `known_writable` stands in for an old capsule's flags."""
    capsule = _export(producer, stream)
    name = _name_of(capsule)
    if name == b"dltensor":
        view = _view(DLTensor.from_address(_pointer_of(capsule, name)), known_writable)
        return Borrowed(view, (producer, capsule), "its DLPack capsule is unversioned, and so may be read-only")
    if name != b"dltensor_versioned":
        raise Unusable(f"gave a capsule named {name!r}, which is no unused DLPack capsule")
    managed = DLManagedTensorVersioned.from_address(_pointer_of(capsule, name))
    if managed.major != _VERSION[0]:
        raise Unusable(f"gave a capsule of DLPack {managed.major}.{managed.minor}, but only version 1 is understood")
    view = _view(managed.tensor, not managed.flags & (_READ_ONLY | _COPIED))
    why = "it is read-only" if managed.flags & _READ_ONLY else "its library exported a read-only copy of it"
    return Borrowed(view, (producer, capsule), why)


def _export(producer: Any, stream: int) -> object:
    kind = _device(*producer.__dlpack_device__()).kind if hasattr(producer, "__dlpack_device__") else HOST.kind
    options = {}
    if kind in ("cuda", "rocm"):
        options["stream"] = _CUDA_DEFAULT_STREAM if kind == "cuda" and stream == DEFAULT_STREAM else stream
    try:
        return producer.__dlpack__(max_version=_VERSION, **options)
    except TypeError:
        # The protocol's own way to find a producer from before version 1.
        return producer.__dlpack__(**options)


@cache
def _device(code: int, index: int) -> Device:
    kind = _DEVICE_KINDS.get(code, f"DLPack device type {int(code)}")
    return HOST if kind == HOST.kind else Device(kind, index)


def _view(tensor: DLTensor, writable: bool) -> TensorView:
    if (tensor.code, tensor.bits) == (_BOOL_CODE, 8):
        name = "bool"
    elif tensor.code in _TYPE_CODES:
        name = f"{_TYPE_CODES[tensor.code]}{tensor.bits}"
    else:
        name = f"code {tensor.code} of {tensor.bits} bits"
    dtype = dtype_named(name if tensor.lanes == 1 else f"{name}x{tensor.lanes}")
    shape = tuple(tensor.shape[: tensor.ndim])
    strides = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else contiguous_strides(shape)
    device = _device(tensor.device_type, tensor.device_id)
    return TensorView((tensor.data or 0) + tensor.byte_offset, dtype, shape, strides, device, writable)
