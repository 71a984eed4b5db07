"""Tensors that stay in a backend's memory between launches."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, NoReturn

import numpy as np

from lanewise.core.dtypes import DType
from lanewise.core.errors import LaunchError, PluginError
from lanewise.core.launch.views import HOST, TensorView
from lanewise.core.plugins import registry
from lanewise.runtime.compiled import executor_of
from lanewise.runtime.devices import Devices, Link
from lanewise.runtime.packing import Packing
from lanewise.runtime.streams import LEGACY_STREAM
from lanewise.runtime.tensors import adapters, adopt, borrow
from lanewise.runtime.tensors.adapter import Adapter, Borrowed, contiguous_strides
from lanewise.runtime.tensors.numpy_arrays import from_numpy, to_numpy

Array = np.ndarray[Any, Any]


def to_device(array: object, backend: str) -> "Resident":
    """A copy of a host tensor in a backend's memory, which that backend's kernels read and write in place."""
    devices = Devices.of(backend, executor_of(backend), registry.backend(backend).capabilities.device)
    link = devices.any_link()
    kind = _Queued if link.queue else _Streamed if link.streams else _Hosted
    try:
        return kind(_contents(array), backend, link)
    except LaunchError as error:
        raise LaunchError(f"to_device: {error}") from error.__cause__


class Resident(ABC):
    """What `to_device` gives. It is contiguous, and its memory is freed with it once its launches have ended."""

    _backend: str
    _view: TensorView
    _glance: tuple[int, Hashable]

    @property
    def shape(self) -> tuple[int, ...]:
        return self._view.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return to_numpy(self._view.dtype)

    @property
    def backend(self) -> str:
        return self._backend

    def numpy(self) -> Array:
        """A copy on the host. It waits for the backend's launches, and raises any fault that they recorded."""
        contents = np.empty(self.shape, self.dtype)
        self._read(_bytes_of(contents))
        return contents

    def copy_from(self, array: object) -> None:
        """Refills it from a host tensor of the same shape and dtype. Only later launches see the change."""
        try:
            contents = _contents(array)
        except LaunchError as error:
            raise LaunchError(f"copy_from: {error}") from error.__cause__
        if (contents.dtype, contents.shape) != (self.dtype, self.shape):
            raise LaunchError(
                f"copy_from: `array` has dtype {contents.dtype} and shape {contents.shape}, "
                f"but must have dtype {self.dtype} and shape {self.shape}"
            )
        self._write(_bytes_of(contents))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a resident tensor cannot become a NumPy array without a copy")
        return np.asarray(self.numpy(), dtype)

    def __getitem__(self, index: object) -> NoReturn:
        raise TypeError("a resident tensor cannot be indexed or sliced; its numpy() gives a copy that can")

    def __setitem__(self, index: object, value: object) -> NoReturn:
        raise TypeError("a resident tensor cannot be assigned to; its copy_from(array) refills it")

    def __reduce__(self) -> tuple[object, ...]:
        return _Unpickled, (self.numpy(), self._backend)

    def __repr__(self) -> str:
        return f"<{self.dtype}[{', '.join(map(str, self.shape))}] resident on {self._backend}>"

    @abstractmethod
    def _read(self, target: memoryview) -> None: ...

    @abstractmethod
    def _write(self, data: memoryview) -> None: ...


class _Placed(Resident):
    def __init__(self, contents: Array, backend: str, link: Link) -> None:
        self._backend = backend
        self._link = link
        shape, dtype = contents.shape, from_numpy(contents.dtype)
        self._view = TensorView(self._place(contents), dtype, shape, contiguous_strides(shape), link.device, True)
        self._glance = self._view.address, (backend, link.device.index, dtype, shape)

    @abstractmethod
    def _place(self, contents: Array) -> int:
        """Makes its memory, and gives the address."""


class _Hosted(_Placed):
    def _place(self, contents: Array) -> int:
        self._memory = contents.copy()
        return self._memory.ctypes.data

    def _read(self, target: memoryview) -> None:
        self._link.synchronize()
        target[:] = _bytes_of(self._memory)

    def _write(self, data: memoryview) -> None:
        _bytes_of(self._memory)[:] = data


