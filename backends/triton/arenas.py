"""Arrays of a fixed shape in the GPU's shared memory, or in a hardware thread's local memory."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from lanewise.backends.triton import assembly, direct
from lanewise.backends.triton.assembly import Space
from lanewise.backends.triton.writer import Tile, Writer
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.sizes import rounded_up


class Arena:
    """The assembler keeps local memory in registers if every index turns out to be a constant."""

    def __init__(self, writer: Writer, space: Space, arrays: Sequence[ir.Array]) -> None:
        self._writer = writer
        self._space = space
        self.arrays = {array.name: array for array in arrays}
        self._starts: dict[str, Tile] = {}
        if not arrays:
            return
        size = rounded_up(sum(array.allocated_bytes for array in arrays), assembly.ALIGNMENT[space])
        arena, offset = writer.variable("arena", Tile(f'{space}_arena("{size}")', DType.INT32)), 0
        for array in arrays:
            self._starts[array.name] = writer.variable(f"{array.name}_start", writer.apply("add", arena, offset))
            offset += array.allocated_bytes

    def load(self, name: str, index: Sequence[Tile], mask: Tile | None) -> Tile:
        return direct.load(self._writer, self._space, self.address(name, index), mask, self.arrays[name].dtype)

    def store(self, name: str, index: Sequence[Tile], value: Tile, mask: Tile | None) -> None:
        direct.store(self._writer, self._space, self.address(name, index), mask, value)

    def address(self, name: str, index: Sequence[Tile]) -> Tile:
        writer, array = self._writer, self.arrays[name]
        address, stride = self._starts[name], array.dtype.itemsize * math.prod(array.fixed_shape)
        for extent, position in zip(array.fixed_shape, index, strict=True):
            stride //= extent
            # Triton finds no run of consecutive elements in an address that counts bytes.
            position = replace(position.to(DType.INT32), counts=False)
            address = writer.apply("add", address, writer.apply("mul", position, stride))
        return address
