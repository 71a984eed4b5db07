"""Launches compiled code over a grid."""

import math
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.launch.views import Geometry
from lanewise.core.lift.assume import deciding_scalars
from lanewise.core.lift.exclusive import exclusive_tensors
from lanewise.core.lift.form import Program
from lanewise.core.lift.pipeline import lift
from lanewise.simulator.checks.monitor import Checks, Monitor
from lanewise.simulator.checks.rehearsal import deciding_the_pattern
from lanewise.simulator.lifted import blocks
from lanewise.simulator.lifted.affine import Shape, counting
from lanewise.simulator.lifted.compiler import Code
from lanewise.simulator.lifted.lanes import Lanes
from lanewise.simulator.lifted.products import with_vector_products
from lanewise.simulator.lifted.recurrences import with_recurrences
from lanewise.simulator.lifted.sieve import Sieve
from lanewise.simulator.lifted.tile import Tile
from lanewise.simulator.lifted.tiling import Tiler, Tiling
from lanewise.simulator.memory import Memory
from lanewise.simulator.pace import Pace
from lanewise.simulator.settings import Settings
from lanewise.simulator.spellings import Values
from lanewise.simulator.threads import Box, Boxes, Run, Threads, Transcript, run_boxes

MOST_NESTED_LOOPS = 28
"""Each may take one of NumPy's 64 dimensions, and one of the 52 that `einsum` can label."""

_MOST_REMEMBERED_LAUNCHES = 256
_MOST_REMEMBERED_LANES = 1 << 12


class Lifted:
    def __init__(self, kernel: ir.Kernel, settings: Settings, program: Program | None = None) -> None:
        """`program` is the kernel lifted, if the caller has done that."""
        self.kernel, self.settings, self.threads = kernel, settings, Threads(kernel)
        self.program = program or lift(kernel, exact=settings.exact, private_sweeps=True)
        adapted = with_recurrences(with_vector_products(self.program))
        self.checks = Checks(kernel) if settings.check else None
        self.code = Code(adapted, settings, self.checks)
        self.tiler = Tiler(adapted, self.threads, self.code.peak, check=settings.check)
        self.written = ir.written_arrays(kernel.body)
        self.deciding_races = frozenset(deciding_scalars(self.program) if self.checks and self.checks.tensors else ())
        self.deciding_the_pattern = deciding_the_pattern(kernel) if self.checks else None

    def prepare(self, geometry: Geometry) -> Run:
        return _Launches(self, geometry).run


class _Launches:
    """Those of one geometry. `_rehearsed` has the scalars with which a block has used its arrays without a fault."""

    def __init__(self, engine: Lifted, geometry: Geometry) -> None:
        self._engine, self._geometry = engine, geometry
        self._names = [tensor.name for tensor in engine.kernel.tensors]
        self._unstable = engine.written.union(self._names if geometry.aliased else ())
        self._shapes = {name: layout.shape for name, layout in zip(self._names, geometry.layouts, strict=True)}
        self._thread_lengths = engine.program.grid_lengths(geometry.grid)[: -ir.GRID_AXES]
        self._title = engine.kernel.name if engine.settings.progress else None
        self._tiling = lru_cache(16)(self._find_tiling)
        self._unproven = lru_cache(_MOST_REMEMBERED_LAUNCHES)(self._find_unproven)
        self._rehearsed: set[Hashable] = set()
        self._only_tile: tuple[Tiling, Lanes, Shape] | None = None

    def run(self, tensors: Sequence[Memory], scalars: Sequence[Values]) -> None:
        engine, grid, code = self._engine, self._geometry.grid, self._engine.code
        memories = dict(zip(self._names, tensors, strict=True))
        values = code.ledger.start(scalars, grid, self._shapes)
        tiling = self._tiling(*[int(values[slot]) for slot in code.ledger.counts.values()])
        pattern, monitor, sieve = self._checks_for(memories, scalars, tiling.boxes)
        pace = Pace(self._title, math.prod(grid))
        transcript = Transcript(engine.kernel.traced, pace)

        def run_tile(box: Box) -> None:
            lanes, shape = self._lanes_of(box, tiling)
            for array in engine.kernel.shared:
                memories[array.name] = blocks.fresh_shared(array, lanes)
            watchers = (None, None) if pattern in self._rehearsed else (monitor, sieve)
            place = lanes, shape, tiling.dimensions, tiling.chunks
            code.run(Tile(values, memories, self._unstable, transcript, pace, *place, *watchers))

        def run_watched(box: Box) -> None:
            watching(box)
            if pattern is not None:
                self._rehearsed.add(pattern)

        watching = monitor.watching(run_tile) if monitor else run_tile
        watching = sieve.watching(watching) if sieve else watching
        run_boxes(tiling.boxes, transcript, pace, run_watched if monitor else run_tile)

    def _checks_for(
        self, tensors: Mapping[str, Memory], scalars: Sequence[Values], boxes: Boxes
    ) -> tuple[Hashable, Monitor | None, Sieve | None]:
        """First what a rehearsal of this launch goes by, or None if one would prove nothing."""
        engine, pattern = self._engine, None
        watched = self._unproven(*[int(x) if n in engine.deciding_races else 0 for n, x in enumerate(scalars)])
        if engine.deciding_the_pattern is not None and not watched:
            pattern = tuple([scalars[place].tobytes() for place in engine.deciding_the_pattern])
        if not engine.checks or pattern in self._rehearsed:
            return pattern, None, None
        if len(self._rehearsed) >= _MOST_REMEMBERED_LAUNCHES:
            self._rehearsed.clear()
        monitor = engine.checks.monitor(boxes, self._shapes, watched)
        if not (monitor and watched) or engine.threads.prints:  # since lines would appear that come after the race
            return pattern, monitor, None
        return pattern, monitor, Sieve(monitor, {name: tensors[name] for name in watched}, math.prod(boxes.blocks))

    def _find_tiling(self, *counts: int) -> Tiling:
        axes = self._engine.code.ledger.counts
        return self._engine.tiler.tiling(self._geometry, dict(zip(axes, counts, strict=True)))

    def _find_unproven(self, *scalars: int) -> frozenset[str]:
        candidates = self._engine.checks.tensors if self._engine.checks else frozenset()
        return candidates and candidates - exclusive_tensors(self._engine.program, self._geometry, scalars, candidates)

    def _lanes_of(self, box: Box, tiling: Tiling) -> tuple[Lanes, Shape]:
        """A small launch keeps its lanes for the next, with all that has been worked out about them."""
        if (kept := self._only_tile) and kept[0] is tiling:
            return kept[1:]
        shape, coordinates, dimensions = [1] * tiling.rank, [], tiling.dimensions
        firsts, extents = (*(0 for _ in self._thread_lengths), *box.first), (*self._thread_lengths, *box.extents)
        for axis, (first, extent) in enumerate(zip(firsts, extents, strict=True)):
            if extent > 1:
                shape[dimensions[axis]] = extent
            coordinates.append(counting(DType.INT32, first, dimensions.get(axis, 0), extent, tiling.rank))
        lanes = Lanes(box, coordinates, self._thread_lengths, partial=False)
        if math.prod(shape) == math.prod(self._geometry.grid) <= _MOST_REMEMBERED_LANES:
            self._only_tile = tiling, lanes, tuple(shape)
        return lanes, tuple(shape)
