"""Functions as bytes: their facts, with those of all that they name, and the lines of source to quote for them.

What no function names is left out, and so is all host code.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from lanewise.core import facts
from lanewise.core.check.context import Context, Refusal, Site
from lanewise.core.check.limits import LimitReached, deep_stack
from lanewise.core.check.names import resolve
from lanewise.core.check.team import Team
from lanewise.core.diagnostics import Diagnostic
from lanewise.core.errors import CompileError
from lanewise.core.serialise import dump_facts, load_facts
from lanewise.core.source import Source
from lanewise.core.unit import ProvidedTensor, Unit
from lanewise.driver.linker import Linker, Providers
from lanewise.driver.noting import NotingBindings
from lanewise.driver.sources import Listing


class _StoredUnit(Struct, frozen=True):
    """`imports` gives each module's place among the units."""

    facts: bytes
    imports: dict[str, int]
    providers: list[tuple[str, str, ProvidedTensor]]
    source: Source | None


class _Snapshot(Struct, frozen=True):
    """The first unit is the root. A function with mistakes has no units, since it could only be refused again."""

    units: tuple[_StoredUnit, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()


def snapshot(unit: Unit, roots: Mapping[str, facts.Binding]) -> bytes:
    """Of some bindings of a unit, which take the place of any others of their names."""
    with deep_stack():
        tracker = _Tracker()
        root = tracker.tracked(unit, roots)
        tracker.follow(root.unit, [facts.Global(binding.span, (name,)) for name, binding in sorted(roots.items())])
        return msgspec.msgpack.encode(_Snapshot(tracker.stored()))


def refusal(diagnostics: Iterable[Diagnostic]) -> bytes:
    return msgspec.msgpack.encode(_Snapshot(diagnostics=tuple(diagnostics)))


def relinked(data: bytes) -> tuple[Unit, Linker]:
    """The root of a snapshot, and a linker that can quote it. For a `refusal`, this raises its diagnostics."""
    stored = msgspec.msgpack.decode(data, type=_Snapshot)
    if stored.diagnostics:
        raise CompileError(stored.diagnostics)
    linker = Linker(Path("/"))

    def link(each: _StoredUnit) -> Unit:
        unit = Unit(
            load_facts(each.facts),
            lambda module: units[each.imports[module]] if module in each.imports else None,
            Providers({(module, name): tensor for module, name, tensor in each.providers}),
        )
        return replace(unit, excerpt=linker.library.add(each.source)) if each.source else unit

    with deep_stack():
        units: list[Unit] = [link(each) for each in stored.units]
    return units[0], linker


class _Tracked:
    """`unit` stands in for another, and notes what is asked of it."""

    def __init__(self, tracker: _Tracker, original: Unit, number: int, bindings: Mapping[str, facts.Binding]) -> None:
        self.number = number
        self._tracker, self._original = tracker, original
        self._bindings = NotingBindings(bindings)
        self._imports: dict[str, int] = {}
        self.unit = replace(original, facts=replace(original.facts, bindings=self._bindings), imported=self._imported)

    def _imported(self, module: str) -> Unit | None:
        if (original := self._original.imported(module)) is None:
            return None
        tracked = self._tracker.tracked(original, {})
        self._imports[module] = tracked.number
        return tracked.unit

    def stored(self) -> _StoredUnit:
        unit = self.unit
        used = {name: self._bindings[name] for name in sorted(self._bindings.asked & self._bindings.keys())}
        exports = unit.facts.exports and tuple(sorted(unit.facts.exports))
        providers = sorted(unit.provided.items()) if isinstance(unit.provided, Providers) else []
        return _StoredUnit(
            dump_facts(replace(unit.facts, bindings=used, exports=exports)),
            dict(sorted(self._imports.items())),
            [(module, name, tensor) for (module, name), tensor in providers],
            unit.excerpt.only(_lines_of(used.values())) if isinstance(unit.excerpt, Listing) else None,
        )


class _Tracker:
    """Follows names with the checker's own rules, in every branch, and so for any dtypes and meta values."""

    def __init__(self) -> None:
        self._units: dict[Unit, _Tracked] = {}

    def tracked(self, unit: Unit, replacements: Mapping[str, facts.Binding]) -> _Tracked:
        if unit not in self._units:
            self._units[unit] = _Tracked(self, unit, len(self._units), {**unit.facts.bindings, **replacements})
        return self._units[unit]

    def follow(self, root: Unit, names: Iterable[facts.Global]) -> None:
        pending = [(root, name) for name in names]
        followed: set[tuple[Unit, tuple[str, ...]]] = set()
        read: set[int] = set()
        while pending:
            unit, name = pending.pop()
            if (unit, name.path) in followed:
                continue
            followed.add((unit, name.path))
            # A name that leads nowhere will do so again.
            with suppress(Refusal, LimitReached):
                found = resolve(Site(Context(None, Team(None), None), name.span), unit, name)
                if not isinstance(found.binding, facts.Import) and id(found.binding) not in read:
                    read.add(id(found.binding))
                    pending += [(found.unit, each) for each in _names_in(found.binding)]

    def stored(self) -> tuple[_StoredUnit, ...]:
        return tuple(each.stored() for each in self._units.values())


def _names_in(binding: facts.Binding) -> Iterator[facts.Global]:
    for node in facts.nodes_in(binding):
        if isinstance(node, facts.Global):
            yield node
        elif isinstance(node, facts.Presumed):
            yield facts.Global(node.span, (node.name,))


def _lines_of(bindings: Iterable[facts.Binding]) -> set[int]:
    numbers: set[int] = set()
    for binding in bindings:
        if not isinstance(binding, facts.Opaque):
            spans = [node.span for node in facts.nodes_in(binding)]
            numbers.update(range(min(span.line for span in spans), max(span.end_line for span in spans) + 1))
    return numbers
