"""Chooses the shape of a launch's tiles: small enough for the cache, and long where the tensors are contiguous."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from lanewise.core import ir
from lanewise.core.launch.views import Geometry
from lanewise.core.lift import form
from lanewise.core.lift.form import BLOCKS, THREADS, Axes, Body, Effect, Meet, Program, Repeat, Sweep
from lanewise.simulator.checks.exits import written_in_common
from lanewise.simulator.lifted.affine import MAX_EXTENT
from lanewise.simulator.lifted.recurrences import Recurrence
from lanewise.simulator.lifted.scratch import scratch_bytes
from lanewise.simulator.threads import Boxes, Threads, consecutive_box

_VALUE_BYTES = 8 << 20
_MOST_LANES = 1 << 17
_LARGE_TILE = 4
"""BLAS minds the cache itself, and a kernel that shares an array has many steps that touch few lanes."""
_SHORT_SWEEP = 16
"""Below this length, NumPy is faster with one pass for each iteration than with a short inner loop."""
_ENOUGH_LANES = 1 << 14
"""That is, if a pass has this many."""
_LONG_ENOUGH = 1 << 7
"""An inner loop of NumPy's gains little by being longer."""
_MANY_THREADS = 1 << 12
_MANY_BLOCKS = 16
_GUESSED_COUNT = 64

_KEEP_NEIGHBOURS = frozenset(
    {"add", "sub", "neg", "cast", "min", "max", "clamp", "select", "and", "floor_mod", "trunc_mod"}
)


class Tiling(NamedTuple):
    """For each axis, its greatest extent in a tile and its dimension in the tile's arrays, if it needs one."""

    boxes: Boxes
    chunks: dict[int, int]
    dimensions: dict[int, int]
    rank: int


def is_small(program: Program, var: ir.Var) -> bool:
    """Whether a value takes the same little memory whatever the tile."""
    return program.axes(var) <= (THREADS if program.kernel.cooperative else frozenset())


def packed_axes(program: Program, loop: Repeat, outer: Axes) -> Axes:
    """The outer axes that a loop packs together as lanes leave it, which are all those that it can tell apart.

    There are none if its lanes leave together, or must keep their places to meet, or use shared arrays block by block.
    """
    steps, live = list(form.walk((loop,))), program.axes(loop.live)
    arrays = {access.array for access in form.accesses(loop.body)}
    shares = not arrays.isdisjoint(array.name for array in program.kernel.shared)
    if not live or any(isinstance(step, Meet) for step in steps) or (shares and not live & BLOCKS):
        return frozenset()
    arrays -= {tensor.name for tensor in program.kernel.tensors}
    if arrays or any(isinstance(step, ir.Allocate) or _is_per_lane(step) for step in steps):
        return outer
    return outer & program.axes(*(x for step in steps for x in (*form.reads(step), *form.defines(step))))


def _is_per_lane(step: form.Step) -> bool:
    return isinstance(step, Effect) and isinstance(step.statement, ir.Atomic | ir.Print)


