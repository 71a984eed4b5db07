"""The part of a program on which the ranges of its indices depend."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

from lanewise.core import ir
from lanewise.core.graphs import reachable
from lanewise.core.ir import Const, Operand, Var
from lanewise.core.lift import form
from lanewise.core.lift.form import Body, Carried, Effect, Meet, Program, Repeat, Step, Sweep
from lanewise.core.ops import DIVISIONS


class Slice:
    """The steps that compute a program's indices, counts, checks and integer divisions.

    `followed` holds, by their `index`, the loops to go through one iteration at a time, with the values to carry
    along. They are those that all lanes run in step, and that halve or double a distance as trees and sorts do.
    """

    def __init__(self, program: Program) -> None:
        self._progressions = program.progressions
        steps = list(form.walk(program.body))
        self.fixed_shapes = {array.name: array.fixed_shape for array in program.kernel.allocated}
        self._applies = {step.result: step for step in steps if isinstance(step, ir.Apply) and _is_integral(step)}
        in_step = [step for step in steps if isinstance(step, Repeat) and not program.axes(step.live)]
        self._carried = {
            var: (loop, each)
            for loop in in_step
            for each in loop.carried
            if not program.axes(each.current) and not each.current.dtype.is_float
            for var in (each.current, each.result)
        }

        self.needed = reachable((operand for step in steps for operand in self._roots(step)), self._inputs)
        self.applies = {var: step for var, step in self._applies.items() if var in self.needed}
        self.followed: dict[Var, list[Carried]] = {}
        for loop in in_step:
            carried = [each for each in loop.carried if each.current in self._carried and each.current in self.needed]
            if carried or (isinstance(loop.count, Const) and any(isinstance(step, Meet) for step in loop.body)):
                self.followed[loop.index] = carried
        self._bodies = {
            id(x.body): self._kept(x.body) for x in (program, *steps) if isinstance(x, Program | Sweep | Repeat)
        }

    def steps_of(self, body: Body) -> Body:
        return self._bodies[id(body)]

    def _kept(self, body: Body) -> Body:
        return tuple(
            step
            for step in body
            if isinstance(step, Effect | Sweep | Repeat)
            or (isinstance(step, ir.Position | ir.Extent) and step.result in self.needed)
            or (isinstance(step, ir.Apply) and step.result in self.applies)
        )

    def _roots(self, step: Step) -> Iterator[Operand]:
        match step:
            case Effect(statement=ir.Load() | ir.Store() | ir.Atomic() as access):
                yield from (*access.index, *step.reach)
            case Effect(statement=ir.Check() as check):
                yield from (check.condition, *step.reach)
            case Sweep() | Repeat() if step.count:
                yield from (step.count, *step.mask)
            case ir.Apply() if step.op in DIVISIONS and step.result in self._applies:
                yield step.result

    def _inputs(self, var: Operand) -> Iterator[Operand]:
        if isinstance(var, Const):
            return
        if step := self._applies.get(var):
            yield from step.operands
            if progression := self._progressions.get(var):
                yield from (progression.start, progression.stop, progression.step)
        elif var in self._carried:
            loop, carried = self._carried[var]
            yield from (carried.current, carried.initial, carried.next, *loop.mask, *filter(None, [loop.until]))


def _is_integral(step: ir.Apply) -> bool:
    return not any(x.dtype.is_float for x in (step.result, *step.operands))


_slices: WeakKeyDictionary[Program, Slice] = WeakKeyDictionary()


def slice_of(program: Program) -> Slice:
    if program not in _slices:
        _slices[program] = Slice(program)
    return _slices[program]
