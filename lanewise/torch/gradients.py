"""Backward kernels, wired to a forward kernel by the names of their parameters."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import torch
from msgspec import Struct

from lanewise.core.diagnostics import did_you_mean
from lanewise.core.errors import Error, PluginError
from lanewise.core.launch.plan import TensorParameter
from lanewise.torch.signature import Signature
from lanewise.torch.template import Template

_PREFIXES = ("d", "grad_")


class Step(Struct, frozen=True):
    """One backward kernel. `gradients` maps some of its parameters to the forward tensors whose gradients they are."""

    signature: Signature
    gradients: Mapping[str, str]

    def key(self, name: str) -> str:
        """What a backward pass keeps the parameter's value under, however this kernel spells a gradient."""
        return _gradient_key(self.gradients[name]) if name in self.gradients else name

    @property
    def reads(self) -> list[str]:
        return [self.key(name) for name in self.signature.inputs]

    @property
    def writes(self) -> list[str]:
        return [self.key(name) for name in self.signature.outputs]


def wired(forward: Signature, templates: Sequence[Template], fill: Mapping[str, float]) -> list[Step]:
    if templates and forward.mutated:
        raise PluginError(
            f"{forward.name} writes `{forward.mutated[0]}` in place, and PyTorch differentiates only an op that "
            f"returns all it writes; pass outputs={list(forward.template.written)}"
        )
    spellings = {prefix + name: name for prefix in _PREFIXES for name in forward.template.tensors}
    spellings = {spelling: name for spelling, name in spellings.items() if spelling not in forward.template.parameters}
    available = {*forward.template.parameters, *map(_gradient_key, forward.outputs)}
    steps = []
    for template in templates:
        gradients = {name: spellings[name] for name in template.parameters if name in spellings}
        step = Step(Signature(template, template.written, gradients, fill), gradients)
        for problem in _problems(step, forward, available, spellings):
            raise PluginError(f"{template.name}, a backward kernel of {forward.name}, {problem}")
        available.update(step.writes)
        steps.append(step)
    read = {key for step in steps for key in step.reads}
    for step in steps:
        for name in step.signature.outputs:
            if name not in step.gradients and name not in read:
                raise PluginError(
                    f"{step.signature.name}, a backward kernel of {forward.name}, writes `{name}`, which is no "
                    f"gradient, and which no later kernel reads. {_advice(name, spellings)}"
                )
    return steps


def _problems(step: Step, forward: Signature, available: Collection[str], spellings: Collection[str]) -> Iterator[str]:
    template = step.signature.template
    for name, parameter in template.parameters.items():
        if name in step.gradients and [*step.gradients.values()].count(step.gradients[name]) > 1:
            yield f"has two names for the gradient of `{step.gradients[name]}`"
        if name in template.written:
            if name in forward.template.parameters:
                yield f"writes `{name}`, which it may only read: that is a parameter of {forward.name}"
            if step.key(name) in available:
                yield f"writes `{name}`, which it may only read: that comes from autograd, or from an earlier kernel"
        elif step.key(name) not in available:
            advice = _advice(name, [*forward.template.parameters, *spellings])
            yield f"reads `{name}`, which is no parameter or output's gradient, and no earlier kernel writes. {advice}"
        original = forward.template.parameters.get(step.gradients.get(name, name))
        if original and _kind(original) != _kind(parameter):
            yield f"takes `{name}` as {_kind(parameter)}, but `{original.name}` is {_kind(original)}"
    plan = template.sample.plan
    if plan.grid is None and () in plan.candidates:
        yield f"has no default size on axis {plan.candidates.index(())}; state its grid with gpu.launch"


def _kind(parameter: object) -> str:
    return f"a tensor of rank {len(parameter.dimensions)}" if isinstance(parameter, TensorParameter) else "a scalar"


def _advice(name: str, known: Collection[str]) -> str:
    return did_you_mean(name, known) or "The gradient of `x` is called `dx` or `grad_x`."


def _gradient_key(name: str) -> str:
    return f"gradient of {name}"


