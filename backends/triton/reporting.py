"""Prints the code that writes faults and printed lines to the device log."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import reduce

from lanewise.backends.triton import direct
from lanewise.backends.triton.lanes import Lanes
from lanewise.backends.triton.signature import Signature
from lanewise.backends.triton.spelling import bits_dtype
from lanewise.backends.triton.writer import TRUE, Tile, Writer, constant
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.launch import log
from lanewise.core.launch.log import Site
from lanewise.core.lift.form import THREADS

_MOST_WAITING = 4  # each keeps its index in registers


class Reporter:
    def __init__(self, writer: Writer, signature: Signature, lanes: Lanes, *, stops_loops: bool) -> None:
        self._writer = writer
        self._signature = signature
        self._lanes = lanes
        self.sites: list[Site] = []
        self._waiting: list[tuple[Site, Tile, Tile | None, Sequence[Tile]]] = []
        # Loops stop once this is false, since a failed load's zero may be one that they would never get past.
        self.healthy = writer.variable("healthy", TRUE) if stops_loops else None

    def fault(self, site: Site, suspects: Tile, conditions: Sequence[Tile], values: Sequence[Tile]) -> None:
        """Reports the lowest lane among `suspects` where the conditions, which may vary with further axes, hold too.

        That waits for `flush`, so that the loads in between need not wait for it.
        """
        suspects, holds = self._writer.named("suspects", suspects), self._lanes.mask(conditions)
        if self._writer.is_first(suspects, holds or suspects):  # or an earlier access has reported these same lanes
            if self._waiting and (len(self._waiting) == _MOST_WAITING or self._waiting[0][1].axes != suspects.axes):
                self.flush()
            self._waiting.append((site, suspects, holds, values))

    def flush(self) -> None:
        """It must come before a loop starts or goes round, and before the end of a block."""
        writer, waiting, self._waiting = self._writer, self._waiting, []
        if waiting:
            suspects = reduce(lambda a, b: writer.apply("or", a, b), (each[1] for each in waiting))
            with writer.block(f"if {writer.any_of(suspects).text}") if len(waiting) > 1 else nullcontext():
                for each in waiting:
                    self._report(*each)

    def _report(self, site: Site, suspects: Tile, holds: Tile | None, values: Sequence[Tile]) -> None:
        writer, lanes = self._writer, self._lanes
        with writer.block(f"if {writer.any_of(suspects).text}"):
            # The conditions are reduced before they meet the suspects: a tile over all their axes could be too large.
            others = [axis for axis in lanes.open_axes if axis not in suspects.axes]
            found = TRUE
            if holds:
                suspects = writer.named("culprits", writer.apply("and", suspects, writer.reduce("or", holds, others)))
                found = writer.variable("found", writer.any_of(suspects))
            lane: dict[int, Tile] = {}
            for axis in (*sorted(suspects.axes), *sorted(set(others) & {*THREADS, *writer.axes(*values)})):
                among = suspects if axis in suspects.axes else holds if holds and axis in holds.axes else None
                lane[axis] = self._lowest(lanes.coordinates[axis], among, lane)

            earlier = self._add_to_log(log.FAULT_COUNT, 1, found)
            first = writer.variable("first", writer.apply("and", found, writer.apply("eq", earlier, 0)))
            known = {lanes.coordinates[axis]: coordinate for axis, coordinate in lane.items()}
            words = [known.get(value) or self._lowest(value, None, lane) for value in values]
            self._record(site, constant(DType.INT64, log.FAULT_RECORD), first, lanes.thread(lane), words)
            if self.healthy:
                writer.assign([(self.healthy, writer.apply("and", self.healthy, writer.apply("not", found)))])

    def print(self, site: ir.Print, mask: Sequence[Tile], values: Sequence[Tile]) -> None:
        writer, axes = self._writer, self._lanes.open_axes
        lanes = writer.named("printing", writer.broadcast(self._lanes.mask(mask, axes) or TRUE, axes))
        length = log.RECORD_HEADER + len(values)
        earlier = self._add_to_log(log.PRINTED_WORDS, length, lanes)
        place = writer.named("place", writer.apply("add", earlier, log.PRINT_RECORDS))
        fits = writer.apply("and", lanes, writer.apply("le", place, log.WORDS - length))
        words = [x.to(bits_dtype(x.dtype), bitcast=True) if x.dtype.is_float else x for x in values]
        self._record(site, place, fits, self._lanes.thread({}), words)
        if not writer.tiling.is_solo:
            # Another hardware thread may print this lane's next line, and must take a later place.
            writer.line("tl.debug_barrier()")

    def _lowest(self, value: Tile, among: Tile | None, lane: Mapping[int, Tile]) -> Tile:
        """The least value among some lanes, of those that have the coordinates chosen so far."""
        writer = self._writer
        axes = writer.axes(value, among)
        chosen = (writer.apply("eq", self._lanes.coordinates[axis], lane[axis]) for axis in axes if axis in lane)
        candidates = writer.where(writer.all_of([among, *chosen]), value, value.dtype.greatest)
        return writer.named("at", writer.reduce("min", candidates, axes))

    def _add_to_log(self, word: int, amount: int, lanes: Tile) -> Tile:
        """Adds to a word once for each of some lanes, and gives each what was there."""
        writer = self._writer
        counter = f"{self._signature.log().text} + {writer.broadcast(constant(DType.INT32, word), lanes.axes).text}"
        if writer.tiling.is_solo:
            added = direct.atomic(writer, "add", direct.address_of(counter), lanes, [constant(DType.INT64, amount)])
            return writer.variable("earlier", added)
        text = f'tl.atomic_add({counter}, {amount}, {lanes.text}, sem="relaxed")'
        return writer.variable("earlier", Tile(text, DType.INT64, lanes.axes))

    def _record(self, site: Site, place: Tile, lanes: Tile, thread: Sequence[Tile], values: Sequence[Tile]) -> None:
        header = (self._signature.token(), constant(DType.INT32, len(self.sites)), *thread)
        words = ", ".join(word.literal or word.spread(lanes.axes).text for word in (*header, *values))
        record = f"{self._signature.log().text} + {self._writer.broadcast(place, lanes.axes).atom}"
        write = "write_own_record" if self._writer.tiling.is_solo else "write_record"
        self._writer.line(f"{write}({record}, {lanes.text}, ({words}))")
        self.sites.append(site)
