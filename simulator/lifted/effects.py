"""The effects of one tile. An affine index in bounds is a strided view; any other is a gather or a scatter."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import assert_never

import numpy as np

from lanewise.core import ir
from lanewise.core.launch import reports
from lanewise.core.lift.form import Effect
from lanewise.core.ops import OPS
from lanewise.simulator import atomics
from lanewise.simulator.lifted.affine import Affine, bounds, crop, dense, reach
from lanewise.simulator.lifted.masks import Terms, any_lane, conjunction, joint_shape, narrow, selected, terms_of
from lanewise.simulator.lifted.tile import Tile
from lanewise.simulator.memory import Memory, offsets, outside, within
from lanewise.simulator.spellings import UFUNCS, Values, bits_of, scalar

Index = Sequence[Values]

_MOST_DIMENSIONS = 64
_SHORTEST_ROW = 4
"""Copying whole rows beats gathering their elements from this length on."""


def performer(effect: Effect, *, exact: bool, invariant: bool) -> Callable[..., Values]:
    """A function of a tile, the mask's terms, the index (empty if there is none) and then the other operands.

    An `invariant` load has the same index in every iteration of the innermost divergent loop.
    """
    match statement := effect.statement:
        case ir.Load():
            return partial(_load, statement, effect.site if invariant else None)
        case ir.Store():
            return partial(_store, statement)
        case ir.Atomic() if effect.result_used:
            return partial(_fetch_and_update, statement)
        case ir.Atomic(result, op):
            combines = op in OPS and OPS[op].reorders(result.dtype, exact=exact) and result.dtype.bits >= 32
            return partial(_combine_and_update if combines else _update, statement)
        case ir.Check():
            return partial(_check, statement)
        case ir.Print():
            return partial(_print, statement)
        case _:
            assert_never(statement)


def _load(access: ir.Load, site: int | None, tile: Tile, terms: Terms, index: Index) -> Values:
    if site in tile.gathered:
        return tile.gathered[site]
    memory, rank, unstable = tile.memories[access.array], len(tile.shape), access.array in tile.unstable
    view = _view(memory, index, rank)
    if view is None:
        strays = _check_bounds(tile, access, index, terms)
        if not memory.flat.size:
            return memory.flat.dtype.type(0)
        view = _overhanging_view(memory, index, rank) if strays and all(map(bounds, index)) else None
        if view is None:
            found = _gather(memory, _confined(memory, index, strays), rank)
            if site is not None and not strays and not unstable:
                tile.gathered[site] = found
            return found
    if view.size == 1:
        return view.ravel()[0]
    return view.copy("K") if unstable else view


def _store(access: ir.Store, tile: Tile, terms: Terms, index: Index, value: Values) -> None:
    memory, rank, value = tile.memories[access.array], len(tile.shape), dense(value)
    if all(map(bounds, index)):
        boxed_index, boxed_value, rest = index, value, terms
        if terms:
            box = narrow(terms, tile.shape)
            if box is None:
                return
            window, rest = box
            boxed_index, boxed_value = [crop(position, window) for position in index], crop(value, window)
        view = _view(memory, boxed_index, rank)
        if view is not None and view.shape == joint_shape(rank, view, boxed_value, *rest):
            np.copyto(view, boxed_value, where=conjunction(rest) if rest else True)
            return
    where = _locate(tile, access, index, terms)
    _, (where, value) = selected(joint_shape(rank, where, value, *terms), terms, [where, value])
    memory.flat[where] = value


def _fetch_and_update(access: ir.Atomic, tile: Tile, terms: Terms, index: Index, *operands: Values) -> Values:
    flat, shape = tile.memories[access.array].flat, tuple(tile.shape)
    chosen, (where, *values) = selected(shape, terms, [_locate(tile, access, index, terms), *map(dense, operands)])
    old = np.zeros(math.prod(shape), flat.dtype)
    if where.size:
        old[chosen] = atomics.fetch_and_update(access.op, flat, where, values)
    return old.reshape(shape)


def _update(access: ir.Atomic, tile: Tile, terms: Terms, index: Index, *operands: Values) -> None:
    where = _locate(tile, access, index, terms)
    _update_lanes(access, tile, tuple(tile.shape), terms, [where, *map(dense, operands)])


def _combine_and_update(access: ir.Atomic, tile: Tile, terms: Terms, index: Index, operand: Values) -> None:
    """First reduces along the dimensions that the index does not vary with."""
    where, value = _locate(tile, access, index, terms), dense(operand)
    targets = joint_shape(len(tile.shape), where)
    shared = tuple(dimension for dimension, extent in enumerate(tile.shape) if extent > targets[dimension])
    if shared:
        identity, mask = (
            scalar(access.result.dtype, OPS[access.op].identity_of(access.result.dtype)),
            conjunction(terms),
        )
        value = np.broadcast_to(np.where(mask, value, identity) if terms else value, tile.shape)
        value = UFUNCS[access.op].reduce(value, shared, value.dtype, keepdims=True, initial=identity)
        terms = [mask.any(shared, keepdims=True)] if terms else []
    _update_lanes(access, tile, targets, terms, [where, value])


def _update_lanes(access: ir.Atomic, tile: Tile, shape: tuple[int, ...], terms: Terms, values: Index) -> None:
    _, (where, *operands) = selected(shape, terms, values)
    if where.size:
        atomics.update(access.op, tile.memories[access.array].flat, where, operands)


def _check(statement: ir.Check, tile: Tile, terms: Terms, index: Index, condition: Values) -> None:
    if not condition.all():
        failing = terms_of([~condition, *terms]) or []
        if any_lane(failing):
            raise tile.halt(failing, (), lambda thread, _: reports.failed_check(statement, thread))


def _print(statement: ir.Print, tile: Tile, terms: Terms, index: Index, *operands: Values) -> None:
    if not any_lane(terms):
        return
    shape = tuple(tile.shape)
    columns = [np.broadcast_to(dense(value), shape) for value in (*tile.lanes.ids(), *operands)]
    _, columns = selected(shape, terms, columns)
    tile.transcript.add(statement, columns[: ir.GRID_AXES], columns[ir.GRID_AXES :])


def _strided(memory: Memory, index: Index, rank: int) -> tuple[int, list[int], Sequence[int]]:
    """The start, strides and shape in `memory.flat` of the parts of an index that are not arrays."""
    start, steps, shape = memory.origin, [0] * rank, [1] * rank
    for position, stride in zip(index, memory.strides, strict=True):
        if type(position) is Affine:
            start += position.base * stride
            for dimension, step in enumerate(position.steps):
                if step:
                    steps[dimension] += step * stride
                    shape[dimension] = position.shape[dimension]
        elif position.ndim == 0:
            start += int(position) * stride
    return start, steps, shape


def _view(memory: Memory, index: Index, rank: int) -> Values:
    """None unless the index is affine, and in bounds in every lane."""
    for ends, extent in zip(map(bounds, index), memory.shape, strict=True):
        if ends is None or ends[0] < 0 or ends[1] >= extent:
            return None
    start, steps, shape = _strided(memory, index, rank)
    return memory.view(start, shape, steps)


def _overhanging_view(memory: Memory, index: Index, rank: int) -> Values:
    """For an affine index that runs over an edge in lanes that do not matter. None if it would take a large copy."""
    start, steps, shape = _strided(memory, index, rank)
    below, above = reach(steps, shape)
    if start + below >= 0 and start + above < memory.flat.size == math.prod(memory.shape):
        return memory.view(start, shape, steps)  # those lanes land on other elements of the tensor

    box = [ends for ends in map(bounds, index) if ends]
    extents = [high - low + 1 for low, high in box]
    if math.prod(extents) > 2 * math.prod(shape):
        return None
    inside = [(max(low, 0), min(high + 1, extent)) for (low, high), extent in zip(box, memory.shape, strict=True)]
    padded = Memory.zeros(memory.flat.dtype, extents)
    if all(first < stop for first, stop in inside):
        target = tuple(slice(first - low, stop - low) for (first, stop), (low, _) in zip(inside, box, strict=True))
        padded.whole()[target] = memory.whole()[tuple(slice(*ends) for ends in inside)]
    origin = -sum(low * stride for (low, _), stride in zip(box, padded.strides, strict=True))
    start, steps, shape = _strided(padded._replace(origin=origin), index, rank)
    return padded.view(start, shape, steps)


def _gather(memory: Memory, index: Index, rank: int) -> Values:
    start, steps, shape = _strided(memory, index, rank)
    irregular = [(x, stride) for x, stride in zip(index, memory.strides, strict=True) if bounds(x) is None]
    arrays, strides = [x for x, _ in irregular], [stride for _, stride in irregular]
    outer = joint_shape(rank, *arrays)
    if (
        not arrays
        or math.prod(shape) < _SHORTEST_ROW
        or max(map(min, outer, shape)) > 1
        or 2 * rank >= _MOST_DIMENSIONS
    ):
        return memory.flat[offsets(memory.origin, list(map(dense, index)), memory.strides)]
    # The arrays choose rows, and the affine parts run along them.
    below, above = reach(steps, shape)
    every_row = memory.view(-below, (memory.flat.size - (above - below), *shape), (1, *steps))
    rows = every_row[offsets(start + below, arrays, strides)]
    interleaved = [dimension + half for dimension in range(rank) for half in (0, rank)]
    return rows.transpose(interleaved).reshape(tuple(map(max, outer, shape)))


def _check_bounds(tile: Tile, access: ir.Access, index: Index, terms: Terms) -> dict[int, Values]:
    """Faults if a lane of the mask is out of bounds. Gives the other lanes that are, for each dimension with any."""
    shape = tile.memories[access.array].shape
    strays = {}
    for dimension, (position, extent) in enumerate(zip(index, shape, strict=True)):
        ends = bounds(position)
        if not (ends[0] >= 0 and ends[1] < extent if ends else within(position, extent)):
            strays[dimension] = outside(dense(position), extent)
    if any(any_lane(terms_of([lanes, *terms])) for lanes in strays.values()):
        rank = len(access.index)  # an allocated array has more dimensions, for its copies
        faulting = terms_of([reduce(np.logical_or, strays.values()), *terms]) or []
        raise tile.halt(faulting, index[:rank], partial(reports.out_of_bounds, access, shape=shape[:rank]))
    return strays


def _confined(memory: Memory, index: Index, strays: dict[int, Values]) -> Index:
    return [np.minimum(bits_of(dense(x)), memory.shape[n] - 1) if n in strays else x for n, x in enumerate(index)]


def _locate(tile: Tile, access: ir.Access, index: Index, terms: Terms) -> Values:
    """Offsets into the flat array, which mean nothing outside the mask."""
    _check_bounds(tile, access, index, terms)
    memory = tile.memories[access.array]
    return offsets(memory.origin, list(map(dense, index)), memory.strides)
