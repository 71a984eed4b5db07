"""Finding out which names of a unit the checker uses."""

from collections.abc import Mapping
from typing import Any

from lanewise.core import facts


class NotingBindings(dict[str, facts.Binding]):
    """`asked` has each name that was looked up, whether or not it is bound."""

    def __init__(self, bindings: Mapping[str, facts.Binding]) -> None:
        super().__init__(bindings)
        self.asked: set[str] = set()

    def get(self, name: str, default: Any = None, /) -> Any:
        self.asked.add(name)
        return super().get(name, default)
