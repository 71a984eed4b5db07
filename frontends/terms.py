"""Type expressions as written, in a form that both languages share. `types` gives them their meaning."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from lanewise.core import facts
from lanewise.core.source import Span
from lanewise.frontends.library import Refusal


class Name(Struct, frozen=True):
    span: Span
    path: tuple[str, ...]
    arguments: tuple[Term, ...] = ()


class Items(Struct, frozen=True):
    """`[M, N]` or `(M, N)`."""

    span: Span
    arguments: tuple[Term, ...]


class Union(Struct, frozen=True):
    span: Span
    arguments: tuple[Term, ...]


class Unusable(Struct, frozen=True):
    """It is reported only if a kernel uses it, since an alias may be there for host code alone."""

    span: Span
    refusal: Refusal
    spelling: str = ""


Term = (
    Name | Items | Union | Unusable | facts.Number | facts.AnyExtent | facts.TypeVariable | facts.Global | facts.Invalid
)


def union_of(span: Span, *sides: Term) -> Union:
    """A side that is a union gives its own members."""
    members = (member for side in sides for member in (side.arguments if isinstance(side, Union) else [side]))
    return Union(span, tuple(members))


class TypeAlias(Struct, frozen=True):
    """`parameters` maps each type parameter, in order, to what it is when no argument is given."""

    parameters: Mapping[str, Term]
    body: Term

    def applied(self, arguments: tuple[Term, ...]) -> Term:
        return _substitute(self.body, {**self.parameters, **dict(zip(self.parameters, arguments, strict=False))})


def _substitute(term: Term, values: Mapping[str, Term]) -> Term:
    if isinstance(term, facts.TypeVariable):
        return values.get(term.name, term)
    if values and isinstance(term, Name | Items | Union):
        return replace(term, arguments=tuple(_substitute(each, values) for each in term.arguments))
    return term


def variables_in(term: Term) -> Iterator[facts.TypeVariable]:
    if isinstance(term, facts.TypeVariable):
        yield term
    elif isinstance(term, Name | Items | Union):
        for argument in term.arguments:
            yield from variables_in(argument)
