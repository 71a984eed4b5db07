"""The state of one tile while it runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from lanewise.core import ir
from lanewise.core.errors import KernelFault
from lanewise.simulator.checks.monitor import Monitor
from lanewise.simulator.lifted.affine import dense
from lanewise.simulator.lifted.lanes import Lanes
from lanewise.simulator.lifted.masks import Terms, among, terms_of
from lanewise.simulator.memory import Memory
from lanewise.simulator.spellings import Values
from lanewise.simulator.threads import Halt, Thread, Transcript


@dataclass(slots=True)
class Slots:
    values: list[Values]


@dataclass(slots=True)
class Tile(Slots):
    """A value is a scalar, an `Affine`, or an array with all the tile's dimensions and extent 1 where it is uniform.

    `chunks` gives each axis its greatest extent, and `dimensions` its dimension, which a grid axis of extent 1 lacks.
    `iterations` holds the index of each open sweep. `unstable` names the arrays that may change while a view of them is
    alive. `gathered` keeps, by site, what the invariant loads of the innermost divergent loop found.
    """

    memories: dict[str, Memory]
    unstable: frozenset[str]
    transcript: Transcript
    lanes: Lanes
    shape: list[int]
    dimensions: Mapping[int, int]
    chunks: Mapping[int, int]
    monitor: Monitor | None
    iterations: list[Values] = field(default_factory=list)
    gathered: dict[int, Values] = field(default_factory=dict)

    def terms(self, slots: Sequence[int]) -> Terms | None:
        return terms_of(map(self.values.__getitem__, slots)) if slots else []

    def lowest(self, lanes: Terms, shown: Sequence[Values]) -> tuple[Thread, list[int]]:
        """The lowest thread among some lanes, and its values of `shown` at its earliest iteration."""
        found = []
        for value in map(dense, (*self.lanes.ids(), *self.iterations, *shown)):
            found.append(int(among(value, lanes).min()))
            if value.ndim:
                lanes = [*lanes, value == found[-1]]
        return tuple(found[: ir.GRID_AXES]), found[len(found) - len(shown) :]

    def halt(
        self,
        lanes: Terms,
        shown: Sequence[Values],
        report: Callable[[Thread, list[int]], KernelFault],
        *,
        final: bool = False,
    ) -> Halt:
        thread, values = self.lowest(lanes, shown)
        return Halt(thread, report(thread[: self.lanes.box.threads.named_axes], values), final=final)


Action = Callable[[Tile], None]
