"""The memory of one launch."""

import tempfile

import numpy as np
from msgspec.structs import replace
from numpy.lib.array_utils import byte_bounds

from lanewise.core.launch.views import ALIGNMENT, TensorView
from lanewise.runtime.tensors.numpy_arrays import NumPyAdapter
from lanewise.testing.conformance.trials import Array, LastRow, Launch, NotRun

_MARGIN = 1024
"""The bytes on each side of a tensor. An index that is a little out of bounds lands there, and does no harm."""

_UNTOUCHED = 0xA5


class Arena:
    """One allocation for all the tensors of a launch. Each keeps its strides and its alignment."""

    def __init__(self, launch: Launch) -> None:
        self.last_rows = {name: value for name, value in launch.arguments.items() if isinstance(value, LastRow)}
        self.tensors = {name: value for name, value in launch.arguments.items() if isinstance(value, np.ndarray)}
        self.tensors |= {name: last.row for name, last in self.last_rows.items()}
        self._offsets: dict[int, int] = {}  # by identity, so that an array given twice is one tensor
        size = _MARGIN
        for array in {id(array): array for array in self.tensors.values()}.values():
            low, high = byte_bounds(array)
            size += (_misalignment(array) - (first := array.ctypes.data - low) - size) % ALIGNMENT
            self._offsets[id(array)] = size + first
            size += high - low + _MARGIN
        # There is room for the other rows, and for wherever an offset lands once it is cut to 32 bits.
        reaches = (max(last.rows * abs(last.stride), 1 << 32) * last.row.itemsize for last in self.last_rows.values())
        spare = _allocated(size + ALIGNMENT, max(reaches, default=0))
        self.memory = spare[-spare.ctypes.data % ALIGNMENT :][:size]
        self.memory.fill(_UNTOUCHED)
        for name, array in self.tensors.items():
            self.contents(name, self.memory)[...] = array

    def contents(self, name: str, memory: Array) -> Array:
        """A tensor's elements, in this memory or a copy of it."""
        array = self.tensors[name]
        return np.ndarray(array.shape, array.dtype, memory, self._offsets[id(array)], array.strides)

    def view(self, name: str, start: int) -> TensorView:
        """A tensor as a kernel is to see it, where the memory or a copy of it starts at this address."""
        array = self.tensors[name]
        view = replace(NumPyAdapter().borrow(array).view, address=start + self._offsets[id(array)])
        if last := self.last_rows.get(name):
            address = view.address - (last.rows - 1) * last.stride * array.itemsize
            return replace(view, address=address, shape=(last.rows, *view.shape), strides=(last.stride, *view.strides))
        return view

    def nearest(self, offset: int) -> str:
        """Names a place by the tensor that it is in or beside."""

        def distance(name: str) -> int:
            low, high = (bound - self.memory.ctypes.data for bound in byte_bounds(self.contents(name, self.memory)))
            return max(low - offset, offset - high, 0)

        name = min(self.tensors, key=distance)
        array = self.tensors[name]
        return f"{(offset - self._offsets[id(array)]) // array.itemsize} elements from the first of `{name}`"


def _misalignment(array: Array) -> int:
    """A view is placed as if the array that it was cut from were aligned."""
    return (array.ctypes.data - array.base.ctypes.data) % ALIGNMENT if isinstance(array.base, np.ndarray) else 0


def _allocated(size: int, room: int) -> Array:
    """With `room` bytes on each side. Those are a hole in a file, which takes neither memory nor disk."""
    if not room:
        return np.empty(size, np.uint8)
    try:
        with tempfile.TemporaryFile() as file:
            return np.asarray(np.memmap(file, np.uint8, "w+", shape=size + 2 * room)[room:-room])
    except OSError as error:
        raise NotRun(f"a sparse file of {2 * room >> 30} GiB cannot be mapped: {error.strerror}") from error
