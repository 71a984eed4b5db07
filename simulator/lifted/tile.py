"""The state of one tile while it runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from lanewise.core import ir
from lanewise.core.errors import KernelFault
from lanewise.core.launch.views import Grid
from lanewise.simulator.lifted.affine import dense
from lanewise.simulator.lifted.masks import Terms, among, terms_of
from lanewise.simulator.memory import Memory
from lanewise.simulator.spellings import Values
from lanewise.simulator.threads import Halt, Thread, Transcript


@dataclass(slots=True)
class Tile:
    """A value is a scalar, an `Affine`, or an array with all the tile's dimensions and extent 1 where it is uniform.

    `dimensions` gives each axis its dimension, and `chunks` its greatest extent. `coordinates` holds the thread's ids
    and then the index of each open sweep. `unstable` names the arrays that may change while a view of them is alive.
    `gathered` keeps, by site, what the invariant loads of the innermost divergent loop found.
    """

    values: list[Values]
    grid: Grid
    memories: dict[str, Memory]
    unstable: frozenset[str]
    named_axes: int
    transcript: Transcript
    dimensions: Mapping[int, int] = field(default_factory=dict)
    chunks: Mapping[int, int] = field(default_factory=dict)
    shape: list[int] = field(default_factory=list)
    coordinates: list[Values] = field(default_factory=list)
    gathered: dict[int, Values] = field(default_factory=dict)

    def terms(self, slots: Sequence[int]) -> Terms | None:
        return terms_of(map(self.values.__getitem__, slots)) if slots else []

    def halt(self, lanes: Terms, shown: Sequence[Values], report: Callable[[Thread, list[int]], KernelFault]) -> Halt:
        """Reports the lowest thread among some lanes, at its earliest iteration, with its values of `shown`."""
        found = []
        for value in map(dense, (*self.coordinates, *shown)):
            found.append(int(among(value, lanes).min()))
            if value.ndim:
                lanes = [*lanes, value == found[-1]]
        thread = tuple(found[: ir.GRID_AXES])
        return Halt(thread, report(thread[: self.named_axes], found[len(self.coordinates) :]))


Action = Callable[[Tile], None]
