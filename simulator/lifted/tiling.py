"""Chooses the shape of a launch's tiles: small enough for the cache, and long where the tensors are contiguous."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from lanewise.core import ir
from lanewise.core.launch.views import Geometry
from lanewise.core.lift import form
from lanewise.core.lift.form import Axes, Body, Effect, Program, Repeat, Sweep
from lanewise.core.lift.varies import GRID
from lanewise.simulator.lifted.affine import MAX_EXTENT
from lanewise.simulator.threads import Threads, consecutive_box

_VALUE_BYTES = 8 << 20
_MOST_LANES = 1 << 16
_MOST_LANES_WITH_BLAS = 1 << 18
_SHORT_SWEEP = 16
"""Below this length, NumPy is faster with one pass for each iteration than with a short inner loop."""
_GUESSED_COUNT = 64

_KEEP_NEIGHBOURS = frozenset(
    {"add", "sub", "neg", "cast", "min", "max", "clamp", "select", "and", "floor_mod", "trunc_mod"}
)


class Tiling(NamedTuple):
    """For each axis, its greatest extent in a tile and its dimension in the tile's arrays."""

    chunks: dict[int, int]
    dimensions: dict[int, int]
    rank: int


def diverging_axes(program: Program, loop: Repeat, outer: Axes) -> Axes:
    """The outer axes that a divergent loop packs together, which are all those that it can tell apart."""
    steps, tensors = list(form.walk((loop,))), {tensor.name for tensor in program.kernel.tensors}
    arrays = {effect.statement.array for effect in form.effects(loop.body) if isinstance(effect.statement, ir.Access)}
    if arrays - tensors or any(isinstance(step, ir.Allocate) or _is_per_lane(step) for step in steps):
        return outer
    return outer & program.axes(*(x for step in steps for x in (*form.reads(step), *form.defines(step))))


def _is_per_lane(step: form.Step) -> bool:
    return isinstance(step, Effect) and isinstance(step.statement, ir.Atomic | ir.Print)


