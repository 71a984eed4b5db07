"""Launches compiled code over a grid."""

from collections.abc import Sequence
from functools import lru_cache

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.launch.views import Geometry
from lanewise.core.lift.assume import deciding_scalars
from lanewise.core.lift.exclusive import exclusive_tensors
from lanewise.core.lift.pipeline import lift
from lanewise.simulator.checks.monitor import Checks
from lanewise.simulator.lifted import blocks
from lanewise.simulator.lifted.affine import counting
from lanewise.simulator.lifted.compiler import Code
from lanewise.simulator.lifted.lanes import Lanes
from lanewise.simulator.lifted.products import with_vector_products
from lanewise.simulator.lifted.tile import Tile
from lanewise.simulator.lifted.tiling import Tiler, Tiling
from lanewise.simulator.memory import Memory
from lanewise.simulator.settings import Settings
from lanewise.simulator.spellings import Values
from lanewise.simulator.threads import Box, Run, Threads, Transcript, run_boxes

MOST_NESTED_LOOPS = 28
"""Each may take one of NumPy's 64 dimensions, and one of the 52 that `einsum` can label."""


class Lifted:
    def __init__(self, kernel: ir.Kernel, settings: Settings) -> None:
        self._kernel, self._program = kernel, with_vector_products(lift(kernel, exact=settings.exact))
        self._names = [tensor.name for tensor in kernel.tensors]
        self._written = frozenset(s.array for s in ir.walk(kernel.body) if isinstance(s, ir.Store | ir.Atomic))
        self._checks = Checks(kernel) if settings.check else None
        self._code = Code(self._program, settings, self._checks)
        self._tiler = Tiler(self._program, Threads(kernel), self._code.peak, check=settings.check)

    def prepare(self, geometry: Geometry) -> Run:
        code, program, checks, kernel = self._code, self._program, self._checks, self._kernel
        unstable = self._written.union(self._names if geometry.aliased else ())
        shapes = {name: layout.shape for name, layout in zip(self._names, geometry.layouts, strict=True)}
        thread_lengths = program.grid_lengths(geometry.grid)[: -ir.GRID_AXES]
        candidates = checks.tensors if checks else frozenset()
        deciding = frozenset(deciding_scalars(program) if candidates else ())

        @lru_cache(maxsize=16)
        def tiling_for(counts: tuple[int, ...]) -> Tiling:
            return self._tiler.tiling(geometry, dict(zip(code.counts, counts, strict=True)))

        @lru_cache(maxsize=256)
        def unproven(scalars: tuple[int, ...]) -> frozenset[str]:
            return candidates and candidates - exclusive_tensors(program, geometry, scalars, candidates)

        def run(tensors: Sequence[Memory], scalars: Sequence[Values]) -> None:
            memories = dict(zip(self._names, tensors, strict=True))
            values = code.start(scalars, geometry.grid, shapes)
            boxes, chunks, dimensions, rank = tiling_for(tuple(int(values[slot]) for slot in code.counts.values()))
            watched = unproven(tuple(int(x) if place in deciding else 0 for place, x in enumerate(scalars)))
            monitor = checks.monitor(boxes, shapes, watched) if checks else None
            transcript = Transcript(kernel.traced)

            def run_tile(box: Box) -> None:
                shape, coordinates = [1] * rank, []
                firsts = (*(0 for _ in thread_lengths), *box.first)
                for axis, (first, extent) in enumerate(zip(firsts, (*thread_lengths, *box.extents), strict=True)):
                    if extent > 1:
                        shape[dimensions[axis]] = extent
                    coordinates.append(counting(DType.INT32, first, dimensions.get(axis, 0), extent, rank))
                for array in kernel.shared:
                    memories[array.name] = blocks.fresh_shared(array)
                lanes = Lanes(box, coordinates, thread_lengths, partial=False)
                code.run(Tile(values, memories, unstable, transcript, lanes, shape, dimensions, chunks, monitor))

            run_boxes(boxes, transcript, monitor.watching(run_tile) if monitor else run_tile)

        return run
