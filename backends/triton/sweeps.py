"""Prints sweeps, a tile of iterations at a time, and the second run of one whose sums cannot be trusted."""

from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager

from msgspec.structs import replace

from lanewise.backends.triton.lanes import Lanes, tiles_in
from lanewise.backends.triton.loops import LoopPrinter
from lanewise.backends.triton.tiling import Schedule
from lanewise.backends.triton.totals import State, Total, totals_of
from lanewise.backends.triton.values import Values
from lanewise.backends.triton.writer import Tile, Writer, constant
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ir import Var
from lanewise.core.launch.specialisation import Assumptions
from lanewise.core.lift import form
from lanewise.core.lift.assume import may_fault
from lanewise.core.lift.form import Effect, Repeat, Sweep


def can_run_again(sweep: Sweep, assumptions: Assumptions) -> bool:
    """Whether a run with wrong sums leaves no trace: it writes nothing, and they steer no guard and no long loop."""
    steps = list(form.walk(sweep.body))
    inner = [step for step in steps if isinstance(step, Sweep)]
    return (
        not any(isinstance(step, Repeat) for step in steps)
        and all(isinstance(step.statement, ir.Load | ir.Check) for step in steps if isinstance(step, Effect))
        and not (inner and may_fault(sweep.body, assumptions))
        and all(assumptions.axes[step.axis].at_most for step in inner)
    )


def _sweeps_in(sweep: Sweep) -> list[Sweep]:
    return [step for step in form.walk((sweep,)) if isinstance(step, Sweep)]


