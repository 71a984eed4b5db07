"""Prints serial loops, and the counting that sweeps share with them."""

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext

from lanewise.backends.triton.lanes import Lanes
from lanewise.backends.triton.values import Values
from lanewise.backends.triton.writer import TRUE, Tile, Writer, constant
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ir import Const, Operand
from lanewise.core.launch.specialisation import Assumptions
from lanewise.core.lift import form
from lanewise.core.lift.assume import may_fault
from lanewise.core.lift.form import Body, Mask, Repeat, Sweep
from lanewise.core.lift.unrolling import Unrolling

_FEW_TRIPS = 4  # a sweep over so few, such as colour channels, is unrolled even with guards
_SHORT_SWEEP = 256
_UNROLLED_STEPS = 32  # a loop is unrolled when its body is no longer than this,
_UNROLLED_TRIPS = 64  # and wholly when it has no more iterations than this


def unrolling(loop: Sweep | Repeat, needed: Unrolling, assumptions: Assumptions, usual: int) -> int:
    """How many iterations of a loop to print in a row."""
    if loop.index in needed.loops and isinstance(loop.count, Const):
        return int(loop.count.value)
    if any(isinstance(step, Sweep | Repeat) for step in loop.body) or (isinstance(loop, Repeat) and loop.until):
        return 1
    if isinstance(loop, Sweep) and isinstance(loop.count, Const) and 0 < loop.count.value <= _FEW_TRIPS:
        return int(loop.count.value) if len(loop.body) <= _FEW_TRIPS * _UNROLLED_STEPS else 1
    if may_fault(loop.body, assumptions) or len(loop.body) > _UNROLLED_STEPS:
        return 1
    return int(loop.count.value) if isinstance(loop.count, Const) and loop.count.value <= _UNROLLED_TRIPS else usual


