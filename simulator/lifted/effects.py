"""The effects of one tile, each with its check of bounds."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import assert_never

import numpy as np

from lanewise.core import ir
from lanewise.core.launch import reports
from lanewise.core.lift.dependences import why_unmerged
from lanewise.core.lift.form import Effect
from lanewise.simulator import atomics
from lanewise.simulator.lifted import places
from lanewise.simulator.lifted.affine import Shape, bounds, dense
from lanewise.simulator.lifted.masks import Terms, any_lane, conjunction, joint_shape, selected, terms_of
from lanewise.simulator.lifted.places import Index
from lanewise.simulator.lifted.tile import Tile
from lanewise.simulator.memory import Memory, outside, within
from lanewise.simulator.spellings import UFUNCS, Values, bits_of, identity


def performer(effect: Effect, *, exact: bool, invariant: bool, borrowed: bool, own: bool) -> Callable[..., Values]:
    """A function of a tile, the mask's terms, the index (empty if there is none) and then the other operands.

    An `invariant` load has the same index in every iteration of the innermost divergent loop. A `borrowed` one
    needs no copy. `own` says that the array is shared or private.
    """
    match statement := effect.statement:
        case ir.Load():
            return partial(_load, statement, effect.site if invariant else None, borrowed)
        case ir.Store():
            return partial(_store, statement, own)
        case ir.Atomic() if effect.result_used:
            return partial(_fetch_and_update, statement)
        case ir.Atomic():
            apart = why_unmerged(statement, result_used=False, exact=exact)
            return partial(_update if apart else _combine_and_update, statement)
        case ir.Check():
            return partial(_check, statement)
        case ir.Print():
            return partial(_print, statement)
        case _:
            assert_never(statement)


def _load(access: ir.Load, site: int | None, borrowed: bool, tile: Tile, terms: Terms, index: Index) -> Values:
    if site in tile.gathered:
        return tile.gathered[site]
    memory, rank, unstable = tile.memories[access.array], len(tile.shape), access.array in tile.unstable
    view = places.view_of(memory, index, rank)
    if view is None:
        strays = _check_bounds(tile, access, index, terms)
        if not memory.flat.size:
            return memory.flat.dtype.type(0)
        view = places.overhanging_view(memory, index, rank) if strays and all(map(bounds, index)) else None
        if view is None:
            found = places.gather(memory, _confined(memory, index, strays), rank)
            if site is not None and not strays and not unstable:
                tile.gathered[site] = found
            return found
    if view.size == 1:
        return view[(0,) * rank]
    return view.copy("K") if unstable and not borrowed else view


def _store(access: ir.Store, own: bool, tile: Tile, terms: Terms, index: Index, value: Values) -> None:
    memory = tile.memories[access.array]
    if type(value) is np.ndarray and np.may_share_memory(value, memory.flat):
        value = value.copy("K")  # NumPy gets `a[::2] = a[:n]` wrong
    if not places.write_view(memory, len(tile.shape), terms, index, value, own=own):
        strays = _check_bounds(tile, access, index, terms)
        places.scatter(memory, len(tile.shape), terms, index, value, own=own, inside=not strays)


def _fetch_and_update(access: ir.Atomic, tile: Tile, terms: Terms, index: Index, *operands: Values) -> Values:
    flat, shape = tile.memories[access.array].flat, tile.shape
    chosen, (where, *values) = selected(shape, terms, [_locate(tile, access, index, terms), *map(dense, operands)])
    old = np.zeros(math.prod(shape), flat.dtype)
    if where.size:
        old[chosen] = atomics.fetch_and_update(access.op, flat, where, values)
    return old.reshape(shape)


def _update(access: ir.Atomic, tile: Tile, terms: Terms, index: Index, *operands: Values) -> None:
    where = _locate(tile, access, index, terms)
    _update_lanes(access, tile, tile.shape, terms, [where, *map(dense, operands)])


def _combine_and_update(access: ir.Atomic, tile: Tile, terms: Terms, index: Index, operand: Values) -> None:
    """First reduces along the dimensions that the index does not vary with."""
    where, value = _locate(tile, access, index, terms), dense(operand)
    targets = joint_shape(len(tile.shape), where)
    shared = tuple(dimension for dimension, extent in enumerate(tile.shape) if extent > targets[dimension])
    if shared:
        neutral, mask = identity(access.op, access.result.dtype), conjunction(terms)
        value = np.broadcast_to(np.where(mask, value, neutral) if terms else value, tile.shape)
        value = UFUNCS[access.op].reduce(value, shared, value.dtype, keepdims=True, initial=neutral)
        terms = [mask.any(shared, keepdims=True)] if terms else []
    _update_lanes(access, tile, targets, terms, [where, value])


def _update_lanes(access: ir.Atomic, tile: Tile, shape: Shape, terms: Terms, values: Index) -> None:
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
    shape = tile.shape
    columns = [np.broadcast_to(dense(value), shape) for value in (*tile.lanes.ids(), *operands)]
    _, columns = selected(shape, terms, columns)
    tile.transcript.add(statement, columns[: ir.GRID_AXES], columns[ir.GRID_AXES :])


def _check_bounds(tile: Tile, access: ir.Access, index: Index, terms: Terms) -> dict[int, Values]:
    """Faults if a lane of the mask is out of bounds. Gives the other lanes that are, for each dimension with any."""
    shape = tile.memories[access.array].shape
    strays = {}
    for dimension, (position, extent) in enumerate(zip(index, shape, strict=True)):
        ends = bounds(position)
        if not (ends[0] >= 0 and ends[1] < extent if ends else within(position, extent)):
            strays[dimension] = outside(dense(position), extent)
    if strays and any(any_lane(terms_of([lanes, *terms])) for lanes in strays.values()):
        rank = len(access.index)  # an allocated array has more dimensions, for its copies
        faulting = terms_of([reduce(np.logical_or, strays.values()), *terms]) or []
        raise tile.halt(faulting, index[:rank], partial(reports.out_of_bounds, access, shape=shape[:rank]))
    return strays


def _confined(memory: Memory, index: Index, strays: dict[int, Values]) -> Index:
    if not strays:
        return index
    return [np.minimum(bits_of(dense(x)), memory.shape[n] - 1) if n in strays else x for n, x in enumerate(index)]


def _locate(tile: Tile, access: ir.Access, index: Index, terms: Terms) -> Values:
    """Offsets into the flat array, which mean nothing outside the mask."""
    _check_bounds(tile, access, index, terms)
    return places.located(tile.memories[access.array], index)