class SweepPrinter:
    def __init__(
        self,
        writer: Writer,
        lanes: Lanes,
        values: Values,
        loops: LoopPrinter,
        schedule: Schedule,
        backwards: Set[Var],
    ) -> None:
        self._writer = writer
        self._lanes = lanes
        self._values = values
        self._loops = loops
        self._careful = schedule.careful
        self._careful_steps = form.definitions(schedule.careful.body) if schedule.unsure else {}
        self._assumptions = schedule.assumptions
        self._backwards = backwards
        self._unsure = schedule.unsure
        self._doubts: dict[Var, Tile] = {}  # each turns from zero to NaN once its sum is not finite

    def print(self, sweep: Sweep) -> None:
        self.define(self.totals(sweep), self.run(sweep))

    def totals(self, sweep: Sweep) -> list[Total]:
        return totals_of(self._writer, self._lanes, self._values, sweep, self._unsure)

    def define(self, totals: Sequence[Total], states: Sequence[State]) -> None:
        for total, state in zip(totals, states, strict=True):
            for result, tile in total.results(state).items():
                self._values.define(result, tile)

    def run(self, sweep: Sweep, part: Tile | None = None) -> list[State]:
        """Gives the state of each total at the end. A `part` takes only its share of the tiles."""
        writer = self._writer
        unsure = [x.result for each in _sweeps_in(sweep) for x in each.reductions if x.result in self._unsure]
        if self._doubts or not unsure or not can_run_again(sweep, self._assumptions):
            return self._tiles(sweep, part)

        for result in unsure:
            rows = [axis for axis in self._lanes.open_axes if axis in self._values.program.axes(result)][:1]
            self._doubts[result] = writer.variable("doubt", writer.broadcast(constant(result.dtype, 0), tuple(rows)))
        states = [[writer.variable("total", tile) for tile in state] for state in self._tiles(sweep, part)]
        doubts, self._doubts = self._doubts.values(), {}
        failures = (writer.any_of(writer.apply("ne", doubt, 0)).atom for doubt in doubts)
        tile = writer.tiling.sizes[sweep.axis]
        with writer.block(f"if {' | '.join(failures)}"), self._carefully(sweep) as careful:
            again = self._tiles(careful, part, unit=tile)
            writer.assign([pair for old, new in zip(states, again, strict=True) for pair in zip(old, new, strict=True)])
        return list(states)

    @contextmanager
    def _carefully(self, sweep: Sweep) -> Iterator[Sweep]:
        """Prints the careful program, one iteration at a time. That is slow, but its code is short."""
        writer, values = self._writer, self._values
        saved = writer.tiling, values.program, self._unsure
        careful = self._careful_steps[sweep.index]
        assert isinstance(careful, Sweep)
        sizes = {**writer.tiling.sizes, **{each.axis: 1 for each in _sweeps_in(careful)}}
        writer.tiling = replace(writer.tiling, sizes=sizes, dots=frozenset(), unrolled=1)
        values.program, self._unsure = self._careful, frozenset()
        yield careful
        writer.tiling, values.program, self._unsure = saved

    def _tiles(self, sweep: Sweep, part: Tile | None, *, unit: int = 1) -> list[State]:
        """A part is a multiple of `unit` tiles, so that a second run covers the same iterations as the first."""
        writer, lanes, values, loops, axis = self._writer, self._lanes, self._values, self._loops, sweep.axis
        size, hints, name = writer.tiling.sizes[axis], self._assumptions.axes[axis], values.name(sweep.index, "lane")
        length, totals = loops.longest(sweep, values[sweep.count]), self.totals(sweep)
        entry = loops.entry_mask(sweep)
        if size > 1 and hints.multiple_of and (hints.at_most or 2 * size) <= size:
            values[sweep.index] = lanes.open(axis, name, None, length, may_be_empty=bool(entry))
            loops.print_body(sweep.body)
            states = [total.after_tile(None) for total in totals]
        else:
            states = [[writer.variable("partial", tile) for tile in total.start()] for total in totals]
            has_dot = any(reduction.result in writer.tiling.dots for reduction in sweep.reductions)
            stops = may_fault(sweep.body, self._assumptions) and hints.at_most is None and not has_dot
            count, always_runs = lanes.tile_count(length, axis), has_dot and hints.multiple_of > 0
            first, count = self._share(count, part, unit) if part else (None, count)
            # Given a path around the loop, the assembler may make the matrix instructions wait for each other.
            count = writer.apply("max", count, 1) if always_runs else count
            for tile in loops.counting(sweep, name if size == 1 else f"{name}_tile", count, stops_on_fault=stops):
                if sweep.index in self._backwards:
                    tile = writer.apply("sub", writer.apply("sub", count, 1), tile)
                tile = writer.apply("add", first, tile) if first else tile
                values[sweep.index] = lanes.open(axis, name, tile, length, may_be_empty=always_runs and bool(entry))
                writer.take_as_true(values.all(() if always_runs else entry))
                loops.print_body(sweep.body)
                for total, state in zip(totals, states, strict=True):
                    writer.assign(list(zip(state, total.after_tile(state), strict=True)))
        lanes.close(axis)
        states = [total.folded(state, axis) for total, state in zip(totals, states, strict=True)]
        for place, reduction in enumerate(sweep.reductions):
            if doubt := self._doubts.get(reduction.result):
                (sums,) = states[place] = [writer.variable("total", states[place][0])]
                zeros = writer.where(lanes.mask([], sums.axes), writer.apply("mul", sums, 0), 0)
                zeros = writer.reduce("add", zeros, set(zeros.axes) - set(doubt.axes))
                writer.assign([(doubt, writer.apply("add", doubt, zeros))])
        return states

    def _share(self, tiles: Tile, part: Tile, unit: int) -> tuple[Tile, Tile]:
        """A part's first tile, and how many it has. No part is empty, unless there are more parts than units."""
        writer, parts = self._writer, self._writer.tiling.parts
        units, part = writer.named("units", tiles_in(tiles, unit).to(DType.INT64)), part.to(DType.INT64)

        def boundary(name: str, before: Tile) -> Tile:
            text = f"tl.minimum({before.atom} * {units.text} // {parts} * {unit}, {tiles.text})"
            return writer.variable(name, Tile(text, DType.INT64).to(tiles.dtype))

        first = boundary("first", part)
        return first, writer.apply("sub", boundary("end", writer.apply("add", part, 1)), first)
