"""What a lifted program asks of a tiling: the arrays that it makes, and the directions in which it reads memory."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ir import Const, Operand, Var
from lanewise.core.launch.specialisation import ROUND, Assumptions, power_of_two_above
from lanewise.core.lift import form
from lanewise.core.lift.affine import AffineForms
from lanewise.core.lift.form import THREADS, Axes, Body, Effect, Program, Repeat, Sweep

BUSY = 256  # programs that keep a large GPU occupied

_MOST_AXES = 32  # that are tiled, which keeps the search for sizes short however long the kernel
_LONG = 1 << 24  # stands for an axis whose length is large or unknown
_LONGEST_COUNTED = 64  # an access counts for the elements that it touches, up to this many along each axis
_LIGHTER = 8  # an axis with this many times less weight than the heaviest does not matter


def slots_of(array: ir.Array) -> int:
    return power_of_two_above(math.prod(array.fixed_shape))


def _serial_trips(loop: Repeat) -> int:
    return min(int(loop.count.value), _LONGEST_COUNTED) if isinstance(loop.count, Const) else _LONGEST_COUNTED


def largest(shapes: Iterable[tuple[Axes, int]], sizes: Mapping[int, int]) -> int:
    """The size of the largest of some arrays, each given by its axes and by what one lane of it holds."""
    return max((each * math.prod(sizes[axis] for axis in axes) for axes, each in shapes), default=1)


class Contraction(NamedTuple):
    """The axes of both factors, the axis that is summed over, and the factors' dtype."""

    left: Axes
    right: Axes
    depth: int
    dtype: DType


