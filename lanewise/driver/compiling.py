"""Compiling a kernel for a backend: at once, or at each call that brings new dtypes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from lanewise.core import ir
from lanewise.core.catalogue import Problem
from lanewise.core.checked import CheckedKernel
from lanewise.core.diagnostics import diagnose
from lanewise.core.dtypes import DType
from lanewise.core.errors import CompileError, LaunchError
from lanewise.core.launch.specialisation import Option
from lanewise.core.plugins import registry
from lanewise.core.plugins.negotiation import specialisation_for
from lanewise.driver.definitions import Definition, checked_trace
from lanewise.pickling import Reduction, reduction
from lanewise.recent import Once
from lanewise.runtime import CompiledKernel, dtype_of
from lanewise.runtime.compiled import executor_of
from lanewise.runtime.shortcuts import Launchable, Repeat

_PLAIN_DTYPES = {bool: DType.BOOL, int: DType.INT32, float: DType.FLOAT32}


class Settings(Struct, frozen=True):
    """What `compile` was given, once checked. `options` has a value for each that the backend declares."""

    backend_id: str
    meta: dict[str, int]
    exact: bool
    trace: ir.Triple | None
    options: dict[str, Option]


def compile_definition(
    definition: Definition,
    backend_id: str,
    meta: Mapping[str, object],
    exact: bool,
    trace: object,
    options: Mapping[str, Any],
) -> Callable[..., None]:
    definition.require_sound()
    integers, traced = definition.checked_meta(meta), checked_trace(trace)
    general = specialisation_for(backend_id, registry.backend(backend_id).capabilities, exact, options)
    backend_id = str.__str__(backend_id)  # it may be of a subclass, which the disk cache cannot encode
    settings = Settings(backend_id, integers, exact, traced, dict(general.options))
    key = backend_id, registry.revision(), general, frozenset(integers.items()), traced
    return definition.compiled.get(key, lambda: _compiled(definition, settings))


def _compiled(definition: Definition, settings: Settings) -> CompiledKernel | GenericKernel:
    if not definition.survey.generic:
        return _compiled_for({}, definition, settings)
    # Whatever does not depend on the dtypes is refused now, rather than at the first call.
    if unset := definition.unset_meta(settings.meta):
        message = f"`{definition.name}` needs a value for the meta {' and '.join(unset)}"
        refusal = diagnose(Problem.MISSING_META, definition.function.span, message)
        raise CompileError(definition.linker.library.quoted([refusal]))
    executor_of(settings.backend_id)
    return GenericKernel(definition, settings)


def _compiled_for(dtypes: Mapping[str, DType], definition: Definition, settings: Settings) -> CompiledKernel:
    checked = CheckedKernel(definition.specialise(dtypes, settings.meta, settings.trace))
    with definition.linker.library.quoting():
        return CompiledKernel(checked, settings.backend_id, exact=settings.exact, options=settings.options)


class GenericKernel(Launchable):
    """A kernel with dtype variables. Each call runs the variant that its arguments choose."""

    def __init__(self, definition: Definition, settings: Settings) -> None:
        survey = definition.survey
        super().__init__(survey.parameters)
        self._definition = definition
        self._settings = settings
        self._positions = {name: survey.parameters.index(name) for name in survey.generic}
        self._variants: dict[tuple[object, ...], CompiledKernel] = {}
        self._by_dtypes: dict[tuple[DType, ...], Once[CompiledKernel]] = {}

    def __reduce__(self) -> Reduction:
        return reduction("generic", self._definition.snapshot, name=self._definition.name, **asdict(self._settings))

    def launch(
        self, arguments: Sequence[object], named: Mapping[str, object], grid: object, blocks: object, stream: object
    ) -> Repeat | None:
        given = {
            name: arguments[position] if position < len(arguments) else named.get(name)
            for name, position in self._positions.items()
        }
        key = tuple([(type(argument), dtype_of(argument)) for argument in given.values()])
        variant = self._variants.get(key)
        if variant is None:
            variant = self._variants[key] = self._variant(dtypes_chosen(self._definition, given))
        return variant.launch(arguments, named, grid, blocks, stream)

    def _variant(self, dtypes: Mapping[str, DType]) -> CompiledKernel:
        definition = self._definition
        for name, variable in definition.survey.generic.items():
            if variable not in dtypes:
                raise LaunchError(f"{definition.name}: `{name}` needs a tensor or a number, to choose {variable}")
        key = tuple(dtypes[variable] for variable in definition.dtype_variables)
        return self._by_dtypes.setdefault(key, Once()).get(lambda: _compiled_for(dtypes, definition, self._settings))

    def __repr__(self) -> str:
        return f"<lanewise.GenericKernel {self._definition.name}[{', '.join(self._definition.dtype_variables)}]>"


def dtypes_chosen(definition: Definition, arguments: Mapping[str, object]) -> dict[str, DType]:
    """The dtype variables that these arguments settle.

    Tensors decide first, then scalars that have a dtype, then plain numbers. So a scalar beside a tensor is converted
    to the tensor's dtype, as it would be for a parameter that named that dtype.
    """
    chosen = {}
    for variable in definition.dtype_variables:
        generic = definition.survey.generic
        given = {name: arguments.get(name) for name in generic if generic[name] == variable}
        typed = {name: dtype for name, argument in given.items() if (dtype := dtype_of(argument))}
        tensors = {name: dtype for name, dtype in typed.items() if getattr(given[name], "shape", None) != ()}
        deciding = tensors or typed
        if len(set(deciding.values())) > 1:
            found = ", ".join(f"`{name}` is {dtype}" for name, dtype in deciding.items())
            raise LaunchError(f"{definition.name}: these arguments must share the dtype {variable}, but {found}")
        plain = [dtype for kind, dtype in _PLAIN_DTYPES.items() if kind in map(_plain_type, given.values())]
        if candidates := list(deciding.values()) or plain:
            chosen[variable] = candidates[-1]
    return chosen


def _plain_type(argument: object) -> type | None:
    return next((kind for kind in _PLAIN_DTYPES if isinstance(argument, kind)), None)
