"""Reading source text, and quoting it in diagnostics."""

from __future__ import annotations

import io
import stat
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from lanewise.core import facts
from lanewise.core.catalogue import Problem
from lanewise.core.diagnostics import Diagnostic, diagnose
from lanewise.core.errors import CompileError
from lanewise.core.source import MAX_SOURCE_BYTES, Source, Span


def printable(name: str) -> str:
    """A path may hold bytes that are not UTF-8, which no stored or generated text can."""
    return name.encode(errors="backslashreplace").decode()


def start_of(file: str, line: int = 1, column: int = 1) -> Span:
    return Span(file, line, column, line, column)


def read_source(path: Path, name: str) -> Source:
    """The file at `path`, which diagnostics will call `name`."""
    name = printable(name)
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise unreadable(name, "it is not a file")
        _limit_size(status.st_size, name)
        return Source(name, path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise unreadable(name, "it is not UTF-8 text", line, "Save the file as UTF-8.") from None
    except OSError as error:
        raise unreadable(name, error.strerror or str(error)) from None
    except ValueError as error:
        raise unreadable(name, str(error)) from None


def text_source(text: str, name: str) -> Source:
    """The source that a file holding `text` would give."""
    name = printable(name)
    _limit_size(len(text), name)
    try:
        data = text.encode()
    except UnicodeEncodeError as error:
        line = text.count("\n", 0, error.start) + 1
        raise unreadable(name, "it holds a lone surrogate", line, "Remove that character.") from None
    _limit_size(len(data), name)
    return Source(name, io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read())


def _limit_size(size: int, name: str) -> None:
    if size > MAX_SOURCE_BYTES:
        message = f"this source is larger than the limit of {MAX_SOURCE_BYTES >> 20} MiB"
        raise CompileError([diagnose(Problem.SOURCE_LIMIT, start_of(name), message)])


def unreadable(name: str, reason: str, line: int = 1, help: str | None = None) -> CompileError:
    message = f"cannot read {name}: {reason}"
    return CompileError([diagnose(Problem.UNREADABLE_SOURCE, start_of(name, line), message, help)])


class Listing:
    """A source, by line. Calling it gives the text of a node."""

    def __init__(self, source: Source) -> None:
        self.source = source

    @cached_property
    def _lines(self) -> dict[int, str]:
        return dict(enumerate(self.source.text.removesuffix("\n").split("\n"), self.source.first_line))

    def line(self, number: int) -> str:
        return self._lines.get(number, "")

    def only(self, numbers: Set[int]) -> Source:
        """The source with its other lines blank."""
        kept = range(min(numbers, default=1), max(numbers, default=0) + 1)
        text = "".join(f"{self.line(number) if number in numbers else ''}\n" for number in kept)
        return Source(self.source.file, text, kept.start)

    def __call__(self, node: facts.Node) -> str:
        span = node.span
        lines = [self.line(number) for number in range(span.line, span.end_line + 1)]
        lines[-1] = lines[-1][: span.end_column - 1]
        lines[0] = lines[0][span.column - 1 :]
        return " ".join(line.strip() for line in lines)


class Library:
    """The sources behind some kernels. A file has one listing for each live function that was cut from it."""

    def __init__(self) -> None:
        self._listings: dict[str, list[Listing]] = {}
        self._included: list[Library] = []

    def add(self, source: Source) -> Listing:
        listing = Listing(source)
        self._listings.setdefault(source.file, []).append(listing)
        return listing

    def include(self, other: Library) -> None:
        if other not in self._included:
            self._included.append(other)

    def quoted(self, diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
        """The diagnostics with their source lines, each once, in the order of their places."""
        return in_order(replace(each, source_line=each.source_line or self.line(each.span)) for each in diagnostics)

    @contextmanager
    def quoting(self) -> Iterator[None]:
        """Fills in the source lines of a `CompileError` on its way to the user."""
        try:
            yield
        except CompileError as error:
            raise CompileError(self.quoted(error.diagnostics)) from None

    def line(self, span: Span) -> str:
        listings = (each for library in (self, *self._included) for each in library._listings.get(span.file, ()))
        return next(filter(None, (listing.line(span.line) for listing in listings)), "")


def in_order(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    return tuple(sorted(dict.fromkeys(diagnostics), key=lambda diagnostic: diagnostic.span))
