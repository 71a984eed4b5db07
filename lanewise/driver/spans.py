"""Moving facts or IR to other places."""

from collections.abc import Callable
from typing import TypeVar, cast

from msgspec import Struct
from msgspec.structs import astuple

from lanewise.core.source import Span

T = TypeVar("T")


def with_spans(tree: T, move: Callable[[Span], Span]) -> T:
    """A copy of a tree of records and tuples, in which each span is moved."""
    if isinstance(tree, Span):
        return cast(T, move(tree))
    if isinstance(tree, Struct):
        return type(tree)(*[with_spans(field, move) for field in astuple(tree)])
    if isinstance(tree, tuple):
        return cast(T, tuple([with_spans(item, move) for item in tree]))
    return tree
