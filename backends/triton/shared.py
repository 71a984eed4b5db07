"""Shared arrays, which lie in an arena of the GPU's real shared memory."""

import math
from collections.abc import Sequence
from dataclasses import replace

from lanewise.backends.triton import assembly
from lanewise.backends.triton.barriers import Barriers
from lanewise.backends.triton.frame import Lanes
from lanewise.backends.triton.spelling import bits_dtype
from lanewise.backends.triton.writer import Dimensions, Tile, Writer, constant
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.launch.specialisation import rounded_up

_EVERY_LANE = constant(DType.BOOL, True)


class SharedMemory:
    """`queue_bytes` is what the atomics printed so far need, at the end of the launch's dynamic shared memory."""

    def __init__(self, writer: Writer, lanes: Lanes, barriers: Barriers, arrays: Sequence[ir.Array]) -> None:
        self._writer = writer
        self._lanes = lanes
        self._barriers = barriers
        self.arrays = {array.name: array for array in arrays}
        self.queue_bytes = 0
        self._starts: dict[str, Tile] = {}
        if not arrays:
            return
        self._size = rounded_up(sum(array.allocated_bytes for array in arrays), assembly.ARENA_ALIGNMENT)
        self._arena = writer.variable("arena", Tile(f'shared_arena("{self._size}")', DType.INT32))
        offset = 0
        for array in arrays:
            self._starts[array.name] = writer.variable(array.name, writer.apply("add", self._arena, offset))
            offset += array.allocated_bytes

    def load(self, name: str, index: Sequence[Tile], mask: Tile | None) -> Tile:
        return self._read(self._address(name, index), mask, self.arrays[name].dtype)

    def store(self, name: str, index: Sequence[Tile], value: Tile, mask: Tile | None) -> None:
        self._write(self._address(name, index), mask, value)

    def atomic(
        self,
        atomic: ir.Atomic,
        index: Sequence[Tile],
        operands: Sequence[Tile],
        mask: Tile | None,
        axes: Dimensions,
        name: str | None,
    ) -> Tile | None:
        """Acts once for each lane of these axes, and gives what each found if there is a `name` for that.

        Triton may keep copies of a lane in several hardware threads, and each would run its assembly. So the lanes
        write what they want done to a queue, and the hardware threads share that out among themselves.
        """
        writer, dtype = self._writer, atomic.result.dtype
        count, threads = math.prod(writer.shape(axes)), ir.WARP * writer.tiling.warps
        # A queue is a column of values for each operand, and then one of addresses.
        column = rounded_up(count * dtype.itemsize, ir.SHARED_ALIGNMENT)
        size = rounded_up(len(operands) * column + count * DType.INT32.itemsize, ir.SHARED_ALIGNMENT)
        self.queue_bytes = max(self.queue_bytes, size)
        start = f"{self._arena.text} + dynamic_shared_bytes() + {self._size - size}"
        queue = writer.named("queue", Tile(start, DType.INT32, compound=True))

        def entry(place: int, slot: Tile) -> Tile:
            width = (dtype if place < len(operands) else DType.INT32).itemsize
            return writer.apply("add", writer.apply("add", queue, place * column), writer.apply("mul", slot, width))

        own = self._lanes.numbers(axes)
        for place, value in enumerate([*operands, writer.where(mask, self._address(atomic.array, index), -1)]):
            if value.axes or place == len(operands):
                self._write(entry(place, own), None, value)
        self._barriers.fence()
        turn = writer.names.claim("turn")
        with writer.block(f"for {turn} in tl.static_range({max(count // threads, 1)})"):
            slot = writer.variable("slot", Tile(f"hardware_thread() + {turn} * {threads}", DType.INT32))
            is_slot = writer.apply("lt", slot, count) if count < threads else None
            target = writer.variable("target", self._read(entry(len(operands), slot), is_slot, DType.INT32))
            wanted = writer.all_of([is_slot, writer.apply("ge", target, 0)])
            values = [
                _to_bits(self._read(entry(place, slot), wanted, dtype) if value.axes else value)
                for place, value in enumerate(operands)
            ]
            old = self._call(assembly.atomic_name(atomic.op, dtype), dtype, target, wanted, *values)
            old = writer.variable("old", old)
            if name:
                self._write(entry(0, slot), wanted, _from_bits(old, dtype))
        self._barriers.fence()
        if not name:
            return None
        found = writer.variable(name, self._read(entry(0, own), None, dtype))
        self._barriers.fence()
        return found

    def _address(self, name: str, index: Sequence[Tile]) -> Tile:
        writer, array = self._writer, self.arrays[name]
        address, stride = self._starts[name], array.dtype.itemsize * math.prod(array.fixed_shape)
        for extent, position in zip(array.fixed_shape, index, strict=True):
            stride //= extent
            # Triton draws no conclusions from an address that it only hands to assembly.
            position = replace(position.to(DType.INT32), counts=False)
            address = writer.apply("add", address, writer.apply("mul", position, stride))
        return address

    def _read(self, address: Tile, mask: Tile | None, dtype: DType) -> Tile:
        return _from_bits(self._call(assembly.load_name(dtype.bits), dtype, address, mask), dtype)

    def _write(self, address: Tile, mask: Tile | None, value: Tile) -> None:
        name = assembly.store_name(value.dtype.bits)
        self._writer.line(self._call(name, value.dtype, address, mask, _to_bits(value)).text)

    def _call(self, function: str, dtype: DType, address: Tile, mask: Tile | None, *values: Tile) -> Tile:
        operands = (address, mask or _EVERY_LANE, *values)
        axes = self._writer.axes(*operands)
        texts = (self._writer.broadcast(operand, axes).text for operand in operands)
        return Tile(f"{function}({', '.join(texts)})", _register(dtype), axes)


def _register(dtype: DType) -> DType:
    return DType.INT64 if dtype.bits == 64 else DType.INT32


def _to_bits(value: Tile) -> Tile:
    return value.to(bits_dtype(value.dtype), bitcast=value.dtype is not DType.BOOL).to(_register(value.dtype))


def _from_bits(bits: Tile, dtype: DType) -> Tile:
    if dtype is DType.BOOL:
        return Tile(f"{bits.text} != 0", dtype, bits.axes, compound=True)
    return bits.to(bits_dtype(dtype)).to(dtype, bitcast=True)
