"""Python's line structure, found before parsing.

The grammar misjudges it: it rejects a continuation line that is indented less than its block, accepts bad indentation,
and crashes on very deep indentation. So the parser is given a copy in which each logical line is one physical line,
indented by its depth, with no comments and nothing inside strings. No token moves, so offsets hold for the original.
"""

import re
from itertools import takewhile
from typing import Literal, NamedTuple

from lanewise.core.catalogue import Problem
from lanewise.core.diagnostics import diagnose
from lanewise.core.errors import CompileError
from lanewise.frontends.syntax import Document

# The grammar's scanner overflows its buffer from 384 levels on, if strings are deeply nested too.
MAX_INDENTATION_LEVELS = 300
_LONGEST_GAP = 256

_LINE_START = re.compile(rb"(?:[ \t\f]*(?:#[^\n]*)?\n)*(?:\\\n)*(?:[ \t\f]*\f)?([ \t]*)(?:\\\n[ \t\f]*)*")
_CODE = re.compile(rb"""\#[^\n]*|\\\n|'''|\"\"\"|[][(){}'"\n:\\*]""")
_STRING = re.compile(rb"""\\N\{[\w -]*\}|\\[^{}]|\{\{|\}\}|['"{}\n]""")
_FORMAT_SPEC = re.compile(rb"[{}]")
_PREFIX = re.compile(rb"(?<![\w\x80-\xff])[rbuft]{1,2}\Z", re.IGNORECASE)
_BEFORE_ITEM = re.compile(rb"(?:[,=[]|(?<![\w\x80-\xff])(?:in|return|yield)) *\Z")
_NO_NAME = re.compile(rb"""[ \t]*(?:[\d([{+~-]|\w{0,2}['"])""")
_CLOSERS = {b"(": b")", b"[": b"]", b"{": b"}"}


class Layout(NamedTuple):
    """`depths` maps the offset of each logical line to the number of blocks around it.

    `sliced` holds the offset of each `[` that has a slice somewhere within it.
    """

    data: bytes
    depths: dict[int, int]
    sliced: set[int]


class _Open(NamedTuple):
    """A `field` is the braces of an f-string, and becomes a `spec` at its colon."""

    kind: Literal["bracket", "string", "field", "spec"]
    start: int
    closer: bytes
    prefix: bytes = b""


def lay_out(document: Document) -> Layout:
    return _Scanner(document).scan()


class _Scanner:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._data = document.data + b"\n"
        self._copy = bytearray(self._data)
        self._open: list[_Open] = []
        self._indents: list[tuple[int, int]] = []
        self._depths: dict[int, int] = {}
        self._sliced: set[int] = set()

    def scan(self) -> Layout:
        position = self._begin_line(0)
        while position < len(self._data):
            kind = self._open[-1].kind if self._open else None
            step = self._string if kind == "string" else self._spec if kind == "spec" else self._code
            position = step(position)
        if self._open:
            raise self._never_closed()
        return Layout(bytes(self._copy), self._depths, self._sliced)

    def _begin_line(self, end_of_last: int) -> int:
        match = _LINE_START.match(self._data, end_of_last)
        assert match is not None
        start, depth = match.end(), 0
        if start < len(self._data):
            depth = self._depths[start] = self._depth(match[1], start)
        if start:
            self._copy[end_of_last:start] = (b"\n" + b" " * depth).rjust(start - end_of_last)
        return start

    def _depth(self, whitespace: bytes, start: int) -> int:
        """As in Python, the answer must not depend on a tab's width. The first line may be indented."""
        indent, indents = (len(whitespace.expandtabs(8)), len(whitespace)), self._indents
        if not indents or (indent[0] > indents[-1][0] and indent[1] > indents[-1][1]):
            indents.append(indent)
        while len(indents) > 1 and indent[0] < indents[-1][0]:
            indents.pop()
        if indent != indents[-1]:
            help = "Line it up with the block that it belongs to, and do not mix tabs with spaces."
            raise self._document.error(start, start + 1, "this indentation matches no enclosing block", help)
        if len(indents) > MAX_INDENTATION_LEVELS:
            message = f"the file is indented more than {MAX_INDENTATION_LEVELS} levels deep"
            raise CompileError([diagnose(Problem.SOURCE_LIMIT, self._document.between(start, start + 1), message)])
        return len(indents) - 1

    def _code(self, position: int) -> int:
        match = _CODE.search(self._data, position)
        if match is None:
            return len(self._data)
        found, (start, end) = match[0], match.span()
        if found == b"\n" and not self._open:
            return self._begin_line(start)
        if found == b"\\" or (found == b"\\\n" and end >= len(self._document.data)):
            raise self._document.error(start, start + 1, "a backslash must end its line, and another line must follow")
        if found[:1] in b"#\\\n":
            self._blank(start, end, b" ")
        elif found in _CLOSERS:
            self._open.append(_Open("bracket", start, _CLOSERS[found]))
        elif found in b")]}":
            self._close(found, start)
        elif found == b"*":
            self._star(start)
        elif found != b":":
            prefix = _PREFIX.search(self._data, max(0, start - 2), start)
            self._open.append(_Open("string", start, found, prefix[0].lower() if prefix else b""))
        elif self._open and self._open[-1].kind == "field":
            self._open[-1] = self._open[-1]._replace(kind="spec")
        else:
            around = takewhile(
                lambda each: each.closer == b"]" and each.start not in self._sliced, reversed(self._open)
            )
            self._sliced.update(each.start for each in around)
        return end

    def _star(self, start: int) -> None:
        """In a tuple with no parentheses, the grammar unpacks only what starts with a name. It does take a sign."""
        if _NO_NAME.match(self._data, start + 1) and _BEFORE_ITEM.search(
            self._copy, max(0, start - _LONGEST_GAP), start
        ):
            self._copy[start] = ord("+")

    def _close(self, closer: bytes, start: int) -> None:
        if not self._open:
            raise self._document.error(start, start + 1, f"`{closer.decode()}` closes nothing")
        if self._open[-1].closer != closer:
            raise self._never_closed()
        self._open.pop()

    def _string(self, position: int) -> int:
        string = self._open[-1]
        is_formatted = b"f" in string.prefix or b"t" in string.prefix
        for match in _STRING.finditer(self._data, position):
            found, start = match[0], match.start()
            if self._data.startswith(string.closer, start):
                self._open.pop()
                self._blank(position, start, b"_")
                return start + len(string.closer)
            if found == b"\n" and len(string.closer) == 1:
                break
            if is_formatted and found.startswith(b"\\N{") and b"r" in string.prefix:
                found, start = b"{", start + 2
            if is_formatted and found == b"{":
                self._open.append(_Open("field", start, b"}"))
                self._blank(position, start, b"_")
                return start + 1
            if is_formatted and found == b"}":
                raise self._document.error(start, start + 1, "a single `}` in an f-string", "Write `}}`.")
        raise self._never_closed()

    def _spec(self, position: int) -> int:
        match = _FORMAT_SPEC.search(self._data, position)
        if match is None:
            raise self._never_closed()
        self._blank(position, match.start(), b"_")
        if match[0] == b"{":
            self._open.append(_Open("field", match.start(), b"}"))
        else:
            self._open.pop()
        return match.end()

    def _blank(self, start: int, end: int, filler: bytes) -> None:
        self._copy[start:end] = filler * (end - start)

    def _never_closed(self) -> CompileError:
        kind, start, closer, _ = self._open[-1]
        what = "this string" if kind == "string" else f"this `{chr(self._data[start])}`"
        return self._document.error(start, start + 1, f"{what} is never closed", f"Close it with `{closer.decode()}`.")
