"""Tells the checks what a tile does, without spelling out the lanes that do the same."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from lanewise.simulator.checks.monitor import Monitor
from lanewise.simulator.checks.sites import Site
from lanewise.simulator.lifted.affine import Affine, dense, described
from lanewise.simulator.lifted.masks import (
    Terms,
    among,
    any_lane,
    conjunction,
    joint_shape,
    project,
    selected,
    terms_of,
)
from lanewise.simulator.lifted.tile import Tile
from lanewise.simulator.memory import row_major
from lanewise.simulator.spellings import Values

Watcher = Callable[[Tile, Monitor, Terms, Sequence[Values]], None]
"""Called after an access, with the terms of its mask and its index."""

_BEYOND_EVERY_LANE = 1 << 62


def tensor_watcher(site: Site) -> Watcher:
    def watch(tile: Tile, monitor: Monitor, terms: Terms, index: Sequence[Values]) -> None:
        if site.access.array in monitor.shapes:
            monitor.record(_Touch(site, tile, terms, index, monitor.shapes[site.access.array], shared=False))

    return watch


def shared_watcher(site: Site, *, fenced: bool) -> Watcher:
    """A `fenced` access cannot race."""
    name = site.access.array

    def watch(tile: Tile, monitor: Monitor, terms: Terms, index: Sequence[Values]) -> None:
        is_full = monitor.marks[name].is_full
        if fenced and is_full:
            return
        touch = _Touch(site, tile, terms, index, monitor.shapes[name], shared=True)
        if not fenced:
            monitor.record(touch)
        if not is_full:
            _follow_marks(site, tile, monitor, terms, index, tile.lanes.blocks, touch.terms if touch.alike else None)

    return watch


def private_watcher(site: Site, own_mask: Sequence[int]) -> Watcher:
    """`own_mask` has the slots of the terms that some other access to the array lacks. The rest leave out no user."""
    name = site.access.array

    def watch(tile: Tile, monitor: Monitor, terms: Terms, index: Sequence[Values]) -> None:
        if not monitor.marks[name].is_full:
            *index, lane = index
            alike = not (tile.lanes.partial or tile.terms(own_mask) or any(x.shape for x in index))
            _follow_marks(site, tile, monitor, terms, index, lane, [] if alike else None)

    return watch


def _follow_marks(
    site: Site, tile: Tile, monitor: Monitor, terms: Terms, index: Sequence[Values], owners: Values, alike: Terms | None
) -> None:
    """`alike` is the mask within one owner, if all owners do the same."""
    marks, elements = monitor.marks[site.access.array], _elements(index, monitor.shapes[site.access.array])
    if not marks.doubtful(elements).any():
        return
    if site.reads:
        lanes = terms_of([marks.unset(elements, dense(owners)), *terms])
        if lanes is not None and any_lane(lanes):
            _, (element,) = tile.lowest(lanes, [elements])
            readers = among(tile.lanes.numbers(), terms_of([elements == element, *lanes]) or [])
            monitor.read_unset(site, element, readers.ravel())
    elif alike is None:
        values = [elements, dense(owners)]
        marks.set(*selected(joint_shape(len(tile.shape), *values, *terms), terms, values)[1])
    elif any_lane(terms):
        marks.set_everywhere(among(elements, alike))


def _elements(index: Sequence[Values], shape: Sequence[int]) -> Values:
    return row_major(list(map(dense, index)), shape)


class _Touch:
    """See `Touch`. Only an access to a `shared` array needs a pattern."""

    def __init__(
        self, site: Site, tile: Tile, terms: Terms, index: Sequence[Values], shape: Sequence[int], *, shared: bool
    ) -> None:
        self.site, self._index, self._shape, self._shared = site, index, shape, shared
        self._lanes, self._rank = tile.lanes, len(tile.shape)
        self.terms = self._in_any_block = [term for term in terms if np.count_nonzero(term) < term.size]
        self.pattern: Hashable = None
        self.alike, self.nbytes = False, 0
        if not shared:
            return
        self.nbytes = sum(value.nbytes for value in (*index, *self.terms) if type(value) is not Affine)
        if tile.lanes.partial or self._tell_blocks_apart(index):
            return
        self.alike = not self._tell_blocks_apart(self.terms)
        if not self.alike:
            blocks, spanned = tile.lanes.block_dimensions, joint_shape(self._rank, *self.terms)
            self._in_any_block = [project(self.terms, [1 if d in blocks else n for d, n in enumerate(spanned)])]
        self.pattern = site.number, tile.lanes.layout, *map(described, (*index, *self._in_any_block))

    def _tell_blocks_apart(self, values: Sequence[Values]) -> bool:
        return any(value.shape[d] > 1 for value in values if value.shape for d in self._lanes.block_dimensions)

    def pairs(self, *, one_block: bool) -> tuple[Values, Values]:
        elements, lanes = _elements(self._index, self._shape), self._lanes
        kept = joint_shape(self._rank, elements, *([lanes.blocks] if self._shared and not one_block else []))

        def is_kept(value: Values) -> bool:
            return all(map(int.__le__, value.shape, kept))

        # Along the other dimensions lanes share an element, and only the two extremes need to be named.
        mask = self._in_any_block if one_block else self.terms
        terms = [term for term in mask if is_kept(term)]
        others = conjunction([term for term in mask if not is_kept(term)])
        common = masked = low = high = np.int64(0)
        for part in lanes.thread_parts if one_block else lanes.parts:
            if is_kept(part):
                common = common + part
            elif others.ndim and max(map(min, part.shape, others.shape)) > 1:
                masked = masked + part
            else:
                low, high = low + part.min(), high + part.max()
        if others.ndim:
            along = tuple(dimension for dimension, extent in enumerate(kept) if extent == 1)
            low = low + np.where(others, masked, _BEYOND_EVERY_LANE).min(along, keepdims=True)
            high = high + np.where(others, masked, 0).max(along, keepdims=True)
            terms.append(others.any(along, keepdims=True))
        ends = [common + low, common + high] if (low < high).any() else [common + low]
        elements, *ends = selected(kept, terms, [elements, *(np.broadcast_to(end, kept) for end in ends)])[1]
        return (np.tile(elements, 2), np.concatenate(ends)) if len(ends) > 1 else (elements, ends[0])
