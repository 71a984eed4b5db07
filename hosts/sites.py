"""What each record of the log means, as data for a host that reads the log without Lanewise.

A `word` counts the 64-bit words of a record from its start, header included. `core/launch/log.py` has the layout.
"""

import math
from collections.abc import Iterable

from msgspec import Struct

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.errors import FaultKind
from lanewise.core.launch import log, reports
from lanewise.core.launch.log import RECORD_HEADER, Divergence, Site, record_length
from lanewise.core.launch.manifest import Manifest
from lanewise.core.source import Span

LAYOUT = {
    "words": log.WORDS,
    "fault_count": log.FAULT_COUNT,
    "printed_words": log.PRINTED_WORDS,
    "fault_record": log.FAULT_RECORD,
    "print_records": log.PRINT_RECORDS,
    "header": RECORD_HEADER,
    "site": 1,
    "thread": RECORD_HEADER - ir.GRID_AXES,
    "way": RECORD_HEADER,
    "waiting": RECORD_HEADER + 1,
}
"""The length of the log and the places in it, and then the length of a header and the places in a record."""


class Value(Struct, frozen=True, tag="value"):
    """The number in the low bytes of a word, written as `reports.printed_line` writes it. No dtype is narrow."""

    word: int
    dtype: DType


class Waiting(Struct, frozen=True, tag="waiting"):
    """One coordinate of a thread that waits at a meeting.

    With `p` in `word` and `n` in the word "waiting", both int32, it is `p - p % size + n // stride % size`.
    """

    word: int
    stride: int
    size: int


Part = str | Value | Waiting


class Report(Struct, frozen=True):
    """A fault of some `kind`, or else a printed line. Its record has `length` words in all.

    Its message is the parts of a wording, joined with nothing between. If there are several, the int32 in the word
    "way" chooses. A fault reads `span: kind: message`.
    """

    kind: FaultKind | None
    span: Span
    length: int
    wordings: tuple[tuple[Part, ...], ...]


def reports_of(manifest: Manifest) -> tuple[Report, ...]:
    """By the number of the site."""
    thread = [Value(LAYOUT["thread"] + axis, DType.INT32) for axis in range(manifest.thread_rank)]
    return tuple(_report(site, thread) for site in manifest.sites)


def _report(site: Site, thread: list[Value]) -> Report:
    def report(kind: FaultKind | None, span: Span, *wordings: Iterable[Part]) -> Report:
        return Report(kind, span, RECORD_HEADER + record_length(site), tuple(map(_joined, wordings)))

    if isinstance(site, Divergence):
        missing: list[Value | Waiting] = [*thread]
        waiting = [Waiting(x.word, math.prod(site.block[:axis]), site.block[axis]) for axis, x in enumerate(thread)]
        wordings = (reports.diverged_words(site.meeting, waiting, missing, ways) for ways in site.ways)
        return report("barrier-divergence", site.meeting.span, *wordings)
    if isinstance(site, ir.Check):
        return report(site.kind, site.span, reports.failed_check_words(site, thread))
    if isinstance(site, ir.Print):
        values = iter(_values(operand.dtype for operand in ir.operands(site)))
        return report(None, site.span, [part if isinstance(part, str) else next(values) for part in site.parts])
    rank = len(site.index)
    numbers = _values([*(operand.dtype for operand in site.index), *[DType.INT32] * rank])
    return report("out-of-bounds", site.span, reports.out_of_bounds_words(site, thread, numbers[:rank], numbers[rank:]))


def _values(dtypes: Iterable[DType]) -> list[Value]:
    return [Value(word, dtype) for word, dtype in enumerate(dtypes, RECORD_HEADER)]


def _joined(parts: Iterable[Part]) -> tuple[Part, ...]:
    """With neighbouring texts made one."""
    joined: list[Part] = []
    for part in parts:
        if isinstance(part, str) and joined and isinstance(joined[-1], str):
            joined[-1] += part
        else:
            joined.append(part)
    return tuple(joined)
