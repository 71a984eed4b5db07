"""Names for generated code and files, made from names that came from any language."""

import re
from collections.abc import Callable, Iterable


class Namespace:
    """Hands out identifiers that differ from each other.

    `spell` makes any name an identifier of the host's language, which must stay one with underscores at its end.
    """

    def __init__(self, spell: Callable[[str], str], taken: Iterable[str] = ()) -> None:
        self._spell = spell
        self._taken = set(taken)

    def claim(self, name: str) -> str:
        spelled = self._spell(name)
        while spelled in self._taken:
            spelled += "_"
        self._taken.add(spelled)
        return spelled

    def claim_all(self, names: Iterable[str]) -> dict[str, str]:
        """A name that the language can spell keeps its spelling, even if another is respelled to match it."""
        return {name: self.claim(name) for name in sorted(names, key=self._must_change)}

    def _must_change(self, name: str) -> bool:
        return self._spell(name) != name or name in self._taken


def ascii_name(name: str) -> str:
    """A name for a distribution or a file, where only ASCII letters and digits are safe."""
    escaped = "".join(char if char.isascii() else f"u{ord(char):x}" for char in name)
    return "-".join(re.findall(r"[A-Za-z0-9]+", escaped))[:64].rstrip("-") or "kernels"


def file_stems(names: Iterable[str]) -> list[str]:
    """Numbered, because names may differ only in case, or in nothing that a file name can hold."""
    return [f"{number}-{ascii_name(name)}" for number, name in enumerate(names, 1)]
