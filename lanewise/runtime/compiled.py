"""A kernel compiled for one backend, and the checks that a call goes through."""

import sys
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any

from msgspec import Struct

from lanewise.core.checked import CheckedKernel
from lanewise.core.effects import Role
from lanewise.core.errors import CompileError, LaunchError, PluginError
from lanewise.core.launch.plan import ScalarParameter, TensorParameter
from lanewise.core.plugins import registry
from lanewise.core.plugins.contract import Executor
from lanewise.core.plugins.negotiation import negotiate, specialisation_for
from lanewise.core.serialise import dump_ir, load_ir
from lanewise.pickling import Reduction, reduction
from lanewise.recent import Once
from lanewise.runtime.cache import remember
from lanewise.runtime.checks import bind
from lanewise.runtime.devices import Devices
from lanewise.runtime.formulas import scalars_read
from lanewise.runtime.grid import given_blocks, given_grid
from lanewise.runtime.overlap import Contacts
from lanewise.runtime.prepared import Prepared
from lanewise.runtime.scalars import converter
from lanewise.runtime.shortcuts import Launchable, Parameters, Repeat
from lanewise.runtime.streams import handle_of
from lanewise.runtime.tensors import adopt, glance
from lanewise.runtime.variants import Variants, Wrapper

_MAX_SIGNATURES = 1024


def executor_of(backend_id: str) -> Executor:
    """The backend, if it can run kernels and its toolchain is installed."""
    backend = registry.backend(backend_id)
    if not isinstance(backend, Executor):
        raise PluginError(f"the backend `{backend_id}` only emits code and cannot run it; use `lanewise build`")
    backend.require_toolchain()
    return backend


class _Engine(Struct, frozen=True):
    """What takes the backend to make. `inputs` counts among the tensors."""

    devices: Devices
    variants: Variants
    parameters: Parameters
    inputs: tuple[int, ...]


class CompiledKernel(Launchable):
    """`wrap` is given what the backend loaded for each new signature, and gives what is to run in its place.

    One that is `deferred` leaves the backend alone until its first launch.
    """

    def __init__(
        self,
        kernel: CheckedKernel,
        backend_id: str,
        *,
        exact: bool = False,
        options: Mapping[str, object] = MappingProxyType({}),
        wrap: Wrapper | None = None,
        deferred: bool = False,
    ) -> None:
        super().__init__([parameter.name for parameter in kernel.ir.parameters])
        self.kernel = kernel
        self.backend_id = backend_id
        self._exact, self._options, self._wrap = exact, dict(options), wrap
        self._engine: Once[_Engine] = Once()
        self._tensor_names = tuple(tensor.name for tensor in kernel.ir.tensors)
        self._prepared: dict[Hashable, Prepared] = {}
        if not deferred:
            self._engine.get(self._start)

    def _start(self) -> _Engine:
        kernel, backend_id, backend = self.kernel, self.backend_id, registry.backend(self.backend_id)
        specialisation = specialisation_for(backend_id, backend.capabilities, self._exact, self._options)
        if diagnostics := negotiate(kernel.ir, backend_id, backend.capabilities, exact=self._exact):
            raise CompileError(diagnostics)
        devices = Devices.of(backend_id, executor_of(backend_id), backend.capabilities.device)
        variants = Variants(kernel, backend_id, backend, specialisation, self._wrap)
        places = list(enumerate(kernel.plan.parameters))
        parameters = Parameters(
            tuple(place for place, p in places if isinstance(p, TensorParameter)),
            tuple((place, converter(p.name, p.var.dtype)) for place, p in places if isinstance(p, ScalarParameter)),
            tuple(sorted({*scalars_read(kernel.plan), *variants.deciding})),
        )
        inputs = tuple(place for place, tensor in enumerate(kernel.plan.tensors) if tensor.role is Role.INPUT)
        return _Engine(devices, variants, parameters, inputs)

    @property
    def devices(self) -> Devices:
        return self._engine.get(self._start).devices

    def __reduce__(self) -> Reduction:
        return self._reduction

    @cached_property
    def _reduction(self) -> Reduction:
        settings = {"backend_id": self.backend_id, "exact": self._exact, "options": self._options}
        return reduction("compiled", dump_ir(self.kernel.ir), **settings)

    def __repr__(self) -> str:
        return f"<kernel {self.kernel.ir.name}({', '.join(self._names)}) compiled for {self.backend_id}>"

    def launch(
        self, arguments: Sequence[object], named: Mapping[str, object], grid: object, blocks: object, stream: object
    ) -> Repeat | None:
        engine = self._engine.value or self._engine.get(self._start)
        plan, parameters = self.kernel.plan, engine.parameters
        try:
            arguments = bind(self._names, arguments, named)
            if blocks is None:
                threads = None if grid is None else given_grid(plan, grid)
            else:
                threads = given_blocks(plan, blocks, grid)
            handle = None if stream is None else handle_of(stream)

            scalars = [convert(arguments[position]) for position, convert in parameters.scalars]
            given: list[Any] = [arguments[position] for position in parameters.tensors]
            tensors = given
            if misaligned := [place for place in engine.inputs if _is_misaligned(given[place])]:
                tensors = [each.copy("K") if place in misaligned else each for place, each in enumerate(given)]
            while (seen := glance(tensors)) is None:
                tensors = adopt(self._tensor_names, tensors, handle, engine.devices.locate)
            addresses, signature = seen

            key = (*signature, threads, *map(scalars.__getitem__, parameters.deciding))
            prepared = self._prepared.get(key)
            if prepared is None:
                prepared = Prepared(plan, engine.devices, engine.variants, tensors, scalars, threads)
                remember(self._prepared, key, prepared, _MAX_SIGNATURES)
            if prepared.is_empty:
                return None
            contacts: Contacts = ()
            for first, second, low, high in prepared.neighbours:
                if low < (distance := addresses[first] - addresses[second]) < high:
                    contacts += ((first, second, distance),)
            known = prepared.launchers.get(contacts)
            launcher = known or prepared.place(contacts, addresses, scalars)
        except LaunchError as error:
            raise self._refusal(error) from error.__cause__

        for position, on_write in prepared.write_hooks:
            on_write(tensors[position])
        prepared.start(launcher, addresses, scalars, handle, tensors)
        # A copy, or what comes through an exchange protocol, has to be made afresh at each launch.
        return Repeat(parameters, prepared, launcher, arguments) if known and tensors is given else None

    def _refusal(self, error: LaunchError) -> LaunchError:
        """With no device to run on, fixing the arguments would not help."""
        try:
            self.devices.any_link()
        except LaunchError as missing:
            return missing
        return LaunchError(f"{self.kernel.ir.name}: {error}")


def _is_misaligned(tensor: object) -> bool:
    """A NumPy array that is cut from a message, as Dask's are, may lie at any byte."""
    numpy = sys.modules.get("numpy")
    return bool(numpy and isinstance(tensor, numpy.ndarray) and not tensor.flags.aligned)


def restored(stored_ir: bytes, backend_id: str, exact: bool, options: Mapping[str, object]) -> CompiledKernel:
    """From a pickle, which a process that has no such backend may be only passing on."""
    return CompiledKernel(CheckedKernel(load_ir(stored_ir)), backend_id, exact=exact, options=options, deferred=True)
