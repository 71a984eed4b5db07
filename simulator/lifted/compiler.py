"""Turns a lifted program into closures over numbered slots, once, so that a tile pays for no dispatch."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, assert_never

import numpy as np

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ir import Const, Operand, Var
from lanewise.core.lift import form
from lanewise.core.lift.form import Axes, Body, Carried, Effect, Program, Reduction, Repeat, Step, Sweep
from lanewise.core.lift.varies import GRID
from lanewise.core.ops import OPS
from lanewise.simulator.lifetimes import Usage, lifetimes, variables
from lanewise.simulator.lifted import effects, pure
from lanewise.simulator.lifted.affine import linear
from lanewise.simulator.lifted.loops import Carry, DivergentLoop, SerialLoop, SweepLoop, Total
from lanewise.simulator.lifted.tile import Action, Tile
from lanewise.simulator.lifted.tiling import diverging_axes
from lanewise.simulator.memory import Memory
from lanewise.simulator.spellings import UFUNCS, Values, numpy_dtype, scalar


class _Nesting(NamedTuple):
    """The axes open around a body, those that divergent loops may have packed, and the innermost's invariant loads."""

    outer: Axes
    packed: Axes = frozenset()
    invariant_sites: frozenset[int] = frozenset()


class _Compiled(NamedTuple):
    run: Action
    usage: Usage


