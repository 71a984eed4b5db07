"""What an operator does on real tensors, and on the fake ones that PyTorch traces with."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import torch
from msgspec import Struct

from lanewise.core.errors import LaunchError, PluginError
from lanewise.core.plugins import registry
from lanewise.runtime.cache import remember
from lanewise.runtime.streams import LIBRARY_STREAM
from lanewise.torch.coverage import overwritten
from lanewise.torch.signature import Signature
from lanewise.torch_tracing import untraced

_MAX_SIGNATURES = 1024


class Compilation(Struct, frozen=True):
    """`backends` has a backend's id for each type of device. The rest is for `compile`."""

    backends: Mapping[str, str]
    exact: bool
    options: Mapping[str, Mapping[str, Any]]


def backends_by_device(backend: object) -> dict[str, str]:
    if isinstance(backend, str):
        return {registry.backend(backend).capabilities.device: backend}
    if not (isinstance(backend, Mapping) and backend):
        example = '{"cpu": "simulator", "cuda": "triton"}'
        raise PluginError(
            f"custom_op takes a backend, or one for each type of device, as in {example}, not {backend!r}"
        )
    backends = {str(device): backend_id for device, backend_id in backend.items()}
    for device, backend_id in backends.items():
        if (kind := registry.backend(backend_id).capabilities.device) != device:
            raise PluginError(f"the backend `{backend_id}` takes tensors on {kind}, not on {device}")
    return dict(sorted(backends.items()))


class _Call(Struct, frozen=True):
    """What serves all the calls with the same shapes, dtypes and devices."""

    launch: Callable[..., None]
    allocators: Sequence[Callable[[], torch.Tensor]]


class Runner:
    """A backend's kernel is compiled at its first call, so a machine needs only the toolchains that it uses."""

    def __init__(self, signature: Signature, compilation: Compilation) -> None:
        self._compilation = compilation
        self._tensors = tuple(signature.tensors.values())
        self._inputs = len(signature.inputs)
        given = (*signature.inputs, *signature.outputs)
        order = [given.index(name) for name in signature.template.parameters]
        self._in_order: Callable[[Sequence[Any]], Sequence[Any]] = itemgetter(*order) if order[1:] else tuple
        self._restart(signature)

    def follow(self, signature: Signature) -> None:
        """Takes a kernel that means the same. If its source has moved, a fault should name the new place."""
        if signature.template.sample.ir != self._signature.template.sample.ir:
            self._restart(signature)

    def _restart(self, signature: Signature) -> None:
        self._signature = signature
        self._compiled: dict[Hashable, Callable[..., None]] = {}
        self._calls: dict[Hashable, _Call] = {}

    @untraced
    def run(self, *arguments: Any) -> Any:
        key: list[Hashable] = []
        for place in self._tensors:
            tensor = arguments[place]
            key += tensor.shape, tensor.dtype, tensor.device
        grid = blocks = None
        # PyTorch leaves out the last arguments if they are their defaults.
        if rest := arguments[self._inputs :]:
            key += [None if sizes is None else tuple(sizes) for sizes in rest]
            grid, blocks, *_ = *key[len(key) - len(rest) + len(self._signature.shaped) :], None, None
        call = self._calls.get(tuple(key))
        if call is None:
            call = self._prepared(arguments, has_default_grid=grid is None and blocks is None)
            remember(self._calls, tuple(key), call, _MAX_SIGNATURES)
        outputs = [allocate() for allocate in call.allocators]
        given = (*arguments[: self._inputs], *outputs)
        try:
            call.launch(*self._in_order(given), grid=grid, blocks=blocks, stream=LIBRARY_STREAM)
            return _returned(outputs)
        except LaunchError:
            if not (separated := self._separated(given)):
                raise
        call.launch(*self._in_order(separated), grid=grid, blocks=blocks, stream=LIBRARY_STREAM)
        return _returned(outputs)

    def fake(self, *arguments: Any) -> Any:
        signature = self._signature
        device, dtypes = signature.device(arguments), signature.dtypes(arguments)
        if device.type != "meta":
            self._backend_for(device)
        outputs = zip(signature.outputs, signature.shapes(arguments), strict=True)
        return _returned(
            [torch.empty(shape, dtype=signature.dtype_of(name, dtypes), device=device) for name, shape in outputs]
        )

    def _separated(self, given: Sequence[Any]) -> list[Any] | None:
        """With a copy of each tensor that is only read, but shares a written one's storage. None if there is none.

        A traced op reads its inputs as they were before the call, so Inductor drops the `clone` in `op(x.clone(), x)`.
        """
        signature = self._signature
        dense = {name: place for name, place in signature.tensors.items() if given[place].layout is torch.strided}
        storages = {name: given[place].untyped_storage().data_ptr() for name, place in dense.items()}
        written = {storages.pop(name, None) for name in signature.mutated}
        shared = {dense[name] for name, storage in storages.items() if storage in written}
        return [each.clone() if place in shared else each for place, each in enumerate(given)] if shared else None

    def _prepared(self, arguments: Sequence[Any], *, has_default_grid: bool) -> _Call:
        signature, compilation = self._signature, self._compilation
        device, dtypes, shapes = signature.device(arguments), signature.dtypes(arguments), signature.shapes(arguments)
        backend, kernel = self._backend_for(device), signature.template.variant(dtypes)
        if (key := (backend, kernel)) not in self._compiled:
            options = compilation.options.get(backend, {})
            self._compiled[key] = signature.template.compile(kernel, backend, compilation.exact, options)
        unfilled = overwritten(kernel) if has_default_grid else set()
        allocators = []
        for name, shape in zip(signature.outputs, shapes, strict=True):
            dtype = signature.dtype_of(name, dtypes)
            make = torch.empty if name in unfilled else partial(torch.full, fill_value=signature.start_of(name, dtype))
            allocators.append(partial(make, size=shape, dtype=dtype, device=device))
        return _Call(self._compiled[key], allocators)

    def _backend_for(self, device: torch.device) -> str:
        backends = self._compilation.backends
        if device.type not in backends:
            raise LaunchError(
                f"{self._signature.name}: its tensors are on {device.type}, but the op has a backend only for "
                f"{' and '.join(backends)}; give custom_op one for each type of device"
            )
        return backends[device.type]


def _returned(outputs: Sequence[torch.Tensor]) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs) or None
