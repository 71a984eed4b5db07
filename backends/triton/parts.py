"""Prints a program whose long sweeps are shared out among several programs.

The kernel is launched once for each such sweep, and once more for what follows the last. A part leaves its totals in
scratch memory, and later phases combine those in a fixed order, so the result is the same on every run.
"""

import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import reduce

from lanewise.backends.triton.effects import EffectPrinter
from lanewise.backends.triton.signature import Signature
from lanewise.backends.triton.spelling import type_name
from lanewise.backends.triton.sweeps import SweepPrinter
from lanewise.backends.triton.tiling import PARTS
from lanewise.backends.triton.totals import State, Total
from lanewise.backends.triton.writer import Tile, Writer
from lanewise.core.dtypes import DType
from lanewise.core.launch.specialisation import ROUND
from lanewise.core.lift import form
from lanewise.core.lift.form import Body, Program, Sweep
from lanewise.core.lift.sharing import places_along
from lanewise.core.sizes import rounded_up

_Slot = tuple[int, Tile]  # where a tile lies in a program's scratch, and a tile like it


def phases_of(program: Program, axis: int | None) -> int:
    places = places_along(program, axis)
    return len(places) + any(form.effects(program.body[places[-1] + 1 :])) if places else 1


class PartsPrinter:
    """`scratch_bytes` is what each program needs for what has been printed."""

    def __init__(
        self,
        writer: Writer,
        signature: Signature,
        effects: EffectPrinter,
        sweeps: SweepPrinter,
        print_body: Callable[[Body], None],
    ) -> None:
        self._writer = writer
        self._signature = signature
        self._effects = effects
        self._sweeps = sweeps
        self._print_body = print_body
        self.scratch_bytes = 0

    def print(self, program: Program) -> None:
        writer, body, tiling, start = self._writer, program.body, self._writer.tiling, 0
        places, phase = places_along(program, tiling.shared_out), self._signature.phase()
        part = writer.variable("part", Tile(f"tl.program_id(0) % {tiling.parts}", DType.INT32))
        leads = writer.apply("eq", part, 0)
        has_work = writer.apply("or", leads, writer.apply("lt", phase, len(places)))
        with ExitStack() as later:
            later.enter_context(writer.block(f"if {has_work.text}"))
            for number, place in enumerate(places):
                sweep, is_now = body[place], writer.apply("eq", phase, number)
                assert isinstance(sweep, Sweep)
                with self._effects.writing_only_if(writer.apply("and", is_now, leads)):
                    self._print_body(body[start:place])
                with self._effects.barriers.around(sweep), writer.block(f"if {is_now.text}"):
                    saved = [list(map(self._saved, state)) for state in self._sweeps.run(sweep, part)]
                later.enter_context(writer.block("else"))
                totals, start = self._sweeps.totals(sweep), place + 1
                self._sweeps.define(totals, list(map(self._combined, totals, saved)))
            self._print_body(body[start:])

    def _saved(self, tile: Tile) -> _Slot:
        slot = self.scratch_bytes, tile
        self.scratch_bytes += rounded_up(math.prod(self._writer.shape(tile.axes)) * tile.dtype.itemsize, ROUND)
        stored = tile.to(DType.UINT8) if tile.dtype is DType.BOOL else tile
        self._writer.line(f"tl.store({self._pointer(slot, Tile('tl.program_id(0)', DType.INT32)).text}, {stored.text})")
        return slot

    def _combined(self, total: Total, slots: list[_Slot]) -> State:
        writer, parts, size = self._writer, self._writer.tiling.parts, self._writer.tiling.sizes[PARTS]
        lanes = Tile(f"tl.arange(0, {size})", DType.INT32, (PARTS,)) if size > 1 else None

        def loaded(offset: str) -> State:
            programs = Tile(f"(tl.program_id(0) // {parts} * {parts} + {offset})", DType.INT32)
            pointers = [self._pointer(slot, writer.apply("add", programs, lanes or 0)) for slot in slots]
            tiles = (pointer.rewritten(f"tl.load({pointer.text})") for pointer in pointers)
            return [
                writer.variable("partial", writer.cast(x, like.dtype))
                for x, (_, like) in zip(tiles, slots, strict=True)
            ]

        state = loaded("0")
        if size < parts:
            offset = writer.names.claim("earlier")
            with writer.block(f"for {offset} in tl.range({size}, {parts}, {size}, loop_unroll_factor=4)"):
                writer.assign(list(zip(state, total.merged(state, loaded(offset)), strict=True)))
        return total.folded(state, PARTS)

    def _pointer(self, slot: _Slot, program: Tile) -> Tile:
        """The result has the dtype of what it points to. The tiles of all programs lie together, in order."""
        writer, (start, tile) = self._writer, slot
        dtype = DType.UINT8 if tile.dtype is DType.BOOL else tile.dtype
        places = (Tile(f"tl.arange(0, {writer.tiling.sizes[axis]})", DType.INT32, (axis,)) for axis in tile.axes)
        offset = reduce(
            lambda outer, place: writer.apply("add", writer.apply("mul", outer, *writer.shape(place.axes)), place),
            places,
            program,
        )
        first = f"{self._signature.scratch().text} + {start} * tl.num_programs(0).to(tl.int64)"
        base = f"({first}).to(tl.pointer_type({type_name(dtype)}))"
        return Tile(f"{base} + {offset.atom}", dtype, offset.axes, compound=True)