class Code:
    """A compiled program. A launch fills a copy of `constants` with its scalars, and runs `prologue` on it once.

    The prologue computes all that follows from extents and scalars alone, such as the `counts` of most sweeps.
    """

    def __init__(self, program: Program, *, exact: bool) -> None:
        self._program, self._exact = program, exact
        self._slots: dict[Operand, int] = {}
        self.constants: list[Values] = []
        self.scalars = self._all(parameter.var for parameter in program.kernel.scalars)

        steps = list(form.walk(program.body))
        self._per_launch: set[Operand] = {parameter.var for parameter in program.kernel.scalars}
        self.prologue: list[Action] = []
        self._owned = _owned_values(steps)
        for step in steps:
            if isinstance(step, ir.Pure) and not program.axes(step.result) and self._known(ir.operands(step)):
                self._per_launch.add(step.result)
                self.prologue.append(self._pure(step, ()))
        self.counts = {s.axis: self._slot(s.count) for s in steps if isinstance(s, Sweep) and self._known([s.count])}

        # A private array has a last dimension for the lanes, and a variable of the engine's own to index it.
        allocations = (step for step in steps if isinstance(step, ir.Allocate))
        self._lane_numbers = {step.array.name: Var(-n, DType.INT32) for n, step in enumerate(allocations, start=1)}
        self.run, usage = self._body(program.body, (), _Nesting(GRID))
        self.peak = usage.peak

    def _known(self, operands: Iterable[Operand]) -> bool:
        return all(isinstance(operand, Const) or operand in self._per_launch for operand in operands)

    def _slot(self, operand: Operand) -> int:
        if operand not in self._slots:
            self._slots[operand] = len(self.constants)
            self.constants.append(scalar(operand.dtype, operand.value) if isinstance(operand, Const) else None)
        return self._slots[operand]

    def _all(self, operands: Iterable[Operand]) -> tuple[int, ...]:
        return tuple(map(self._slot, operands))

    def _per_tile(self, operands: Iterable[Operand | None]) -> frozenset[Var]:
        return frozenset(var for var in variables(operands) if var not in self._per_launch)

    def _body(self, body: Body, kept: Iterable[Operand | None], nesting: _Nesting) -> _Compiled:
        """The usage of a body defines what it leaves in its slots: those of `kept` that are its own."""
        steps = [step for step in body if not (isinstance(step, ir.Pure) and step.result in self._per_launch)]
        loops = {id(step): self._loop(step, nesting) for step in steps if isinstance(step, Sweep | Repeat)}
        usages = [loops[id(step)].usage if id(step) in loops else self._usage(step) for step in steps]
        kept = self._per_tile(kept)
        lives = lifetimes(usages, kept)
        actions = []
        for step, dying in zip(steps, lives.dying, strict=True):
            if isinstance(step, Sweep | Repeat):
                action = loops[id(step)].run
            elif isinstance(step, Effect):
                action = self._effect(step, nesting)
            else:
                action = self._allocate(step) if isinstance(step, ir.Allocate) else self._pure(step, dying)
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

    def _pure(self, step: ir.Pure, dying: Sequence[Var]) -> Action:
        result = self._slot(step.result)
        if isinstance(step, ir.Apply):
            spare = next((self._slot(x) for x in step.operands if x in dying and x in self._owned), None)
            return pure.apply(step, result, self._all(step.operands), spare)

        def query(tile: Tile) -> None:
            if isinstance(step, ir.Extent):
                tile.values[result] = np.int32(tile.memories[step.array].shape[step.dimension])
            elif step.query == "grid_size":
                tile.values[result] = np.int32(tile.grid[step.axis])
            else:
                tile.values[result] = tile.coordinates[step.axis]

        return query

    def _allocate(self, step: ir.Allocate) -> Action:
        name, dtype, shape = step.array.name, numpy_dtype(step.array.dtype), step.array.fixed_shape
        lane_number = self._slot(self._lane_numbers[name])

        def allocate(tile: Tile) -> None:
            tile.memories[name] = Memory.zeros(dtype, (*shape, math.prod(tile.shape)))
            steps = [math.prod(tile.shape[dimension + 1 :]) for dimension in range(len(tile.shape))]
            tile.values[lane_number] = linear(DType.INT32, 0, steps, tile.shape)

        return allocate

    def _effect(self, effect: Effect, nesting: _Nesting) -> Action:
        statement, mask = effect.statement, self._all(effect.mask)
        index, results = self._all(self._index(statement)), self._all(ir.results(statement))
        operands = self._all(ir.operands(statement)[len(statement.index) if isinstance(statement, ir.Access) else 0 :])
        unspecified = scalar(statement.result.dtype, 0) if isinstance(statement, ir.Load | ir.Atomic) else None
        perform = effects.performer(effect, exact=self._exact, invariant=effect.site in nesting.invariant_sites)

        def run(tile: Tile) -> None:
            values, terms = tile.values, tile.terms(mask)
            found = unspecified
            if terms is not None:
                found = perform(tile, terms, [values[slot] for slot in index], *[values[slot] for slot in operands])
            for slot in results:
                values[slot] = found

        return run

    def _loop(self, loop: Sweep | Repeat, nesting: _Nesting) -> _Compiled:
        match loop:
            case Sweep():
                run, inner = self._sweep(loop, nesting)
                entering: Iterable[Operand | None] = (loop.count, *loop.mask)
            case Repeat():
                run, inner = self._repeat(loop, nesting)
                entering = (loop.count, *loop.mask, *(carried.initial for carried in loop.carried))
            case _:
                assert_never(loop)
        reads = inner.reads.difference(form.defines(loop)) | self._per_tile(entering)
        return _Compiled(run, Usage(reads, (*form.defines(loop), *inner.defines), inner.peak))

    def _sweep(self, sweep: Sweep, nesting: _Nesting) -> _Compiled:
        parts = [part for reduction in sweep.reductions for part in reduction.factors or (reduction.term,)]
        body, usage = self._body(sweep.body, parts, nesting._replace(outer=nesting.outer | {sweep.axis}))
        index, count, totals = self._slot(sweep.index), self._slot(sweep.count), map(self._total, sweep.reductions)
        loop = SweepLoop(sweep.axis, index, sweep.index.dtype, count, self._all(sweep.mask), body, tuple(totals))
        return _Compiled(loop, usage)

    def _total(self, reduction: Reduction) -> Total:
        dtype, parts = reduction.result.dtype, self._all(reduction.factors or (reduction.term,))
        identity = scalar(dtype, OPS[reduction.op].identity_of(dtype))
        return Total(self._slot(reduction.result), UFUNCS[reduction.op], identity, parts)

    def _carry(self, carried: Carried) -> Carry:
        current, initial, following, result = self._all(
            (carried.current, carried.initial, carried.next, carried.result)
        )
        return Carry(current, initial, following, result, carried.result.dtype, self._program.axes(carried.result))

    def _repeat(self, repeat: Repeat, nesting: _Nesting) -> _Compiled:
        axes = self._program.axes
        if axes(repeat.live):
            packed = nesting.packed | diverging_axes(self._program, repeat, nesting.outer)
            nesting = _Nesting(nesting.outer, packed, _invariant_sites(repeat))
        body, usage = self._body(repeat.body, (repeat.until, *(each.next for each in repeat.carried)), nesting)
        carried = tuple(map(self._carry, repeat.carried))
        count, until = (self._slot(x) if x else None for x in (repeat.count, repeat.until))
        index, live = self._slot(repeat.index), self._slot(repeat.live)
        loop = SerialLoop(index, repeat.index.dtype, count, until, live, self._all(repeat.mask), carried, body)
        if not axes(repeat.live):
            return _Compiled(loop, usage)
        free = self._all(usage.reads.difference(form.defines(repeat)) | self._per_tile([repeat.count]))
        usage = usage._replace(peak=usage.peak + len(nesting.invariant_sites))
        return _Compiled(DivergentLoop(loop, axes(repeat.live), nesting.packed, free), usage)


def _invariant_sites(loop: Repeat) -> frozenset[int]:
    inside = form.definitions((loop,)).keys()
    return frozenset(
        effect.site
        for effect in form.effects(loop.body)
        if isinstance(effect.statement, ir.Load) and not any(x in inside for x in effect.statement.index)
    )


def _owned_values(steps: Sequence[Step]) -> set[Operand]:
    """The floats whose arrays no other value shares, and so may be overwritten at their last use."""
    fresh: set[Operand] = set()
    shared: set[Operand] = set()
    for step in steps:
        if isinstance(step, Repeat) or (isinstance(step, ir.Apply) and pure.may_share_memory(step)):
            shared.update(form.reads(step))
        elif isinstance(step, ir.Apply) and step.result.dtype.is_float:
            fresh.add(step.result)
    return fresh - shared
