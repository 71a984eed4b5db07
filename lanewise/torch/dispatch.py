"""Registers a kernel with PyTorch's dispatcher.

`torch.library.custom_op` would let an op write a tensor that requires grad, and would drop a forward-mode tangent, both
in silence. So the op has an autograd kernel of its own, which also guards a graph that calls it directly.
"""

import hashlib
import re
import threading
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import torch
from torch.autograd import forward_ad

from lanewise.core.errors import LaunchError
from lanewise.runtime.tensors.torch_tensors import CAPTURED, is_differentiating
from lanewise.torch.gradients import Formula, Step
from lanewise.torch.running import Compilation, Runner
from lanewise.torch.signature import Signature
from lanewise.torch.template import TORCH_DTYPES
from lanewise.torch_tracing import untraced

_AUTOCAST_KEYS = {"cpu": "AutocastCPU", "cuda": "AutocastCUDA"}

_library = torch.library.Library("lanewise", "FRAGMENT")
_operators: dict[str, "Operator"] = {}
_lock = threading.RLock()


def operator_for(signature: Signature, compilation: Compilation, steps: Sequence[Step] = ()) -> "Operator":
    """Its name holds a digest of the definition, since PyTorch's caches, on disk too, know an op by its name alone."""
    backward = [(step, operator_for(step.signature, compilation)) for step in steps]
    facts = (
        signature.template.meaning,
        (signature.outputs, signature.shaped, signature.fill),
        (compilation.backends, compilation.exact),
        [sorted(compilation.options.get(backend, {}).items()) for backend in compilation.backends.values()],
        [operator.overload.name() for _, operator in backward],
    )
    readable = re.sub(r"[^A-Za-z0-9]+", "_", signature.name).strip("_0123456789") or "kernel"
    name = f"{readable}_{hashlib.sha256(repr(facts).encode()).hexdigest()[:12]}"
    with _lock:
        if name in _operators:
            _operators[name].runner.follow(signature)
        else:
            formula = Formula(signature, [(step, operator.call) for step, operator in backward])
            _operators[name] = Operator(name, signature, compilation, formula)
        return _operators[name]


