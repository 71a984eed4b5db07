"""Which elements of a shared or private array have been set."""

import numpy as np

from lanewise.simulator.spellings import Values

_MARKS_FOR_ONE = 32


class Marks:
    """The array has a copy for each of some owners, which are blocks or lanes. They usually set the same elements."""

    def __init__(self, size: int, owners: int) -> None:
        self.everywhere = np.zeros(size, bool)
        self.is_full = False
        self._owners = owners
        self._each: Values = None
        self._unmerged = 0

    def set_everywhere(self, elements: Values) -> None:
        self.everywhere[elements] = True
        self.is_full = np.count_nonzero(self.everywhere) == len(self.everywhere)

    def set(self, elements: Values, owners: Values) -> None:
        if self._each is None:
            self._each = np.zeros(len(self.everywhere) * self._owners, bool)
        self._each[elements * self._owners + owners] = True
        # Looking over all the marks costs about as much as setting this many did.
        self._unmerged += elements.size * _MARKS_FOR_ONE
        if self._unmerged >= len(self._each):
            self._unmerged = 0
            self.set_everywhere(self._each.reshape(-1, self._owners).all(1))

    def doubtful(self, elements: Values) -> Values:
        """Those that some owner may lack. An element out of bounds gets any answer."""
        return ~self.everywhere.take(elements, mode="clip")

    def unset(self, elements: Values, owners: Values) -> Values:
        if self._each is None:
            return self.doubtful(elements)
        return self.doubtful(elements) & ~self._each.take(elements * self._owners + owners, mode="clip")
