"""CuPy arrays, which are always writable."""

from collections.abc import Callable, Hashable
from types import ModuleType
from typing import Any

from lanewise.core.dtypes import DType
from lanewise.core.launch.views import Device, TensorView
from lanewise.runtime.tensors.adapter import Adapter, Borrowed, element_strides
from lanewise.runtime.tensors.numpy_arrays import from_numpy, native_dtype
from lanewise.runtime.tensors.torch_tensors import raise_version


class CuPyAdapter(Adapter):
    def __init__(self, cupy: ModuleType) -> None:
        self._get_current_stream = cupy.cuda.get_current_stream
        self._kind = "rocm" if cupy.cuda.runtime.is_hip else "cuda"
        self.on_write = _tell_owner

    def glance(self, tensor: Any) -> tuple[int, Hashable]:
        memory = tensor.data
        return memory.ptr, (tensor.dtype, tensor.shape, tensor.strides, memory.device_id)

    def borrow(self, tensor: Any) -> Borrowed:
        dtype = native_dtype(tensor.dtype)
        strides = element_strides(tensor.strides, tensor.shape, dtype)
        device = Device(self._kind, tensor.data.device_id)
        return Borrowed(TensorView(tensor.data.ptr, dtype, tensor.shape, strides, device, writable=True), tensor)

    def dtype(self, tensor: Any) -> DType:
        return from_numpy(tensor.dtype)

    def current_stream(self, tensor: Any) -> Callable[[], int]:
        get, index = self._get_current_stream, tensor.data.device_id
        return lambda: get(index).ptr


def _tell_owner(array: Any) -> None:
    """`cupy.asarray(tensor)` keeps the tensor as the owner of its memory."""
    if (owner := getattr(array.data.mem, "_owner", None)) is not None:
        raise_version(owner)
