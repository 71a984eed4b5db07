"""Private arrays of a tile of threads, held in registers."""

import math
from collections.abc import Callable, Sequence
from itertools import product

from lanewise.backends.triton.spelling import bits_dtype, type_name
from lanewise.backends.triton.writer import Tile, Writer, constant
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.lift.form import THREADS
from lanewise.core.sizes import power_of_two_above


def slots_of(array: ir.Array) -> int:
    return power_of_two_above(math.prod(array.fixed_shape))


class Variables:
    """An array whose indices are constants, which `element_of` gives. Out of bounds, a mask never holds."""

    def __init__(self, writer: Writer, array: ir.Array, element_of: Callable[[ir.Access], tuple[int, ...]]) -> None:
        self._writer = writer
        self._element_of = element_of
        self._zero = writer.broadcast(constant(array.dtype, 0), writer.tiling.tiled(THREADS))
        elements = product(*map(range, array.fixed_shape))
        self._elements = {
            index: writer.variable("_".join(map(str, (array.name, *index))), self._zero) for index in elements
        }

    def load(self, access: ir.Access, index: Sequence[Tile], mask: Tile | None) -> Tile:
        return self._elements.get(self._element_of(access), self._zero)

    def store(self, access: ir.Access, index: Sequence[Tile], value: Tile, mask: Tile | None) -> None:
        if element := self._elements.get(self._element_of(access)):
            self._writer.assign([(element, self._writer.where(mask, value, element))])


class Slots:
    """A tile with a leading dimension. It holds the elements' bits, so that a sum can pick one out unchanged."""

    def __init__(self, writer: Writer, array: ir.Array) -> None:
        self._writer = writer
        self._dtype = array.dtype
        self._bits = DType.INT32 if array.dtype is DType.BOOL else bits_dtype(array.dtype.computed)
        self._axes = writer.tiling.tiled(THREADS)
        self.shape = array.fixed_shape
        self._slots = slots_of(array)
        zeros = f"tl.zeros({[self._slots, *writer.shape(self._axes)]}, {type_name(self._bits)})"
        self._name = writer.variable(array.name, Tile(zeros, self._bits)).text

    def load(self, access: ir.Access, index: Sequence[Tile], mask: Tile | None) -> Tile:
        bits = Tile(f"tl.sum(tl.where({self._chosen(index, mask)}, {self._name}, 0), 0)", self._bits, self._axes)
        if self._dtype is DType.BOOL:
            return self._writer.cast(bits, DType.BOOL)
        return bits.to(self._dtype.computed, bitcast=True).to(self._dtype)

    def store(self, access: ir.Access, index: Sequence[Tile], value: Tile, mask: Tile | None) -> None:
        bits = value.to(self._dtype.computed).to(self._bits, bitcast=self._dtype is not DType.BOOL)
        self._writer.line(
            f"{self._name} = tl.where({self._chosen(index, mask)}, {self._under_slots(bits)}, {self._name})"
        )

    def _chosen(self, index: Sequence[Tile], mask: Tile | None) -> str:
        writer, slot = self._writer, index[0].to(DType.INT32)
        for extent, position in zip(self.shape[1:], index[1:], strict=True):
            slot = writer.apply("add", writer.apply("mul", slot, extent), position.to(DType.INT32))
        slots = f"tl.arange(0, {self._slots})" + (f"[:{', None' * len(self._axes)}]" if self._axes else "")
        return f"{slots} == {self._under_slots(writer.where(mask, slot, constant(DType.INT32, -1)))}"

    def _under_slots(self, tile: Tile) -> str:
        return tile.literal or tile.spread((-1, *self._axes)).atom
