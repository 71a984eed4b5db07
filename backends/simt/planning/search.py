"""Starts from a few kinds of schedule, and doubles or halves their sizes while the estimate falls."""

from collections.abc import Iterator
from itertools import combinations, permutations
from typing import NamedTuple

from lanewise.backends.simt.freedom import Freedom
from lanewise.backends.simt.planning.costs import Estimate, Prices
from lanewise.backends.simt.planning.workload import Workload
from lanewise.backends.simt.schedule import Schedule, Side
from lanewise.core import ir
from lanewise.core.lift import form
from lanewise.core.sizes import power_of_two_above

_MOST_SLOTS, _MOST_STAGED_SLOTS = 16, 64
_MOST_STEPS = 8192  # slots multiply the code, and the time to compile it
_MOST_ROUNDS, _MOST_DEPTH = 256, 32
_RUN = 4  # so many floats of a staged tile are read at once
_SHORTEST_SHARED = 4
_MOST_DESCENTS = 8


class Sizes(NamedTuple):
    """The threads along the first two sides, the slots along all three, and the rest of a schedule's numbers."""

    across: int
    down: int = 1
    team: int = 1
    slots_across: int = 1
    slots_down: int = 1
    slots_deep: int = 1
    depth: int = 0
    rounds: int = 1


class Kind(NamedTuple):
    order: tuple[int, ...]
    team_leads: bool = True
    binned: tuple[str, ...] = ()


class Search:
    """`costs` has every allowed schedule that has been priced."""

    def __init__(self, freedom: Freedom, prices: Prices) -> None:
        self._freedom, self._prices = freedom, prices
        self._workload = workload = Workload(freedom)
        sweeps = (each.sweep for each in workload.regions if each.sweep and each.count >= _SHORTEST_SHARED)
        # Each member of a team would hold a whole private array, and in memory, since they index it differently.
        self._shareable = frozenset(each.axis for each in sweeps if not freedom.private_arrays(each))
        self._most_slots = max(_MOST_STEPS // (1 + sum(1 for _ in form.walk(freedom.program.body))), 1)
        self._seen: dict[tuple[Kind, Sizes], float] = {}
        self.costs: dict[Schedule, float] = {}
        starts = sorted(self._starts(), key=lambda start: self._cost(*start))
        self.winners = [self._descend(*start) for start in starts[:_MOST_DESCENTS]]

    def _starts(self) -> Iterator[tuple[Kind, Sizes]]:
        lengths = self._workload.lengths
        used = [axis for axis in range(ir.GRID_AXES) if lengths[axis] > 1]
        for first in permutations(used):
            order = (*first, *(axis for axis in range(ir.GRID_AXES) if axis not in used))
            yield Kind(order), Sizes(128)
            yield Kind(order), Sizes(8)
            if len(used) > 1:
                yield Kind(order), Sizes(8, 16)
                yield Kind(order), Sizes(4, 32, slots_across=2)
                yield Kind(order), Sizes(16, 16, slots_across=2, slots_down=2, depth=8)
            if self._freedom.bins:
                yield Kind(order, binned=tuple(self._freedom.bins)), Sizes(256, rounds=4)
            if self._shareable and order[1:] == tuple(sorted(order[1:])):
                yield Kind(order), Sizes(4, team=32)
                yield Kind(order, team_leads=False), Sizes(32, team=8)

    def _descend(self, kind: Kind, sizes: Sizes) -> Schedule | None:
        while self._cost(kind, sizes) < float("inf"):
            best = min(_neighbours(sizes, kind), key=lambda each: self._cost(kind, each))
            if self._cost(kind, best) >= self._cost(kind, sizes):
                return self._schedule(kind, sizes)
            sizes = best
        return None

    def _cost(self, kind: Kind, sizes: Sizes) -> float:
        if (kind, sizes) not in self._seen:
            cost = float("inf")
            if self._is_sensible(kind, sizes) and self._freedom.allows(schedule := self._schedule(kind, sizes)):
                cost = self.costs[schedule] = Estimate(self._freedom, self._workload, schedule, self._prices).cycles()
            self._seen[kind, sizes] = cost
        return self._seen[kind, sizes]

    def _is_sensible(self, kind: Kind, sizes: Sizes) -> bool:
        slots = sizes.slots_across, sizes.slots_down, sizes.slots_deep
        lengths = [power_of_two_above(self._workload.lengths[axis]) for axis in kind.order]
        most = min(_MOST_STAGED_SLOTS if sizes.depth else _MOST_SLOTS, self._most_slots)
        return (
            slots[0] * slots[1] * slots[2] <= most
            and sizes.down * slots[1] <= lengths[1]
            and slots[2] <= lengths[2]
            and (slots[0] == 1 or sizes.across * slots[0] <= lengths[0])
            # A thread runs a loop for all its slots if any enters it.
            and all(
                count == 1 or axis not in self._workload.chancy for axis, count in zip(kind.order, slots, strict=True)
            )
            and sizes.depth <= _MOST_DEPTH
            and sizes.rounds <= _MOST_ROUNDS
        )

    def _schedule(self, kind: Kind, sizes: Sizes) -> Schedule:
        shapes = (sizes.across, sizes.slots_across), (sizes.down, sizes.slots_down), (1, sizes.slots_deep)
        sides = tuple(
            Side(axis, threads, slots, min(slots, _RUN) if sizes.depth else 1)
            for axis, (threads, slots) in zip(kind.order, shapes, strict=True)
        )
        has_team = sizes.team > 1
        shared_out = self._shareable if has_team else frozenset()
        leads = kind.team_leads or not has_team
        return Schedule(sides, sizes.team, shared_out, leads, sizes.depth, sizes.rounds, kind.binned)


def _neighbours(sizes: Sizes, kind: Kind) -> Iterator[Sizes]:
    """One size doubled or halved, or threads traded for others or for slots. What a start lacks stays lacking."""
    lacking = {"team": sizes.team == 1, "depth": not sizes.depth, "rounds": not kind.binned}
    free = [place for place, name in enumerate(Sizes._fields) if not lacking.get(name)]
    threads = [place for place in free if Sizes._fields[place] in ("across", "down", "team")]
    moves = [{place: factor} for place in free for factor in (2, 0.5)]
    trades = [*combinations(threads, 2), map(Sizes._fields.index, ("across", "slots_across"))]
    moves += [{a: factor, b: 1 / factor} for a, b in trades for factor in (2, 0.5)]
    for move in moves:
        if all(sizes[place] * factor >= 1 for place, factor in move.items()):
            yield Sizes(*(int(size * move.get(place, 1)) for place, size in enumerate(sizes)))


def likeliest(freedom: Freedom, count: int) -> list[Schedule]:
    """Up to `count` schedules: the cheapest, then the cheapest of each other kind, and then their runners-up."""
    if freedom.program.kernel.cooperative:
        return [Schedule()]
    search = Search(freedom, Prices())
    winners = sorted(filter(None, search.winners), key=search.costs.__getitem__)
    hopeful = [each for each in winners if search.costs[each] < 3 * search.costs[winners[0]]]
    return list(dict.fromkeys([*hopeful[: -(-count // 2)], *sorted(search.costs, key=search.costs.__getitem__)]))[
        :count
    ]
