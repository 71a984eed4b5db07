"""What both engines do with a grid: cut it into boxes of threads, and report on them in the threads' order."""

import math
from collections.abc import Callable, Iterator, Sequence

from lanewise.core import ir
from lanewise.core.errors import KernelFault
from lanewise.core.launch.reports import printed_line
from lanewise.simulator.memory import Memory
from lanewise.simulator.spellings import Values

Thread = tuple[int, ...]
Run = Callable[[Sequence[Memory], Sequence[Values]], None]
"""One launch, given its tensors and scalars."""

_PRIVATE_BYTES = 4 << 20
_PRINTING_THREADS = 1 << 12
_MOST_HELD_LINES = 1 << 18
_RETRYING_THREADS = 1 << 8


class Halt(Exception):
    """Carries a fault out of a box, with the thread that it names."""

    def __init__(self, thread: Thread, fault: KernelFault) -> None:
        self.thread, self.fault = thread, fault


class Threads:
    """What a kernel's statements demand of the way its threads are run."""

    def __init__(self, kernel: ir.Kernel) -> None:
        statements = list(ir.walk(kernel.body))
        self.named_axes = kernel.thread_rank
        self.prints = any(isinstance(s, ir.Print) for s in statements)
        arrays = [s.array for s in statements if isinstance(s, ir.Allocate)]
        private_bytes = sum(math.prod(array.fixed_shape) * array.dtype.itemsize for array in arrays)
        self.most_at_once = max(1, _PRIVATE_BYTES // max(1, private_bytes))
        if self.prints:
            self.most_at_once = min(self.most_at_once, _PRINTING_THREADS)
        if any(isinstance(s, ir.Loop) and _retries(s) for s in statements):
            self.most_at_once = min(self.most_at_once, _RETRYING_THREADS)


def _retries(loop: ir.Loop) -> bool:
    """Only one of the threads that contend for an element gets through each round, so a box's cost is quadratic."""
    return loop.until is not None and any(isinstance(s, ir.Atomic) and s.op == "cas" for s in ir.walk(loop.body))


def consecutive_box(grid: Sequence[int], lanes: int) -> tuple[int, ...]:
    """The largest box of at most `lanes` whose threads all come before those of the next box."""
    box: list[int] = []
    for extent in reversed(grid):
        box.insert(0, min(extent, lanes))
        lanes //= box[0]
    return tuple(box)


class Transcript:
    """The lines that one box prints. Its threads run together, so they wait until it ends, or there are too many."""

    def __init__(self) -> None:
        self._lines: list[tuple[Thread, str]] = []

    def add(self, statement: ir.Print, ids: Sequence[Values], operands: Sequence[Values]) -> None:
        """Each array has one element for each lane that prints."""
        for row in zip(*(column.tolist() for column in (*ids, *operands)), strict=True):
            self._lines.append((row[: len(ids)], printed_line(statement, row[len(ids) :])))
        if len(self._lines) > _MOST_HELD_LINES:
            self.flush()

    def flush(self) -> None:
        if self._lines:
            lines, self._lines = sorted(self._lines, key=lambda entry: entry[0]), []
            print("\n".join(line for _, line in lines))


def run_boxes(
    grid: Sequence[int], box: Sequence[int], transcript: Transcript, run: Callable[[Thread, Thread], None]
) -> None:
    """Calls `run` with each box's first thread and its extents. After a fault, only boxes with a lower thread run."""
    lowest: Halt | None = None
    for first, extents in _boxes(grid, box):
        if lowest and first > lowest.thread:
            break
        try:
            run(first, extents)
        except Halt as halt:
            if lowest is None or halt.thread < lowest.thread:
                lowest = halt.with_traceback(None)
        finally:
            transcript.flush()
    if lowest:
        try:
            raise lowest.fault
        finally:
            # The fault's traceback holds this frame, and a cycle would keep the caller's tensors alive.
            del lowest


def _boxes(grid: Sequence[int], box: Sequence[int]) -> Iterator[tuple[Thread, Thread]]:
    # `itertools.product` would hold every range in memory.
    (width, height, depth), (dx, dy, dz) = grid, box
    for x in range(0, width, dx):
        for y in range(0, height, dy):
            for z in range(0, depth, dz):
                yield (x, y, z), (min(dx, width - x), min(dy, height - y), min(dz, depth - z))
