"""Shadow memory: for each element, enough of the accesses so far to stand for them all.

Two accesses are unordered if they come from different blocks, or from different threads of one block in one epoch,
which is the time between two of its barriers. Epochs of a block run in order, but nothing else need.

Until there is a race, all writes to an element are ordered, so the last one stands for the rest. Reads may be
unordered, so two are kept: that of the highest block, in its latest epoch, by its highest thread; and that of the
lowest block, in its latest epoch, by its lowest thread. An access that is unordered with any read is so with one of
those two. Atomics are kept like reads.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from lanewise.core import ir
from lanewise.simulator.checks.sparse import SparseTable
from lanewise.simulator.spellings import Values, bits_of

Kind = type[ir.Access]

_TAG_BITS = 62
_PRESENT = 1 << _TAG_BITS
_MOST_THREAD_BITS = 40
"""No launch gets further than this many threads, however large its grid."""


def conflict(first: Kind, second: Kind) -> bool:
    return first is not second or first is ir.Store


def can_race(kinds: Collection[Kind]) -> bool:
    return len(kinds) > 1 or ir.Store in kinds


class Tags:
    """Packs an access into an int64: its block, epoch, thread and site, from the highest bits down."""

    def __init__(self, sites: int, block_size: int, blocks: int, *, barriers: bool) -> None:
        self._block_size = block_size
        thread_bits = (block_size - 1).bit_length()
        self._thread = sites.bit_length()
        self._epoch = self._block = self._thread + thread_bits
        if barriers:
            self._block = _TAG_BITS - min(blocks.bit_length(), _MOST_THREAD_BITS - thread_bits)
        self.most_epochs = 1 << (self._block - self._epoch)
        self.mirror = _PRESENT - (1 << self._block) + (1 << self._epoch) - (1 << self._thread)
        """Reverses the order of blocks and of threads."""

    def of(self, site: int, earlier: int, lanes: Values, epochs: Values) -> Values:
        """`lanes` are numbered within a box, and `earlier` blocks came before it."""
        common = _PRESENT + (earlier << self._block) % _PRESENT + site + (epochs << self._epoch)
        tags = (lanes << self._thread) + common
        if gap := (1 << self._block) - (self._block_size << self._thread):
            tags += lanes // self._block_size * gap
        return tags

    def site(self, tag: int) -> int:
        return tag % (1 << self._thread)

    def thread(self, tag: int) -> int:
        return tag % (1 << self._epoch) >> self._thread

    def block(self, tag: int) -> int:
        return (tag - _PRESENT) >> self._block

    def unordered(self, known: Values, tags: Values) -> Values:
        """`known` is zero where there has been no access."""
        difference = known ^ tags
        if self._block == self._epoch:
            return _between(difference, 1 << self._thread, _PRESENT)
        apart = _between(difference, 1 << self._block, _PRESENT)
        return apart | _between(difference, 1 << self._thread, 1 << self._epoch)


def _between(values: Values, low: int, high: int) -> Values:
    return bits_of(values - low) < high - low


class Collision(NamedTuple):
    """The tags of two unordered accesses. `crowded` says that several threads were making the second at once."""

    element: int
    first: int
    second: int
    crowded: bool


class Shadow:
    """The shadow of one array, on which a kernel makes accesses of some `kinds` that can race."""

    def __init__(self, size: int, kinds: Collection[Kind], tags: Tags) -> None:
        self._tags = tags
        ordered: list[Kind] = [kind for kind in (ir.Store, ir.Atomic, ir.Load) if kind in kinds]
        self._columns = [(kind, flip) for kind in ordered for flip in ((0,) if kind is ir.Store else (tags.mirror, 0))]
        self._table = SparseTable(size, len(self._columns))
        self._seen: set[Kind] = set()

    def record(self, kind: Kind, elements: Values, tags: Values) -> Collision | None:
        """Records the accesses that one statement makes, unless one of them races."""
        rows = self._table.rows(elements)
        columns = list(zip(self._table.cells.T, self._columns, strict=True))
        for column, (other, flip) in columns:
            if other in self._seen and conflict(kind, other):
                known = column[rows]
                racing = np.flatnonzero(self._tags.unordered(known, tags ^ flip if flip else tags))
                if len(racing):
                    # The farthest thread is one of the two extremes, which are all that an engine need give.
                    racing = racing[elements[racing] == elements[racing].min()]
                    place = racing[np.abs(tags[racing] - (known[racing] ^ flip)).argmax()]
                    crowded = bool((tags[elements == elements[place]] != tags[place]).any())
                    return Collision(int(elements[place]), int(known[place]) ^ flip, int(tags[place]), crowded)
        self._seen.add(kind)
        for column, (other, flip) in columns:
            if kind is other is ir.Store:
                column[rows] = tags
                if (overwritten := column[rows] != tags).any():
                    element = elements[overwritten].min()
                    writers = tags[elements == element]
                    return Collision(int(element), int(writers.min()), int(writers.max()), crowded=True)
            elif kind is other:
                np.maximum.at(column, rows, tags ^ flip if flip else tags)
        return None

    def repeat(self, size: int, copies: int) -> None:
        """Gives each run of `size` elements the history of the first."""
        rows = self._table.rows(np.arange(size * copies)).reshape(copies, size)
        self._table.cells[rows[1:]] = self._table.cells[rows[0]]
