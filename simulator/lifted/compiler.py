"""Turns a lifted program into closures over numbered slots, once, so that a tile pays for no dispatch."""

import math
from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from typing import NamedTuple, assert_never

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ir import Operand, Var
from lanewise.core.lift import form
from lanewise.core.lift.form import Axes, Body, Carried, Choice, Effect, Meet, Program, Reduction, Repeat, Step, Sweep
from lanewise.core.lift.phases import fenced_sites
from lanewise.simulator.checks.exits import Exit, exit_of, written_in_common
from lanewise.simulator.checks.monitor import Checks
from lanewise.simulator.lifetimes import Usage, lifetimes, variables
from lanewise.simulator.lifted import blocks, effects, guards, pure, watching
from lanewise.simulator.lifted.affine import linear, slope_of
from lanewise.simulator.lifted.ledger import Ledger
from lanewise.simulator.lifted.limits import Limit, flows
from lanewise.simulator.lifted.loops import Carry, DivergentLoop, MaskedLoop, SerialLoop, SweepLoop
from lanewise.simulator.lifted.recurrences import Cycle, Output, Recurrence, RecurrenceLoop, accumulation
from lanewise.simulator.lifted.sharing import Sharing
from lanewise.simulator.lifted.tile import Action, Slots, Tile
from lanewise.simulator.lifted.tiling import is_small, packed_axes
from lanewise.simulator.lifted.totals import Pick, Total
from lanewise.simulator.memory import Memory, packed_strides
from lanewise.simulator.settings import Settings
from lanewise.simulator.spellings import UFUNCS, Values, identity, numpy_dtype, scalar

_Nested = Sweep | Repeat | guards.Guarded


class _Nesting(NamedTuple):
    """The axes open around a body, those that divergent loops may have packed, and the innermost's invariant loads."""

    outer: Axes
    packed: Axes = frozenset()
    invariant_sites: frozenset[int] = frozenset()
    in_loop: bool = False


class _Compiled(NamedTuple):
    run: Action
    usage: Usage


