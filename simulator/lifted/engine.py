"""Launches compiled code over a grid."""

from collections.abc import Sequence
from functools import lru_cache

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.launch.views import Geometry
from lanewise.core.lift.pipeline import lift
from lanewise.simulator.lifted.affine import counting
from lanewise.simulator.lifted.compiler import Code
from lanewise.simulator.lifted.products import with_vector_products
from lanewise.simulator.lifted.tile import Tile
from lanewise.simulator.lifted.tiling import Tiler, Tiling
from lanewise.simulator.memory import Memory
from lanewise.simulator.spellings import Values
from lanewise.simulator.threads import Box, Boxes, Run, Threads, Transcript, run_boxes

MOST_NESTED_LOOPS = 28
"""Each may take a dimension. NumPy has 64, and gathering rows needs two for each of a tile's."""


class Lifted:
    def __init__(self, kernel: ir.Kernel, *, exact: bool) -> None:
        program = with_vector_products(lift(kernel, exact=exact))
        self._names = [tensor.name for tensor in kernel.tensors]
        self._written = frozenset(s.array for s in ir.walk(kernel.body) if isinstance(s, ir.Store | ir.Atomic))
        self._threads, self._traced = Threads(kernel), kernel.traced
        self._code = Code(program, exact=exact)
        self._tiler = Tiler(program, self._threads, self._code.peak)

    def prepare(self, geometry: Geometry) -> Run:
        code, grid = self._code, geometry.grid
        unstable = self._written.union(self._names if geometry.aliased else ())

        @lru_cache(maxsize=16)
        def tiling_for(counts: tuple[int, ...]) -> Tiling:
            return self._tiler.tiling(geometry, dict(zip(code.counts, counts, strict=True)))

        def run(tensors: Sequence[Memory], scalars: Sequence[Values]) -> None:
            values, memories = code.constants.copy(), dict(zip(self._names, tensors, strict=True))
            for slot, value in zip(code.scalars, scalars, strict=True):
                values[slot] = value
            tile = Tile(values, grid, memories, unstable, self._threads.named_axes, Transcript(self._traced))
            for action in code.prologue:
                action(tile)
            tile.chunks, tile.dimensions, rank = tiling_for(tuple(int(values[slot]) for slot in code.counts.values()))

            def run_tile(box: Box) -> None:
                tile.shape, tile.coordinates = [1] * rank, []
                for axis, extent in enumerate(box.extents):
                    tile.shape[tile.dimensions[axis]] = extent
                    tile.coordinates.append(counting(DType.INT32, box.first[axis], tile.dimensions[axis], extent, rank))
                code.run(tile)

            boxes = Boxes(self._threads, grid, [tile.chunks[axis] for axis in range(ir.GRID_AXES)])
            run_boxes(boxes, tile.transcript, run_tile)

        return run