class Tiler:
    """Knows the sets of axes that a program's arrays span, and so how large a tile may be."""

    def __init__(self, program: Program, threads: Threads, peak: int) -> None:
        """`peak` is the most values that are alive at once."""
        self._program, self._threads = program, threads
        self._spans: set[Axes] = set()
        self._contracted: set[int] = set()
        self._levels = {axis: axis for axis in GRID}  # sweeps of one depth are never open together
        self._adjacent: dict[ir.Operand, Axes] = defaultdict(frozenset)
        self._accesses: list[ir.Access] = []
        self._survey(program.body, GRID, frozenset())
        widest = max((var.dtype.itemsize for var in program.varies), default=1)
        most = _MOST_LANES_WITH_BLAS if self._contracted else _MOST_LANES
        self._lanes = max(1, min(most, _VALUE_BYTES // (max(peak, 1) * max(widest, 4))))

    def _survey(self, body: Body, outer: Axes, packed: Axes) -> None:
        axes = self._program.axes
        for step in body:
            spans = [axes(var) for var in form.defines(step)]
            match step:
                case Effect(statement=statement):
                    if isinstance(statement, ir.Access):
                        self._accesses.append(statement)
                    if isinstance(statement, ir.Store):
                        spans.append(axes(*form.reads(step)))
                    elif _is_per_lane(step):
                        spans.append(outer)
                case Sweep(axis=axis):
                    self._levels[axis] = len(outer)
                    self._adjacent[step.index] = frozenset({axis})
                    self._survey(step.body, outer | {axis}, packed)
                    for reduction in step.reductions:
                        spans += [axes(part) | {axis} for part in reduction.factors or (reduction.term,)]
                        if reduction.factors:
                            self._contracted |= {axis} | (axes(reduction.factors[0]) ^ axes(reduction.factors[1]))
                case Repeat():
                    self._adjacent.update({each.current: self._adjacent[each.initial] for each in step.carried})
                    spans.append(diverging_axes(self._program, step, outer) if axes(step.live) else frozenset())
                    self._survey(step.body, outer, packed | spans[-1])
                case ir.Allocate():
                    spans.append(GRID)
                case ir.Position(result, "global_id", axis):
                    self._adjacent[result] = frozenset({axis})
                case ir.Apply(result, op, operands) if op in _KEEP_NEIGHBOURS or _is_small_multiple(step):
                    self._adjacent[result] = frozenset().union(*(self._adjacent[x] for x in operands))
            self._spans.update(span | packed for span in spans)

    def _contiguous_axes(self, geometry: Geometry) -> Counter[int]:
        """The axes along which the largest accesses move through adjacent elements, weighted by those accesses."""
        fastest = {}
        for tensor, layout in zip(self._program.kernel.tensors, geometry.layouts, strict=True):
            moving = [d for d, stride in enumerate(layout.strides) if stride and layout.shape[d] > 1]
            if moving:
                fastest[tensor.name] = min((abs(layout.strides[d]), d) for d in moving)[1]
        accesses = [(each, self._program.axes(*each.index)) for each in self._accesses if each.array in fastest]
        containing: dict[int, set[Axes]] = defaultdict(set)
        for _, span in accesses:
            for axis in span:
                containing[axis].add(span)
        votes: Counter[int] = Counter()
        for access, span in accesses:
            if span and not any(span < other for other in min((containing[axis] for axis in span), key=len)):
                for axis in self._adjacent[access.index[fastest[access.array]]]:
                    votes[axis] += 2 if isinstance(access, ir.Load) else 3
        return votes

    def tiling(self, geometry: Geometry, counts: Mapping[int, int]) -> Tiling:
        """`counts` has the length of each sweep whose length the launch decides."""
        guesses = dict.fromkeys(self._levels, _GUESSED_COUNT)
        lengths = {**guesses, **counts, **dict(enumerate(geometry.grid))}
        votes = self._contiguous_axes(geometry)
        votes = Counter({axis: n for axis, n in votes.items() if axis in GRID or lengths[axis] >= _SHORT_SWEEP})

        chunks = _Chunks(lengths, dict.fromkeys(self._spans, self._lanes))
        if self._threads.most_at_once < _MOST_LANES_WITH_BLAS:
            chunks.limit(GRID, min(self._lanes, self._threads.most_at_once))
        if self._threads.prints:
            chunks.fix(consecutive_box(geometry.grid, min(self._lanes, self._threads.most_at_once)))
        chunks.grow(sorted(self._contracted))
        chunks.grow([axis for axis, _ in votes.most_common()])
        for axis in sorted(self._levels, key=lambda axis: (axis not in GRID, -axis)):
            chunks.grow([axis])
        for axis in self._levels.keys() - counts.keys() - GRID:
            chunks.lengths[axis] = MAX_EXTENT
            chunks.grow([axis])

        weights: Counter[int] = Counter()
        for axis, weight in votes.items():
            weights[self._levels[axis]] += weight
        order = sorted(set(self._levels.values()), key=lambda level: (weights[level], level in GRID, level))
        return Tiling(chunks.extents, {axis: order.index(level) for axis, level in self._levels.items()}, len(order))


def _is_small_multiple(step: ir.Apply) -> bool:
    return step.op == "mul" and any(isinstance(x, ir.Const) and abs(x.value) <= 4 for x in step.operands)


class _Chunks:
    """Extents that grow from 1, as long as no span of axes has more lanes than its limit."""

    def __init__(self, lengths: dict[int, int], limits: Mapping[Axes, int]) -> None:
        self.lengths = lengths
        self.extents = dict.fromkeys(lengths, 1)
        self._limits: dict[int, list[tuple[Axes, int]]] = defaultdict(list)
        for span, lanes in limits.items():
            self.limit(span, lanes)

    def limit(self, span: Axes, lanes: int) -> None:
        for axis in span:
            self._limits[axis].append((span, lanes))

    def fix(self, box: Sequence[int]) -> None:
        self.extents.update(enumerate(box))
        self.lengths.update(enumerate(box))

    def grow(self, axes: Iterable[int]) -> None:
        """Doubles the axes in turn, so that they end up about equal."""
        growing = list(axes)
        while growing:
            growing = [axis for axis in growing if self._double(axis)]

    def _double(self, axis: int) -> bool:
        before = self.extents[axis]
        rooms = (lanes * before // math.prod(self.extents[a] for a in span) for span, lanes in self._limits[axis])
        self.extents[axis] = max(before, min(2 * before, self.lengths[axis], MAX_EXTENT, *rooms))
        return self.extents[axis] > before