class _Queued(_Placed):
    def _place(self, contents: Array) -> int:
        assert self._link.queue
        self._queue = self._link.queue
        if reason := self._queue.why_too_large(contents.size, contents.itemsize):
            raise LaunchError(f"`array` {reason}")
        self._buffer = self._queue.upload(_bytes_of(contents))
        return self._buffer.address

    def _read(self, target: memoryview) -> None:
        self._queue.download([(self._buffer, target)])

    def _write(self, data: memoryview) -> None:
        self._buffer.write(data)


class _Streamed(_Placed):
    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        if self._link.device.kind != "cuda":
            raise AttributeError("__cuda_array_interface__")
        data = self._view.address if all(self.shape) else 0, False
        return {"version": 3, "shape": self.shape, "typestr": self.dtype.str, "data": data, "stream": LEGACY_STREAM}

    def _place(self, contents: Array) -> int:
        assert self._link.streams
        # A device cannot allocate nothing.
        self._buffer = self._link.streams.upload(contents.tobytes() or b"\0")
        return self._buffer.address

    def _read(self, target: memoryview) -> None:
        self._link.synchronize()
        target[:] = self._buffer.read()[: len(target)]

    def _write(self, data: memoryview) -> None:
        # The contract had no such method at first.
        if not hasattr(self._buffer, "write"):
            raise PluginError(f"copy_from: the buffers of the backend `{self._backend}` have no `write`")
        # A launch on any stream may still be using it.
        try:
            self._link.synchronize()
        finally:
            self._buffer.write(bytes(data))


class _Unpickled(Resident):
    """It stays on the host until a kernel needs it, since a process that has no device may be only passing it on."""

    def __init__(self, contents: Array, backend: str) -> None:
        self._backend = backend
        self._lock = threading.RLock()
        self._held: Array | Resident = contents

    def _placed(self) -> Resident:
        with self._lock:
            if not isinstance(self._held, Resident):
                self._held = to_device(self._held, self._backend)
                self._view, self._glance = self._held._view, self._held._glance
            return self._held

    def __getattr__(self, name: str) -> Any:
        if name not in ("_view", "_glance", "__cuda_array_interface__"):
            raise AttributeError(name)
        return getattr(self._placed(), name)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._held.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._held.dtype

    def _read(self, target: memoryview) -> None:
        if isinstance(held := self._held, Resident):
            held._read(target)
        else:
            target[:] = _bytes_of(held)

    def _write(self, data: memoryview) -> None:
        self._placed()._write(data)


class _ResidentAdapter(Adapter):
    def glance(self, tensor: Resident) -> tuple[int, Hashable]:
        return tensor._glance

    def borrow(self, tensor: Resident) -> Borrowed:
        return Borrowed(tensor._view, tensor, backend=tensor.backend)

    def dtype(self, tensor: Resident) -> DType:
        return tensor._view.dtype


adapters.update(dict.fromkeys((_Hosted, _Queued, _Streamed, _Unpickled), _ResidentAdapter()))


def _contents(array: object) -> Array:
    """Contiguous, and the caller's own memory if that is."""
    if isinstance(array, Resident):
        return array.numpy()
    (tensor,) = adopt(["array"], [array], None, lambda _: None)
    borrowed = borrow("array", tensor)
    view, dtype = borrowed.view, to_numpy(borrowed.view.dtype)
    if view.device != HOST:
        raise LaunchError(f"`array` is on device {view.device}, but must be on {HOST}")
    if not all(view.shape):
        return np.empty(view.shape, dtype)
    if not view.address:
        raise LaunchError("`array` has no memory behind it")
    elements = np.broadcast_to(Packing.of(view).on_host(view.address), view.shape).view(dtype)
    # What came through an exchange protocol may last no longer than `borrowed`.
    return np.array(elements, order="C", copy=None if tensor is array else True)


def _bytes_of(contents: Array) -> memoryview:
    return contents.reshape(-1).view(np.uint8).data
