"""The text of string literals."""

import re
import unicodedata
from collections.abc import Iterator

from tree_sitter import Node

from lanewise.frontends.syntax import Document, parts

STRINGS = frozenset({"string", "concatenated_string"})

_ESCAPE = re.compile(
    r"\\(?:[\n\\'\"abfnrtv]|[0-3]?[0-7]{1,2}|x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|N\{[\w -]+\})", re.ASCII
)


def pieces(document: Document, node: Node) -> Iterator[str | Node]:
    """A string's literal text and its interpolations, in order."""
    for string in parts(node) if node.type == "concatenated_string" else [node]:
        opening, *inside, _ = parts(string)
        prefix = document.text(opening).lower()
        for part in inside:
            if part.type == "interpolation":
                yield part
                continue
            text = document.text(part)
            if "f" in prefix:
                text = text.replace("{{", "{").replace("}}", "}")
            yield text if "r" in prefix else _ESCAPE.sub(_unescape, text)


def plain_string(document: Document, node: Node) -> str | None:
    """The value of a string with nothing interpolated, or None for any other expression."""
    if node.type not in STRINGS:
        return None
    found = list(pieces(document, node))
    return "".join(map(str, found)) if all(isinstance(piece, str) for piece in found) else None


def _unescape(escape: re.Match[str]) -> str:
    """An escape that names no character stays as it was written."""
    try:
        character = escape[0].encode().decode("unicode_escape")
    except UnicodeDecodeError:
        return escape[0]
    return escape[0] if character and unicodedata.category(character) == "Cs" else character
