"""Linking a live function to the objects that it names."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from lanewise.core import facts
from lanewise.core.catalogue import Problem
from lanewise.core.diagnostics import diagnose
from lanewise.core.errors import CompileError
from lanewise.core.plugins import registry
from lanewise.core.source import Source, Span
from lanewise.core.unit import Unit
from lanewise.driver.captures import Capture, ForeignType, ModuleName, Reference, capture_global
from lanewise.driver.definitions import Definition
from lanewise.driver.kernels import Marked
from lanewise.driver.linker import Linker, Provided, configuration_for
from lanewise.driver.live import LiveFunction
from lanewise.driver.modules import Linked, Module
from lanewise.driver.noting import NotingBindings
from lanewise.driver.sources import text_source
from lanewise.driver.spans import with_each, with_spans

_LANEWISE = "_lanewise_"
_BLOCK = "block="

T = TypeVar("T")


class LiveLinker:
    """Gives each live function and module one unit, so that a cycle of calls is seen to be one."""

    def __init__(self, root: LiveFunction) -> None:
        self._linker = Linker(Path(root.source.file))
        self._units: dict[object, Unit] = {}
        self._premises: list[Callable[[], bool]] = []

    def is_current(self) -> bool:
        """Whether all that has been linked so far would be linked in the same way now."""
        return all(holds() for holds in self._premises)

    def _rely_on(self, look: Callable[[], T]) -> T:
        seen = look()
        self._premises.append(lambda: look() == seen)
        return seen

    def define(self, live: LiveFunction) -> Definition:
        unit = self._function_unit(live)
        function = unit.facts.bindings.get(live.name)
        if not isinstance(function, facts.Function):
            help = "Write `def`, with the marker as its only decorator."
            refusal = diagnose(Problem.BAD_MARKER, live.span, f"`{live.name}` cannot be marked", help)
            # A lambda's lines are not a statement, so their syntax errors would only mislead.
            mistakes = self._linker.diagnostics if live.name.isidentifier() else []
            raise CompileError(self._linker.library.quoted(mistakes or [refusal]))
        if live.block and not _is_constant(function.block, unit):
            function = _with_given_block(function, live.span)
        return Definition(live.name, function, unit, self._linker)

    def _function_unit(self, live: LiveFunction) -> Unit:
        if live not in self._units:
            file, text = live.source.file, text_source(live.source.text, live.source.file).text
            source = Source(file, text, live.source.first_line)
            listing = self._linker.library.add(source)
            path = Path(os.path.realpath(file))
            self._rely_on(partial(_configuration_near, path))
            provided = self._linker.provided_for(path)
            captures = {**self._rely_on(live.captures), **({_BLOCK: live.block} if live.block else {})}
            scope = _Scope(self, captures, live.span, provided)
            if text.lstrip().startswith(("def", "async")):
                indent = text[: len(text) - len(text.lstrip())]
                source = Source(file, f"{indent}@{_LANEWISE}.{live.marker}\n{text}", source.first_line - 1)
                scope.bindings[_LANEWISE] = facts.Import(live.span, "lanewise")
            module = registry.frontend("python").read(source, scope.bindings)
            self._linker.diagnostics += module.diagnostics
            self._units[live] = Unit(module, scope.imported, provided, listing)
        return self._units[live]

    def unit_of(self, target: object, span: Span, provided: Provided) -> Unit:
        """The unit that holds a marked function, or that stands for a module."""
        if isinstance(target, Marked) and isinstance(target.origin, LiveFunction):
            return self._function_unit(target.origin)
        if isinstance(target, Marked | Module):
            loaded: Definition | Linked = target.origin.resolve() if isinstance(target, Marked) else target._program
            self._linker.library.include(loaded.linker.library)
            return loaded.unit
        if target not in self._units:
            members = {name: capture_global(vars(target), name) for name in list(vars(target))}
            scope = _Scope(self, members, span, provided)
            name = vars(target).get("__name__", "a module")
            bindings = NotingBindings(scope.bindings)
            self._premises.append(partial(_are_unchanged, vars(target), members, bindings.asked))
            self._units[target] = Unit(facts.Module(name, bindings), scope.imported, provided)
        return self._units[target]


def _configuration_near(path: Path) -> tuple[Path, bytes] | None:
    with suppress(OSError):  # the linker reports that
        if found := configuration_for(path):
            return found, found.read_bytes()
    return None


def _are_unchanged(namespace: dict[str, Any], before: Mapping[str, Capture], names: set[str]) -> bool:
    """A module may have thousands of members, so only those that kernels name are looked at again."""
    return all(before.get(x) == (capture_global(namespace, x) if x in namespace else None) for x in list(names))


def _is_constant(block: facts.Expression | None, unit: Unit) -> bool:
    """Whether a block's size is written so that the compiler can work it out, and follow the names in it."""
    if block is None:
        return False
    nodes = list(facts.nodes_in(block))
    bindings = [unit.facts.bindings.get(node.path[0]) for node in nodes if isinstance(node, facts.Global)]
    is_host_code = any(isinstance(node, facts.Invoke | facts.Invalid) for node in nodes)
    return not is_host_code and all(isinstance(binding, facts.Constant | facts.Import) for binding in bindings)


