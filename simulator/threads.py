"""What both engines do with a grid: cut it into boxes of whole blocks, and report on them in the threads' order.

Here each thread of a free kernel is a block of its own.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lanewise.core import ir
from lanewise.core.errors import KernelFault
from lanewise.core.launch.reports import printed_line
from lanewise.simulator.memory import Memory
from lanewise.simulator.pace import Pace
from lanewise.simulator.spellings import Values

Thread = tuple[int, ...]
Run = Callable[[Sequence[Memory], Sequence[Values]], None]
"""One launch, given its tensors and scalars."""

_ALLOCATED_BYTES = 4 << 20
_PRINTING_THREADS = 1 << 12
_MOST_HELD_LINES = 1 << 18
_RETRYING_THREADS = 1 << 8


class Halt(Exception):
    """Carries a fault out of a box, with the thread that it names. A `final` one is not weighed against others."""

    def __init__(self, thread: Thread, fault: KernelFault, *, final: bool = False) -> None:
        self.thread, self.fault, self.final = thread, fault, final


class Threads:
    """What a kernel's statements demand of the way its threads are run. `most_at_once` is at least one block."""

    def __init__(self, kernel: ir.Kernel) -> None:
        statements = list(ir.walk(kernel.body))
        self.team, self.block_size, self.named_axes = kernel.team, math.prod(kernel.team), kernel.thread_rank
        self.prints = any(isinstance(s, ir.Print) and not s.traces for s in statements)
        private = [s.array for s in statements if isinstance(s, ir.Allocate)]
        most = _ALLOCATED_BYTES * self.block_size // max(1, _bytes(private) * self.block_size + _bytes(kernel.shared))
        if self.prints:
            most = min(most, _PRINTING_THREADS)
        if any(isinstance(s, ir.Loop) and _retries(s) for s in statements):
            most = min(most, _RETRYING_THREADS)
        self.most_at_once = max(most, self.block_size)

    def blocks(self, grid: Sequence[int]) -> tuple[int, ...]:
        return tuple(extent // size for extent, size in zip(grid, self.team, strict=True))


def _bytes(arrays: Sequence[ir.Array]) -> int:
    """A shared element counts as a wide one, to leave room for its shadow."""
    return sum(math.prod(x.fixed_shape) * (8 if x.space == "shared" else x.dtype.itemsize) for x in arrays)


def _retries(loop: ir.Loop) -> bool:
    """Only one of the threads that contend for an element gets through each round, so a box's cost is quadratic.

    A swap whose index is a carried value probes instead: a thread that loses moves on.
    """
    if loop.until is None:
        return False
    swaps = (s for s in ir.walk(loop.body) if isinstance(s, ir.Atomic) and s.op == "cas")
    return any(set(loop.carried).isdisjoint(swap.index) for swap in swaps)


def consecutive_box(blocks: Sequence[int], most: int) -> tuple[int, ...]:
    """The largest box of at most so many blocks, all of which come before those of the next box."""
    box: list[int] = []
    for extent in reversed(blocks):
        box.insert(0, max(1, min(extent, most)))
        most //= box[0]
    return tuple(box)


class Box(NamedTuple):
    """Blocks that run together, from the block `first`. So many `earlier` blocks have run before them.

    Its blocks are numbered with axis 0 slowest, and its lanes by block and then by the thread's number in the block.
    """

    first: tuple[int, ...]
    extents: tuple[int, ...]
    earlier: int
    threads: Threads

    @property
    def block_size(self) -> int:
        return self.threads.block_size

    @property
    def block_count(self) -> int:
        return math.prod(self.extents)

    def ids(self, lanes: Values) -> list[Values]:
        """The global ids of some lanes, axis by axis."""
        team = self.threads.team
        *blocks, z, y, x = np.unravel_index(lanes, (*self.extents, *reversed(team)))
        axes = zip(self.first, blocks, team, (x, y, z), strict=True)
        return [(first + block) * size + local for first, block, size, local in axes]

    def all_ids(self) -> list[Values]:
        """As `ids` of every lane, in 32 bits and without dividing."""
        team = self.threads.team
        *blocks, z, y, x = np.indices((*self.extents, *reversed(team)), np.int32, sparse=True)
        axes = zip(self.first, blocks, team, (x, y, z), strict=True)
        return [ids.ravel() for ids in np.broadcast_arrays(*((first + b) * size + t for first, b, size, t in axes))]

    def thread(self, lane: int) -> Thread:
        return tuple(map(int, self.ids(lane)))

    def name(self, lane: int) -> Thread:
        return self.thread(lane)[: self.threads.named_axes]

    def place_of_lowest(self, lanes: Values) -> int:
        return int(np.lexsort(self.ids(lanes)[::-1])[0])

    def lowest(self, lanes: Values) -> int:
        return int(lanes[self.place_of_lowest(lanes)])


class Boxes(NamedTuple):
    """A launch's boxes, in the order that they run."""

    threads: Threads
    blocks: Sequence[int]
    extents: Sequence[int]

    def each(self) -> Iterator[Box]:
        # `itertools.product` would hold every range in memory.
        earlier = 0
        for x, width in self._cuts(0):
            for y, height in self._cuts(1):
                for z, depth in self._cuts(2):
                    yield Box((x, y, z), (width, height, depth), earlier, self.threads)
                    earlier += width * height * depth

    def _cuts(self, axis: int) -> Iterator[tuple[int, int]]:
        length, step = self.blocks[axis], self.extents[axis]
        return ((start, min(step, length - start)) for start in range(0, length, step))


class Transcript:
    """The lines that threads print. They run together, so lines wait until they end, or there are too many."""

    def __init__(self, traced: Thread | None, pace: Pace) -> None:
        self._traced, self._pace = traced, pace
        self._lines: list[tuple[Thread, str]] = []

    def add(self, statement: ir.Print, ids: Sequence[Values], operands: Sequence[Values]) -> None:
        """Each array has one element for each lane that comes to the statement."""
        columns = [*ids, *operands]
        if statement.traces and self._traced:
            chosen = np.flatnonzero(np.all([axis == id for axis, id in zip(ids, self._traced, strict=True)], axis=0))
            columns = [column[chosen] for column in columns]
        for row in zip(*(column.tolist() for column in columns), strict=True):
            self._lines.append((row[: len(ids)], printed_line(statement, row[len(ids) :])))
        if len(self._lines) > _MOST_HELD_LINES:
            self.flush()

    def flush(self) -> None:
        if self._lines:
            lines, self._lines = sorted(self._lines, key=lambda entry: entry[0]), []
            self._pace.make_way()
            # One write, or another thread's lines could come before the last line's end.
            print("".join(f"{line}\n" for _, line in lines), end="", flush=True)


def run_boxes(boxes: Boxes, transcript: Transcript | None, pace: Pace, run: Callable[[Box], None]) -> None:
    """After a fault, only boxes with a lower thread run."""
    lowest: Halt | None = None
    size = boxes.threads.block_size
    try:
        for box in boxes.each():
            if lowest and (lowest.final or box.thread(0) > lowest.thread):
                break
            if transcript and (size == 1 or not any(box.first[1:])):  # or else its threads lie among the last box's
                transcript.flush()
            pace.done, pace.running = box.earlier * size, box.block_count * size
            pace.spend(pace.running)
            try:
                run(box)
            except Halt as halt:
                if lowest is None or (halt.thread < lowest.thread and not halt.final):
                    lowest = halt.with_traceback(None)
                lowest.final = halt.final
        if lowest:
            raise lowest.fault
    finally:
        pace.close()
        if transcript:
            transcript.flush()
        # The fault's traceback holds this frame, and a cycle would keep the caller's tensors alive.
        del lowest
