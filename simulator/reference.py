"""The reference engine: the structured IR as written, one lane for each thread, with no lifting and no proofs.

A branch or a loop holds only the lanes that are in it, so no other lane can load, store or report. A value has one
element for each of those lanes, or is a scalar that they share.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, assert_never

import numpy as np

from lanewise.core import ir
from lanewise.core.launch import reports
from lanewise.core.launch.views import Geometry, Grid
from lanewise.simulator import atomics, meetings
from lanewise.simulator.checks import words
from lanewise.simulator.checks.exits import Exit, Flow, exit_of, written_in_common
from lanewise.simulator.checks.monitor import Checks, Monitor
from lanewise.simulator.checks.sites import Site
from lanewise.simulator.checks.watchdog import Sample, Watchdog
from lanewise.simulator.lifetimes import Lifetimes, Usage, lifetimes, variables
from lanewise.simulator.memory import Memory, offsets, outside, row_major, within
from lanewise.simulator.pace import Pace
from lanewise.simulator.settings import Settings
from lanewise.simulator.spellings import Values, bits_of, numpy_dtype, scalar, spelling
from lanewise.simulator.threads import Box, Boxes, Halt, Run, Threads, Transcript, consecutive_box, run_boxes

_MOST_LANES = 1 << 15
_VALUE_BYTES = 6 << 20


class _Step(NamedTuple):
    statement: ir.Statement
    results: tuple[ir.Var, ...]
    dying: list[ir.Var]
    is_gauge: bool


class Reference:
    def __init__(self, kernel: ir.Kernel, settings: Settings) -> None:
        self.kernel, self.settings = kernel, settings
        self._checks = Checks(kernel) if settings.check else None
        self.exits = dict(_exits(kernel.body, written_in_common(kernel), outermost=True))
        self._gauges = {id(gauge) for exit in self.exits.values() for gauge in exit.gauges}
        self.threads = Threads(kernel)
        self.lifetimes: dict[int, Lifetimes] = {}  # by the identity of a block
        self.steps: dict[int, list[_Step]] = {}  # likewise
        peak = self._study(kernel.body).peak
        self.most_lanes = max(1, min(_MOST_LANES, self.threads.most_at_once, _VALUE_BYTES // (8 * peak + 1)))

    def _study(self, block: ir.Block, until: ir.Operand | None = None) -> Lifetimes:
        usages = []
        for statement in block.statements:
            reads, peak = variables(ir.operands(statement)), 0
            if isinstance(statement, ir.If):
                then, otherwise = self._study(statement.then), self._study(statement.otherwise)
                reads = variables([statement.condition]) | then.free | otherwise.free
                peak = max(then.peak, otherwise.peak)
            elif isinstance(statement, ir.Loop):
                body, counter = self._study(statement.body, statement.until), statement.counter
                reads = body.free - {*statement.carried, counter and counter.index} | variables(statement.initial)
                reads |= variables(counter.bounds if counter else ())
                peak = 2 * body.peak  # leaving lanes makes a copy of the rest
            usages.append(Usage(reads, ir.results(statement), peak))
        self.lifetimes[id(block)] = lives = lifetimes(usages, (*block.yields, until))
        self.steps[id(block)] = [
            _Step(statement, ir.results(statement), dying, id(statement) in self._gauges)
            for statement, dying in zip(block.statements, lives.dying, strict=True)
        ]
        return lives

    def prepare(self, geometry: Geometry) -> Run:
        def run(tensors: Sequence[Memory], scalars: Sequence[Values]) -> None:
            pace = Pace(self.kernel.name if self.settings.progress else None, math.prod(geometry.grid))
            self.launch(geometry.grid, tensors, scalars, pace, Transcript(self.kernel.traced, pace))

        return run

    def launch(
        self,
        grid: Grid,
        tensors: Sequence[Memory],
        scalars: Sequence[Values],
        pace: Pace,
        transcript: Transcript | None,
    ) -> None:
        blocks = self.threads.blocks(grid)
        boxes = Boxes(self.threads, blocks, consecutive_box(blocks, self.most_lanes // self.threads.block_size))
        memories = {array.name: memory for array, memory in zip(self.kernel.tensors, tensors, strict=True)}
        arguments = {parameter.var: value for parameter, value in zip(self.kernel.scalars, scalars, strict=True)}
        shapes = {name: memory.shape for name, memory in memories.items()}
        monitor = self._checks.monitor(boxes, shapes, self._checks.tensors) if self._checks else None

        def run_box(box: Box) -> None:
            interpreter = Interpreter(self, grid, box, dict(memories), transcript, monitor, pace)
            interpreter.block(self.kernel.body, Lanes(np.arange(interpreter.width), dict(arguments)))

        run_boxes(boxes, transcript, pace, monitor.watching(run_box) if monitor else run_box)


def _exits(block: ir.Block, written: frozenset[str], *, outermost: bool) -> Iterator[tuple[int, Exit]]:
    """By the identity of each loop."""
    for statement in block.statements:
        if isinstance(statement, ir.If):
            for branch in (statement.then, statement.otherwise):
                yield from _exits(branch, written, outermost=outermost)
        elif isinstance(statement, ir.Loop):
            yield id(statement), _exit(statement, written)._replace(outermost=outermost)
            yield from _exits(statement.body, written, outermost=False)


def _exit(loop: ir.Loop, written: frozenset[str]) -> Exit:
    carried = dict(zip(loop.carried, loop.body.yields, strict=True))
    counted = {loop.counter.index: loop.counter.index} if loop.counter else {}
    return exit_of(loop.span, loop.until, {**carried, **counted}, _flows(loop.body, (), inner=False), written)


def _flows(block: ir.Block, conditions: tuple[ir.Operand, ...], *, inner: bool) -> Iterator[Flow]:
    for statement in block.statements:
        inputs = ir.operands(statement)
        if isinstance(statement, ir.If):
            for branch in (statement.then, statement.otherwise):
                yield from _flows(branch, (*conditions, statement.condition), inner=inner)
            for result, *choices in zip(
                statement.results, statement.then.yields, statement.otherwise.yields, strict=True
            ):
                yield Flow([result], (statement.condition, *choices), None, inner)
        elif isinstance(statement, ir.Loop):
            index = [statement.counter.index] if statement.counter else []
            yield Flow([*statement.results, *statement.carried, *index], inputs, None, in_inner_loop=True)
            yield from _flows(statement.body, (*conditions, *inputs), inner=True)
        else:
            writes = isinstance(statement, ir.Store | ir.Atomic)
            yield Flow(ir.results(statement), (*inputs, *conditions) if writes else inputs, statement, inner)


class _Touch(NamedTuple):
    """See `Touch`. No block stands for another."""

    site: Site
    elements: Values
    lanes: Values
    nbytes: int
    pattern: None = None
    alike: bool = False

    def pairs(self, *, one_block: bool) -> tuple[Values, Values]:
        return self.elements, self.lanes


class Lanes(NamedTuple):
    """Some threads of a box, by their numbers in it, and the values that they can see."""

    numbers: Values
    values: dict[ir.Var, Values]

    def read(self, operand: ir.Operand) -> Values:
        return self.values[operand] if isinstance(operand, ir.Var) else _constant(operand)

    def spread(self, value: Values) -> Values:
        return value if value.ndim else np.full(len(self.numbers), value)

    def only(self, chosen: Values, visible: Iterable[ir.Var]) -> "Lanes":
        if len(chosen) == len(self.numbers):
            return Lanes(self.numbers, {var: self.values[var] for var in visible})
        return Lanes(_pick(self.numbers, chosen), {var: _pick(self.values[var], chosen) for var in visible})


@lru_cache(maxsize=1024)
def _constant(constant: ir.Const) -> Values:
    return scalar(constant.dtype, constant.value)


def _pick(value: Values, chosen: Values) -> Values:
    """Wrapping is the mode that checks least."""
    return value.take(chosen, mode="wrap") if value.ndim else value


def trip_count(start: Values, stop: Values, step: Values) -> Values:
    """Unsigned, since the distance between two integers may not fit their own type."""
    distance = bits_of(np.where(step > 0, stop - start, start - stop))
    runs = np.where(step > 0, start < stop, (step < 0) & (start > stop))
    return np.where(runs, (distance - 1) // bits_of(np.abs(step)) + 1, 0)


class Interpreter:
    """Runs one box. A private array has a last dimension for the box's lanes, and a shared one for its blocks."""

    def __init__(
        self,
        engine: Reference,
        grid: Grid,
        box: Box,
        memories: dict[str, Memory],
        transcript: Transcript | None,
        monitor: Monitor | None,
        pace: Pace,
    ) -> None:
        self.engine, self.grid, self.box, self.memories, self.transcript = engine, grid, box, memories, transcript
        self.monitor, self.pace = monitor, pace
        self.gauged: dict[int, tuple[Values, list[Values]]] = {}  # each gauge's latest lanes and operands
        self.width = box.block_count * box.block_size
        self.ids = box.all_ids()
        self.owners: dict[str, int] = {}  # how many lanes have each copy of an allocated array in common
        self.inside: list[tuple[ir.If | ir.Loop, Values]] = []  # the open statements, with the lanes that are in each
        for array in engine.kernel.shared:
            self._allocate(array, box.block_size)

    def block(self, block: ir.Block, lanes: Lanes) -> list[Values]:
        values = lanes.values
        self.pace.run_through(len(block.statements), len(lanes.numbers))
        for statement, results, dying, is_gauge in self.engine.steps[id(block)]:
            if is_gauge:
                self.gauged[id(statement)] = lanes.numbers, list(map(lanes.read, ir.operands(statement)))
            found = self._statement(statement, lanes)
            for place, var in enumerate(results):
                values[var] = found[place]
            for var in dying:
                del values[var]
        return [lanes.read(operand) for operand in block.yields]

    def _statement(self, statement: ir.Statement, lanes: Lanes) -> Sequence[Values]:
        match statement:
            case ir.Apply(result, op, operands):
                return [spelling(op, operands[-1].dtype, result.dtype)(*map(lanes.read, operands))]
            case ir.Position():
                return [self._position(statement, lanes)]
            case ir.Extent(array=name, dimension=dimension):
                return [np.int32(self.memories[name].shape[dimension])]
            case ir.Allocate(array):
                self._allocate(array, 1)
                if self.monitor:
                    self.monitor.allocate(array.name, self.width)
            case ir.Load():
                flat, where = self._locate(statement, lanes)
                return [flat.take(where, mode="wrap")]
            case ir.Store():
                flat, where = self._locate(statement, lanes)
                flat[lanes.spread(where)] = lanes.read(statement.value)
            case ir.Atomic():
                flat, where = self._locate(statement, lanes)
                values = [lanes.read(operand) for operand in statement.operands]
                return [atomics.fetch_and_update(statement.op, flat, lanes.spread(where), values)]
            case ir.Check():
                holds = lanes.read(statement.condition)
                if not holds.all():
                    lane = self.box.lowest(lanes.numbers[~lanes.spread(holds)])
                    raise Halt(self.box.thread(lane), reports.failed_check(statement, self.box.name(lane)))
            case ir.Print():
                if self.transcript:
                    values = [lanes.spread(lanes.read(operand)) for operand in ir.operands(statement)]
                    self.transcript.add(statement, [axis[lanes.numbers] for axis in self.ids], values)
            case ir.Barrier() | ir.Combine() | ir.Shuffle():
                return self._meet(statement, lanes)
            case ir.If():
                return self._branch(statement, lanes)
            case ir.Loop():
                return self._loop(statement, lanes)
            case _:
                assert_never(statement)
        return ()

    def _position(self, position: ir.Position, lanes: Lanes) -> Values:
        if position.query == "grid_size":
            return np.int32(self.grid[position.axis])
        ids, size = self.ids[position.axis][lanes.numbers], self.box.threads.team[position.axis]
        return ids if position.query == "global_id" else ids // size if position.query == "block_id" else ids % size

    def _allocate(self, array: ir.Array, owners: int) -> None:
        self.memories[array.name] = Memory.zeros(numpy_dtype(array.dtype), (*array.fixed_shape, self.width // owners))
        self.owners[array.name] = owners

    def _locate(self, access: ir.Access, lanes: Lanes) -> tuple[Values, Values]:
        index = [lanes.read(operand) for operand in access.index]
        memory = self.memories[access.array]
        shape = memory.shape[: len(index)]
        if not all(map(within, index, shape)):
            strays = np.flatnonzero(np.any([lanes.spread(beyond) for beyond in map(outside, index, shape)], axis=0))
            place = strays[self.box.place_of_lowest(lanes.numbers[strays])]
            lane, element = lanes.numbers[place], [int(_pick(position, place)) for position in index]
            raise Halt(self.box.thread(lane), reports.out_of_bounds(access, self.box.name(lane), element, shape))
        if self.monitor and access.array in self.monitor.shapes:
            self._report(self.monitor, access, lanes.spread(row_major(index, shape)), lanes.numbers)
        if access.array in self.owners:
            index.append(lanes.numbers // self.owners[access.array])
        return memory.flat, offsets(memory.origin, index, memory.strides)

    def _report(self, monitor: Monitor, access: ir.Access, elements: Values, lanes: Values) -> None:
        site = monitor.sites.of(access)
        if access.array not in self.owners:
            monitor.record(_Touch(site, elements, lanes, 0))
        elif monitor.sites.allocated[access.array].space == "shared":
            # It waits in a log, where the numbers of all the box's lanes are always the same array.
            small = elements.astype(np.uint16)
            monitor.record(_Touch(site, small, lanes, small.nbytes + lanes.nbytes * (len(lanes) < self.width)))
        if access.array in self.owners and not monitor.marks[access.array].is_full:
            marks, owners = monitor.marks[access.array], lanes // self.owners[access.array]
            if not site.reads:
                marks.set(elements, owners)
            elif (unset := marks.unset(elements, owners)).any():
                element = int(elements[unset][self.box.place_of_lowest(lanes[unset])])
                monitor.read_unset(site, element, lanes[unset & (elements == element)])

    def _meet(self, meeting: ir.Meeting, lanes: Lanes) -> Sequence[Values]:
        def by_block(value: Values) -> Values:
            if len(lanes.numbers) == self.width:
                return lanes.spread(value).reshape(-1, self.box.block_size)
            table = np.zeros(self.width, value.dtype)
            table[lanes.numbers] = value
            return table.reshape(-1, self.box.block_size)

        def ways_of(missing: int) -> Sequence[ir.Way]:
            return next(statement.ways for statement, numbers in self.inside if missing not in numbers)

        present = by_block(np.True_)
        if meetings.stranded(meeting, present).any():
            raise meetings.divergence(meeting, self.box, present, ways_of)
        if isinstance(meeting, ir.Barrier):
            if self.monitor:
                self.monitor.barrier(meeting, present[:, 0])
            return ()
        values = by_block(lanes.read(meeting.value))
        if isinstance(meeting, ir.Combine):
            results = meetings.combine(meeting, values, in_order=True)
        else:
            results = meetings.shuffle(values, by_block(lanes.read(meeting.lane)))
        return [np.broadcast_to(results, values.shape)[present]]

    def _enter(self, statement: ir.If | ir.Loop, block: ir.Block, lanes: Lanes) -> list[Values]:
        self.inside.append((statement, lanes.numbers))
        yields = self.block(block, lanes)
        self.inside.pop()
        return yields

    def _branch(self, branch: ir.If, lanes: Lanes) -> Sequence[Values]:
        condition = lanes.spread(lanes.read(branch.condition))
        results = [np.empty(len(condition), numpy_dtype(var.dtype)) for var in branch.results]
        for block, taken in ((branch.then, condition), (branch.otherwise, ~condition)):
            chosen = np.flatnonzero(taken)
            if len(chosen):
                yields = self._enter(branch, block, lanes.only(chosen, self.engine.lifetimes[id(block)].free))
                for result, value in zip(results, yields, strict=True):
                    result[chosen] = value
        return results

    def _loop(self, loop: ir.Loop, outer: Lanes) -> Sequence[Values]:
        results = [np.empty(len(outer.numbers), numpy_dtype(var.dtype)) for var in loop.results]
        places = np.arange(len(outer.numbers))
        counter = loop.counter
        own = {*loop.carried, *([counter.index] if counter else [])}
        lanes = outer.only(places, self.engine.lifetimes[id(loop.body)].free - own)
        lanes.values.update(zip(loop.carried, map(outer.read, loop.initial), strict=True))
        visible = [*lanes.values, *own.difference(loop.carried)]
        done: Values = np.False_
        trips = step = done
        if counter:
            start, stop, step = map(outer.read, counter.bounds)
            trips = trip_count(start, stop, step)
            lanes.values[counter.index], step = start, step.astype(start.dtype)
        exit, iteration = self.engine.exits[id(loop)], 0
        count = int(trips.max()) if counter else None
        watchdog = Watchdog(exit, self.engine.settings.max_steps, count, self.memories, self.pace)
        while True:
            if counter:
                done = done | (trips == iteration)
            if done.any():
                leaving, staying = np.flatnonzero(lanes.spread(done)), np.flatnonzero(~lanes.spread(done))
                for result, var in zip(results, loop.carried, strict=True):
                    result[places[leaving]] = _pick(lanes.values[var], leaving)
                if not len(staying):
                    return results
                lanes = lanes.only(staying, visible)
                places, trips, step = _pick(places, staying), _pick(trips, staying), _pick(step, staying)
            if watchdog.is_due(iteration, len(places)):
                self._enforce(watchdog, exit, lanes)
            yields = self._enter(loop, loop.body, lanes)
            done = lanes.read(loop.until) if loop.until else np.False_
            lanes.values.update(zip(loop.carried, yields, strict=True))
            if counter:
                lanes.values[counter.index] = lanes.values[counter.index] + step
            iteration += 1

    def _enforce(self, watchdog: Watchdog, exit: Exit, lanes: Lanes) -> None:
        def operands_of(gauge: ir.Statement) -> list[float] | None:
            numbers, operands = self.gauged.get(id(gauge), (lanes.numbers[:0], []))
            places = np.flatnonzero(numbers == lanes.numbers[0])
            return [_pick(operand, places[0]).item() for operand in operands] if len(places) else None

        def sample() -> Sample:
            return Sample(list(map(lanes.read, exit.state)), list(map(operands_of, exit.gauges)))

        if finding := watchdog.look(len(lanes.numbers), sample):
            lane = self.box.lowest(lanes.numbers)
            fault = words.step_limit(exit.span, self.box.name(lane), finding, exit.awaited)
            raise Halt(self.box.thread(lane), fault, final=True)
