"""A table with a row for every element of a tensor, whose cost follows the rows that are used."""

import numpy as np

from lanewise.core.sizes import divided_up
from lanewise.simulator.spellings import Values

_ALWAYS_DENSE = 1 << 15
_PAGE_BITS = 4
_PAGE = 1 << _PAGE_BITS
_DENSE_FROM = 1 / 8
"""Once this share of the pages is in use, having them all is worth the saving in look-ups."""


class SparseTable:
    """Rows of int64 that start as zeros. They come in pages, and a smaller table says where each page is.

    Page 0 of `cells` is never used, so that zero can mean a page that does not exist yet.
    """

    def __init__(self, size: int, columns: int) -> None:
        self._pages = divided_up(size, _PAGE)
        self._directory = None if size <= _ALWAYS_DENSE else SparseTable(self._pages, 1)
        self._used: list[Values] = []
        self._count = 1
        self.cells = np.zeros((_PAGE if self._directory else size, columns), np.int64)

    def rows(self, keys: Values) -> Values:
        """Where some keys are in `cells`. Each call may move them."""
        if self._directory and len(keys) > _DENSE_FROM * self._pages * _PAGE:
            self._make_dense()
        if self._directory is None:
            return keys
        pages = keys >> _PAGE_BITS
        entries = self._directory.rows(pages)
        places = self._directory.cells[:, 0]
        found = places[entries]
        if not found.all():
            new = np.flatnonzero(found == 0)
            # Of the keys that share a new page, only the one whose mark stays gets to ask for it.
            places[entries[new]] = new
            new = new[places[entries[new]] == new]
            if self._count + len(new) > _DENSE_FROM * self._pages:
                self._make_dense()
                return keys
            places[entries[new]] = self._add(pages[new])
            found = places[entries]
        return (found << _PAGE_BITS) | (keys & (_PAGE - 1))

    def _add(self, pages: Values) -> Values:
        first, self._count = self._count, self._count + len(pages)
        self._used.append(pages)
        if self._count * _PAGE > len(self.cells):
            cells = np.zeros((max(self._count * _PAGE, 2 * len(self.cells)), self.cells.shape[1]), np.int64)
            cells[: first * _PAGE] = self.cells[: first * _PAGE]
            self.cells = cells
        return np.arange(first, self._count)

    def _make_dense(self) -> None:
        columns = self.cells.shape[1]
        dense = np.zeros((self._pages, _PAGE, columns), np.int64)
        if self._used:
            dense[np.concatenate(self._used)] = self.cells[_PAGE : self._count * _PAGE].reshape(-1, _PAGE, columns)
        self.cells, self._directory, self._used = dense.reshape(-1, columns), None, []
