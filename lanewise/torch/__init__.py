"""Kernels as PyTorch operators. This is the only part of Lanewise that imports PyTorch."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Integral, Real
from typing import Any

import torch

from lanewise.copying import Uncopied
from lanewise.core.diagnostics import did_you_mean
from lanewise.core.errors import LaunchError, PluginError
from lanewise.core.plugins import registry
from lanewise.core.plugins.negotiation import specialisation_for
from lanewise.driver.kernels import Kernel, dtype_named
from lanewise.runtime.checks import bind
from lanewise.torch.arguments import checker, listed
from lanewise.torch.dispatch import Operator, operator_for
from lanewise.torch.gradients import wired
from lanewise.torch.running import Compilation, backends_by_device
from lanewise.torch.signature import Signature
from lanewise.torch.template import Template

__all__ = ["Op", "custom_op"]

Sizes = int | Sequence[int]
ShapeRule = Sizes | Callable[..., Sizes]


def custom_op(
    kernel: Kernel,
    backend: str | Mapping[str, str],
    *,
    outputs: str | Sequence[str] | Mapping[str, ShapeRule | None] = (),
    backward: Kernel | Sequence[Kernel] = (),
    fill: Mapping[str, float] | None = None,
    dtypes: Mapping[str, torch.dtype] | None = None,
    meta: Mapping[str, int] | None = None,
    exact: bool = False,
    options: Mapping[str, Mapping[str, Any]] | None = None,
) -> "Op":
    """A kernel as a `torch.library` operator, on one backend or on one for each type of device.

    The op allocates and returns its `outputs`, and writes any other tensor in place. Where named dimensions do not give
    an output's shape, map its name to one, or to a function of any of the op's arguments. Elements start as 0, or as
    `fill` says. `backward` kernels run in order, and name the gradient of `x` as `dx` or `grad_x`. `dtypes` fixes dtype
    variables, `meta` and `exact` are as for `compile`, and `options` has a backend's own under its id.
    """
    kernels = [kernel, *(backward if isinstance(backward, list | tuple) else [backward])]
    for each in kernels:
        if not isinstance(each, Kernel):
            raise PluginError(f"custom_op takes kernels that are not yet compiled, not {each!r}")
    fill, meta = _mapping("fill", fill), _mapping("meta", meta)
    fixed = {name: dtype_named(str(each).removeprefix("torch.")) for name, each in _mapping("dtypes", dtypes).items()}
    forward, *backwards = templates = [Template(each.origin.resolve(), meta, fixed) for each in kernels]

    if not isinstance(outputs, str | list | tuple | Mapping):
        raise PluginError(f"outputs= takes a name, a list of names, or names with their shapes, not {outputs!r}")
    names = [outputs] if isinstance(outputs, str) else list(outputs)
    rules = {name: rule for name, rule in outputs.items() if rule is not None} if isinstance(outputs, Mapping) else {}
    for name, value in fill.items():
        if not isinstance(value, Real):
            raise PluginError(f"fill= takes a number for `{name}`, not {value!r}")
        fill[name] = int(value) if isinstance(value, Integral) else float(value)
    signature = Signature(forward, names, rules, fill)
    steps = wired(signature, backwards, fill)
    _require_known("meta", meta, [name for template in templates for name in template.meta_names])
    _require_known("dtypes", fixed, [name for template in templates for name in template.generic.values()])
    _require_known("fill", fill, [*names, *(name for step in steps for name in step.signature.outputs)])

    compilation = Compilation(backends_by_device(backend), exact, _mapping("options", options))
    _require_known("options", compilation.options, list(compilation.backends.values()))
    for backend_id, given in compilation.options.items():
        specialisation_for(backend_id, registry.backend(backend_id).capabilities, exact, _mapping("options", given))

    shapes = {name: _shape_rule(signature, name, rules[name]) for name in signature.shaped}
    kernel, *backward = (Kernel(template.name, template) for template in templates)
    settings: dict[str, Any] = {"backward": backward, "fill": fill, "dtypes": fixed, "meta": meta, "exact": exact}
    settings |= {"outputs": {name: rules.get(name) for name in names}, "options": compilation.options}
    recipe = partial(custom_op, kernel, compilation.backends, **settings)
    return Op(signature, operator_for(signature, compilation, steps), shapes, recipe)


class Op(Uncopied):
    """Call it with the kernel's arguments but for the outputs, and with `grid=` or `blocks=` if it needs one.

    `overload` is the operator in `torch.ops.lanewise`.
    """

    def __init__(
        self,
        signature: Signature,
        operator: Operator,
        shapes: Mapping[str, tuple[ShapeRule, Mapping[str, int]]],
        recipe: Callable[[], "Op"],
    ) -> None:
        self.overload = operator.overload
        self._operator = operator
        self._name = signature.name
        self._inputs = signature.inputs
        self._tensors = tuple(signature.tensors.items())
        self._scalars = tuple(
            (place, checker(signature.template, name))
            for place, name in enumerate(signature.inputs)
            if name not in signature.tensors
        )
        self._shapes = tuple((f"the shape of `{name}`", *shape) for name, shape in shapes.items())
        self._recipe = recipe

    def __call__(self, /, *arguments: Any, grid: Sizes | None = None, blocks: Sizes | None = None, **named: Any) -> Any:
        # `torch.compile` traces this method. So shapes and grids become part of the graph, and may be symbolic.
        try:
            if named or len(arguments) != len(self._inputs):
                arguments = bind(self._inputs, arguments, named)
            values = list(arguments)
            for name, place in self._tensors:
                if not isinstance(values[place], torch.Tensor):
                    raise LaunchError(f"`{name}` must be a PyTorch tensor, not {type(values[place]).__name__}")
            for place, checked in self._scalars:
                values[place] = checked(values[place])
            for what, rule, places in self._shapes:
                shape = rule(**{name: values[place] for name, place in places.items()}) if callable(rule) else rule
                values.append(listed(what, shape))
            if grid is not None or blocks is not None:
                values.append(None if grid is None else listed("grid=", grid))
                values.append(None if blocks is None else listed("blocks=", blocks))
        except LaunchError as error:
            problem = error.args[0]
        else:
            return self._operator.call(*values)
        # PyTorch 2.11 cannot trace `raise ... from None`.
        raise LaunchError(f"{self._name}: {problem}")

    def __reduce__(self) -> tuple[Callable[[], "Op"], tuple[()]]:
        return self._recipe, ()

    def __repr__(self) -> str:
        return f"<lanewise.torch.Op {self.overload._schema}>"


def _shape_rule(signature: Signature, output: str, rule: ShapeRule) -> tuple[ShapeRule, dict[str, int]]:
    """With the position of each argument that it takes."""
    parameters = inspect.signature(rule).parameters.values() if callable(rule) else ()
    names = [each.name for each in parameters if each.name in signature.inputs or each.default is each.empty]
    _require_known(f"the shape of `{output}` in outputs", names, signature.inputs)
    return rule, {name: signature.inputs.index(name) for name in names}


def _mapping(option: str, given: Mapping[str, Any] | None) -> dict[str, Any]:
    if not isinstance(given, Mapping | None):
        raise PluginError(f"{option}= takes names with their values, not {given!r}")
    return dict(given or {})


def _require_known(option: str, given: Sequence[str] | Mapping[str, object], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            hint = did_you_mean(str(name), known) or f"It may name {', '.join(dict.fromkeys(known)) or 'nothing here'}."
            raise PluginError(f"{option}= names `{name}`, which the op does not have. {hint}")
