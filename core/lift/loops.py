"""Loop kinds: a counted loop whose iterations are independent, but for reductions and choices, becomes a `Sweep`."""

from collections import defaultdict
from dataclasses import replace

from msgspec import structs

from lanewise.core import ir
from lanewise.core.ir import FALSE, Operand, Var
from lanewise.core.lift import form
from lanewise.core.lift.builder import Lifting
from lanewise.core.lift.carried import Accumulation, Assignment, accumulation, assignment, without_counters
from lanewise.core.lift.choices import choose
from lanewise.core.lift.dependences import obstacle_in
from lanewise.core.lift.elements import with_elements_carried, with_late_loads
from lanewise.core.lift.form import Body, Carried, Effect, Program, Repeat, Step, Sweep
from lanewise.core.lift.iteration import Iteration
from lanewise.core.lift.notes import Lifted, Notes, StaysSerialError
from lanewise.core.lift.rewriting import copied
from lanewise.core.lift.speculation import Speculator
from lanewise.core.ops import OPS


def lift_loops(program: Program, lifting: Lifting) -> Program:
    """A new sweep's body starts with the definition of its `live`, which stays in its masks. Its axis is unset."""
    lifter = _LoopLifter(program, lifting)
    return replace(program, body=lifter.lift(program.body), progressions=lifter.progressions, notes=lifter.notes)


class _LoopLifter:
    def __init__(self, program: Program, lifting: Lifting) -> None:
        kernel = self._kernel = program.kernel
        self._lifting, self._variables = lifting, lifting.variables
        self.progressions = dict(program.progressions)
        arrays = (*kernel.tensors, *(kernel.allocated if lifting.private_sweeps else kernel.shared))
        self._writable = {array.name for array in arrays}
        self._constants = {tensor.name for tensor in kernel.tensors} - {
            each.array for each in form.writes(program.body)
        }
        self._definitions = form.definitions(program.body)
        self.notes: Notes = {}
        self._replays: set[Var] = set()

    def lift(self, body: Body) -> Body:
        steps: list[Step] = []
        for step in body:
            steps += self._loop(replace(step, body=self.lift(step.body))) if isinstance(step, Repeat) else [step]
        return tuple(steps)

    def _loop(self, loop: Repeat) -> list[Step]:
        before, loop, after, _ = with_elements_carried(loop, self._variables, occasional=False)
        try:
            steps = self._with_occasional_elements(loop)
        except StaysSerialError as error:
            self.notes[loop.index], steps = error.obstacle, [loop]
        return [*before, *steps, *after]

    def _with_occasional_elements(self, loop: Repeat) -> list[Step]:
        before, promoted, after, late = with_elements_carried(loop, self._variables, occasional=True)
        steps = with_late_loads(self._as_sweep(promoted), late)
        return self._as_sweep(loop) if steps is None else [*before, *steps, *after]

    def _as_sweep(self, loop: Repeat) -> list[Step]:
        """Or raises `StaysSerialError`."""
        if loop.count is None:
            raise StaysSerialError("uncounted", loop.span)
        if loop.until is not None:
            test = self._definitions.get(loop.until) if isinstance(loop.until, Var) else None
            raise StaysSerialError("exit", form.span_of(test or loop))
        it = Iteration(loop, loop.count, self._variables, self.progressions)
        carried = without_counters(it)
        counted = replace(loop, body=tuple(it.body), carried=tuple(carried))
        if obstacle := obstacle_in(counted, self._definitions, self._writable, self.progressions):
            raise StaysSerialError(obstacle.cause, obstacle.span, obstacle.subject)
        self._find_running_values(it, carried)
        self._resolve(it, carried)
        replay = self._replay(it) if it.doubt != FALSE else None

        body: list[Step] = [ir.Apply(loop.live, "lt", (loop.index, loop.count), loop.span)]
        for step in it.body:
            if (behind := it.follow(step)) is None:
                body.append(step)
            elif isinstance(step, Effect) and it.replaced_loads.isdisjoint(form.defines(step)):
                raise it.serial("running-value", step.statement.span, behind)
        reductions, choices = tuple(it.reductions), tuple(it.choices)
        sweep = Sweep(-1, loop.index, loop.count, loop.mask, tuple(body), reductions, loop.span, choices)
        self.notes[loop.index] = Lifted(tuple(it.outcomes), tuple(sorted(it.doubts)), replay)
        return [*it.build.scopes[0], sweep, *it.after.scopes[0]]

    def _find_running_values(self, it: Iteration, carried: list[Carried]) -> None:
        """Only operations and loads may have them, since nothing else can be taken out of the body."""
        it.running.update({each.current: each for each in carried})
        speculator = Speculator(it, self._kernel, self._constants, self._definitions)
        for step in filter(None, map(speculator.freed, it.restart())):
            it.build.adopt(step)
            behind = it.follow(step)
            match step:
                case Effect(ir.Load() as load, mask) if load.array in self._constants and not it.reads_running(mask):
                    it.loads[load.result] = load, step
                case _ if behind and not isinstance(step, ir.Apply):
                    reader = next(each for each in form.walk((step,)) if it.reads_running(form.reads(each)))
                    raise it.serial("running-value", form.span_of(reader), behind)

    def _resolve(self, it: Iteration, carried: list[Carried]) -> None:
        """Finds each variable's last value from reductions and choices."""
        totals: dict[Operand, Accumulation] = {}
        groups: dict[frozenset[Var], list[Assignment]] = defaultdict(list)
        for each in carried:
            if total := accumulation(it, each):
                totals[each.current] = total
                self._accumulate(it, total)
            elif assigned := assignment(it, each):
                groups[frozenset(assigned.conditions)].append(assigned)
            else:
                raise _unresolved(it, each)
        for group in groups.values():
            choose(it, group, totals, exact=self._lifting.exact)

    def _accumulate(self, it: Iteration, total: Accumulation) -> None:
        carried, op, term, parts = total
        if not OPS[op].reorders(term.dtype, exact=self._lifting.exact):
            raise it.serial("exact", it.span_of_update(carried), carried)
        it.accumulate(carried, op, term)
        self._lifting.partial_sums.update(parts)

    def _replay(self, it: Iteration) -> Var:
        """Runs a copy of the loop after the sweep, for the lanes in doubt. Gives its index."""
        loop = it.loop
        if writes := form.writes(loop.body):
            raise StaysSerialError("replayed-write", writes[0].span, writes[0].array)
        for step in form.walk(loop.body):
            if isinstance(step, Repeat) and step.index in self._replays:  # each level would double the program
                raise StaysSerialError("nested-replay", step.span)
        doubted, again = it.reduce("or", it.doubt), copied(loop, self._variables, self.progressions)
        self._replays.add(again.index)
        fast = {each.result: self._variables.fresh(each.result.dtype) for each in loop.carried}
        after = it.after.scopes[0]
        after[:] = [
            structs.replace(step, result=fast.get(step.result, step.result)) if isinstance(step, ir.Apply) else step
            for step in after
        ]
        after.append(replace(again, mask=(*loop.mask, doubted)))
        for each, twin in zip(loop.carried, again.carried, strict=True):
            it.finish(each, "select", doubted, twin.result, fast[each.result])
        return again.index


def _unresolved(it: Iteration, carried: Carried) -> StaysSerialError:
    """Blames another variable if the update reads one."""
    sources = (it.running[x] for x in it.running_ancestry(carried.next) if x in it.running and not it.operands(x))
    other = next((each for each in sources if each is not carried), None)
    return it.serial("running-value" if other else "recurrence", it.span_of_update(carried), other or carried)