class Tiler:
    """Knows the sets of axes that a program's arrays span, and so how large a tile may be."""

    def __init__(self, program: Program, threads: Threads, peak: int, *, check: bool) -> None:
        """`peak` is the most values that are alive at once."""
        self._program, self._threads = program, threads
        self._grid, self._shared = program.grid, {array.name for array in program.kernel.shared}
        self._tensors = {tensor.name for tensor in program.kernel.tensors}
        self._checked = written_in_common(program.kernel) if check else frozenset()
        self._spans: set[Axes] = {self._grid} if program.kernel.cooperative else set()
        self._contracted: set[int] = set()  # the axes of matrix products
        self._has_products = False
        self._has_serial_loops = False
        self._levels = {axis: axis for axis in self._grid}  # sweeps of one depth are never open together
        self._adjacent: dict[ir.Operand, Axes] = defaultdict(frozenset)
        self._accesses: list[ir.Access] = []
        self._survey(program.body, self._grid, frozenset())
        self._is_permuting = not self._contracted and any(map(self._permutes, form.walk(program.body)))
        widest = max((var.dtype.itemsize for var in program.varies if not is_small(program, var)), default=1)
        most = _MOST_LANES * (_LARGE_TILE if self._has_products or program.kernel.shared else 1)
        self._lanes = max(1, min(most, _VALUE_BYTES // (max(peak, 1) * max(widest, 4) + scratch_bytes(program))))

    def _survey(self, body: Body, outer: Axes, packed: Axes) -> None:
        axes = self._program.axes
        for step in body:
            spans = [axes(var) for var in form.defines(step)]
            self._has_serial_loops |= isinstance(step, Repeat)
            match step:
                case Effect(statement=statement):
                    if isinstance(statement, ir.Access):
                        self._accesses.append(statement)
                        spans.append(self._span_of(step, statement))
                    if _is_per_lane(step):
                        spans.append(outer)
                case Sweep(axis=axis):
                    self._levels[axis] = len(outer)
                    self._adjacent[step.index] = frozenset({axis})
                    self._survey(step.body, outer | {axis}, packed)
                    for reduction in step.reductions:
                        spans += [axes(part) | {axis} for part in reduction.factors or (reduction.term,)]
                        if reduction.factors:
                            left, right = map(axes, reduction.factors)
                            self._has_products = True
                            if left - right and right - left:
                                self._contracted |= {axis} | (left ^ right)
                    for choice in step.choices:
                        spans.append(axes(choice.key, *choice.mask) | {axis})
                case Recurrence(axis=axis):
                    self._levels[axis] = len(outer)
                    self._survey(step.body, outer | {axis}, packed)
                case Repeat():
                    self._adjacent.update({each.current: self._adjacent[each.initial] for each in step.carried})
                    spans.append(packed_axes(self._program, step, outer))
                    self._survey(step.body, outer, packed | spans[-1])
                case ir.Allocate():
                    spans.append(self._grid)
                case ir.Position(result):
                    self._adjacent[result] = axes(result)
                case ir.Apply(result, op, operands) if op in _KEEP_NEIGHBOURS or _is_small_multiple(step):
                    self._adjacent[result] = frozenset().union(*(self._adjacent[x] for x in operands))
            self._spans.update(span | packed for span in spans)

    def _permutes(self, loop: form.Step) -> bool:
        """Whether it is a loop in which neighbouring threads go to scattered shared elements, alike in every block."""
        if not isinstance(loop, Repeat):
            return False
        accesses = [x.statement for x in loop.body if isinstance(x, Effect) and isinstance(x.statement, ir.Access)]
        places = [access.index[-1] for access in accesses if access.array in self._shared]
        return all(access.array not in self._tensors for access in accesses) and any(
            frozenset() < self._program.axes(place) <= THREADS and not self._adjacent[place] for place in places
        )

    def _span_of(self, effect: Effect, access: ir.Access) -> Axes:
        """Beside that of its result. To check a load, the terms of its mask that its index does not span are joined."""
        axes = self._program.axes
        if not isinstance(access, ir.Load):
            own = BLOCKS if access.array in self._shared else self._grid
            return axes(*form.reads(effect)) | (frozenset() if access.array in self._tensors else own)
        return axes(*set(effect.mask).difference(effect.reach)) if access.array in self._checked else frozenset()

    def _contiguous_axes(self, geometry: Geometry) -> Counter[int]:
        """The axes along which the largest accesses move through adjacent elements, weighted by those accesses."""
        fastest = dict.fromkeys(self._shared, -1)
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
        grid, threads = self._grid, self._threads
        guesses = dict.fromkeys(self._levels, _GUESSED_COUNT)
        lengths = {**guesses, **counts, **dict(enumerate(self._program.grid_lengths(geometry.grid)))}
        votes = self._contiguous_axes(geometry)
        votes = Counter({axis: n for axis, n in votes.items() if axis in grid or lengths[axis] >= _SHORT_SWEEP})
        block_axes, blocks = sorted(grid)[-ir.GRID_AXES :], threads.blocks(geometry.grid)

        chunks, most = _Chunks(lengths, dict.fromkeys(self._spans, self._lanes)), min(self._lanes, threads.most_at_once)
        chunks.fix({axis: lengths[axis] for axis in grid.difference(block_axes)})
        if threads.most_at_once < _LARGE_TILE * _MOST_LANES:
            chunks.limit(grid, most)
        if threads.prints:
            chunks.fix(dict(zip(block_axes, consecutive_box(blocks, most // threads.block_size), strict=True)))
        chunks.grow(sorted(self._contracted))
        contiguous = [axis for axis, _ in votes.most_common()]
        if self._has_serial_loops and not self._program.kernel.cooperative:
            # They pay for each iteration in each tile, and so want the threads first.
            chunks.grow(contiguous, _LONG_ENOUGH)
            chunks.grow(sorted(grid), _MANY_THREADS)
        chunks.grow(contiguous)
        chunks.grow(sorted(grid - THREADS))
        short = {axis for axis in counts if lengths[axis] < _SHORT_SWEEP}
        for axis in sorted(self._levels, key=lambda axis: (axis not in grid, axis in short, -axis)):
            if axis not in short or chunks.lanes_with(axis) < _ENOUGH_LANES:
                chunks.grow([axis])
        for axis in self._levels.keys() - counts.keys() - grid:
            chunks.lengths[axis] = MAX_EXTENT
            chunks.grow([axis])

        boxes = Boxes(threads, blocks, [chunks.extents[axis] for axis in block_axes])
        order = self._order(votes, chunks.extents)
        dimensions = {axis: order.index(level) for axis, level in self._levels.items() if level in order}
        return Tiling(boxes, chunks.extents, dimensions, max(len(order), 1))

    def _order(self, votes: Counter[int], extents: Mapping[int, int]) -> list[int]:
        """The levels that need a dimension, outermost first. Blocks lie just outside their threads, as in a tensor."""
        weights: Counter[int] = Counter()
        for axis, weight in votes.items():
            weights[self._levels[axis]] += weight

        # Then a thread's index picks a whole row, which is worth transposing what comes from tensors.
        blocks_inside = self._is_permuting and math.prod(extents[axis] for axis in BLOCKS) >= _MANY_BLOCKS

        def place(level: int) -> tuple[float, ...]:
            if blocks_inside and level in BLOCKS:
                return math.inf, -level
            if level not in self._grid or not self._program.kernel.cooperative:
                return weights[level], level in self._grid, level
            axis = level % ir.GRID_AXES
            return weights[axis if extents[axis] > 1 else level], True, -axis, level in THREADS

        return sorted({x for x in self._levels.values() if x not in self._grid or extents[x] > 1}, key=place)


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

    def fix(self, extents: Mapping[int, int]) -> None:
        self.extents.update(extents)
        self.lengths.update(extents)

    def lanes_with(self, axis: int) -> int:
        return max((math.prod(self.extents[a] for a in span) for span, _ in self._limits[axis]), default=1)

    def grow(self, axes: Iterable[int], most: int = MAX_EXTENT) -> None:
        """Doubles the axes in turn, so that they end up about equal."""
        growing = list(axes)
        while growing:
            growing = [axis for axis in growing if self._double(axis, most)]

    def _double(self, axis: int, most: int) -> bool:
        before = self.extents[axis]
        rooms = (lanes * before // math.prod(self.extents[a] for a in span) for span, lanes in self._limits[axis])
        self.extents[axis] = max(before, min(2 * before, self.lengths[axis], most, *rooms))
        return self.extents[axis] > before