class Operator:
    """`overload` is the op as PyTorch knows it."""

    def __init__(self, name: str, signature: Signature, compilation: Compilation, formula: Formula) -> None:
        self._signature = signature
        self._tensors = tuple(signature.tensors.values())
        self._mutated = {name: signature.tensors[name] for name in signature.mutated}
        self._autocast_devices = [device for device in compilation.backends if device in _AUTOCAST_KEYS]
        self.runner = Runner(signature, compilation)
        _library.define(name + signature.schema, tags=(torch.Tag.pt2_compliant_tag,))
        self.overload = overload = getattr(torch.ops.lanewise, name).default

        def recorded(ctx: Any, *arguments: Any) -> Any:
            returned = self._below_autograd(arguments[-1], arguments[:-1])
            formula.save(ctx, arguments, returned)
            return returned

        self._recorded = _function(signature.name, forward=recorded, backward=formula.backward)
        # PyTorch takes several times as long to apply a function in the form that `torch.func` needs.
        transformed = _function(
            signature.name,
            forward=lambda *arguments: overload(*arguments),
            setup_context=formula.save,
            backward=formula.backward,
            jvp=self._refuse_tangents,
        )

        def transform(*arguments: Any) -> Any:
            # It saves its arguments before the dispatcher sees them, and the backward kernels need them as cast.
            device = arguments[self._tensors[0]].device.type
            is_cast = device in self._autocast_devices and torch.is_autocast_enabled(device)
            return transformed(*(self._cast(arguments) if is_cast else arguments))

        def write(*arguments: Any) -> Any:
            for name, place in self._mutated.items():
                if is_differentiating(torch) and _is_captured(arguments[place]):
                    raise LaunchError(f"{signature.name}: `{name}` is written by the kernel, but {CAPTURED}")
            return overload(*arguments)

        self._transformed = torch.compiler.allow_in_graph(write if self._mutated else transform)

        _library.impl(name, self.runner.run, "CompositeExplicitAutograd")
        _library.impl(name, self._autograd, "Autograd", with_keyset=True)
        torch.library.register_fake(overload, self.runner.fake, lib=_library)
        for key in (_AUTOCAST_KEYS[device] for device in self._autocast_devices):
            keys = torch.DispatchKeySet(getattr(torch.DispatchKey, key))
            _library.impl(name, partial(self._autocast, keys), key)

    def call(self, *arguments: Any) -> Any:
        if torch._C._are_functorch_transforms_active():
            return self._transformed(*arguments)
        return self.overload(*arguments)

    @untraced
    def _autograd(self, keys: Any, *arguments: Any) -> Any:
        if forward_ad._current_level >= 0:
            for place in self._tensors:
                if forward_ad.unpack_dual(arguments[place]).tangent is not None:
                    self._refuse_tangents()
        if torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments):
            if not self._signature.mutated:
                return self._recorded(*arguments, keys)
            self._refuse_lost_gradients(arguments)
        for name, place in self._mutated.items():
            if arguments[place].is_neg():
                raise LaunchError(f"{self._signature.name}: `{name}` is lazily negated; write to its .resolve_neg()")
            # The launch raises only the real tensor's version, and autograd may have saved a traced or wrapped one.
            torch.autograd.graph.increment_version(arguments[place])
        return self._below_autograd(keys, arguments)

    def _below_autograd(self, keys: Any, arguments: Sequence[Any]) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return self.overload.redispatch(keys & torch._C._after_autograd_keyset, *arguments)

    def _refuse_tangents(self, *_: object) -> None:
        raise LaunchError(f"{self._signature.name}: an argument has a tangent, but a kernel has no forward-mode rule")

    def _refuse_lost_gradients(self, arguments: Sequence[Any]) -> None:
        """As PyTorch's own `out=` forms do. No gradient flows into integers, so writing only those loses nothing."""
        signature = self._signature
        dtypes = signature.dtypes(arguments)
        if any(signature.dtype_of(name, dtypes).is_floating_point for name in signature.template.written):
            tracked = next(name for name, place in signature.tensors.items() if arguments[place].requires_grad)
            raise LaunchError(
                f"{signature.name}: `{tracked}` requires grad, but the op writes `{signature.mutated[0]}` in place, "
                "which autograd cannot follow; call it under torch.no_grad(), or give custom_op outputs= and backward="
            )

    @untraced
    def _autocast(self, keys: Any, *arguments: Any) -> Any:
        cast = self._cast(arguments)
        with torch._C._ExcludeDispatchKeyGuard(keys):
            return self.overload(*cast)

    def _cast(self, arguments: Sequence[Any]) -> list[Any]:
        """Each input as its parameter's dtype. Those that share a dtype variable take the widest among them."""
        signature, cast = self._signature, list(arguments)
        template = signature.template
        floats = {name: cast[place] for name, place in signature.tensors.items() if cast[place].is_floating_point()}
        for name, tensor in floats.items():
            variable = template.generic.get(name)
            if variable is None or variable in template.dtypes:
                dtype = TORCH_DTYPES[template.tensors[name].dtype]
            else:
                sharing = [each for each in floats if template.generic.get(each) == variable]
                deciding = [each for each in sharing if each in signature.mutated] or sharing
                dtype = reduce(torch.promote_types, [floats[each].dtype for each in deciding])
            # Autocast leaves float64 alone, and a write must reach the caller's own tensor.
            if dtype.is_floating_point and tensor.dtype is not torch.float64 and name not in signature.mutated:
                cast[signature.tensors[name]] = tensor.to(dtype)
        return cast


def _is_captured(tensor: Any) -> bool:
    """Only PyTorch knows what a wrapped tensor is a view of, and it tells by refusing a write of no elements."""
    try:
        with torch.no_grad():
            tensor.unsqueeze(0)[:0].zero_()
    except RuntimeError:
        return True
    return False


def _function(name: str, **methods: Any) -> Any:
    """The `apply` of an autograd function, whose name shows in each result's `grad_fn`."""
    members = {key: staticmethod(method) for key, method in methods.items()}
    kind: Any = type(name, (torch.autograd.Function,), {**members, "generate_vmap_rule": True})
    return kind.apply
