"""Functions that look marked but are not among a file's definitions, so that `check` would pass over them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from lanewise.core import facts
from lanewise.core.catalogue import Problem
from lanewise.core.diagnostics import Diagnostic, diagnose
from lanewise.core.plugins import registry
from lanewise.driver.modules import Program

_MARKERS = (("kernel",), ("device",))
# A decorator, or a call that is given a function.
MARKER_USE = r"(?m)(?:^(?P<at>@)|= ?)(?P<name>(?:\w+\.)?(?:kernel|device))(?(at)\b|\(\s*(?:function\b|<|\(\s*\w+:))"
_DECORATOR = re.compile(r"(?m)^(?P<indent>[ \t]*)@(?P<name>[\w.]+)")
_DEF = re.compile(r"\bdef[ \t]+(\w+)")


def false_markers(program: Program) -> Iterator[Diagnostic]:
    """Decorators at the top level that would stop the file from being imported."""
    module = program.unit.facts
    for decorator, function, line in _decorators(program):
        binding, name = module.bindings.get(function), decorator["name"]
        if not (isinstance(binding, facts.Opaque) and binding.span.line == line):  # else it may be part of a string
            continue
        path = _within_lanewise(module, name)
        is_misspelt = path and path not in _MARKERS and (len(path) == 1 or path[0] == "gpu")
        is_unbound = name.partition(".")[0] not in module.bindings and not module.wildcards
        if is_misspelt or (is_unbound and re.fullmatch(r"(lanewise\.)?(kernel|device)", name)):
            message = f"`{name}` is not {'a marker' if is_misspelt else 'defined'}, so `{function}` is not marked"
            yield diagnose(Problem.BAD_MARKER, binding.span, message, "Import `kernel` or `device` from lanewise.")


def nested_markers(program: Program, file: Path) -> Iterator[str]:
    """A note on each marked function that lies in another function or in a class."""
    checked = {definition.function.span.line for definition in program.definitions.values()}
    for decorator, function, line in _decorators(program):
        is_marker = _within_lanewise(program.unit.facts, decorator["name"]) in _MARKERS
        if is_marker and decorator["indent"] and line not in checked:
            yield f"{file}:{line}: `{function}` was not checked, because only running the file would define it"


def passed_on_markers(program: Program, file: Path) -> Iterator[str]:
    """A note on each name that is used like a marker but comes from another of the user's files, and so is none."""
    for name in dict.fromkeys(use["name"] for use in re.finditer(MARKER_USE, program.source.text)):
        match program.unit.facts.bindings.get(name.partition(".")[0]):
            case facts.Import(module=module):
                is_passed_on = any(map(os.path.isfile, program.frontend.locate(module, file.resolve())))
            case None if program.frontend is registry.frontend("python"):  # `false_markers` sees to the rest
                is_passed_on = bool(program.unit.facts.wildcards)
            case binding:
                is_passed_on = binding is None and not program.linker.diagnostics
        if is_passed_on:
            yield f"{file}: what `{name}` marks was not checked, because a marker must be imported from lanewise itself"


def _decorators(program: Program) -> Iterator[tuple[re.Match[str], str, int]]:
    """Each with the name and the line of the function below it."""
    text, line, counted = program.source.text, 1, 0
    for decorator in _DECORATOR.finditer(text):
        if not (function := _DEF.search(text, decorator.end())):
            return
        line, counted = line + text.count("\n", counted, function.start()), function.start()
        yield decorator, function[1], line


def _within_lanewise(module: facts.Module, name: str) -> tuple[str, ...] | None:
    first, *rest = name.split(".")
    binding = module.bindings.get(first)
    return (*binding.path, *rest) if isinstance(binding, facts.Import) and binding.module == "lanewise" else None
