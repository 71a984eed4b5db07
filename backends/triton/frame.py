"""What surrounds a kernel's body: its arguments, and which lanes of the grid and of the open sweeps a program has."""

import math
from collections.abc import Iterable, Mapping

from lanewise.backends.manifest import Argument, Origin
from lanewise.backends.triton.writer import Dimensions, Tile, Writer, constant
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.launch.specialisation import ROUND, Assumptions
from lanewise.core.lift import form
from lanewise.core.lift.form import BLOCKS, THREADS, Program

# Programs of a product go down this many rows of tiles before moving across, so that factors stay in the L2 cache.
_BAND = 8


class Signature:
    """The kernel's own parameters come first. Other arguments are added when the body first needs them."""

    def __init__(self, writer: Writer, kernel: ir.Kernel, assumptions: Assumptions) -> None:
        self._writer = writer
        self._assumptions = assumptions
        self._kernel = kernel
        self._tensors = {tensor.name: (place, tensor) for place, tensor in enumerate(kernel.tensors)}
        self._arguments: dict[object, Argument] = {}
        for place, (tensor, hints) in enumerate(zip(kernel.tensors, assumptions.tensors, strict=True)):
            is_round = hints.aligned and writer.tiling.vectors
            self._add(("parameter", tensor.name), tensor.name, tensor.dtype, "tensor", place, round=is_round)
        for place, scalar in enumerate(kernel.scalars):
            dtype = DType.INT32 if scalar.var.dtype is DType.BOOL else scalar.var.dtype.computed
            is_round = scalar.name in assumptions.round_scalars
            self._add(("parameter", scalar.name), scalar.name, dtype, "scalar", place, round=is_round)

    @property
    def arguments(self) -> tuple[Argument, ...]:
        return tuple(self._arguments.values())

    def parameter(self, name: str) -> Tile:
        argument = self._arguments["parameter", name]
        return Tile(argument.name, argument.dtype)

    def is_wide(self, array: str) -> bool:
        return self._assumptions.tensors[self._tensors[array][0]].wide

    def densest(self, array: str) -> int:
        """The dimension with the shortest stride."""
        return self._assumptions.tensors[self._tensors[array][0]].order[0]

    def extent(self, array: str, dimension: int) -> Tile:
        place, tensor = self._tensors[array]
        declared = tensor.dimensions[dimension]
        if isinstance(declared, int):
            return constant(DType.INT32, declared)
        is_round = dimension in self._assumptions.tensors[place].round_extents
        key, name = ("extent", declared or (place, dimension)), declared or f"{array}_size{dimension}"
        return self._add(key, name, DType.INT32, "extent", place, dimension, round=is_round)

    def stride(self, array: str, dimension: int) -> Tile | None:
        """None for a stride of one."""
        place = self._tensors[array][0]
        hints = self._assumptions.tensors[place]
        if dimension in hints.unit_strides:
            return None
        dtype, is_round = DType.INT64 if hints.wide else DType.INT32, dimension in hints.round_strides
        name = f"{array}_stride{dimension}"
        return self._add(("stride", place, dimension), name, dtype, "stride", place, dimension, round=is_round)

    def grid_size(self, axis: int) -> Tile:
        unit = self._kernel.team[axis] if self._kernel.cooperative else self._assumptions.axes[axis].multiple_of or 1
        is_round = unit % ROUND == 0
        return self._add(("grid", axis), f"grid{axis}", DType.INT32, "grid", axis, round=is_round)

    def log(self) -> Tile:
        return self._add("log", "log", DType.INT64, "log")

    def token(self) -> Tile:
        return self._add("token", "token", DType.INT32, "token")

    def _add(
        self,
        key: object,
        name: str,
        dtype: DType,
        origin: Origin,
        position: int = 0,
        dimension: int = 0,
        *,
        round: bool = False,
    ) -> Tile:
        if key not in self._arguments:
            self._arguments[key] = Argument(self._writer.names.claim(name), dtype, origin, position, dimension, round)
        return Tile(self._arguments[key].name, dtype)


class Lanes:
    """The coordinates along each open axis, and the mask that cuts off a ragged tile's end."""

    def __init__(self, writer: Writer, signature: Signature, program: Program, assumptions: Assumptions) -> None:
        self._writer = writer
        self._assumptions = assumptions
        self._kernel = kernel = program.kernel
        self.coordinates = dict.fromkeys(program.grid, constant(DType.INT32, 0))
        self.edges: dict[int, Tile | None] = {}
        names = {
            form.axis_of(step): program.names.get(step.result.id)
            for step in form.walk(program.body)
            if isinstance(step, ir.Position)
        }

        def length(axis: int) -> Tile:
            if axis in THREADS:
                return signature.grid_size(axis)
            size = signature.grid_size(axis - ir.GRID_AXES)
            return Tile(f"{size.text} // {kernel.team[axis - ir.GRID_AXES]}", DType.INT32, compound=True)

        spread = BLOCKS if kernel.cooperative else THREADS  # over the programs
        axes = [
            axis for axis in reversed(writer.tiling.order) if axis in spread and assumptions.axes[axis].at_most != 1
        ]
        sizes = list(map(length, axes))
        for axis, size, tile in zip(axes, sizes, self._tiles_of_program(axes, sizes), strict=True):
            self.open(axis, names.get(axis) or f"id{axis}", tile, size)
        for axis, threads in enumerate(form.thread_lengths(kernel)):
            if threads > 1:
                self.open(axis, names.get(axis) or f"id{axis}", None, constant(DType.INT32, threads))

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
        del self.coordinates[axis], self.edges[axis]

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
        """Unlike `tl.cdiv`, this cannot overflow."""
        shift = self._writer.tiling.sizes[axis].bit_length() - 1
        return Tile(f"(({length.atom} - 1) >> {shift}) + 1", length.dtype, compound=True) if shift else length

    def _tiles_of_program(self, axes: list[int], sizes: list[Tile]) -> list[Tile]:
        """Programs are numbered along one line, since a GPU limits its other two axes to 65,535."""
        writer = self._writer

        def value(name: str, text: str) -> Tile:
            return writer.variable(name, Tile(text, DType.INT32))

        if len(axes) < 2:
            return [Tile("tl.program_id(0)", DType.INT32)] * len(axes)
        counts = [
            writer.named(f"tiles{axis}", self.tile_count(size, axis)).text
            for axis, size in zip(axes, sizes, strict=True)
        ]
        plane = value("program", "tl.program_id(0)").text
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
