"""Gives generated code names that follow the user's, and that collide with nothing."""

import re
from collections import Counter
from collections.abc import Iterable


class Names:
    def __init__(self, reserved: Iterable[str]) -> None:
        self._taken = set(reserved)
        self._clashes: Counter[str] = Counter()

    def claim(self, wanted: str) -> str:
        """Targets agree only on ASCII identifiers, and keep those that start with two underscores for themselves."""
        stem = re.sub(r"[^A-Za-z0-9_]", lambda match: f"u{ord(match[0]):04x}", wanted)
        name = stem = stem if re.match(r"_?[A-Za-z]", stem) else f"v{stem}"
        while name in self._taken:
            self._clashes[stem] += 1
            name = f"{stem}_{self._clashes[stem]}"
        self._taken.add(name)
        return name