def _with_given_block(function: facts.Function, marker: Span) -> facts.Function:
    """Takes the size that the marker was given, in place of whatever host code computed it."""
    span = function.block.span if function.block else marker
    diagnostics = tuple(each for each in function.diagnostics if not function.block or not _holds(span, each.span))
    return replace(function, block=facts.Global(span, (_BLOCK,)), diagnostics=diagnostics)


def _holds(outer: Span, inner: Span) -> bool:
    return (outer.line, outer.column) <= (inner.line, inner.column) < (outer.end_line, outer.end_column)


class _Scope:
    """Captures as bindings. What has a unit of its own is imported by a key that no real module has."""

    def __init__(self, linker: LiveLinker, captures: Mapping[str, Capture], span: Span, provided: Provided) -> None:
        self._linker, self._span, self._provided = linker, span, provided
        self._targets: dict[str, object] = {}
        self._modules: dict[ModuleName, int] = {}
        self.bindings: dict[str, facts.Binding] = {}
        for name, captured in sorted(captures.items()):
            self.bindings[name] = with_spans(self._bind(name, captured), lambda _: span)

    def imported(self, key: str) -> Unit | None:
        return self._linker.unit_of(self._targets[key], self._span, self._provided) if key in self._targets else None

    def _bind(self, name: str, captured: Capture) -> facts.Binding:
        key = f"<{name}>"
        match captured:
            case Reference(target):
                self._targets[key] = target
                return facts.Import(self._span, key, (target.name,) if isinstance(target, Marked) else ())
            case ForeignType(_, type_name, dimensions):
                module = self._provider_of(captured)
                if module is None:
                    return facts.Opaque(self._span, "a host class that no tensor provider describes")
                if not dimensions:
                    return facts.Import(self._span, module, (type_name,))
                self.bindings[key] = facts.Import(self._span, module, (type_name,))
                named = facts.NamedType(self._span, facts.Global(self._span, (key,)), dimensions)
                return facts.Alias(self._span, named)
        return with_each(ModuleName, captured, self._bind_module)

    def _bind_module(self, name: ModuleName) -> str:
        """Under a name that does not hold the module's address, which differs from one process to the next."""
        key = f"module {self._modules.setdefault(name, len(self._modules))}"
        self.bindings[key] = self._bind(key, Reference(name.module))
        return key

    def _provider_of(self, foreign: ForeignType) -> str | None:
        """A class knows only the module that defines it, but a provider may name a package that exports it."""
        packages = accumulate(foreign.module.split("."), lambda package, part: f"{package}.{part}")
        return next((package for package in packages if self._provided(package, foreign.name)), None)
