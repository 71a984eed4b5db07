"""Changing parts of facts or IR, such as their places."""

from collections.abc import Callable
from typing import TypeVar, cast

from msgspec import Struct
from msgspec.structs import astuple

from lanewise.core.source import Span

T = TypeVar("T")
Part = TypeVar("Part")


def with_spans(tree: T, move: Callable[[Span], Span]) -> T:
    return with_each(Span, tree, move)


def with_each(kind: type[Part], tree: T, change: Callable[[Part], object]) -> T:
    """A copy of a tree of records and tuples, in which each part of one kind is changed."""
    if isinstance(tree, kind):
        return cast(T, change(tree))
    if isinstance(tree, Struct):
        return type(tree)(*[with_each(kind, field, change) for field in astuple(tree)])
    if isinstance(tree, tuple):
        return cast(T, tuple([with_each(kind, item, change) for item in tree]))
    return tree