class LoopPrinter:
    """`healthy` is the flag that a fault clears, and `print_body` prints the steps of a loop."""

    def __init__(
        self,
        writer: Writer,
        lanes: Lanes,
        values: Values,
        assumptions: Assumptions,
        healthy: Tile | None,
        print_body: Callable[[Body], None],
    ) -> None:
        self._writer = writer
        self._lanes = lanes
        self._values = values
        self._assumptions = assumptions
        self._healthy = healthy
        self._extents = {step.result for step in form.walk(values.program.body) if isinstance(step, ir.Extent)}
        self.print_body = print_body

    def unrolling(self, loop: Sweep | Repeat) -> int:
        tiling = self._writer.tiling
        if isinstance(loop, Sweep) and tiling.sizes[loop.axis] > 1:
            return 1
        return unrolling(loop, self._values.unrolling, self._assumptions, tiling.unrolled)

    def entry_mask(self, loop: Sweep | Repeat) -> Mask:
        """What must hold in some lane for a loop to run. Asking would cost a short loop more than it saves."""
        if isinstance(loop.count, Const):
            return (
                () if loop.count.value <= _UNROLLED_TRIPS or loop.index in self._values.unrolling.loops else loop.mask
            )
        is_short = isinstance(loop, Sweep) and (self._assumptions.axes[loop.axis].about or math.inf) <= _SHORT_SWEEP
        return () if is_short and loop.count in self._extents and not self._writer.tiling.is_solo else loop.mask

    def longest(self, loop: Sweep | Repeat, count: Tile) -> Tile:
        """The greatest count among the lanes that enter a loop."""
        writer = self._writer
        entering = self._lanes.mask(self._values.all(self.entry_mask(loop)), count.axes)
        if entering and not count.axes:
            entering = writer.any_of(entering)
        counts = writer.where(entering, count, 0)
        return writer.named("count", writer.reduce("max", counts, counts.axes))

    def counting(self, loop: Sweep | Repeat, name: str, count: Tile, *, stops_on_fault: bool) -> Iterator[Tile]:
        """Gives the counter each time that the body is to be printed."""
        writer, unrolled = self._writer, self.unrolling(loop)
        if loop.index in self._values.unrolling.loops:
            for iteration in range(unrolled):
                with writer.scope():
                    self._values.iterations[loop.index] = iteration
                    yield constant(count.dtype, iteration)
        elif stops_on_fault and self._healthy:
            count, counter = writer.named("count", count), writer.variable(name, constant(count.dtype, 0))
            with writer.loop_while(writer.apply("lt", counter, count), self._healthy):
                yield counter
                writer.assign([(counter, writer.apply("add", counter, 1))])
        elif count.literal == str(unrolled):
            # Triton's own unrolling comes late, and a pass after it fails if there is much left to fold.
            step = writer.names.claim(f"{name}_step")
            with writer.block(f"for {step} in tl.static_range({unrolled})"):
                yield writer.variable(name, Tile(f"tl.full([], {step}, tl.int32)", DType.INT32))
        else:
            counter, limit = Tile(writer.names.claim(name), count.dtype), count.literal or count.text
            iterations = f"tl.range({limit}, loop_unroll_factor={unrolled})" if unrolled > 1 else f"range({limit})"
            with writer.block(f"for {counter.text} in {iterations}"):
                yield counter

    def repeat(self, loop: Repeat) -> None:
        writer, values, axes = self._writer, self._values, self._values.program.axes
        count = writer.named("count", values[loop.count]) if loop.count else None
        for carried in loop.carried:
            start = writer.broadcast(values[carried.initial], writer.tiling.tiled(axes(carried.current)))
            variable = writer.variable(values.name(carried.current, values.name(carried.result, "carried")), start)
            values[carried.current] = values[carried.result] = variable

        if loop.until:
            self._until(loop, loop.until, count)
            return
        assert count
        name, trips = values.name(loop.index, "step"), self.longest(loop, count)
        stops = may_fault(loop.body, self._assumptions)
        for index in self.counting(loop, name, trips, stops_on_fault=stops):
            live = writer.apply("lt", index, count)
            values[loop.index], values[loop.live] = index, writer.named("live", live) if axes(loop.live) else live
            writer.take_as_true(values.all((*self.entry_mask(loop), loop.live)))
            self.print_body(loop.body)
            writer.assign(self._advanced(loop))

    def _until(self, loop: Repeat, until: Operand, count: Tile | None) -> None:
        writer, values = self._writer, self._values
        axes = writer.tiling.tiled(values.program.axes(loop.live))
        if count:
            values[loop.index] = writer.variable(values.name(loop.index, "step"), constant(count.dtype, 0))
        starts = writer.apply("gt", count, 0) if count else TRUE
        live = values[loop.live] = writer.variable("live", writer.broadcast(starts, axes))
        entering = self._lanes.mask(values.all(loop.mask))
        if entering and not axes:
            entering = writer.named("entered", writer.any_of(entering))
        running = writer.any_of(self._lanes.mask([live, entering]) or live)
        # Asking whether any lane is live costs as much as a short body, and pure steps are harmless to repeat.
        is_cheap = axes and len(loop.body) <= _UNROLLED_STEPS and all(isinstance(x, ir.Apply) for x in loop.body)
        with (
            writer.loop_while(running, self._healthy),
            writer.block(f"for {writer.names.claim('_')} in tl.static_range(4)") if is_cheap else nullcontext(),
        ):
            writer.take_as_true(values.all((*loop.mask, loop.live)))
            self.print_body(loop.body)
            changes = self._advanced(loop)
            goes_on = writer.apply("and", live, writer.apply("not", values[until]))
            if count:
                following = writer.apply("add", values[loop.index], 1)
                changes.append((values[loop.index], following))
                goes_on = writer.apply("and", goes_on, writer.apply("lt", following, count))
            writer.assign([*changes, (live, goes_on)])

    def _advanced(self, loop: Repeat) -> list[tuple[Tile, Tile]]:
        live = self._values[loop.live]
        pairs = ((self._values[carried.current], self._values[carried.next]) for carried in loop.carried)
        return [(now, self._writer.where(live if live.axes else None, following, now)) for now, following in pairs]
