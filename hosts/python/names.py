"""Python spellings for names that came from any language."""

import keyword
import re
import sys
import unicodedata
from collections.abc import Iterable

# A package with one of these names would hide, or be hidden by, a module that it needs.
_NEEDED_PACKAGES = {"lanewise", "click", "ml_dtypes", "msgspec", "networkx", "numpy", "tree_sitter"}


class Namespace:
    """Hands out identifiers that differ from each other."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)

    def claim(self, name: str) -> str:
        spelled = identifier(name)
        while spelled in self._taken:
            spelled += "_"
        self._taken.add(spelled)
        return spelled

    def claim_all(self, names: Iterable[str]) -> dict[str, str]:
        """A name that Python can spell keeps its spelling, even if another is respelled to match it."""
        return {name: self.claim(name) for name in sorted(names, key=lambda name: identifier(name) != name)}


def identifier(name: str) -> str:
    # Python normalises identifiers, so two names that normalise alike are one name to it.
    spelled = "".join(char if f"_{char}".isidentifier() else "_" for char in unicodedata.normalize("NFKC", name))
    if not spelled.isidentifier():
        spelled = f"_{spelled}"
    if keyword.iskeyword(spelled) or re.fullmatch(r"__.*[^_]__", spelled):
        spelled += "_"
    return spelled


def package_name(name: str, also_needed: Iterable[str]) -> str:
    spelled = identifier(name)
    if spelled in {*sys.stdlib_module_names, *_NEEDED_PACKAGES, *also_needed}:
        return f"{spelled}_kernels"
    return spelled


def ascii_name(name: str) -> str:
    """A name for a distribution or a file, where only ASCII letters and digits are safe."""
    escaped = "".join(char if char.isascii() else f"u{ord(char):x}" for char in name)
    return "-".join(re.findall(r"[A-Za-z0-9]+", escaped))[:64].rstrip("-") or "kernels"
