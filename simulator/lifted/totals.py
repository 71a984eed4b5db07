"""The reductions and choices of a sweep, one chunk of its iterations at a time."""

import numpy as np
from msgspec import Struct

from lanewise.simulator.lifted.affine import Shape, along, dense
from lanewise.simulator.lifted.contraction import contract
from lanewise.simulator.lifted.masks import conjunction
from lanewise.simulator.lifted.pure import select
from lanewise.simulator.lifted.tile import Tile
from lanewise.simulator.spellings import Values

_LONG_ROW = 64


class Total(Struct, frozen=True):
    """A reduction. `parts` is its term, or the two factors of a contraction."""

    result: int
    combine: np.ufunc
    identity: Values
    parts: tuple[int, ...]

    def add_chunk(self, tile: Tile, dimension: int, *, is_last: bool) -> None:
        values, dtype = tile.values, self.identity.dtype
        parts = [_spanning(dense(values[slot]), tile.shape, dimension) for slot in self.parts]
        so_far = values[self.result]
        if len(parts) == 2:
            found = contract(parts[0], parts[1], dimension, dtype)
        elif tile.shape[dimension] > 1:
            found = self.combine.reduce(parts[0], dimension, dtype, keepdims=True, initial=self.identity)
        else:
            # It may be a view, which no other iteration writes to, but which must not outlive the loop.
            found = parts[0].copy("K") if is_last and so_far is self.identity else parts[0]
        values[self.result] = found if so_far is self.identity else self.combine(so_far, found)


class Pick(Struct, frozen=True):
    """A choice. `kept` pairs the slot of each result with that of its value, and starts with the place.

    `nothing` holds the results of choosing no iteration. `leader` is a slot of its own, for the best key so far.
    """

    key: int
    leader: int
    least: bool
    last: bool
    worst: Values
    mask: tuple[int, ...]
    kept: tuple[tuple[int, int], ...]
    nothing: tuple[Values, ...]

    def begin(self, values: list[Values]) -> None:
        values[self.leader] = self.worst
        for (result, _), value in zip(self.kept, self.nothing, strict=True):
            values[result] = value

    def add_chunk(self, tile: Tile, dimension: int) -> None:
        values, terms = tile.values, tile.terms(self.mask)
        if terms is None:
            return
        keys = _spanning(dense(values[self.key]), tile.shape, dimension)
        terms = [term for term in terms if np.count_nonzero(term) < term.size]
        allowed = _spanning(conjunction(terms), tile.shape, dimension) if terms else np.True_
        places, key, found = self._best(keys, allowed, dimension)
        leader = values[self.leader]
        low, high = (key, leader) if self.least else (leader, key)
        wins = found & ((low <= high if self.last else low < high) | (values[self.kept[0][0]] < 0))
        values[self.leader] = select(wins, key, leader)
        for result, slot in self.kept:
            values[result] = select(wins, _at(dense(values[slot]), places, dimension), values[result])

    def _best(self, keys: Values, allowed: Values, dimension: int) -> tuple[Values, Values, Values]:
        """The place and the key of the best iteration in the chunk, and whether there is any."""
        extent = keys.shape[dimension]
        if not allowed.ndim and not self.last and keys.strides[dimension] == keys.itemsize and extent >= _LONG_ROW:
            places = (keys.argmin if self.least else keys.argmax)(dimension, keepdims=True)
            return places, _at(keys, places, dimension), np.True_
        # `argmin` would go through the lanes one by one.
        reduce = np.minimum.reduce if self.least else np.maximum.reduce
        best = reduce(_spanning(select(allowed, keys, self.worst), keys.shape, dimension), dimension, keepdims=True)
        ranks = np.arange(1, extent + 1, dtype=np.min_scalar_type(extent))[:: 1 if self.last else -1]
        ties = (keys == best) & allowed if allowed.ndim else keys == best
        rank = (ties * ranks.reshape(along(dimension, extent, keys.ndim))).max(dimension, keepdims=True)
        places = np.maximum(rank, 1).astype(np.intp)
        return places - 1 if self.last else extent - places, best, rank > 0


def _at(value: Values, places: Values, dimension: int) -> Values:
    if not value.ndim or value.shape[dimension] == 1:
        return value
    if value.size == value.shape[dimension]:
        return value.ravel().take(places)
    return np.take_along_axis(value, places, dimension)


def _spanning(value: Values, chunk: Shape, dimension: int) -> Values:
    """A value with an element for each iteration, even if they are all the same."""
    if value.ndim and value.shape[dimension] == chunk[dimension]:
        return value
    shape = list(value.shape or [1] * len(chunk))
    shape[dimension] = chunk[dimension]
    return np.broadcast_to(value, shape)
