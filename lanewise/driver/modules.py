"""`load` and `parse`: the kernels of a source, which is read and never executed."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from lanewise.copying import Uncopied
from lanewise.core import facts
from lanewise.core.diagnostics import Diagnostic, did_you_mean
from lanewise.core.errors import CompileError
from lanewise.core.plugins import registry
from lanewise.core.plugins.contract import Frontend
from lanewise.core.source import Source
from lanewise.core.unit import Unit
from lanewise.driver.definitions import Definition
from lanewise.driver.kernels import DeviceFunction, Kernel
from lanewise.driver.linker import Linker, Parsed
from lanewise.driver.meta import Member
from lanewise.driver.sources import read_source, text_source, unreadable

if TYPE_CHECKING:
    from lanewise.pickling import Reduction


class Linked:
    """A unit's marked functions, whether or not they are right."""

    def __init__(self, unit: Unit, linker: Linker) -> None:
        self.unit, self.linker = unit, linker
        self.definitions = {
            name: Definition(name, binding, unit, linker)
            for name, binding in unit.facts.bindings.items()
            if isinstance(binding, facts.Function)
        }

    def diagnostics(self) -> tuple[Diagnostic, ...]:
        found = [each for definition in self.definitions.values() for each in definition.diagnostics]
        return self.linker.library.quoted(found or self.linker.diagnostics)

    @cached_property
    def snapshot(self) -> bytes:
        from lanewise.driver.snapshots import snapshot

        return snapshot(self.unit, self.unit.facts.bindings)


class Program(Linked):
    def __init__(self, source: Source, frontend: Frontend, path: Path, parsed: Parsed | None = None) -> None:
        self.source, self.frontend = source, frontend
        linker = Linker(path, parsed)
        super().__init__(linker.link(source, frontend, path), linker)

    @staticmethod
    def read(path: Path, parsed: Parsed | None = None) -> Program:
        return Program(read_source(path, str(path)), registry.frontend_for(path), path, parsed)


class Loaded(Struct, frozen=True):
    """The origin of a function that was read from a source. It keeps the meaning that it had then."""

    definition: Definition

    def resolve(self) -> Definition:
        return self.definition


class Module(Uncopied):
    """The kernels, device functions and constants of one source, as attributes. `kernels` maps names to kernels."""

    def __init__(self, program: Linked) -> None:
        self._program = program
        self._members = {
            name: (Kernel if definition.function.marker == "kernel" else DeviceFunction)(name, Loaded(definition))
            for name, definition in program.definitions.items()
        }
        self.kernels: Mapping[str, Kernel] = MappingProxyType(
            {name: member for name, member in self._members.items() if isinstance(member, Kernel)}
        )
        # Last, so that a debugger can still show the module of a load that failed.
        if diagnostics := program.diagnostics():
            raise CompileError(diagnostics)

    def __getattr__(self, name: str) -> Any:
        if name in self._members:
            return self._members[name]
        if isinstance(self._program.unit.facts.bindings.get(name), facts.Constant):
            return Member(self, name)
        raise AttributeError(self._missing(name, self._members))

    def __getitem__(self, name: str) -> Kernel:
        if name not in self.kernels:
            raise KeyError(self._missing(name, self.kernels))
        return self.kernels[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.kernels)

    def __reduce__(self) -> Reduction:
        from lanewise.pickling import reduction

        return reduction("module", self._program.snapshot, order=list(self._members))

    def __dir__(self) -> list[str]:
        return ["kernels", *self._members]

    def __repr__(self) -> str:
        return f"<lanewise.Module {self._program.unit.facts.file}: {', '.join(self._members) or 'no kernels'}>"

    def _missing(self, name: object, known: Mapping[str, object]) -> str:
        hint = did_you_mean(str(name), known) or f"It has {', '.join(known) or 'none'}."
        return f"{self._program.unit.facts.file} has no kernel {name!r}. {hint}"


def load(path: str | os.PathLike[str]) -> Module:
    """Reads a source file afresh. Raises one `CompileError` with everything that is wrong in it.

    A relative path may be in the working folder or beside the calling file. It is refused if those are two files.
    """
    return Module(Program.read(_located(Path(path), sys._getframe(1).f_globals.get("__file__"))))


def _located(file: Path, caller: str | None) -> Path:
    """Parsing the caller always takes the file beside it, so running the caller must never prefer another."""
    if not caller or not os.path.isfile(beside := Path(os.path.realpath(caller)).parent / file):
        return file
    if not os.path.isfile(file):
        return beside
    if not os.path.samefile(file, beside):
        reason = f"it could mean {file.absolute()} or {beside}"
        help = f"Pass an absolute path, such as Path(__file__).parent / {str(file)!r} or Path.cwd() / {str(file)!r}."
        raise unreadable(str(file), reason, help=help)
    return file


def parse(text: str, language: str, *, file: str | os.PathLike[str] = "<source>") -> Module:
    """Like `load`, for text in "python" or "typescript".

    The text acts as if it were saved as `file`, which names it in diagnostics and anchors its imports.
    """
    if not isinstance(text, str):
        raise TypeError(f"parse takes source text, not {type(text).__name__}; to read a file, use lanewise.load")
    return Module(Program(text_source(text, str(file)), registry.frontend(language), Path(file)))
