"""What the runtime needs to know about a library's tensors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache
from typing import Any

from msgspec import Struct

from lanewise.core.dtypes import DType
from lanewise.core.launch.views import TensorView


class Unusable(Exception):
    """Why an object cannot be a tensor argument. The text follows the parameter's name."""


class Borrowed(Struct, frozen=True):
    """A tensor's memory, which stays valid while `owner` lives.

    `why_read_only` explains a view that is not writable. `stream` is where the producer does its work, if it says.
    A resident tensor serves only its `backend`.
    """

    view: TensorView
    owner: object
    why_read_only: str = "it is read-only"
    stream: int | None = None
    backend: str | None = None


class Guard(Struct, frozen=True):
    """`matches` takes a launch's tensors, and says whether they differ from some earlier ones only in `address`.

    `on_writes` is the adapter's `on_write`, for a tuple of tensors. The `premises` must hold too. Each is an expression
    in which `{}` stands for its value: a shortcut tests those itself, since a call would take ten times as long.
    """

    matches: Callable[..., bool]
    address: Callable[[Any], int]
    on_writes: Callable[[tuple[Any, ...]], None]
    premises: Mapping[str, object]


class Adapter(ABC):
    """Reads one library's tensors directly, which is many times cheaper than an exchange protocol."""

    on_write: Callable[[Any], None] | None = None
    """Tells the library that a launch changes a tensor."""

    @abstractmethod
    def glance(self, tensor: Any) -> tuple[int, Hashable]:
        """The address, and a cheap value that changes whenever anything else about `borrow` would."""

    @abstractmethod
    def borrow(self, tensor: Any) -> Borrowed: ...

    @abstractmethod
    def dtype(self, tensor: Any) -> DType: ...

    def guard(self, tensors: Sequence[Any], written: Sequence[Any]) -> Guard | None:
        """For distinct tensors that passed every check, if the library can compare them faster than `glance` can."""
        return None

    def current_stream(self, tensor: Any) -> Callable[[], int] | None:
        """Reads the library's current stream on this tensor's device.

        Only for a library whose allocator reuses memory in stream order, so that a tensor may be dropped while work
        on it is still queued there.
        """
        return None

    def stream(self, tensor: Any) -> int | None:
        read = self.current_stream(tensor)
        return read() if read else None


class BorrowedAdapter(Adapter):
    """Lets what came through an exchange protocol take the same path as any other tensor."""

    def glance(self, tensor: Borrowed) -> tuple[int, Hashable]:
        view = tensor.view
        return view.address, (view.dtype, view.shape, view.strides, view.device, view.writable)

    def borrow(self, tensor: Borrowed) -> Borrowed:
        return tensor

    def dtype(self, tensor: Borrowed) -> DType:
        return tensor.view.dtype

    def stream(self, tensor: Borrowed) -> int | None:
        return tensor.stream


@cache
def dtype_named(name: str) -> DType:
    try:
        return DType(name)
    except ValueError:
        raise Unusable(f"has dtype {name}, which no kernel can use") from None


def contiguous_strides(shape: Sequence[int]) -> tuple[int, ...]:
    strides, stride = [], 1
    for extent in reversed(shape):
        strides.append(stride)
        stride *= max(extent, 1)
    return tuple(reversed(strides))


def element_strides(byte_strides: Sequence[int], shape: Sequence[int], dtype: DType) -> tuple[int, ...]:
    size = dtype.itemsize
    if all(shape) and any(stride % size for stride, extent in zip(byte_strides, shape, strict=True) if extent > 1):
        raise Unusable(f"has strides of {tuple(byte_strides)} bytes, which are not whole {dtype} elements; pass a copy")
    return tuple(stride // size for stride in byte_strides)