class Demands:
    """`lengths` bounds the useful tile along each axis. Each of `shapes` is an array's axes and its private slots."""

    def __init__(self, program: Program, assumptions: Assumptions) -> None:
        self.program = program
        self.hints = assumptions.axes
        self._assumptions = assumptions
        self._tensors = dict(zip((each.name for each in program.kernel.tensors), assumptions.tensors, strict=True))
        self._definitions = form.definitions(program.body)
        self._affine = AffineForms(self._definitions)
        self.steps = list(form.walk(program.body))
        self.sweeps = [step for step in self.steps if isinstance(step, Sweep)]

        self.lengths = {
            axis: (hints.at_most or _LONG) if axis < _MOST_AXES else 1 for axis, hints in enumerate(self.hints)
        }
        used = {step.axis for step in self.steps if isinstance(step, ir.Position)}
        self.lengths |= dict.fromkeys(THREADS - used, 1) if used else {}
        self.contractions = {
            each.result: Contraction(
                program.axes(each.factors[0]), program.axes(each.factors[1]), sweep.axis, each.factors[0].dtype
            )
            for sweep in self.sweeps
            for each in sweep.reductions
            if each.factors and sweep.axis < _MOST_AXES
        }
        self.shapes = {(self.tileable(axes), 1) for axes in self._value_axes(program.body, THREADS)}
        for step in self.steps:
            match step:
                case ir.Allocate(array):
                    self.shapes.add((THREADS, slots_of(array)))
                case Effect(statement=ir.Load() as load) if load.array not in self._tensors:
                    # Reading a private array takes a dimension of its own, and has none to spare for a sweep.
                    self.lengths |= dict.fromkeys(program.axes(*load.index) - THREADS, 1)

        # Each axis is scored by the accesses that run through neighbouring memory along it.
        self._runs = list(self._runs_in(program.body, 1))
        self.weights: Counter[int] = Counter()
        for _, _, axis, weight in self._runs:
            self.weights[axis] += weight

    def tileable(self, axes: Axes) -> Axes:
        return frozenset(axis for axis in axes if self.lengths[axis] > 1)

    def is_ragged(self, axis: int) -> bool:
        """Whether an axis is known to have a length that is not round."""
        return self.hints[axis].multiple_of == 1

    def programs(self, sizes: Mapping[int, int]) -> int:
        return math.prod(max(1, self.lengths[axis] // sizes[axis]) for axis in THREADS)

    def fast_axes(self) -> list[int]:
        """The axes along which most memory is touched, the heaviest first."""
        ranked = self.weights.most_common()
        return [axis for axis, weight in ranked if weight * _LIGHTER > ranked[0][1]]

    def suits_vectors(self) -> bool:
        """Whether the heavy accesses can move 16 bytes at once.

        Told of aligned pointers, Triton gives each hardware thread neighbouring elements. If a mask or an offset then
        stops it from moving them together, the accesses of a warp are scattered, and far slower than with no hint.
        """
        heaviest = max((weight for *_, weight in self._runs), default=0)
        for effect, position, axis, weight in self._runs:
            if weight == heaviest:
                terms = (term for term in effect.reach if axis in self.program.axes(term))
                if self.is_ragged(axis) or not all(map(self._is_round_limit, terms)):
                    return False
                if self._affine.of(position).constant % ROUND:
                    return False
        return True

    def reads_its_own_writes(self) -> bool:
        for loop in (step for step in self.steps if isinstance(step, Sweep | Repeat)):
            statements = [effect.statement for effect in form.effects(loop.body)]
            loaded = {each.array for each in statements if isinstance(each, ir.Load)}
            if any(each.array in loaded for each in statements if isinstance(each, ir.Store | ir.Atomic)):
                return True
        return False

    def _is_round_limit(self, term: Var) -> bool:
        """Whether a mask cuts its axis at a multiple of 16."""
        match self._definitions.get(term):
            case ir.Apply(op="lt" | "ge", operands=(Var() as coordinate, limit)):
                return self._affine.is_coordinate(coordinate) and self._is_round(limit)
        return False

    def _is_round(self, operand: Operand) -> bool:
        if isinstance(operand, Const):
            return operand.value % ROUND == 0
        match self._definitions.get(operand):
            case ir.Extent(array=array, dimension=dimension):
                return dimension in self._tensors[array].round_extents
        return any(x.var == operand and x.name in self._assumptions.round_scalars for x in self.program.kernel.scalars)

    def _value_axes(self, body: Body, lanes: Axes) -> Iterator[Axes]:
        axes = self.program.axes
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
                    yield from (
                        axes(each.term) | {step.axis}
                        for each in step.reductions
                        if each.result not in self.contractions
                    )
                    yield from self._value_axes(step.body, lanes | {step.axis})
                case Repeat():
                    yield axes(step.live, *step.mask)
                    yield from self._value_axes(step.body, lanes)

    def _runs_in(self, body: Body, weight: int) -> Iterator[tuple[Effect, Operand, int, int]]:
        """Each access to a tensor, with the index and the axis that move it least through memory, and its weight."""
        for step in body:
            if isinstance(step, Sweep | Repeat):
                trips = self._volume([step.axis]) if isinstance(step, Sweep) else _serial_trips(step)
                yield from self._runs_in(step.body, weight * trips)
            elif isinstance(step, Effect) and isinstance(access := step.statement, ir.Access):
                spans = self._volume(THREADS & self.program.axes(*access.index))
                for dimension in self._tensors[access.array].order if access.array in self._tensors else ():
                    axis = self._nearest_axis(access.index[dimension])
                    if axis is not None:
                        yield step, access.index[dimension], axis, weight * spans
                        break

    def _volume(self, axes: Iterable[int]) -> int:
        return math.prod(min(self.lengths[axis], _LONGEST_COUNTED) for axis in axes)

    def _nearest_axis(self, position: Operand) -> int | None:
        """In a sliding window, as in `x[i + k]`, that is the longer axis."""
        moves = [
            (not self._affine.is_coordinate(term), abs(factor), -self.lengths[axis], -axis)
            for term, factor in self._affine.of(position).terms.items()
            for axis in self.program.axes(term)
            if self.lengths[axis] > 1
        ]
        return -min(moves)[-1] if moves else None