class Code:
    """A compiled program. A launch has the `ledger` start its values, and then calls `run` for each tile."""

    def __init__(self, program: Program, settings: Settings, checks: Checks | None) -> None:
        self._program, self._settings, self._checks = program, settings, checks
        self._shared = {array.name for array in program.kernel.shared}
        self._tensors = {tensor.name for tensor in program.kernel.tensors}
        self._fenced = fenced_sites(program)
        self._written = written_in_common(program.kernel)
        self.ledger = Ledger(program)
        self._slot, self._all, self._per_tile = self.ledger.slot, self.ledger.slots, self.ledger.per_tile

        steps = list(form.walk(program.body))
        self._small = {var for step in steps for var in form.defines(step) if is_small(program, var)}
        self._sharing = Sharing(program)
        # A private array has a last dimension for the lanes, and a variable of the engine's own to index it.
        allocations = (step for step in steps if isinstance(step, ir.Allocate))
        self._lane_numbers = {step.array.name: Var(-n, DType.INT32) for n, step in enumerate(allocations, start=1)}
        self._masks_in_common = _masks_in_common(steps)
        self.run, usage = self._body(program.body, (), _Nesting(program.grid))
        self.peak = usage.peak

    def _body(self, body: Body, kept: Iterable[Operand | None], nesting: _Nesting) -> _Compiled:
        """The usage of a body defines what it leaves in its slots: those of `kept` that are its own."""
        steps, kept = self.ledger.steps_per_tile(body), self._per_tile(kept)
        in_memory = self._shared | self._tensors
        return self._steps(steps if nesting.packed else guards.grouped(steps, kept, in_memory), kept, nesting)

    def _steps(
        self, steps: Sequence[Step | guards.Guarded | _Compiled], kept: frozenset[Var], nesting: _Nesting
    ) -> _Compiled:
        parts = [self._nested(step, nesting) if isinstance(step, _Nested) else step for step in steps]
        usages = [part.usage if isinstance(part, _Compiled) else self._usage(part) for part in parts]
        lives = lifetimes(usages, kept, frozenset() if nesting.packed else self._small)
        actions = []
        for part, dying in zip(parts, lives.dying, strict=True):
            action = part.run if isinstance(part, _Compiled) else self._action(part, dying, nesting)
            actions.append((action, self._all(dying)))

        def run(tile: Tile) -> None:
            values = tile.values
            for action, dead in actions:
                action(tile)
                for slot in dead:
                    values[slot] = None

        return _Compiled(run, Usage(lives.free, tuple(kept - lives.free), lives.peak))

    def _usage(self, step: Step) -> Usage:
        if isinstance(step, ir.Allocate):
            return Usage(frozenset(), (self._lane_numbers[step.array.name],))
        index = self._index(step.statement) if isinstance(step, Effect) else ()
        return Usage(self._per_tile((*form.reads(step), *index)), form.defines(step))

    def _index(self, statement: ir.Statement) -> tuple[Operand, ...]:
        if not isinstance(statement, ir.Access):
            return ()
        lane = self._lane_numbers.get(statement.array)
        return (*statement.index, lane) if lane else statement.index

    def _action(self, step: ir.Pure | ir.Allocate | Effect | Meet, dying: Sequence[Var], nesting: _Nesting) -> Action:
        match step:
            case ir.Apply():
                return self._apply(step, dying)
            case ir.Position() | ir.Extent():
                return self._coordinate(step)
            case ir.Allocate():
                return self._allocate(step)
            case Effect():
                return self._effect(step, nesting)
            case Meet(statement, mask, way):
                slots = (
                    self._all(mask),
                    self._slot(way),
                    self._all(ir.operands(statement)),
                    self._all(ir.results(statement)),
                )
                return blocks.meet(step, *slots, exact=self._settings.exact)
            case _:
                assert_never(step)

    def _apply(self, step: ir.Apply, dying: Sequence[Var]) -> Callable[[Slots], None]:
        if step.result in self._sharing.deferred:
            return pure.defer(step, self._slot(step.result), self._all(step.operands))
        spare = next((self._slot(x) for x in step.operands if x in dying and x in self._sharing.owned), None)
        return pure.apply(step, self._slot(step.result), self._all(step.operands), spare)

    def _coordinate(self, step: ir.Position | ir.Extent) -> Action:
        result, axis = self._slot(step.result), form.axis_of(step) if isinstance(step, ir.Position) else None
        assert axis is not None, "the launch settles every other query"

        def coordinate(tile: Tile) -> None:
            tile.values[result] = tile.lanes.coordinates[axis]

        return coordinate

    def _allocate(self, step: ir.Allocate) -> Action:
        name, dtype, shape = step.array.name, numpy_dtype(step.array.dtype), step.array.fixed_shape
        lane_number = self._slot(self._lane_numbers[name])

        def allocate(tile: Tile) -> None:
            tile.memories[name] = Memory.zeros(dtype, (*shape, math.prod(tile.shape)))
            steps = packed_strides(tile.shape, range(len(tile.shape)))
            tile.values[lane_number] = linear(DType.INT32, 0, slope_of(steps, tile.shape))
            if tile.monitor:
                tile.monitor.allocate(name, math.prod(tile.shape))

        return allocate

    def _effect(self, effect: Effect, nesting: _Nesting) -> Action:
        statement, mask = effect.statement, self._all(effect.mask)
        index, results = self._all(self._index(statement)), self._all(ir.results(statement))
        operands = self._all(ir.operands(statement)[len(statement.index) if isinstance(statement, ir.Access) else 0 :])
        unspecified = scalar(statement.result.dtype, 0) if isinstance(statement, ir.Load | ir.Atomic) else None
        perform = effects.performer(
            effect,
            exact=self._settings.exact,
            invariant=effect.site in nesting.invariant_sites,
            borrowed=isinstance(statement, ir.Load) and statement.result in self._sharing.borrowed,
            own=isinstance(statement, ir.Store) and statement.array not in self._tensors,
        )
        if isinstance(statement, ir.Access) and statement.array in self._shared:
            perform = blocks.in_own_block(statement, perform)
        watch = self._watcher(effect, statement) if isinstance(statement, ir.Access) else None
        index_in, operands_in = _getter(index), _getter(operands)

        def run(tile: Tile) -> None:
            values, terms = tile.values, tile.terms(mask) if mask else []
            found = unspecified
            if terms is not None:
                positions = index_in(values)
                found = perform(tile, terms, positions, *operands_in(values))
                if watch and tile.monitor:
                    watch(tile, tile.monitor, terms, positions)
            for slot in results:
                values[slot] = found

        return run

    def _watcher(self, effect: Effect, access: ir.Access) -> watching.Watcher | None:
        if self._checks is None:
            return None
        site = self._checks.sites.of(access)
        if access.array in self._shared:
            return watching.shared_watcher(site, fenced=effect.site in self._fenced)
        if access.array in self._lane_numbers:
            return watching.private_watcher(site, self._all(set(effect.mask) - self._masks_in_common[access.array]))
        return watching.tensor_watcher(site) if access.array in self._checks.tensors else None

    def _limit(self, exit: Exit, nesting: _Nesting) -> Limit:
        gauges = tuple(self._all(ir.operands(gauge)) for gauge in exit.gauges)
        exit = exit._replace(outermost=not nesting.in_loop)
        return Limit(exit, self._settings.max_steps, self._all(exit.state), gauges)

    def _nested(self, loop: _Nested, nesting: _Nesting) -> _Compiled:
        match loop:
            case guards.Guarded():
                run, inner = self._steps(loop.body, frozenset(), nesting)
                return _Compiled(guards.Window(self._all(loop.mask), self._all(inner.reads), run), inner)
            case Sweep():
                run, inner = self._sweep(loop, nesting)
                entering: Iterable[Operand | None] = (loop.count, *loop.mask)
            case Repeat():
                run, inner = (
                    self._recurrence(loop, nesting) if isinstance(loop, Recurrence) else self._repeat(loop, nesting)
                )
                entering = (loop.count, *loop.mask, *(carried.initial for carried in loop.carried))
            case _:
                assert_never(loop)
        reads = inner.reads.difference(form.defines(loop)) | self._per_tile(entering)
        return _Compiled(run, Usage(reads, (*form.defines(loop), *inner.defines), inner.peak))

    def _sweep(self, sweep: Sweep, nesting: _Nesting) -> _Compiled:
        parts = (*form.handed_back(sweep), *(sweep.index for _ in sweep.choices))
        body, usage = self._body(sweep.body, parts, nesting._replace(outer=nesting.outer | {sweep.axis}, in_loop=True))
        index, count, totals = self._slot(sweep.index), self._slot(sweep.count), map(self._total, sweep.reductions)
        mask, limit = self._all(sweep.mask), self._limit(Exit(sweep.span), nesting)
        picks = tuple(self._pick(choice, sweep.index) for choice in sweep.choices)
        loop = SweepLoop(sweep.axis, index, sweep.index.dtype, count, mask, body, tuple(totals), picks, limit)
        return _Compiled(loop, usage)

    def _total(self, reduction: Reduction) -> Total:
        dtype, parts = reduction.result.dtype, self._all(reduction.factors or (reduction.term,))
        return Total(self._slot(reduction.result), UFUNCS[reduction.op], identity(reduction.op, dtype), parts)

    def _pick(self, choice: Choice, index: Var) -> Pick:
        leader, worst = self.ledger.spare_slot(), identity(choice.op, choice.key.dtype)
        kept = tuple((self._slot(result), self._slot(value)) for result, value in ((choice.place, index), *choice.kept))
        nothing = (scalar(index.dtype, -1), *(scalar(result.dtype, 0) for result, _ in choice.kept))
        key, mask = self._slot(choice.key), self._all(choice.mask)
        return Pick(key, leader, choice.op == "min", choice.last, worst, mask, kept, nothing)

    def _carry(self, carried: Carried) -> Carry:
        current, initial, result = self._all((carried.current, carried.initial, carried.result))
        axes, is_used = self._program.axes(carried.result), self._sharing.is_used(carried.result)
        return Carry(current, initial, result, carried.result.dtype, axes, is_used)

    def _recurrence(self, loop: Recurrence, nesting: _Nesting) -> _Compiled:
        assert loop.count is not None
        axes, inner = self._program.axes, nesting._replace(outer=nesting.outer | {loop.axis}, in_loop=True)
        places = slice(loop.cycle.start), loop.cycle, slice(loop.cycle.stop, None)
        before, serial, after = (self.ledger.steps_per_tile(loop.body[part]) for part in places)
        following = {each.current: each.next for each in loop.carried}
        own = {*following, *(var for step in serial for var in form.defines(step))}
        outputs = tuple(var for var in dict.fromkeys(x for step in after for x in form.reads(step)) if var in own)
        body, usage = self._steps(serial, self._per_tile((*outputs, *following.values())), inner)
        states = tuple(self.ledger.spare_slot() for _ in following)
        accumulating = accumulation(loop)
        cycle = Cycle(
            loop.axis,
            tuple(zip(self._all(following), states, strict=True)),
            self.ledger.moves(following),
            self._all(var for var in usage.reads - own if loop.axis in axes(var)),
            tuple(Output(self._slot(var), var.dtype, axes(var) - {loop.axis}) for var in outputs),
            body,
            accumulating and (accumulating[0], self._slot(accumulating[1]), self._slot(loop.carried[0].next)),
        )
        part = _Compiled(cycle, Usage(usage.reads - own, tuple(variables(outputs)), usage.peak))
        body, usage = self._steps([*before, part, *after], frozenset(), inner)
        index, count, limit = self._slot(loop.index), self._slot(loop.count), self._limit(Exit(loop.span), nesting)
        sweep = SweepLoop(loop.axis, index, loop.index.dtype, count, self._all(loop.mask), body, (), (), limit)
        return _Compiled(
            RecurrenceLoop(sweep, self._slot(loop.live), tuple(map(self._carry, loop.carried)), states), usage
        )

    def _repeat(self, repeat: Repeat, nesting: _Nesting) -> _Compiled:
        live_axes, packed = self._program.axes(repeat.live), packed_axes(self._program, repeat, nesting.outer)
        inner = nesting._replace(in_loop=True)
        if packed:
            inner = inner._replace(packed=nesting.packed | packed, invariant_sites=_invariant_sites(repeat))
        following = {each.current: each.next for each in repeat.carried}
        changing = {**following, repeat.index: repeat.index} if repeat.count else following
        exit = exit_of(repeat.span, repeat.until, changing, flows(repeat.body), self._written)
        gauged = (operand for gauge in exit.gauges for operand in ir.operands(gauge))
        body, usage = self._body(repeat.body, (repeat.until, *following.values(), *gauged), inner)
        carried = tuple(map(self._carry, repeat.carried))
        count, until = (self._slot(x) if x else None for x in (repeat.count, repeat.until))
        index, live, mask = self._slot(repeat.index), self._slot(repeat.live), self._all(repeat.mask)
        index_type, moves = numpy_dtype(repeat.index.dtype).type, self.ledger.moves(following)
        limit = self._limit(exit, nesting)
        loop = SerialLoop(index, index_type, count, until, live, mask, carried, moves, body, limit)
        if not packed:
            return _Compiled(MaskedLoop(loop, live_axes) if live_axes else loop, usage)
        free = self._all(usage.reads.difference(form.defines(repeat)) | self._per_tile([repeat.count, *repeat.mask]))
        usage = usage._replace(peak=usage.peak + len(inner.invariant_sites))
        return _Compiled(DivergentLoop(loop, live_axes, inner.packed, free), usage)


def _getter(slots: Sequence[int]) -> Callable[[list[Values]], Sequence[Values]]:
    if len(slots) > 1:
        return itemgetter(*slots)
    return itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))


def _masks_in_common(steps: Sequence[Step]) -> dict[str, set[Var]]:
    """For each private array, the terms that mask every access to it and that are settled before it is allocated."""
    places = {var: place for place, step in enumerate(steps) for var in form.defines(step)}
    allocated = {step.array.name: place for place, step in enumerate(steps) if isinstance(step, ir.Allocate)}
    common: dict[str, set[Var]] = {}
    for step in steps:
        if isinstance(step, Effect) and isinstance(step.statement, ir.Access) and step.statement.array in allocated:
            name = step.statement.array
            earlier = {term for term in step.mask if places.get(term, -1) < allocated[name]}
            common[name] = common.get(name, earlier) & earlier
    return common


def _invariant_sites(loop: Repeat) -> frozenset[int]:
    inside = form.definitions((loop,)).keys()
    return frozenset(
        effect.site
        for effect in form.effects(loop.body)
        if isinstance(effect.statement, ir.Load) and not any(x in inside for x in effect.statement.index)
    )
