"""Objects that are copied as functions are: not at all."""

from typing import Self


class Uncopied:
    """Lets `copy.deepcopy` work on a model that holds a kernel."""

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self