class Formula:
    """An operator's part in autograd. Each step comes with the operator that runs it."""

    def __init__(self, forward: Signature, steps: Sequence[tuple[Step, Callable[..., Any]]]) -> None:
        self._forward = forward
        self._steps = steps
        self._read = {key for step, _ in steps for key in step.reads}
        self._schedules: dict[tuple[bool, ...], _Schedule] = {}

    def save(self, ctx: Any, arguments: Sequence[Any], returned: Any) -> None:
        """Keeps only what the kernels for the gradients that are needed will read."""
        forward = self._forward
        needed = tuple(ctx.needs_input_grad[: len(forward.inputs)])
        schedule = self._schedules.get(needed) or self._schedules.setdefault(needed, self._schedule(needed))
        values = dict(zip(forward.inputs, arguments, strict=False))
        values.update(zip(forward.outputs, returned if len(forward.outputs) > 1 else (returned,), strict=True))
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*[values[name] for name in schedule.tensors])
        ctx.schedule = schedule
        ctx.scalars = {name: values[name] for name in schedule.scalars}
        ctx.likenesses = {name: (values[name].shape, values[name].dtype) for name in forward.template.tensors}

    def backward(self, ctx: Any, *given: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        forward, schedule = self._forward, ctx.schedule
        gradients: list[torch.Tensor | None] = [None] * len(ctx.needs_input_grad)
        present = [gradient for gradient in given if gradient is not None]
        if not present:
            return tuple(gradients)
        if schedule.problem:
            raise Error(schedule.problem)
        values = dict(zip(schedule.tensors, ctx.saved_tensors, strict=True), **ctx.scalars)
        for name, gradient in zip(forward.outputs, given, strict=True):
            if (key := _gradient_key(name)) in self._read:
                shape, dtype = ctx.likenesses[name]
                values[key] = present[0].new_zeros(shape, dtype=dtype) if gradient is None else gradient
            elif gradient is not None:
                raise Error(
                    f"{forward.name}: a gradient reached `{name}`, but no backward kernel reads `{self._spelt(name)}`; "
                    f"use {name}.detach() if it is to count as a constant"
                )
        for run in schedule.runs:
            arguments = [values[key].contiguous() if key in run.contiguous else values[key] for key in run.reads]
            results = run.operator(*arguments, *[ctx.likenesses[name][0] for name in run.shaped_like])
            values.update(zip(run.writes, results if len(run.writes) > 1 else (results,), strict=True))
        for place, key in schedule.wanted:
            gradients[place] = values[key]
        return tuple(gradients)

    def _schedule(self, needed: Sequence[bool]) -> "_Schedule":
        forward = self._forward
        wanted = [(place, _gradient_key(name)) for name, place in forward.tensors.items() if needed[place]]
        live, runs = {key for _, key in wanted}, list[_Run]()
        for step, operator in reversed(self._steps):
            if live.intersection(step.writes):
                live.update(step.reads)
                tensors = step.signature.template.tensors.values()
                contiguous = {step.key(tensor.name) for tensor in tensors if tensor.contiguous}
                shaped_like = [step.gradients[name] for name in step.signature.shaped]
                runs.insert(0, _Run(operator, step.reads, contiguous, shaped_like, step.writes))
        saved = [name for name in forward.template.parameters if name in live]
        return _Schedule(
            runs,
            wanted,
            tensors=[name for name in saved if name in forward.template.tensors],
            scalars=[name for name in saved if name not in forward.template.tensors],
            problem=self._why_not([forward.inputs[place] for place, _ in wanted]),
        )

    def _why_not(self, wanted: Sequence[str]) -> str | None:
        name, written = self._forward.name, {key for step, _ in self._steps for key in step.writes}
        if not self._steps:
            return (
                f"{name} has no backward kernel, so it cannot be differentiated. custom_op takes one as backward=, "
                "for first derivatives only"
            )
        for each in wanted:
            if _gradient_key(each) not in written:
                problem = f"`{each}` requires grad, but no backward kernel writes `{self._spelt(each)}`"
                return f"{name}: {problem}; pass {each}.detach()"
        return None

    def _spelt(self, name: str) -> str:
        """What a backward kernel would call the gradient of a tensor. The forward kernel's own names come first."""
        return f"grad_{name}" if f"d{name}" in self._forward.template.parameters else f"d{name}"


class _Run(Struct, frozen=True):
    """A step, as a backward pass makes it. `shaped_like` names the tensors whose shapes follow its inputs."""

    operator: Callable[..., Any]
    reads: Sequence[str]
    contiguous: Collection[str]
    shaped_like: Sequence[str]
    writes: Sequence[str]


class _Schedule(Struct, frozen=True):
    """How to get the `wanted` gradients, each with its input's position, and what must be saved for that."""

    runs: Sequence[_Run]
    wanted: Sequence[tuple[int, str]]
    tensors: Sequence[str]
    scalars: Sequence[str]
    problem: str | None
