"""Chooses the size of a tile along each axis of the lifted form. The figures here were measured on Hopper GPUs."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from lanewise.backends.triton.demands import Demands, power_of_two_above
from lanewise.backends.triton.registers import peak_words
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ir import Var
from lanewise.core.launch.specialisation import Assumptions
from lanewise.core.lift import form
from lanewise.core.lift.form import Axes, Program, Reduction, Repeat, Sweep
from lanewise.core.lift.varies import GRID

_WARP = 32
_MOST_WARPS = 32
_BUSY = 256  # programs that keep a large GPU occupied
_LARGEST_TILE = 32768
_REGISTERS = 160  # of a hardware thread's 255; the rest are for addresses and intermediate values
_PROGRAM_REGISTERS = 48 * 1024
_LONGEST_ROW = 16384  # that stays in registers
_MOST_SLOTS = 64  # of private arrays, for each hardware thread


class _Budget(NamedTuple):
    """The elements in a program's largest value, and how many of them each hardware thread holds."""

    elements: int
    per_thread: int

    def warps(self, elements: int) -> int:
        return min(max(elements // (_WARP * self.per_thread), 1), _MOST_WARPS)

    @property
    def registers(self) -> int:
        return min(self.warps(self.elements) * _WARP * _REGISTERS, _PROGRAM_REGISTERS)


_STREAMING = _Budget(1024, 8)
_SQUARE = _Budget(4096, 16)
_REUSING = _Budget(4096, 64)
_DEEP = _Budget(8192, 32)
_REREADING = _Budget(8192, 8)  # so few programs fit on the GPU that their rows stay in its cache
_SERIAL = _Budget(256, 2)
_RAGGED = _Budget(128, 4)
_DIVERGENT = _Budget(64, 2)  # asking whether any lane is live costs a barrier, unless the program is one warp


class _Product(NamedTuple):
    rows: int
    columns: int
    depth: int
    warps: int
    stages: int
    least_programs: int = 0


# A product takes the first shape that leaves enough programs.
_SMALLEST = _Product(16, 16, 16, 1, 3)
_HALF_PRODUCTS = (
    _Product(128, 256, 64, 8, 3, _BUSY),
    _Product(128, 128, 64, 8, 3, _BUSY // 2),
    _Product(64, 64, 64, 4, 4, _BUSY // 2),
    _Product(64, 32, 128, 4, 4),
    _SMALLEST,
)
_PRODUCTS = {
    DType.FLOAT16: _HALF_PRODUCTS,
    DType.BFLOAT16: _HALF_PRODUCTS,
    DType.FLOAT32: (
        _Product(128, 64, 32, 4, 3, _BUSY),
        _Product(64, 64, 16, 4, 3, _BUSY // 2),
        _Product(32, 32, 32, 2, 4),
        _SMALLEST,
    ),
}


@dataclass(frozen=True)
class Tiling:
    """`order` runs from the slowest axis to the fastest. `dots` holds the contractions that `tl.dot` computes.

    `vectors` says whether Triton should be told which pointers are aligned.
    """

    sizes: Mapping[int, int]
    order: tuple[int, ...]
    dots: frozenset[Var]
    warps: int
    stages: int
    vectors: bool

    def tiled(self, axes: Iterable[int]) -> tuple[int, ...]:
        """The dimensions of a value that varies with these axes. Along a tile of one, a value is a scalar."""
        return tuple(sorted({axis for axis in axes if self.sizes[axis] > 1}, key=self.order.index))


def choose_tiling(program: Program, assumptions: Assumptions) -> Tiling:
    return _Tiler(program, assumptions).choose()


def _largest(shapes: Iterable[tuple[Axes, int]], sizes: Mapping[int, int]) -> int:
    return max((each * math.prod(sizes[axis] for axis in axes) for axes, each in shapes), default=1)


class _Tiler:
    def __init__(self, program: Program, assumptions: Assumptions) -> None:
        self._program = program
        self._hints = assumptions.axes
        self._demands = demands = Demands(program, assumptions)
        self._lengths = dict(demands.lengths)
        self._shapes = demands.shapes
        self._words = peak_words(program)
        self._sizes = dict.fromkeys(demands.lengths, 1)
        self._contractions = [(sweep, each) for sweep in demands.sweeps for each in sweep.reductions if each.factors]

    def choose(self) -> Tiling:
        demands = self._demands
        product = next(filter(None, [self._tile_product(*contraction) for contraction in self._contractions]), None)
        warps = product.warps if product else self._tile_plainly()
        grid = sorted(GRID, key=lambda axis: (self._sizes[axis] > 1, demands.weights[axis], axis))
        swept = [axis for axis in self._sizes if axis not in GRID]
        if product is None:
            return Tiling(self._sizes, (*grid, *swept), frozenset(), warps, 1, demands.suits_vectors())
        dots = frozenset(each.result for sweep, each in self._contractions if self._is_dot(self._sizes, sweep, each))
        # Triton starts a pipelined loop's loads iterations early, ahead of the stores that they should see.
        stages = 1 if demands.reads_its_own_writes() else product.stages
        # With a product's depth between its rows and its columns, neither factor has to be transposed.
        return Tiling(self._sizes, (*grid[:-1], *swept, grid[-1]), dots, warps, stages, vectors=True)

    def _footprint(self, sizes: Mapping[int, int], *, dots: bool = False) -> int:
        """A contraction is computed element by element unless it is a dot, which only a product's tiles can be."""
        plain = (each.term for sweep, each in self._contractions if not (dots and self._is_dot(sizes, sweep, each)))
        shapes = self._shapes | {(self._program.axes(term), 1) for term in plain}
        return _largest(shapes, sizes)

    def _registers(self, sizes: Mapping[int, int]) -> int:
        return _largest(self._words.items(), sizes)

    def _programs(self, sizes: Mapping[int, int]) -> int:
        return math.prod(max(1, self._lengths[axis] // sizes[axis]) for axis in GRID)

    # Products

    def _tile_product(self, sweep: Sweep, reduction: Reduction) -> _Product | None:
        assert reduction.factors
        left, right = map(self._program.axes, reduction.factors)
        sides = (
            max(own, key=lambda axis: (self._sizes[axis], self._lengths[axis])) for own in (left - right, right - left)
        )
        axes = (*sorted(sides, key=lambda axis: (self._demands.weights[axis], axis)), sweep.axis)
        if min(self._lengths[axis] for axis in axes) < _SMALLEST.depth // 4:
            return None
        dtype = reduction.factors[0].dtype
        for shape in _PRODUCTS.get(dtype, ()):
            # Unaligned float32 factors pass through registers, which have room only for a shallow tile.
            is_cramped = dtype is DType.FLOAT32 and any(self._hints[axis].multiple_of == 1 for axis in axes)
            wanted = (shape.rows, shape.columns, _SMALLEST.depth if is_cramped else shape.depth)
            trial = self._sizes | {
                axis: max(min(size, self._lengths[axis]), _SMALLEST.depth)
                for axis, size in zip(axes, wanted, strict=True)
                if self._sizes[axis] == 1
            }
            # Several products may need their running sums in registers together.
            largest = max(self._footprint(trial, dots=True), shape.rows * shape.columns) * min(
                len(self._contractions), 4
            )
            fits = largest <= _LARGEST_TILE and self._programs(trial) >= shape.least_programs
            if fits and self._is_dot(trial, sweep, reduction):
                self._sizes = trial
                return shape
        return None

    def _is_dot(self, sizes: Mapping[int, int], sweep: Sweep, reduction: Reduction) -> bool:
        assert reduction.factors
        left, right = ({axis for axis in self._program.axes(x) if sizes[axis] > 1} for x in reduction.factors)
        is_flat = len(left) == len(right) == 2 and left & right == {sweep.axis}
        is_large = all(sizes[axis] >= _SMALLEST.depth for axis in left | right)
        return is_flat and is_large and reduction.factors[0].dtype in _PRODUCTS

    # Everything else

    def _tile_plainly(self) -> int:
        """Returns the number of warps."""
        demands, shared = self._demands, self._axes_of_reuse()
        fast = shared or demands.fast_axes()
        budget = self._budget(fast, reusing=bool(shared))
        self._grow(
            shared[:1], _Budget(4, 1)
        )  # a head start makes a tile of reuse wide, so that its loads are few and long
        self._grow(fast, budget, floor=_WARP)
        self._grow([axis for axis in demands.weights if axis in GRID] + sorted(GRID, reverse=True), budget)
        if budget is _STREAMING and demands.sweeps and self._programs(self._sizes) <= 2 * _BUSY:
            budget = _DEEP  # few programs can fill the memory's pipes only by each loading a lot at once
        self._grow([sweep.axis for sweep in demands.sweeps], budget)
        roomy = power_of_two_above(self._registers(self._sizes) // (_WARP * _REGISTERS // 2))
        return min(max(budget.warps(self._footprint(self._sizes)), roomy), budget.warps(budget.elements))

    def _axes_of_reuse(self) -> list[int]:
        """The grid axes of a reduction whose loads each serve a whole row or column of its results, fastest first."""
        axes = self._program.axes
        for sweep in self._demands.sweeps:
            loads = [each.statement for each in form.effects(sweep.body) if isinstance(each.statement, ir.Load)]
            for reduction in sweep.reductions:
                spread = {axis for axis in axes(reduction.term) & GRID if self._lengths[axis] >= _WARP // 2}
                if len(spread) > 1 and not any(spread <= axes(load.result) for load in loads):
                    return sorted(spread, key=lambda axis: (-self._demands.weights[axis], -axis))
        return []

    def _budget(self, fast: list[int], *, reusing: bool) -> _Budget:
        axes = self._program.axes
        serial = [step for step in self._demands.steps if isinstance(step, Repeat)]
        slots = max((slots for _, slots in self._shapes), default=1)
        if slots > 1:
            # One warp, with a hardware thread for each lane while their private arrays fit in its registers.
            return _Budget(slots * _WARP, slots) if slots <= _MOST_SLOTS else _Budget(_DEEP.elements, _MOST_SLOTS)
        if any(axes(loop.live) for loop in serial if loop.until):
            return _DIVERGENT
        if reusing:
            return _REUSING
        if fast and fast[0] not in GRID:
            return self._budget_for_rows(fast[0])
        if serial:
            return _SERIAL
        atomics = (each.statement for each in form.effects(self._program.body) if isinstance(each.statement, ir.Atomic))
        return _SQUARE if len(fast) > 1 or any(not axes(*atomic.index) for atomic in atomics) else _STREAMING

    def _budget_for_rows(self, axis: int) -> _Budget:
        """For a program that mostly reads along a sweep."""
        row, passes = self._lengths[axis], [sweep for sweep in self._demands.sweeps if sweep.axis == axis]
        if self._program.axes(passes[0].count):
            self._lengths[axis] = min(row, 16)  # rows of unequal length are mostly short, and a wide tile would idle
            return _RAGGED
        if row > _LONGEST_ROW:
            return _REREADING if len(passes) > 1 else _DEEP
        stays_whole = len(passes) > 1 and self._hints[axis].multiple_of > 0
        return _Budget(max(min(4 * row, 2048), 512, row * stays_whole), 16)

    def _grow(self, axes: list[int], budget: _Budget, *, floor: int = 1) -> None:
        """Doubles the axes in turn. Past `floor`, a grid axis grows only while enough programs remain."""
        growing = list(dict.fromkeys(axes))
        while growing:
            axis = growing.pop(0)
            trial = self._sizes | {axis: 2 * self._sizes[axis]}
            starves = axis in GRID and trial[axis] > floor and self._programs(trial) < _BUSY
            fits = (
                max(trial[axis], self._footprint(trial)) <= budget.elements
                and self._registers(trial) <= budget.registers
            )
            if trial[axis] <= self._lengths[axis] and fits and not starves:
                self._sizes = trial
                growing.append(axis)
