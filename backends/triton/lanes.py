"""Which lanes of the grid, and of the open sweeps, a program has."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from lanewise.backends.triton.signature import Signature
from lanewise.backends.triton.writer import Dimensions, Tile, Writer, constant
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.launch.specialisation import Assumptions
from lanewise.core.lift import form
from lanewise.core.lift.form import BLOCKS, THREADS, Program

# Programs of a product go down this many rows of tiles before moving across, so that factors stay in the L2 cache.
_BAND = 8


def tiles_in(count: Tile, unit: int) -> Tile:
    """By a power of two. Unlike `tl.cdiv`, this cannot overflow."""
    shift = unit.bit_length() - 1
    return Tile(f"(({count.atom} - 1) >> {shift}) + 1", count.dtype, compound=True) if shift else count


class Lanes:
    """The coordinates along each open axis, and the mask that cuts off a ragged tile's end."""

    def __init__(self, writer: Writer, signature: Signature, program: Program, assumptions: Assumptions) -> None:
        self._writer = writer
        self._signature = signature
        self._assumptions = assumptions
        self._kernel = program.kernel
        self.coordinates = dict.fromkeys(program.grid, constant(DType.INT32, 0))
        self.edges: dict[int, Tile | None] = {}
        self._names = {
            form.axis_of(step): program.names.get(step.result.id)
            for step in form.walk(program.body)
            if isinstance(step, ir.Position)
        }

    @contextmanager
    def of_program(self) -> Iterator[None]:
        """Opens the grid's axes, for each tile that the program takes."""
        writer, tiling, kernel = self._writer, self._writer.tiling, self._kernel
        spread = BLOCKS if kernel.cooperative else THREADS  # over the programs
        axes = [x for x in reversed(tiling.order) if x in spread and self._assumptions.axes[x].at_most != 1]
        sizes = list(map(self._grid_length, axes))
        with self._turns(axes, sizes) as number:
            for axis, size, tile in zip(axes, sizes, self._tiles_of_program(number, axes, sizes), strict=True):
                self.open(axis, self._name(axis), tile, size)
            for axis, threads in enumerate(form.thread_lengths(kernel)):
                if threads > 1:
                    self.open(axis, self._name(axis), None, constant(DType.INT32, threads))
            if tiling.threads is None:
                yield
            else:
                with writer.block(f"if {self._seat_threads(tiling.threads, axes, sizes).text}"):
                    yield

    def _name(self, axis: int) -> str:
        return self._names.get(axis) or f"id{axis}"

    def _grid_length(self, axis: int) -> Tile:
        if axis in THREADS:
            return self._signature.grid_size(axis)
        size = self._signature.grid_size(axis - ir.GRID_AXES)
        return Tile(f"{size.text} // {self._kernel.team[axis - ir.GRID_AXES]}", DType.INT32, compound=True)

    @contextmanager
    def _turns(self, axes: list[int], sizes: list[Tile]) -> Iterator[str]:
        """Gives the number of each tile that is this program's."""
        writer, tiling = self._writer, self._writer.tiling
        if tiling.most_programs and axes:
            # Counting turns, not tiles, keeps the last step from overflowing.
            tiles = " * ".join(self.tile_count(size, axis).atom for axis, size in zip(axes, sizes, strict=True))
            turn = writer.names.claim("turn")
            with writer.block(f"for {turn} in range(({tiles} - 1 - tl.program_id(0)) // tl.num_programs(0) + 1)"):
                yield f"({turn} * tl.num_programs(0) + tl.program_id(0))"
        else:
            yield f"(tl.program_id(0) // {tiling.parts})" if tiling.parts > 1 else "tl.program_id(0)"

    def _seat_threads(self, threads: Mapping[int, int], axes: list[int], sizes: list[Tile]) -> Tile:
        """Turns the coordinates of a program into those of each hardware thread, and gives whether it has a lane."""
        writer, below = self._writer, 1
        thread, inside = writer.variable("thread", Tile("hardware_thread()", DType.INT32)), []
        for axis, size in zip(axes, sizes, strict=True):
            span = threads.get(axis, 1)
            text = f"{self.coordinates[axis].atom} * {span} + ({thread.text} // {below} & {span - 1})"
            self.coordinates[axis] = writer.variable(self._name(axis), Tile(text, DType.INT32))
            inside.append(writer.apply("lt", self.coordinates[axis], size))
            below *= span
        seated = writer.all_of([writer.apply("lt", thread, below), *inside])
        assert seated
        return seated

    def open(self, axis: int, name: str, tile: Tile | None, length: Tile, *, may_be_empty: bool = False) -> Tile:
        """Enters one tile of an axis. `tile` counts from 0, and is None when there is only one."""
        writer, size = self._writer, self._writer.tiling.sizes[axis]
        offsets = Tile(f"tl.arange(0, {size})", DType.INT32, (axis,), counts=True).to(length.dtype)
        if size > 1:
            tile = writer.apply("add", writer.apply("mul", tile, size), offsets) if tile else offsets
        assert tile
        coordinate = self.coordinates[axis] = writer.named(name, tile)
        multiple = self._assumptions.axes[axis].multiple_of
        whole = size == 1 or ((multiple >= size or length.literal == str(size)) and not may_be_empty)
        self.edges[axis] = None if whole else writer.named(f"{name}_inside", writer.apply("lt", coordinate, length))
        return coordinate

    def close(self, axis: int) -> None:
        self.coordinates.pop(axis, None)  # an unrolled loop with no iterations never opened it
        self.edges.pop(axis, None)

    @property
    def open_axes(self) -> Dimensions:
        return self._writer.tiling.tiled(self.coordinates)

    def mask(self, terms: Iterable[Tile | None], axes: Iterable[int] = ()) -> Tile | None:
        """Where the terms hold, short of the ends of their axes and of these others."""
        terms = list(terms)
        return self._writer.all_of([*terms, *map(self.edges.get, self._writer.axes(*terms, also=axes))])

    def numbers(self, axes: Dimensions) -> Tile:
        """Counts the lanes of some of a block's axes from 0, in the order of their threads."""
        shape = self._writer.shape(axes)
        if not axes:
            return constant(DType.INT32, 0)
        count = f"tl.arange(0, {math.prod(shape)})"
        text = f"tl.reshape({count}, {shape})" if len(axes) > 1 else count
        return self._writer.named("number", Tile(text, DType.INT32, axes, counts=True))

    def thread(self, chosen: Mapping[int, Tile]) -> list[Tile]:
        """The global ids of the lanes, or of those that have the chosen coordinates."""
        at, team, apply = {**self.coordinates, **chosen}, self._kernel.team, self._writer.apply
        ids = [at[axis] for axis in sorted(THREADS)]
        if not self._kernel.cooperative:
            return ids
        if form.thread_lengths(self._kernel) != team:
            ids = [apply("trunc_mod", apply("trunc_div", at[0], math.prod(team[:a])), team[a]) for a in sorted(THREADS)]
        return [
            apply("add", apply("mul", at[a], size), x) for a, size, x in zip(sorted(BLOCKS), team, ids, strict=True)
        ]

    def tile_count(self, length: Tile, axis: int) -> Tile:
        return tiles_in(length, self._writer.tiling.span(axis))

    def _tiles_of_program(self, number: str, axes: list[int], sizes: list[Tile]) -> list[Tile]:
        """Programs are numbered along one line, since a GPU limits its other two axes to 65,535."""
        writer = self._writer

        def value(name: str, text: str) -> Tile:
            return writer.variable(name, Tile(text, DType.INT32))

        if len(axes) < 2:
            return [Tile(number, DType.INT32)] * len(axes)
        counts = [
            writer.named(f"tiles{axis}", self.tile_count(size, axis)).text
            for axis, size in zip(axes, sizes, strict=True)
        ]
        plane = value("program", number).text
        outermost = []
        if len(axes) == 3:
            outermost = [f"{plane} // ({counts[0]} * {counts[1]})"]
            plane = value("in_plane", f"{plane} % ({counts[0]} * {counts[1]})").text
        inner = [f"{plane} % {counts[0]}", f"{plane} // {counts[0]}"]
        if writer.tiling.dots:
            top = value("band_top", f"{plane} // {counts[0]} // {_BAND} * {_BAND}").text
            height = value("band_height", f"tl.minimum({counts[1]} - {top}, {_BAND})").text
            place = value("in_band", f"{plane} - {top} * {counts[0]}").text
            inner = [f"{place} // {height}", f"{top} + {place} % {height}"]
        return [Tile(text, DType.INT32, compound=True) for text in inner + outermost]
