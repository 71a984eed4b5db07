"""Reads the log that `core/launch/log.py` lays out: raises the faults in it, and prints its lines."""

import struct
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Protocol

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.errors import Error, KernelFault
from lanewise.core.launch import reports
from lanewise.core.launch.log import (
    FAULT_COUNT,
    FAULT_RECORD,
    PRINT_RECORDS,
    PRINTED_WORDS,
    RECORD_HEADER,
    WORD_BYTES,
    WORDS,
    Divergence,
    Site,
    record_length,
)
from lanewise.core.launch.manifest import FORMATS


class Memory(Protocol):
    """Where a log is kept. Both calls act on its first bytes."""

    address: int

    def read(self, size: int) -> bytes: ...

    def write(self, data: bytes) -> None: ...


class _Enrolment(dict[str, int]):
    """A plain dictionary can have no finalizer."""


class Log:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._kernels: dict[int, tuple[Sequence[Site], int]] = {}
        self._tokens = count(1)
        self._dropped: list[int] = []

    def arguments_for(self, sites: Sequence[Site], thread_rank: int) -> dict[str, int]:
        """The values of a kernel's "log" and "token" arguments. Keep them for as long as it can be launched."""
        token = next(self._tokens)
        self._kernels[token] = sites, thread_rank
        enrolment = _Enrolment(log=self._memory.address, token=token)
        weakref.finalize(enrolment, self._dropped.append, token).atexit = False
        return enrolment

    def drain(self) -> None:
        """Prints the lines that kernels logged, empties the log, and raises any fault. The device must be idle."""
        try:
            self._report()
        finally:
            self.forget_dropped()

    def forget_dropped(self) -> None:
        """The device must be idle and the log empty, since a kernel's records may come after it is dropped."""
        while self._dropped:
            del self._kernels[self._dropped.pop()]

    def _report(self) -> None:
        words = self._read(PRINT_RECORDS)
        if not (words[FAULT_COUNT] or words[PRINTED_WORDS]):
            return
        words = self._read(min(PRINT_RECORDS + words[PRINTED_WORDS], WORDS))
        self._memory.write(bytes(WORD_BYTES * len(words)))
        sys.stdout.writelines(f"{line}\n" for line in self._printed_lines(words))
        if words[FAULT_COUNT]:
            raise self._fault(words)

    def _read(self, count: int) -> Sequence[int]:
        return memoryview(self._memory.read(WORD_BYTES * count)).cast("q")

    def _fault(self, words: Sequence[int]) -> KernelFault:
        site, thread, values = self._record(words, FAULT_RECORD)
        if isinstance(site, ir.Check):
            return reports.failed_check(site, thread)
        if isinstance(site, Divergence):
            return site.fault(thread, *values)
        assert not isinstance(site, ir.Print)
        index = [int(_from_bits(word, x.dtype)) for word, x in zip(values, site.index, strict=False)]
        return reports.out_of_bounds(site, thread, index, values[len(index) :])

    def _printed_lines(self, words: Sequence[int]) -> Iterator[str]:
        """In the order of their threads."""
        lines, place = [], PRINT_RECORDS
        while place < len(words) and words[place]:
            site, thread, values = self._record(words, place)
            assert isinstance(site, ir.Print)
            numbers = [_from_bits(word, x.dtype) for word, x in zip(values, ir.operands(site), strict=True)]
            lines.append((thread, reports.printed_line(site, numbers)))
            place += RECORD_HEADER + len(values)
        yield from (line for _, line in sorted(lines, key=lambda line: line[0]))
        if place < PRINT_RECORDS + words[PRINTED_WORDS]:
            yield f"... further lines were lost: the device's log holds {len(lines)} of these"

    def _record(self, words: Sequence[int], place: int) -> tuple[Site, tuple[int, ...], Sequence[int]]:
        token, number, *thread = words[place : place + RECORD_HEADER]
        sites, thread_rank = self._kernels[token]
        site = sites[number]
        start = place + RECORD_HEADER
        return site, tuple(thread[:thread_rank]), words[start : start + record_length(site)]


def report_unseen_fault(synchronize: Callable[[], None]) -> None:
    """For the end of the process."""
    try:
        synchronize()
    except KernelFault as fault:
        print(f"lanewise: a kernel faulted, and synchronize() was not called to raise it: {fault}", file=sys.stderr)
    except Error:
        pass  # the device is gone, as it is in a forked child


def _from_bits(word: int, dtype: DType) -> float:
    value: float = struct.unpack_from(f"<{FORMATS[dtype]}", struct.pack("<q", word))[0]
    return value
