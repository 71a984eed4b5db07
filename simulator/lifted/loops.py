"""Sweeps and serial loops over one tile. Each class holds the slots of what its step reads and defines."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lanewise.core.dtypes import DType
from lanewise.core.lift.form import Axes
from lanewise.simulator.lifted.affine import along, counting, dense
from lanewise.simulator.lifted.masks import among, any_lane, flattened, joint_shape, project
from lanewise.simulator.lifted.tile import Action, Tile
from lanewise.simulator.spellings import Values, numpy_dtype, scalar

_COMPACT_BELOW = 0.75


@dataclass(frozen=True, slots=True)
class Total:
    """A reduction. `parts` is its term, or the two factors of a contraction."""

    result: int
    combine: np.ufunc
    identity: Values
    parts: tuple[int, ...]

    def of_chunk(self, tile: Tile, dimension: int) -> Values:
        parts = [_spanning(dense(tile.values[slot]), tile, dimension) for slot in self.parts]
        if len(parts) == 2:
            left, right = (part.astype(self.identity.dtype, copy=False) for part in parts)
            return _contract(left, right, dimension)
        if tile.shape[dimension] == 1:
            return parts[0]
        return self.combine.reduce(parts[0], dimension, self.identity.dtype, keepdims=True, initial=self.identity)


def _spanning(value: Values, tile: Tile, dimension: int) -> Values:
    """A value with an element for each iteration, even if they are all the same."""
    shape = list(value.shape or [1] * len(tile.shape))
    if value.ndim and shape[dimension] == tile.shape[dimension]:
        return value
    shape[dimension] = tile.shape[dimension]
    return np.broadcast_to(value, shape)


def _contract(left: Values, right: Values, summed: int) -> Values:
    """The sum of a product along one dimension, as a stack of matrix products."""
    if left.shape[summed] == 1:
        return left * right
    others = [dimension for dimension in range(left.ndim) if dimension != summed]
    rows = [dimension for dimension in others if right.shape[dimension] < left.shape[dimension]]
    columns = [dimension for dimension in others if left.shape[dimension] < right.shape[dimension]]
    if rows and columns and rows[-1] > columns[-1]:  # so that the result is laid out like the tile
        left, right, rows, columns = right, left, columns, rows
    batch = [dimension for dimension in others if dimension not in rows and dimension not in columns]
    stack, depth = [left.shape[dimension] for dimension in batch], left.shape[summed]
    product = np.matmul(
        _for_blas(left.transpose(*batch, *columns, *rows, summed).reshape(*stack, -1, depth)),
        _for_blas(right.transpose(*batch, *rows, summed, *columns).reshape(*stack, depth, -1)),
    )
    order, shape = [*batch, *rows, *columns, summed], joint_shape(left.ndim, left, right)
    product = product.reshape([*(shape[dimension] for dimension in order[:-1]), 1])
    return product.transpose([order.index(dimension) for dimension in range(left.ndim)])


def _for_blas(matrices: Values) -> Values:
    """NumPy may run a slow loop on matrices that are not rows of adjacent elements, or the transpose of that."""
    (rows, columns), (row_stride, column_stride), size = matrices.shape[-2:], matrices.strides[-2:], matrices.itemsize
    by_rows = column_stride == size and row_stride >= columns * size
    by_columns = row_stride == size and column_stride >= rows * size
    return matrices if by_rows or by_columns else np.ascontiguousarray(matrices)


@dataclass(frozen=True, slots=True)
class SweepLoop:
    axis: int
    index: int
    index_dtype: DType
    count: int
    mask: tuple[int, ...]
    body: Action
    totals: tuple[Total, ...]

    def __call__(self, tile: Tile) -> None:
        values, terms = tile.values, tile.terms(self.mask)
        count = 0
        if terms is not None and any_lane(terms):
            counts = among(values[self.count], terms)
            count = int(counts.max() if counts.ndim else counts)
        dimension, chunk = tile.dimensions[self.axis], tile.chunks[self.axis]
        for total in self.totals:
            values[total.result] = total.identity
        for start in range(0, count, chunk):
            tile.shape[dimension] = extent = min(chunk, count - start)
            values[self.index] = counting(self.index_dtype, start, dimension, extent, len(tile.shape))
            tile.coordinates.append(values[self.index])
            self.body(tile)
            tile.coordinates.pop()
            for total in self.totals:
                values[total.result] = total.combine(values[total.result], total.of_chunk(tile, dimension))
        tile.shape[dimension] = 1
        for total in self.totals:
            if values[total.result].size == 1:  # a scalar keeps the indices made from it affine
                values[total.result] = values[total.result].flat[0]


@dataclass(frozen=True, slots=True)
class Carry:
    """`axes` are those that the result varies with."""

    current: int
    initial: int
    next: int
    result: int
    dtype: DType
    axes: Axes


@dataclass(frozen=True, slots=True)
class SerialLoop:
    """A loop that all lanes leave together."""

    index: int
    index_dtype: DType
    count: int | None
    until: int | None
    live: int
    mask: tuple[int, ...]
    carried: tuple[Carry, ...]
    body: Action

    def __call__(self, tile: Tile) -> None:
        values = tile.values
        self.begin(values)
        if any_lane(tile.terms(self.mask)):
            values[self.live] = np.True_
            for iteration in itertools.count() if self.count is None else range(int(values[self.count].flat[0])):
                if self.iterate(tile, iteration):
                    break
        for carry in self.carried:
            values[carry.result] = values[carry.current]

    def begin(self, values: list[Values]) -> None:
        for carry in self.carried:
            values[carry.current] = values[carry.initial]

    def iterate(self, tile: Tile, iteration: int) -> Values:
        """Gives `until`."""
        values = tile.values
        values[self.index] = scalar(self.index_dtype, iteration)
        self.body(tile)
        until = np.False_ if self.until is None else values[self.until]
        for carry, value in zip(self.carried, [values[carry.next] for carry in self.carried], strict=True):
            values[carry.current] = value
        return until


@dataclass(frozen=True, slots=True)
class DivergentLoop:
    """A loop that lanes leave one by one. Once enough have, the rest are packed along a single dimension.

    A lane's results are put aside as it leaves, so its carried values may turn to nonsense afterwards. `axes` are all
    the outer axes that anything in the loop varies with, and `free` holds the outer values that it reads.
    """

    loop: SerialLoop
    live_axes: Axes
    axes: Axes
    free: tuple[int, ...]

    def __call__(self, tile: Tile) -> None:
        loop, values, terms = self.loop, tile.values, tile.terms(self.loop.mask)
        loop.begin(values)
        shape = _extents(tile, self.axes)
        live = np.False_ if terms is None else project(terms, _extents(tile, self.live_axes))
        if loop.count is not None:
            live = live & (dense(values[loop.count]) > 0)
        results = [np.empty(shape, numpy_dtype(carry.dtype)) for carry in loop.carried]
        for carry, result in zip(loop.carried, results, strict=True):
            result[...] = dense(values[carry.initial])
        saved = [values[slot] for slot in self.free]
        self._run(replace(tile, gathered={}), np.broadcast_to(live, shape), [result.ravel() for result in results])
        for slot, value in zip(self.free, saved, strict=True):
            values[slot] = value
        for carry, result in zip(loop.carried, results, strict=True):
            values[carry.result] = result[tuple(map(slice, _extents(tile, carry.axes | self.live_axes)))]

    def _run(self, tile: Tile, live: Values, results: Sequence[Values]) -> None:
        loop, values = self.loop, tile.values
        places = np.arange(live.size)
        alive, iteration = np.count_nonzero(live), 0
        while alive:
            if alive < _COMPACT_BELOW * live.size:
                chosen = np.flatnonzero(live)
                tile, places = self._packed(tile, live.shape, chosen), places[chosen]
                live = np.ones(_extents(tile, self.axes), bool)
            values[loop.live] = np.True_ if alive == live.size else live
            ending = loop.iterate(tile, iteration)
            iteration += 1
            if loop.count is not None:
                ran_out = dense(values[loop.count]) <= iteration
                if np.count_nonzero(ran_out):
                    ending = ran_out if loop.until is None else ending | ran_out
            if np.count_nonzero(ending):
                ending = ending & live
                leaving = np.flatnonzero(ending)
                targets = places[leaving]
                for carry, result in zip(loop.carried, results, strict=True):
                    result[targets] = _picked(values[carry.current], live.shape, leaving)
                live, alive = live ^ ending, alive - len(leaving)

    def _packed(self, tile: Tile, shape: tuple[int, ...], chosen: Values) -> Tile:
        merged = {tile.dimensions[axis] for axis in self.axes}
        lead = max(merged)
        packed_shape = along(lead, len(chosen), len(shape))

        def pack(value: Values) -> Values:
            if not value.shape or all(value.shape[dimension] == 1 for dimension in merged):
                return value
            return _picked(value, shape, chosen).reshape(packed_shape)

        for slot in (*self.free, *(carry.current for carry in self.loop.carried)):
            tile.values[slot] = pack(tile.values[slot])
        return replace(
            tile,
            shape=[packed_shape[d] if d in merged else extent for d, extent in enumerate(tile.shape)],
            coordinates=list(map(pack, tile.coordinates)),
            dimensions={axis: lead if d in merged else d for axis, d in tile.dimensions.items()},
            gathered={},
        )


def _extents(tile: Tile, axes: Axes) -> tuple[int, ...]:
    dimensions = {tile.dimensions[axis] for axis in axes}
    return tuple(extent if dimension in dimensions else 1 for dimension, extent in enumerate(tile.shape))


def _picked(value: Values, shape: tuple[int, ...], lanes: Values) -> Values:
    value = dense(value)
    return flattened(value, shape)[lanes] if value.ndim else value
