"""The range of each integer in one launch, from its extents, grid and scalars. Bounds proofs rest on these."""

from collections import ChainMap
from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

from lanewise.core import ir
from lanewise.core.ir import Const, Operand, Var
from lanewise.core.launch.views import Geometry
from lanewise.core.lift import form, intervals
from lanewise.core.lift.form import Effect, Mask, Program, Repeat, Step, Sweep
from lanewise.core.lift.intervals import EMPTY, Interval
from lanewise.core.ops import OPPOSITES

DIVISIONS = frozenset({"trunc_div", "trunc_mod", "floor_div", "floor_mod"})

# How far back from a value a mask's comparisons are looked for. Stopping early only loses a proof.
_REFINEMENT_DEPTH = 12


class Slice:
    """The steps that compute a program's indices, counts, checks and integer divisions, in program order."""

    def __init__(self, program: Program) -> None:
        steps = list(form.walk(program.body))
        self.effects = [step for step in steps if isinstance(step, Effect)]
        self.sweeps = [step for step in steps if isinstance(step, Sweep)]
        self.divisions = [
            step for step in steps if _is_tracked(step) and isinstance(step, ir.Apply) and step.op in DIVISIONS
        ]
        private = (step.array for step in steps if isinstance(step, ir.Allocate))
        self.fixed_shapes = {array.name: array.fixed_shape for array in (*private, *program.kernel.shared)}
        self.needed: set[Operand] = {step.result for step in self.divisions}
        for step in reversed(steps):
            self.needed.update(self._inputs(step, program))
        self.steps = [step for step in steps if _is_tracked(step) and form.defines(step)[0] in self.needed]
        self.applies = {step.result: step for step in self.steps if isinstance(step, ir.Apply)}

    def _inputs(self, step: Step, program: Program) -> Iterator[Operand]:
        match step:
            case Effect(statement=ir.Load() | ir.Store() | ir.Atomic() as access):
                yield from (*access.index, *step.reach)
            case Effect(statement=ir.Check() as check):
                yield from (check.condition, *step.reach)
            case Sweep() | Repeat() if step.count:
                yield from (step.index, step.count, *step.mask)
            case ir.Apply() if step.result in self.needed and _is_tracked(step):
                yield from step.operands
                if progression := program.progressions.get(step.result):
                    yield from (progression.start, progression.stop, progression.step)


def _is_tracked(step: Step) -> bool:
    if isinstance(step, ir.Apply):
        return not any(x.dtype.is_float for x in (step.result, *step.operands))
    return isinstance(step, ir.Position | ir.Extent | Sweep | Repeat)


_slices: WeakKeyDictionary[Program, Slice] = WeakKeyDictionary()


def slice_of(program: Program) -> Slice:
    if program not in _slices:
        _slices[program] = Slice(program)
    return _slices[program]


class Ranges:
    """A range holds in every lane inside the axes that its value varies with, whether or not that lane is masked."""

    def __init__(self, program: Program, geometry: Geometry, scalars: Sequence[float]) -> None:
        self._program = program
        self._slice = slice_of(program)
        self._known: dict[Operand, Interval] = {
            scalar.var: Interval(int(value), int(value))
            for scalar, value in zip(program.kernel.scalars, scalars, strict=True)
            if scalar.var in self._slice.needed and not scalar.var.dtype.is_float
        }
        layouts = zip(program.kernel.tensors, geometry.layouts, strict=True)
        self.shapes = {tensor.name: layout.shape for tensor, layout in layouts}
        lengths = program.grid_lengths(geometry.grid)
        for step in self._slice.steps:
            match step:
                case ir.Position():
                    axis, size = form.axis_of(step), geometry.grid[step.axis]
                    self._known[step.result] = Interval(size, size) if axis is None else Interval(0, lengths[axis] - 1)
                case ir.Extent():
                    size = self.shapes[step.array][step.dimension]
                    self._known[step.result] = Interval(size, size)
                case ir.Apply():
                    self._known[step.result] = self._applied(step, [self.of(x) for x in step.operands], ())
                case Sweep() | Repeat() if step.count:
                    (count,) = self.where(() if isinstance(step.count, Const) else step.mask, [step.count])
                    self._known[step.index] = EMPTY if count.is_empty else Interval(0, count.high - 1)

    def of(self, operand: Operand) -> Interval:
        if isinstance(operand, Const):
            return Interval(int(operand.value), int(operand.value))
        return self._known.get(operand) or intervals.whole(operand.dtype)

    def where(self, mask: Mask, operands: Sequence[Operand]) -> list[Interval]:
        """The operands' ranges in the lanes where a mask holds."""
        facts: dict[Operand, Interval] = {}
        for term in mask:
            if not self.of(term).high:
                return [EMPTY] * len(operands)
            comparison = self._slice.applies.get(term)
            if comparison and comparison.op in OPPOSITES:
                sides = [self._refined(x, ChainMap({}, facts), mask, 0) for x in comparison.operands]
                facts.update(zip(comparison.operands, intervals.compared(comparison.op, *sides), strict=True))
        seen = ChainMap({}, facts)
        return [self._refined(operand, seen, mask, 0) for operand in operands]

    def _refined(self, operand: Operand, seen: ChainMap[Operand, Interval], mask: Mask, depth: int) -> Interval:
        """`seen` holds the ranges worked out so far, in front of those that comparisons give."""
        if operand not in seen.maps[0]:
            result = seen.get(operand) or self.of(operand)
            step = self._slice.applies.get(operand) if isinstance(operand, Var) else None
            if step and mask and depth < _REFINEMENT_DEPTH:
                operands = [self._refined(x, seen, mask, depth + 1) for x in step.operands]
                result = result.meet(self._applied(step, operands, mask))
            seen[operand] = result
        return seen[operand]

    def _applied(self, step: ir.Apply, operands: Sequence[Interval], mask: Mask) -> Interval:
        result = intervals.applied(step.op, step.result.dtype, operands)
        progression = self._program.progressions.get(step.result)
        if progression is None or not set(progression.mask) <= set(mask):
            return result
        start, stop, stride = map(self.of, (progression.start, progression.stop, progression.step))
        if stride.low > 0:
            return result.meet(Interval(start.low, stop.high - 1))
        return result.meet(Interval(stop.low + 1, start.high)) if stride.high < 0 else result
