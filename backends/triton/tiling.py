"""Chooses the size of a tile along each axis of the lifted form, from the launch's strides and extents."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ir import Var
from lanewise.core.launch.specialisation import Assumptions
from lanewise.core.lift import form
from lanewise.core.lift.affine import AffineForms
from lanewise.core.lift.form import Axes, Body, Effect, Program, Reduction, Repeat, Sweep
from lanewise.core.lift.varies import GRID

_WARP = 32
_LONG = 1 << 24  # stands for an axis whose length is large or unknown
_BUSY = 256  # programs that keep a large GPU occupied
_LOOP_WEIGHT = 8  # how much more an access counts for each loop around it, or grid axis that it spans

# Elements in a program's largest value
_STREAMING = 1024
_REUSING = 4096
_WHOLE_ROW = 16384
_SERIAL = 256
_DIVERGENT = 64
_PRIVATE = 8192
_MOST = 32768


class _Product(NamedTuple):
    rows: int
    columns: int
    depth: int
    warps: int
    stages: int


# Best first. A product takes the first shape that leaves enough programs.
_SMALL_PRODUCTS = (_Product(32, 32, 32, 2, 4), _Product(16, 16, 16, 1, 3))
_HALF_PRODUCTS = (
    _Product(128, 256, 64, 8, 3),
    _Product(128, 128, 64, 8, 4),
    _Product(64, 128, 64, 4, 4),
    _Product(64, 64, 64, 4, 4),
    *_SMALL_PRODUCTS,
)
_PRODUCTS = {
    DType.FLOAT16: _HALF_PRODUCTS,
    DType.BFLOAT16: _HALF_PRODUCTS,
    DType.FLOAT32: (_Product(64, 128, 32, 4, 4), _Product(64, 64, 32, 4, 3), *_SMALL_PRODUCTS),
}
_SMALLEST_DOT = 16


@dataclass(frozen=True)
class Tiling:
    """`order` runs from the slowest axis to the fastest. `dots` holds the contractions that `tl.dot` computes."""

    sizes: Mapping[int, int]
    order: tuple[int, ...]
    dots: frozenset[Var]
    warps: int
    stages: int

    def tiled(self, axes: Iterable[int]) -> tuple[int, ...]:
        """The dimensions of a value that varies with these axes. Along a tile of one, a value is a scalar."""
        return tuple(sorted({axis for axis in axes if self.sizes[axis] > 1}, key=self.order.index))


def choose_tiling(program: Program, assumptions: Assumptions) -> Tiling:
    return _Tiler(program, assumptions).choose()


def power_of_two_above(count: int) -> int:
    return 1 << (max(count, 1) - 1).bit_length()


class _Tiler:
    def __init__(self, program: Program, assumptions: Assumptions) -> None:
        self._program = program
        self._assumptions = assumptions
        self._steps = list(form.walk(program.body))
        self._sweeps = [step for step in self._steps if isinstance(step, Sweep)]
        self._tensors = dict(zip((each.name for each in program.kernel.tensors), assumptions.tensors, strict=True))
        self._affine = AffineForms(form.definitions(program.body))
        self._lengths = {axis: hints.at_most or _LONG for axis, hints in enumerate(assumptions.axes)}
        used = {step.axis for step in self._steps if isinstance(step, ir.Position)}
        self._lengths |= dict.fromkeys(GRID - used, 1) if used else {}
        self._sizes = dict.fromkeys(self._lengths, 1)
        self._shapes = {(axes, 1) for axes in self._value_axes(program.body, GRID)}
        self._weights: Counter[int] = Counter()
        self._weigh(program.body, 1)
        for step in self._steps:
            if isinstance(step, ir.Allocate):
                slots = math.prod(extent for extent in step.array.dimensions if isinstance(extent, int))
                self._shapes.add((GRID, power_of_two_above(slots)))
            elif isinstance(step, Effect) and isinstance(step.statement, ir.Load):
                # Reading a private array takes a dimension of its own, and has none to spare for a sweep.
                private = step.statement.array not in self._tensors
                self._lengths |= dict.fromkeys(program.axes(*step.statement.index) - GRID, 1) if private else {}

    def choose(self) -> Tiling:
        contractions = [(sweep, each) for sweep in self._sweeps for each in sweep.reductions if each.factors]
        products = [self._tile_product(sweep, reduction, len(contractions)) for sweep, reduction in contractions]
        product = next(filter(None, products), None)
        warps = product.warps if product else self._tile_plainly()

        grid = sorted(GRID, key=lambda axis: (self._sizes[axis] > 1, self._weights[axis], axis))
        swept = [axis for axis in self._sizes if axis not in GRID]
        # With a product's depth between its rows and its columns, neither factor has to be transposed.
        order = (*grid[:-1], *swept, grid[-1]) if product else (*grid, *swept)
        dots = frozenset(each.result for sweep, each in contractions if product and self._is_dot(sweep, each))
        stages = product.stages if product and not self._reads_its_own_writes() else 1
        return Tiling(self._sizes, order, dots, warps, stages)

    # What the program asks for

    def _value_axes(self, body: Body, lanes: Axes) -> Iterator[Axes]:
        """The axes of every array that printing makes."""
        axes = self._program.axes
        for step in body:
            yield from map(axes, form.defines(step))
            match step:
                case Effect(statement=ir.Atomic() | ir.Print()):
                    yield lanes
                case Effect(statement=ir.Load()):
                    if step.site not in self._assumptions.proven:
                        yield axes(*set(step.mask) - set(step.reach))
                case Effect():
                    yield axes(*form.reads(step))
                case Sweep():
                    yield axes(step.count, *step.mask)
                    yield from (axes(each.term) | {step.axis} for each in step.reductions if not each.factors)
                    yield from self._value_axes(step.body, lanes | {step.axis})
                case Repeat():
                    yield axes(step.live, *step.mask)
                    yield from self._value_axes(step.body, lanes)

    def _weigh(self, body: Body, weight: int) -> None:
        """Scores each axis by the accesses that run through neighbouring memory along it."""
        for step in body:
            if isinstance(step, Sweep | Repeat):
                self._weigh(step.body, weight * _LOOP_WEIGHT)
            elif isinstance(step, Effect) and isinstance(step.statement, ir.Access):
                axis = self._nearest_axis(step.statement)
                if axis is not None:
                    spread = GRID & self._program.axes(*step.statement.index)
                    self._weights[axis] += weight * _LOOP_WEIGHT ** sum(self._lengths[each] > 1 for each in spread)

    def _nearest_axis(self, access: ir.Access) -> int | None:
        for dimension in self._tensors[access.array].order if access.array in self._tensors else ():
            moves = []
            for term, factor in self._affine.of(access.index[dimension]).terms.items():
                plain = self._affine.is_coordinate(term)
                moves += [
                    (not plain, abs(factor), -axis) for axis in self._program.axes(term) if self._lengths[axis] > 1
                ]
            if moves:
                return -min(moves)[-1]
        return None

    def _reads_its_own_writes(self) -> bool:
        """Triton may start a pipelined loop's loads iterations early, ahead of the stores that they should see."""
        for loop in (step for step in self._steps if isinstance(step, Sweep | Repeat)):
            statements = [effect.statement for effect in form.effects(loop.body)]
            loaded = {each.array for each in statements if isinstance(each, ir.Load)}
            if any(each.array in loaded for each in statements if isinstance(each, ir.Store | ir.Atomic)):
                return True
        return False

    # Measures of a choice

    def _footprint(self, sizes: Mapping[int, int]) -> int:
        return max((slots * math.prod(sizes[axis] for axis in axes) for axes, slots in self._shapes), default=1)

    def _programs(self, sizes: Mapping[int, int]) -> int:
        return math.prod(max(1, self._lengths[axis] // sizes[axis]) for axis in GRID)

    # Products

    def _tile_product(self, sweep: Sweep, reduction: Reduction, sharers: int) -> _Product | None:
        """`sharers` counts the products whose running sums may have to fit in registers together."""
        left, right = map(self._program.axes, reduction.factors or ())
        sides = [
            max(own, key=lambda axis: (self._sizes[axis], self._lengths[axis])) for own in (left - right, right - left)
        ]
        axes = (*sorted(sides, key=lambda axis: (self._weights[axis], axis)), sweep.axis)
        if reduction.factors is None or min(self._lengths[axis] for axis in axes) < _SMALLEST_DOT // 4:
            return None
        shapes = _PRODUCTS.get(reduction.factors[0].dtype, ())
        for shape in shapes:
            trial = self._sizes | {
                axis: max(min(size, self._lengths[axis]), _SMALLEST_DOT)
                for axis, size in zip(axes, shape, strict=False)
                if self._sizes[axis] == 1
            }
            fits = sharers * self._footprint(trial) <= _MOST and sharers * shape.rows * shape.columns <= _MOST
            if fits and (self._programs(trial) >= _BUSY // 2 or shape in _SMALL_PRODUCTS):
                self._sizes = trial
                return shape
        return None

    def _is_dot(self, sweep: Sweep, reduction: Reduction) -> bool:
        if reduction.factors is None or reduction.factors[0].dtype not in _PRODUCTS:
            return False
        left, right = ({axis for axis in self._program.axes(x) if self._sizes[axis] > 1} for x in reduction.factors)
        return len(left) == len(right) == 2 and left & right == {sweep.axis}

    # Everything else

    def _tile_plainly(self) -> int:
        """Returns the number of warps."""
        axes = self._program.axes
        # A contraction that is not a dot is computed element by element.
        self._shapes |= {(axes(each.term), 1) for sweep in self._sweeps for each in sweep.reductions if each.factors}
        ranked = [axis for axis, _ in self._weights.most_common()]
        fast = [axis for axis in ranked if self._weights[axis] * _LOOP_WEIGHT > self._weights[ranked[0]]]
        shared = self._axes_of_reuse()
        if shared:
            fast = sorted(shared, key=lambda axis: -self._weights[axis])
        budget, per_thread = self._budget(fast, reusing=bool(shared))

        self._grow(fast, budget, floor=_WARP)
        self._grow([axis for axis in ranked if axis in GRID] + sorted(GRID, reverse=True), budget, floor=1)
        self._grow([sweep.axis for sweep in self._sweeps], budget, floor=1)
        return min(max(self._footprint(self._sizes) // (_WARP * per_thread), 1), 16)

    def _axes_of_reuse(self) -> Axes:
        """The grid axes of a reduction whose loads each serve a whole row or column of its results."""
        axes = self._program.axes
        for sweep in self._sweeps:
            loads = [each.statement for each in form.effects(sweep.body) if isinstance(each.statement, ir.Load)]
            for reduction in sweep.reductions:
                spread = frozenset(axis for axis in axes(reduction.term) & GRID if self._lengths[axis] >= _SMALLEST_DOT)
                if len(spread) > 1 and not any(spread <= axes(load.result) for load in loads):
                    return spread
        return frozenset()

    def _budget(self, fast: list[int], *, reusing: bool) -> tuple[int, int]:
        """How many elements the largest value should have, and how many of them each hardware thread."""
        axes = self._program.axes
        serial = [step for step in self._steps if isinstance(step, Repeat)]
        slots = max(slots for _, slots in self._shapes | {(GRID, 1)})
        if slots > 1:
            return max(slots, min(slots * 4 * _WARP, _PRIVATE)), min(slots, _PRIVATE // (4 * _WARP))
        if any(axes(loop.live) for loop in serial if loop.until):
            # Asking whether any lane is live costs a barrier, unless the program is one warp.
            return _DIVERGENT, _DIVERGENT // _WARP
        if reusing:
            return _REUSING, 32
        if fast and fast[0] not in GRID:
            row, passes = self._lengths[fast[0]], sum(sweep.axis == fast[0] for sweep in self._sweeps)
            if self._assumptions.axes[fast[0]].multiple_of and passes > 1 and _STREAMING < row <= _WHOLE_ROW:
                return row, 16
            if any(axes(sweep.count) for sweep in self._sweeps if sweep.axis == fast[0]):
                # Rows of unequal length are mostly short, and a wide tile would idle.
                self._lengths[fast[0]] = min(row, _WARP)
                return _SERIAL, 2
            return (_REUSING, 8) if row > _WHOLE_ROW else (_STREAMING, 8)
        if serial:
            return _SERIAL, 2
        atomics = (each for each in form.effects(self._program.body) if isinstance(each.statement, ir.Atomic))
        if len(fast) > 1 or any(not axes(*ir.operands(each.statement)[:1]) for each in atomics):
            return _REUSING, 16
        return _STREAMING, 8

    def _grow(self, axes: list[int], budget: int, *, floor: int) -> None:
        """Doubles the axes in turn. Past `floor`, a grid axis grows only while enough programs remain."""
        growing = list(dict.fromkeys(axes))
        while growing:
            axis = growing.pop(0)
            trial = self._sizes | {axis: 2 * self._sizes[axis]}
            starves = axis in GRID and trial[axis] > floor and self._programs(trial) < _BUSY
            if trial[axis] <= min(self._lengths[axis], budget) and self._footprint(trial) <= budget and not starves:
                self._sizes = trial
                growing.append(axis)
