"""Linking a source to the files that it imports and to its `lanewise.toml`."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

from lanewise.core import facts
from lanewise.core.diagnostics import Diagnostic
from lanewise.core.errors import CompileError, PluginError
from lanewise.core.plugins import registry
from lanewise.core.plugins.contract import Frontend
from lanewise.core.source import Source
from lanewise.core.unit import ProvidedTensor, Unit
from lanewise.driver.sources import Library, read_source

Provided = Callable[[str, str], ProvidedTensor | None]
Parsed = dict[Source, facts.Module]


class Providers(dict[tuple[str, str], ProvidedTensor]):
    """By module and type name."""

    def __call__(self, module: str, name: str) -> ProvidedTensor | None:
        return self.get((module, name))


def configuration_for(path: Path) -> Path | None:
    """The nearest `lanewise.toml` beside or above an absolute path."""
    return next(filter(os.path.isfile, (folder / "lanewise.toml" for folder in path.parents)), None)


class Linker:
    """Reads each file at most once, when it is first needed. A new linker sees the files afresh.

    `diagnostics` holds the problems that belong to no one function, in all the files read so far. Those files are
    named relative to the working folder, unless the first one was named by an absolute path.

    Linkers that are given the same `parsed` parse a file once between them.
    """

    def __init__(self, root: Path, parsed: Parsed | None = None) -> None:
        self.library = Library()
        self.diagnostics: list[Diagnostic] = []
        self._base = None if root.is_absolute() else Path.cwd()
        self._parsed = {} if parsed is None else parsed
        self._units: dict[str, Unit] = {}
        self._configurations: dict[Path, Provided] = {}

    def link(self, source: Source, frontend: Frontend, path: Path) -> Unit:
        """The unit of a source that lies, or acts as if it lay, at `path`."""
        path = Path(os.path.realpath(path))
        module = self._parsed[source] = self._parsed.get(source) or frontend.read(source, {})
        self.diagnostics += module.diagnostics
        imported = cache(lambda name: self._follow(name, frontend, path))
        unit = Unit(module, imported, self.provided_for(path), self.library.add(source))
        self._units[str(path)] = unit
        return unit

    def provided_for(self, path: Path) -> Provided:
        if (found := configuration_for(path)) is None:
            return Providers()
        if found not in self._configurations:
            self._configurations[found] = self._configure(found)
        return self._configurations[found]

    def _configure(self, path: Path) -> Provided:
        from lanewise.driver.providers import read_providers

        try:
            source = read_source(path, self._name(path))
        except CompileError as error:
            self.diagnostics += error.diagnostics
            return Providers()
        self.library.add(source)
        providers, diagnostics = read_providers(source)
        self.diagnostics += diagnostics
        return providers

    def _follow(self, module: str, importers_frontend: Frontend, importer: Path) -> Unit | None:
        for candidate in filter(os.path.isfile, importers_frontend.locate(module, importer)):
            if known := self._units.get(os.path.realpath(candidate)):
                return known
            try:
                frontend = registry.frontend_for(candidate)
            except PluginError:
                continue
            return self._open(candidate, frontend)
        return None

    def _open(self, path: Path, frontend: Frontend) -> Unit:
        try:
            return self.link(read_source(path, self._name(path)), frontend, path)
        except CompileError as error:
            self.diagnostics += error.diagnostics
            unit = self._units[os.path.realpath(path)] = Unit(facts.Module(self._name(path), {}, error.diagnostics))
            return unit

    def _name(self, path: Path) -> str:
        return os.path.relpath(path, self._base) if self._base else os.path.normpath(path)
