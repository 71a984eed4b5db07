"""A profile as plain records: the counts, joined with the source."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import asdict

from lanewise.core import ir
from lanewise.core.launch.views import Grid
from lanewise.core.plugins.profiling import Access, Branch, Counts, Footprint
from lanewise.core.source import Span
from lanewise.driver.definitions import Definition
from lanewise.driver.sources import start_of
from lanewise.profiling.figures import Figures, figures
from lanewise.profiling.findings import Finding, findings
from lanewise.profiling.roofline import Gpu, Roofline, roofline

T = TypeVar("T")
_Place = tuple[str, int]

_LINES_BEFORE = 3
"""Shown above each line of a device function, which is mostly enough to reach its name."""


class Line(Figures, frozen=True):
    file: str
    number: int
    text: str


class Report(Struct, frozen=True):
    """`lines` holds the kernel's own, and those in and around its device functions. The kernel's file comes first.

    `block` is None for a free kernel. The fields that `Counts` has too mean the same.
    """

    kernel: str
    file: str
    grid: Grid
    block: Grid | None
    warp_axes: tuple[int, ...]
    threads: int
    sampled: bool
    counted_threads: int
    thinned_loops: tuple[Span, ...]
    total: Figures
    roofline: Roofline | None
    findings: tuple[Finding, ...]
    lines: tuple[Line, ...]
    accesses: tuple[Access, ...]
    branches: tuple[Branch, ...]
    footprints: tuple[Footprint, ...]

    def line(self, wanted: int | str) -> Line:
        """The line with this number in the kernel's file, or else the only one, in any file, that holds this text."""
        if isinstance(wanted, str):
            found = [line for line in self.lines if wanted in line.text]
        else:
            found = [line for line in self.lines if (line.file, line.number) == (self.file, wanted)]
        if len(found) != 1:
            raise KeyError(f"{len(found) or 'no'} lines of the profile of {self.kernel} match {wanted!r}")
        return found[0]

    def html(self) -> str:
        from lanewise.profiling.page import page

        return page(self)

    def _repr_mimebundle_(self, **wishes: object) -> dict[str, str]:
        from lanewise.profiling.page import framed

        return {"text/plain": str(self), "text/html": framed(self)}

    def __str__(self) -> str:
        from lanewise.profiling.text import text

        return text(self)


def report(definition: Definition, kernel: ir.Kernel, counts: Counts, gpu: Gpu) -> Report:
    operations = grouped(counts.operations, lambda each: (each.file, each.line))
    accesses = grouped(counts.accesses, lambda each: place_of(each.span))
    branches = grouped(counts.branches, lambda each: place_of(each.span))
    lines = (
        Line(**asdict(figures(operations[at], accesses[at], branches[at])), file=at[0], number=at[1], text=text)
        for at, text in _listing(definition, kernel)
    )
    threads, total = math.prod(counts.grid), figures(counts.operations, counts.accesses, counts.branches)
    return Report(
        kernel=kernel.name,
        file=kernel.span.file,
        grid=counts.grid,
        block=kernel.team if kernel.cooperative else None,
        warp_axes=counts.warp_axes,
        threads=threads,
        sampled=counts.counted_threads < threads or bool(counts.thinned_loops),
        counted_threads=counts.counted_threads,
        thinned_loops=counts.thinned_loops,
        total=total,
        roofline=roofline(counts, total.bytes_requested, gpu),
        findings=findings(counts),
        lines=tuple(lines),
        accesses=counts.accesses,
        branches=counts.branches,
        footprints=counts.footprints,
    )


def place_of(span: Span) -> _Place:
    return span.file, span.line


def grouped(items: Iterable[T], key: Callable[[T], _Place]) -> defaultdict[_Place, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _listing(definition: Definition, kernel: ir.Kernel) -> Iterator[tuple[_Place, str]]:
    def quote(file: str, number: int) -> str:
        return definition.linker.library.line(start_of(file, number))

    home, last = kernel.span, definition.function.body[-1].span.end_line
    places = {(home.file, number) for number in range(home.line, last + 1)}
    for file, line in {place_of(each.span) for each in ir.walk(kernel.body)} - places:
        # A blank line most likely parts this function from the one above.
        above = ((file, number) for number in range(line - 1, line - 1 - _LINES_BEFORE, -1))
        places.update([(file, line)], takewhile(lambda place: quote(*place).strip(), above))
    for place in sorted(places, key=lambda place: (place[0] != home.file, place)):
        yield place, quote(*place)
