"""Private arrays, held in registers as a tile with a leading dimension of slots."""

from collections.abc import Sequence

from lanewise.backends.triton.demands import slots_of
from lanewise.backends.triton.spelling import bits_dtype, type_name
from lanewise.backends.triton.writer import Tile, Writer, constant
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.lift.form import THREADS


class PrivateArray:
    """It holds its elements' bits, so that a sum over the slots can pick one out unchanged."""

    def __init__(self, writer: Writer, array: ir.Array) -> None:
        self._writer = writer
        self._dtype = array.dtype
        self._bits = DType.INT32 if array.dtype is DType.BOOL else bits_dtype(array.dtype.computed)
        self._axes = writer.tiling.tiled(THREADS)
        self.shape = array.fixed_shape
        self._slots = slots_of(array)
        zeros = f"tl.zeros({[self._slots, *writer.shape(self._axes)]}, {type_name(self._bits)})"
        self._name = writer.variable(array.name, Tile(zeros, self._bits)).text

    def load(self, index: Sequence[Tile], mask: Tile | None) -> Tile:
        bits = Tile(f"tl.sum(tl.where({self._chosen(index, mask)}, {self._name}, 0), 0)", self._bits, self._axes)
        if self._dtype is DType.BOOL:
            return self._writer.cast(bits, DType.BOOL)
        return bits.to(self._dtype.computed, bitcast=True).to(self._dtype)

    def store(self, index: Sequence[Tile], value: Tile, mask: Tile | None) -> None:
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
