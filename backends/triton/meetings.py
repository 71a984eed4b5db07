"""Prints barriers and collectives. A program is one block, so they are operations on its tile of threads."""

import math

from lanewise.backends.triton.barriers import Barriers
from lanewise.backends.triton.lanes import Lanes
from lanewise.backends.triton.reporting import Reporter
from lanewise.backends.triton.values import Values
from lanewise.backends.triton.writer import Tile, Writer, constant, reduction
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.launch.log import Divergence
from lanewise.core.lift.form import THREADS, Meet
from lanewise.core.ops import OPS


class MeetingPrinter:
    def __init__(
        self,
        writer: Writer,
        lanes: Lanes,
        barriers: Barriers,
        reporter: Reporter,
        values: Values,
        *,
        exact: bool,
    ) -> None:
        self._writer = writer
        self._lanes = lanes
        self._barriers = barriers
        self._reporter = reporter
        self._block = values.program.kernel.team
        self._values = values
        self._exact = exact
        self._axes = writer.tiling.tiled(THREADS)
        self._count = math.prod(writer.shape(self._axes))  # the block's threads, padded to a power of two

    def print(self, meet: Meet) -> Tile | None:
        meeting = meet.statement
        if meet.ways and self._axes:
            self._check_attendance(meet)
        if isinstance(meeting, ir.Barrier):
            self._barriers.fence()
            return None
        value = self._values[meeting.value]
        if not self._axes:
            return value
        if isinstance(meeting, ir.Shuffle):
            return self._shuffled(value, self._values[meeting.lane])
        in_order = not OPS[meeting.op].reorders(value.dtype, exact=self._exact)
        if meeting.scan:
            return self._scanned(value, in_order=in_order)
        return self._reduced(meeting.op, value, meeting.scope, in_order=in_order)

    def _check_attendance(self, meet: Meet) -> None:
        writer, nobody = self._writer, self._count
        present = writer.all_of(self._values.all(meet.mask))
        if present is None:
            return
        present = writer.named("present", present)
        if not writer.is_first(present, constant(DType.INT32, self._width(meet.statement.scope))):
            return
        numbers = writer.where(present, self._lanes.numbers(self._axes), nobody)
        waiting = writer.named("waiting", self._reduced("min", numbers, meet.statement.scope))
        missing = self._lanes.mask([writer.apply("not", present), writer.apply("lt", waiting, nobody)], self._axes)
        assert missing
        site = Divergence(meet.statement, meet.ways, self._block)
        self._reporter.fault(site, writer.broadcast(missing, self._axes), [], [self._values[meet.way], waiting])

    def _width(self, scope: str) -> int:
        return self._count if scope == "block" else min(self._count, ir.WARP)

    def _as_tile(self, tensor: str, dtype: DType) -> Tile:
        return Tile(f"tl.reshape({tensor}, {self._writer.shape(self._axes)})", dtype, self._axes)

    def _reduced(self, op: str, value: Tile, scope: str, *, in_order: bool = False) -> Tile:
        """Joins runs of threads from the last dimension inwards, splitting one where a run ends inside it.

        Dimensions are never merged first. The lanes of a transposed tile would then lie out of order along the merged
        one, and Triton 3.6 reduces those wrongly.
        """
        writer, dtype, width = self._writer, value.dtype, self._width(scope)
        value = writer.where(self._lanes.mask([], self._axes), value, OPS[op].identity_of(dtype))
        totals, shape = writer.broadcast(value, self._axes).text, writer.shape(self._axes)
        while (left := width * math.prod(shape) // self._count) > 1:
            last = shape.pop()
            run = 2 if in_order else min(left, last)
            if run < last:
                shape.append(last // run)
                totals = f"tl.reshape({totals}, {[*shape, run]})"
            text = reduction(op, dtype, totals, len(shape), may_become_dot=len(shape) > 1 and not in_order)
            totals = writer.variable("totals", Tile(text, dtype)).text
        if scope == "block":
            return Tile(totals, dtype)
        # Each warp's total goes to all its threads.
        whole = writer.shape(self._axes)
        split = [*shape, whole[len(shape) - 1] // shape[-1], *whole[len(shape) :]] if shape else whole
        spread = f"tl.reshape({totals}, {[*shape, *[1] * (len(split) - len(shape))]})" if shape else totals
        return self._as_tile(f"tl.broadcast_to({spread}, {split})", dtype)

    def _scanned(self, value: Tile, *, in_order: bool) -> Tile:
        """The padding comes last, so it reaches no thread's sum."""
        writer = self._writer
        if not in_order:
            flat = f"tl.reshape({writer.broadcast(value, self._axes).text}, [{self._count}])"
            return self._as_tile(f"tl.cumsum({flat}, 0)", value.dtype)
        for step in range(self._count.bit_length() - 1):
            value = writer.named("sums", value)
            source = writer.named("source", writer.apply("sub", self._lanes.numbers(self._axes), 1 << step))
            earlier = self._gathered(value, writer.apply("max", source, 0), self._count)
            value = writer.where(writer.apply("ge", source, 0), writer.apply("add", earlier, value), value)
        return value

    def _shuffled(self, value: Tile, lane: Tile) -> Tile:
        writer, numbers, lane = self._writer, self._lanes.numbers(self._axes), self._writer.named("lane", lane)
        own, threads = writer.apply("and", numbers, ir.WARP - 1), math.prod(self._block)
        size = constant(DType.INT32, ir.WARP)
        if threads % ir.WARP:
            size = writer.apply("min", writer.apply("sub", threads, writer.apply("and", numbers, -ir.WARP)), size)
        exists = writer.apply("and", writer.apply("ge", lane, 0), writer.apply("lt", lane, size))
        return self._gathered(value, writer.where(exists, lane, own), self._width("warp"))

    def _gathered(self, value: Tile, places: Tile, width: int) -> Tile:
        """Each thread takes the value at a place in its own run of `width` threads."""
        rows = (
            f"tl.reshape({self._writer.broadcast(tile, self._axes).text}, {[self._count // width, width]})"
            for tile in (value, places)
        )
        return self._as_tile(f"tl.gather({', '.join(rows)}, 1)", value.dtype)
