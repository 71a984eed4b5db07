"""Tensors as a backend sees them, with no trace of the library that made them."""

from msgspec import Struct

from lanewise.core.dtypes import DType

Grid = tuple[int, int, int]

ALIGNMENT = 16
"""The bytes in the widest access that a GPU thread makes."""


class Device(Struct, frozen=True):
    """`kind` is DLPack's name for the memory, in lower case."""

    kind: str
    index: int = 0

    def __str__(self) -> str:
        return self.kind if self == HOST else f"{self.kind}:{self.index}"


HOST = Device("cpu")


class TensorView(Struct, frozen=True):
    """`address` is that of the first element. Strides count elements, and may be zero or negative."""

    address: int
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    device: Device
    writable: bool


class Layout(Struct, frozen=True):
    """What stays the same about a tensor from one launch to the next. `aligned` is to `ALIGNMENT` bytes."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    aligned: bool


class Geometry(Struct, frozen=True):
    """A checked launch without its addresses and scalars. The grid is not empty, and is whole blocks.

    `layouts` follows the kernel's tensors. `aliased` says that a written tensor was passed twice.
    """

    layouts: tuple[Layout, ...]
    grid: Grid
    aliased: bool = False
