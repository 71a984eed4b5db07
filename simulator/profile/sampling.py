"""Cuts a grid into warps, and chooses which of them, and which iterations of a long loop, stand for the rest.

A range is cut into runs. One number is taken from each, and weighs as much as its run is long. So totals are exact
wherever all do the same work, and the same from one launch to the next.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lanewise.core import ir
from lanewise.core.launch.views import Grid
from lanewise.core.sizes import divided_up
from lanewise.simulator.spellings import Values
from lanewise.simulator.threads import Threads

_GOLDEN = (math.sqrt(5) - 1) / 2


class Chosen(NamedTuple):
    numbers: Values
    weights: Values


def _one_of_each(edges: Values) -> Chosen:
    """The place within a run keeps changing, so as not to fall in step with anything periodic."""
    lengths = np.diff(edges)
    places = np.arange(1, len(edges)) * _GOLDEN % 1
    return Chosen(edges[:-1] + (places * lengths).astype(np.int64), lengths)


def iterations(count: int, density: int) -> Chosen:
    """The first `density` all count, for the sake of threads with few. Then runs double as the count does."""
    edges = [0]
    while edges[-1] < count:
        edges.append(min(count, edges[-1] + (1 << (edges[-1] // density).bit_length())))
    return _one_of_each(np.array(edges))


class Batch(NamedTuple):
    """Threads that run together. `ids` has their global ids, axis by axis.

    A thread's `slot` is 32 times the number of its warp in the batch, plus its lane. Each warp has a weight.
    """

    ids: list[Values]
    slots: Values
    weights: Values


class Units:
    """The parts of a grid that can run alone: a cooperative kernel's blocks, or a free kernel's warps.

    Those warps are runs of threads, in the order that `axes` gives from the fastest.
    """

    def __init__(self, kernel: ir.Kernel, grid: Grid, axes: Sequence[int]) -> None:
        self.axes = tuple(axes)
        self.size = math.prod(kernel.team) if kernel.cooperative else ir.WARP
        self.count = divided_up(math.prod(grid), self.size)
        self._kernel, self.grid, self._blocks = kernel, grid, Threads(kernel).blocks(grid)

    def batches(self, most_units: int, most_lanes: int) -> Iterator[Batch]:
        step = max(1, most_lanes // self.size)
        if most_units >= self.count:
            for first in range(0, self.count, step):
                numbers = np.arange(first, min(first + step, self.count))
                yield self._batch(numbers, np.ones_like(numbers))
            return
        # Kernels often give the first or the last thread work of its own, so those stand only for themselves.
        runs = most_units - 2
        inner = [1 + run * (self.count - 2) // runs for run in range(runs + 1)]
        numbers, weights = _one_of_each(np.array([0, *inner, self.count]))
        for first in range(0, most_units, step):
            yield self._batch(numbers[first : first + step], weights[first : first + step])

    def _batch(self, numbers: Values, weights: Values) -> Batch:
        members, warps = np.arange(self.size), divided_up(self.size, ir.WARP)
        slots = (np.arange(len(numbers))[:, None] * (warps * ir.WARP) + members).ravel()
        if self._kernel.cooperative:
            team = self._kernel.team
            blocks: Values = np.unravel_index(numbers, self._blocks)
            places = np.unravel_index(members, team, "F")
            ids = [(b[:, None] * size + t).ravel() for b, size, t in zip(blocks, team, places, strict=True)]
        else:
            threads = (numbers[:, None] * self.size + members).ravel()
            threads = threads[threads < math.prod(self.grid)]
            ids, slots = [np.zeros_like(threads)] * ir.GRID_AXES, slots[: len(threads)]
            for axis in self.axes:
                threads, ids[axis] = np.divmod(threads, self.grid[axis])
        return Batch([each.astype(np.int32) for each in ids], slots, weights.repeat(warps))
