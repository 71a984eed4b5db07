"""Tiles a contraction through shared memory.

The block fetches `depth` iterations' worth of each panel together, each value once. Every thread then reads the rows
and columns of its own slots from there. The next fetch waits in registers, so that it overlaps the arithmetic.
"""

from dataclasses import replace

from lanewise.backends.simt import code
from lanewise.backends.simt.lanes import Lanes, Stretch, digit, lanes_on
from lanewise.backends.simt.numbers import I32
from lanewise.backends.simt.schedule import Side
from lanewise.backends.simt.stages import PADDING, Panel, Stage
from lanewise.backends.simt.totals import Totals
from lanewise.backends.simt.walk import Walk
from lanewise.core.dtypes import DType
from lanewise.core.ir import FALSE, TRUE, Const, Operand, Var
from lanewise.core.lift.assume import may_fault
from lanewise.core.lift.form import Sweep

_UNROLLED = 8


def lower(walk: Walk, sweep: Sweep, stage: Stage) -> Operand:
    """It reports no fault, since one may follow from a failed fetch. It gives whether this thread may have met any."""
    frame, b, depth = walk.frame, walk.frame.b, walk.frame.schedule.depth
    totals, doubt = Totals(walk, sweep), b.variable(FALSE, "doubt")
    count = walk.value(sweep.count)
    is_whole = frame.freedom.is_multiple(sweep.axis, depth)
    couriers = [_Courier(walk, sweep, panel, doubt) for panel in stage.panels]

    def fetch(start: Operand) -> None:
        for courier in couriers:
            courier.fetch(Stretch(start, None if is_whole else b("sub_within", count, start)))

    with b.when(b("gt", count, 0)):
        fetch(Const.of(I32, 0))
        with b.counting(b("add_within", b("quotient", b("sub_within", count, 1), depth), 1)) as turn:
            start = b("mul_within", turn, depth)
            remaining = b("sub_within", count, start)
            for courier in couriers:
                courier.deliver()
            b.emit(code.Barrier(full=False))
            with b.when(b("gt", remaining, depth)):
                fetch(b("add_within", start, depth))
            steps = depth if is_whole else b("min", remaining, depth)
            with b.counting(steps, unroll=depth if is_whole else _UNROLLED) as row, walk.scope(is_loop=True):
                walk.bind(sweep.index, (), b("add_within", start, row))
                for courier in couriers:
                    courier.collect(row)
                replace(walk, doubt=doubt).block(stage.rest)
                totals.add(sweep.index)
            b.emit(code.Barrier(full=False))
    bodies = stage.rest, *(panel.steps for panel in stage.panels)
    return doubt if any(may_fault(body, frame.assumptions) for body in bodies) else FALSE


class _Courier:
    """Carries one panel from its tensors to the threads that want it. A tile has a row for each iteration."""

    def __init__(self, walk: Walk, sweep: Sweep, panel: Panel, doubt: Var) -> None:
        frame, b = walk.frame, walk.frame.b
        self._walk, self._sweep, self._panel, self._doubt = walk, sweep, panel, doubt
        length = next(side.length for side in frame.schedule.sides if side.axis == panel.axis)
        self._width = length + PADDING
        size = frame.schedule.depth * self._width
        self._tiles = {value: frame.tile(value, _stored(value.dtype), size) for value in panel.values}

        # Neighbouring threads fetch along whichever axis is the closer in memory.
        lengths = {panel.axis: length, sweep.axis: frame.schedule.depth}
        self._sides: list[tuple[Side, Operand]] = []
        unit = 1
        for axis in sorted(lengths, key=lambda axis: frame.freedom.reach.of_steps(panel.steps, axis)):
            threads = min(lengths[axis], frame.threads // unit)
            place = digit(b, frame.teamwork.thread, unit, threads, frame.threads)
            self._sides.append((Side(axis, threads, lengths[axis] // threads), place))
            unit *= threads
        self._places = self._lanes(Stretch(Const.of(I32, 0)))
        self._held = {
            (value, slot): b.variable(Const.of(tile.dtype, 0), "next")
            for value, tile in self._tiles.items()
            for slot in self._places.slots(lengths)
        }

    def _lanes(self, iterations: Stretch) -> Lanes:
        walk = self._walk
        stretches = {self._panel.axis: walk.stretches[self._panel.axis], self._sweep.axis: iterations}
        along = {side.axis: lanes_on(walk.frame.b, side, place, stretches[side.axis]) for side, place in self._sides}
        others = {axis: lanes for axis, lanes in walk.lanes.along.items() if len(lanes) == 1}
        # Only a doubt depends on which lanes are inside, and one past the end has the doubts of one that is.
        return Lanes({axis: [replace(x, inside=TRUE) for x in lanes] for axis, lanes in (others | along).items()})

    def fetch(self, iterations: Stretch) -> None:
        walk, b, sweep, lanes = self._walk, self._walk.frame.b, self._sweep, self._lanes(iterations)
        inner = replace(walk, lanes=lanes, values={}, depth=1, doubt=self._doubt, fetching=True)
        inner.bind_scalars()
        for slot in inner.slots(sweep.index):
            inner.bind(sweep.index, slot, lanes.at(sweep.axis, slot).coordinate)
        inner.block(self._panel.steps)
        for (value, slot), variable in self._held.items():
            b.assign(variable, b("cast", inner.value(value, slot), to=variable.dtype))

    def deliver(self) -> None:
        for (value, slot), variable in self._held.items():
            row, column = (self._places.at(axis, slot).local for axis in (self._sweep.axis, self._panel.axis))
            self._walk.frame.b.emit(code.Write(self._tiles[value], self._offset(row, column), variable))

    def collect(self, row: Operand) -> None:
        walk, b = self._walk, self._walk.frame.b
        for value, tile in self._tiles.items():
            for slot in walk.slots(value):
                offset = self._offset(row, walk.lanes.at(self._panel.axis, slot).local)
                b.emit(code.Read(stored := b.fresh(tile.dtype), tile, offset))
                walk.bind(value, slot, b("cast", stored, to=value.dtype.computed))

    def _offset(self, row: Operand, column: Operand) -> Operand:
        b = self._walk.frame.b
        return b("add_within", b("mul_within", row, self._width), column)


def _stored(dtype: DType) -> DType:
    return I32 if dtype is DType.BOOL else dtype.computed
