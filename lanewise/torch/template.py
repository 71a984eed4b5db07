"""A kernel whose meta values are fixed, and whose dtypes each call may still choose."""

import json
from collections.abc import Mapping
from itertools import product
from typing import Any

import msgspec
import torch

from lanewise.core.check.limits import deep_stack
from lanewise.core.checked import CheckedKernel
from lanewise.core.dtypes import DType
from lanewise.core.effects import Role
from lanewise.core.errors import CompileError, PluginError
from lanewise.core.serialise import load_facts
from lanewise.driver.definitions import Definition
from lanewise.runtime import CompiledKernel

TORCH_DTYPES = {dtype: getattr(torch, dtype) for dtype in DType}
DTYPES = {theirs: ours for ours, theirs in TORCH_DTYPES.items()}

# The widest come first, since they round none of a kernel's constants.
_TRIALS = sorted(DType, key=lambda dtype: (-dtype.bits, not dtype.is_float))


class Template:
    """`sample` is the kernel for some dtypes that it accepts, and stands for it wherever they do not matter.

    `generic` maps a parameter to its dtype variable. Of the `meta` and `dtypes` given, it keeps those that it knows.
    """

    def __init__(self, definition: Definition, meta: Mapping[str, int], dtypes: Mapping[str, DType]) -> None:
        definition.require_sound()
        self._definition = definition
        self.name = definition.name
        self.generic = definition.survey.generic
        self.meta_names = tuple(definition.survey.meta)
        self.meta = {name: value for name, value in meta.items() if name in self.meta_names}
        self.dtypes = {name: dtype for name, dtype in dtypes.items() if name in definition.dtype_variables}
        self._variants: dict[tuple[DType, ...], CheckedKernel] = {}
        self.sample = self._first_accepted()
        self.parameters = {parameter.name: parameter for parameter in self.sample.plan.parameters}
        self.tensors = {tensor.name: tensor for tensor in self.sample.plan.tensors}
        self.written = tuple(name for name, tensor in self.tensors.items() if tensor.role is not Role.INPUT)
        if not self.written:
            raise PluginError(f"{self.name} writes no tensor, so PyTorch would drop it from a graph")

    @property
    def meaning(self) -> object:
        """Its `repr` tells kernels apart by what they do, wherever their source is."""
        settings = str(self.sample.ir), self.generic, sorted(self.dtypes.items())
        if len(self.dtypes) == len(self._definition.dtype_variables):
            return settings
        # No one IR shows it all: where `T` is float64, `T(x)` and `float64(x)` are the same.
        return settings, sorted(self.meta.items()), _without_spans(self._definition.snapshot)

    def resolve(self) -> Definition:
        """As the origin of a kernel, it keeps what the kernel's names meant when the op was made."""
        return self._definition

    def variant(self, dtypes: Mapping[str, DType]) -> CheckedKernel:
        kernel = self._checked(dtypes)
        if more := sorted(kernel.effects.written.difference(self.written)):
            raise PluginError(f"{self.name} writes `{more[0]}` only for some dtypes; choose them with dtypes=")
        return kernel

    def compile(self, variant: CheckedKernel, backend: str, exact: bool, options: Mapping[str, Any]) -> CompiledKernel:
        with self._definition.linker.library.quoting():
            return CompiledKernel(variant, backend, exact=exact, options=options)

    def _checked(self, dtypes: Mapping[str, DType]) -> CheckedKernel:
        key = tuple(dtypes[variable] for variable in self._definition.dtype_variables)
        if key not in self._variants:
            self._variants[key] = CheckedKernel(self._definition.specialise(dtypes, self.meta))
        return self._variants[key]

    def _first_accepted(self) -> CheckedKernel:
        unknown = [variable for variable in self._definition.dtype_variables if variable not in self.dtypes]
        refusal = None
        for trial in product(_TRIALS, repeat=len(unknown)):
            try:
                return self._checked({**self.dtypes, **dict(zip(unknown, trial, strict=True))})
            except CompileError as error:
                refusal = refusal or error
        assert refusal
        raise refusal


def _without_spans(snapshot: bytes) -> str:
    """The facts of a kernel and of all that it names."""
    with deep_stack():
        units = msgspec.msgpack.decode(snapshot)["units"]
        text = msgspec.json.encode([[unit["imports"], *load_facts(unit["facts"]).bindings.items()] for unit in units])
        return repr(json.loads(text, object_pairs_hook=lambda pairs: [pair for pair in pairs if pair[0] != "span"]))
