"""The walk that most analyses end with. Importing networkx for it would take longer than compiling a kernel does."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def reachable(roots: Iterable[T], following: Callable[[T], Iterable[T]]) -> set[T]:
    """The roots, and every node that they lead to."""
    found: set[T] = set()
    pending = list(roots)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += following(node)
    return found
