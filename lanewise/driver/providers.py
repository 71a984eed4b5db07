"""Tensor providers: the tables of `lanewise.toml` that describe other libraries' tensor types."""

import re
import tomllib
from collections.abc import Iterator
from typing import Annotated, Literal, TypeVar

import msgspec

from lanewise.core.catalogue import Problem
from lanewise.core.diagnostics import Diagnostic, diagnose, did_you_mean
from lanewise.core.dtypes import DType
from lanewise.core.errors import CompileError
from lanewise.core.ir import MAX_RANK
from lanewise.core.source import Source, Span
from lanewise.core.unit import ProvidedTensor
from lanewise.driver.linker import Providers
from lanewise.driver.sources import start_of

T = TypeVar("T")

_MAX_MISTAKES = 20  # placing each one searches the file
_FORM = 'Under [tensors."MODULE"], write NAME = { dtype = "float32", rank = 1 }; device and layout are optional.'


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    dtype: DType
    rank: Annotated[int, msgspec.Meta(ge=1, le=MAX_RANK)]
    device: str | None = None
    layout: Literal["contiguous", "strided"] = "strided"


def read_providers(source: Source) -> tuple[Providers, list[Diagnostic]]:
    """The entries that are right, and a diagnostic for each that is not."""
    try:
        document = _parse(source)
    except CompileError as error:
        return Providers(), list(error.diagnostics)
    diagnostics: list[Diagnostic] = []

    def converted(value: object, type: type[T], *keys: str) -> Iterator[T]:
        try:
            yield msgspec.convert(value, type)
        except msgspec.ValidationError as error:
            if len(diagnostics) >= _MAX_MISTAKES:
                return
            dtype = value.get("dtype") if isinstance(value, dict) else None
            misspelt = isinstance(dtype, str) and dtype not in tuple(DType)
            help = did_you_mean(str(dtype), DType) if misspelt else None
            diagnostics.append(_mistake(_place(source, keys), f"`{keys[-1]}`: {error}".replace("$.", ""), help))

    for key in sorted(document.keys() - {"tensors"})[:_MAX_MISTAKES]:
        diagnostics.append(_mistake(_place(source, (key,)), f"unknown table `{key}`", did_you_mean(key, ["tensors"])))
    table = dict[str, object]
    providers = {
        (module, name): ProvidedTensor(entry.dtype, entry.rank, entry.device, entry.layout == "contiguous")
        for modules in converted(document.get("tensors", {}), table, "tensors")
        for module in modules
        for types in converted(modules[module], table, module)
        for name in types
        for entry in converted(types[name], _Entry, module, name)
    }
    return Providers(providers), diagnostics


def _parse(source: Source) -> dict[str, object]:
    try:
        return tomllib.loads(source.text)
    except RecursionError:
        raise CompileError([_mistake(start_of(source.file), "this file is nested too deeply")]) from None
    except ValueError as error:
        # Before Python 3.14, the error gives its place only in its text.
        place = re.search(r" \(at line (\d+), column (\d+)\)$", str(error))
        line, column = map(int, place.groups()) if place else (source.text.rstrip().count("\n") + 1, 1)
        message = f"this is not valid TOML: {str(error)[: place.start() if place else None]}"
        raise CompileError([_mistake(start_of(source.file, line, column), message)]) from None


def _mistake(span: Span, message: str, help: str | None = None) -> Diagnostic:
    return diagnose(Problem.BAD_CONFIGURATION, span, message, help or _FORM)


def _place(source: Source, keys: tuple[str, ...]) -> Span:
    """Where the last of some nested keys is written. The TOML parser keeps no places, so this looks for the words."""
    start = end = 0
    for key in keys:
        pattern = re.compile(rf"""^[^#\n]*?(?<!\w)({re.escape(key)})["']?[ \t]*[=.\]]""", re.MULTILINE)
        if found := pattern.search(source.text, source.text.rfind("\n", 0, start) + 1):
            start, end = found.span(1)
    line, column = source.text.count("\n", 0, start) + 1, start - source.text.rfind("\n", 0, start)
    return Span(source.file, line, column, line, column + end - start)
