"""What an operator takes and returns: its schema, and the shapes and dtypes that follow from a call's arguments."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch

from lanewise.core import ir
from lanewise.core.diagnostics import did_you_mean
from lanewise.core.dtypes import DType
from lanewise.core.errors import LaunchError, PluginError
from lanewise.core.launch.plan import ScalarParameter
from lanewise.runtime.scalars import converter
from lanewise.torch.template import DTYPES, TORCH_DTYPES, Template

# PyTorch has a meaning of its own for `self_`.
_PLAIN_NAME = re.compile(r"(?!self$)[A-Za-z][A-Za-z0-9_]*")
_SPOILED_BY_ZERO = ("min", "max", "and")

Shape = Sequence[Any]
"""Its extents are integers, or PyTorch's symbols for them."""


class Signature:
    """An operator's arguments are its `inputs`, a shape for each of its `shaped` outputs, `grid` and `blocks`.

    The inputs are the kernel's parameters other than the `outputs`, and those that it writes are `mutated`.
    """

    def __init__(
        self, template: Template, outputs: Sequence[str], shaped: Collection[str], fill: Mapping[str, float]
    ) -> None:
        self.template = template
        self.name = template.name
        self.outputs = tuple(outputs)
        self.shaped = tuple(name for name in outputs if name in shaped)
        self.fill = {name: fill[name] for name in outputs if name in fill}
        self.inputs = tuple(name for name in template.parameters if name not in outputs)
        self.mutated = tuple(name for name in template.written if name not in outputs)
        self.tensors = {name: place for place, name in enumerate(self.inputs) if name in template.tensors}
        self._require_outputs()
        self._require_dtypes()
        self._require_shapes()
        self._require_fill()

    @property
    def schema(self) -> str:
        # PyTorch passes arguments by name to functions that have parameters of their own, such as `mode` and `kernel`.
        # The underscore keeps a name apart from those, and from every keyword.
        arguments = [
            f"{self._type(name, place)} {f'{name}_' if _PLAIN_NAME.fullmatch(name) else f'argument{place}'}"
            for place, name in enumerate(self.inputs)
        ]
        arguments += [f"SymInt[] shape{place}" for place in range(len(self.shaped))]
        arguments += ["SymInt[]? grid=None", "SymInt[]? blocks=None"]
        returns = ", ".join("Tensor" for _ in self.outputs)
        return f"({', '.join(arguments)}) -> {returns if len(self.outputs) == 1 else f'({returns})'}"

    def dtypes(self, arguments: Sequence[Any]) -> dict[str, DType]:
        """The dtype variables that a call's tensors choose."""
        template, chosen = self.template, dict(self.template.dtypes)
        choosers = dict.fromkeys(chosen, "dtypes=")
        for name, place in self.tensors.items():
            given, variable = arguments[place].dtype, template.generic.get(name)
            if given not in DTYPES:
                raise LaunchError(f"{self.name}: `{name}` has dtype {given}, which no kernel can use")
            wanted = chosen.setdefault(variable, DTYPES[given]) if variable else template.tensors[name].dtype
            why = f", as {choosers.setdefault(variable, f'`{name}`')} has" if variable else ""
            if DTYPES[given] is not wanted:
                raise LaunchError(f"{self.name}: `{name}` has dtype {DTYPES[given]}, but must have dtype {wanted}{why}")
        return chosen

    def dtype_of(self, name: str, dtypes: Mapping[str, DType]) -> torch.dtype:
        variable = self.template.generic.get(name)
        return TORCH_DTYPES[dtypes[variable] if variable else self.template.tensors[name].dtype]

    def start_of(self, name: str, dtype: torch.dtype) -> float:
        """What an output is filled with. Where there are no infinities, they stand for the ends of the range."""
        value, ours = self.fill.get(name, 0), DTYPES[dtype]
        if not ours.is_float and isinstance(value, float):
            ends = {-math.inf: ours.least, math.inf: ours.greatest}
            value = int(value) if value.is_integer() else ends.get(value, value)
        try:
            return converter(name, ours)(value)
        except LaunchError as error:
            raise LaunchError(f"{self.name}: in fill=, {error}") from None

    def device(self, arguments: Sequence[Any]) -> torch.device:
        (first, device), *others = ((name, arguments[place].device) for name, place in self.tensors.items())
        for name, other in others:
            if other != device:
                raise LaunchError(f"{self.name}: `{name}` is on device {other}, but `{first}` is on {device}")
        return device

    def shapes(self, arguments: Sequence[Any]) -> list[Shape]:
        """Those of the outputs. What the checks show of symbolic extents, PyTorch goes on to assume."""
        shapes = {name: tuple(arguments[place].shape) for name, place in self.tensors.items()}
        shapes.update(zip(self.shaped, map(tuple, arguments[len(self.inputs) :]), strict=False))
        named: dict[int | str | None, tuple[str, Any]] = {}
        for name, shape in shapes.items():
            dimensions = self.template.tensors[name].dimensions
            problem = f"`{name}` has rank {len(shape)}, but must have rank {len(dimensions)}"
            self._check(len(shape) == len(dimensions), problem)
            for index, (extent, dimension) in enumerate(zip(shape, dimensions, strict=True)):
                self._check(extent >= 0, f"`{name}` has shape {shape}, but no extent can be negative")
                if isinstance(dimension, int):
                    problem = f"`{name}` has shape {shape}, but its dimension {index} must be {dimension}"
                    self._check(extent == dimension, problem)
                elif dimension is not None:
                    other, expected = named.setdefault(dimension, (name, extent))
                    problem = f"dimension {dimension} is {extent} in `{name}`, but {expected} in `{other}`"
                    self._check(extent == expected, problem)
        for name in self.outputs:
            if name not in shapes:
                dimensions = self.template.tensors[name].dimensions
                shapes[name] = tuple(each if isinstance(each, int) else named[each][1] for each in dimensions)
        return [shapes[name] for name in self.outputs]

    def _check(self, condition: Any, problem: str) -> None:
        message = f"{self.name}: {problem}"
        torch._check_with(LaunchError, condition, lambda: message)

    def _type(self, name: str, place: int) -> str:
        parameter = self.template.parameters[name]
        if not isinstance(parameter, ScalarParameter):
            return f"Tensor(a{place}!)" if name in self.mutated else "Tensor"
        dtype = parameter.var.dtype
        # PyTorch's integers are signed, and have 64 bits.
        if name in self.template.generic or dtype is DType.UINT64:
            return "Scalar"
        return "float" if dtype.is_float else "SymInt" if dtype.is_integer else "bool"

    def _require_outputs(self) -> None:
        template = self.template
        for name in self.outputs:
            if name not in template.written:
                hint = did_you_mean(str(name), template.written) or f"It writes {', '.join(template.written)}."
                raise PluginError(f"outputs= names `{name}`, which is no tensor that {self.name} writes. {hint}")
            if self.outputs.count(name) > 1:
                raise PluginError(f"outputs= names `{name}` twice")
        if not self.tensors:
            raise PluginError(f"{self.name} takes no tensor to tell the device; leave out outputs=, and pass them")

    def _require_dtypes(self) -> None:
        generic = self.template.generic
        settled = {*self.template.dtypes, *map(generic.get, self.tensors)}
        for name, variable in generic.items():
            if variable not in settled:
                raise PluginError(
                    f"{self.name}: no input tensor chooses {variable}, the dtype of `{name}`; "
                    f'pass dtypes={{"{variable}": torch.float32}} or the like'
                )

    def _require_shapes(self) -> None:
        tensors = self.template.tensors
        known = {dimension for name in (*self.tensors, *self.shaped) for dimension in tensors[name].dimensions} - {None}
        for name in self.outputs:
            for index, dimension in enumerate(() if name in self.shaped else tensors[name].dimensions):
                if not isinstance(dimension, int) and dimension not in known:
                    raise PluginError(
                        f"{self.name}: no input has dimension {dimension or index} of `{name}`. Name that dimension in "
                        f'an input too, or give a shape: outputs={{"{name}": shape}}'
                    )

    def _require_fill(self) -> None:
        zeroed = {*self.outputs} - {*self.fill}
        for step in ir.walk(self.template.sample.ir.body):
            if isinstance(step, ir.Atomic) and step.op in _SPOILED_BY_ZERO and step.array in zeroed:
                raise PluginError(
                    f"{self.name} takes an atomic {step.op} of `{step.array}` at {step.span}, so it matters what that "
                    f'starts as; say so with fill={{"{step.array}": value}}'
                )
