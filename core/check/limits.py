"""The limits on a kernel once its device functions are inlined."""

import math
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from lanewise.core import ir
from lanewise.core.catalogue import Problem
from lanewise.core.diagnostics import diagnose
from lanewise.core.ir.verify import MAX_DEPTH, MAX_PRIVATE_IN_BLOCK
from lanewise.core.source import Span

MAX_STEPS = 400_000
"""Expressions and statements checked. One that is assigned to a variable is checked again to infer its type."""

MAX_INLINED_STEPS = 100_000
MAX_CALLS = 5_000
MAX_CALL_DEPTH = 64
MAX_NESTING = 400
"""Expressions and statements inside one another, through calls and named constants."""

MAX_TUPLE_ITEMS = 1024
MAX_TUPLE_DEPTH = 8
MAX_PRIVATE_TOTAL = 16 * ir.MAX_PRIVATE_ELEMENTS

_FRAMES_PER_LEVEL = 16
_stack_lock = threading.RLock()


class LimitReached(Exception):
    """Ends the whole check, where a `Refusal` ends one expression."""

    def __init__(self, span: Span, message: str, help: str | None = None) -> None:
        self.diagnostic = diagnose(Problem.KERNEL_LIMIT, span, message, help)


class Budget:
    def __init__(self) -> None:
        self._steps = 0
        self._inlined_steps = 0
        self._calls = 0
        self._open_calls = 0
        self._nesting = 0

    def spend(self, steps: int, span: Span) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise LimitReached(span, f"the kernel takes over {MAX_STEPS:,} steps to check")
        if self._open_calls > 1:
            self._inlined_steps += steps
            if self._inlined_steps > MAX_INLINED_STEPS:
                raise LimitReached(span, f"the calls that are inlined take over {MAX_INLINED_STEPS:,} steps to check")

    def enter(self, span: Span) -> None:
        self.spend(1, span)
        self._nesting += 1
        if self._nesting > MAX_NESTING:
            raise LimitReached(span, f"expressions, statements and calls nest more than {MAX_NESTING} deep")

    def leave(self) -> None:
        self._nesting -= 1

    @contextmanager
    def call(self, span: Span) -> Iterator[None]:
        """The first is the kernel itself."""
        if self._calls > MAX_CALLS:
            raise LimitReached(span, f"the kernel inlines more than {MAX_CALLS:,} calls")
        if self._open_calls > MAX_CALL_DEPTH:
            raise LimitReached(span, f"calls nest more than {MAX_CALL_DEPTH} deep")
        self._calls += 1
        self._open_calls += 1
        try:
            yield
        finally:
            self._open_calls -= 1


def limit_depth(block: ir.Block, depth: int = 0) -> None:
    for statement in block.statements:
        if isinstance(statement, ir.If | ir.Loop):
            if depth == MAX_DEPTH:
                raise LimitReached(statement.span, f"with its calls inlined, blocks nest more than {MAX_DEPTH} deep")
            for inner in ir.nested(statement):
                limit_depth(inner, depth + 1)


def limit_private_arrays(kernel: ir.Kernel) -> None:
    threads = math.prod(kernel.team)
    most = MAX_PRIVATE_IN_BLOCK // threads
    for statement in ir.walk(kernel.body):
        if isinstance(statement, ir.Allocate) and math.prod(statement.array.fixed_shape) > most:
            message = f"in a block of {threads:,} threads, a private array holds at most {most:,} elements"
            raise LimitReached(statement.span, message, "Use a smaller array or a smaller block.")


@contextmanager
def deep_stack() -> Iterator[None]:
    """Makes room for `MAX_NESTING` levels, however deep the caller already is.

    The setting is the whole process's, so threads take turns, and one that other code sets meanwhile is kept.
    """
    with _stack_lock:
        limit = sys.getrecursionlimit()
        raised = limit + MAX_NESTING * _FRAMES_PER_LEVEL
        sys.setrecursionlimit(raised)
        try:
            yield
        finally:
            if sys.getrecursionlimit() == raised:
                sys.setrecursionlimit(limit)
