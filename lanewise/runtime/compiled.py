"""A kernel compiled for one backend, and the path that each call takes."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from types import MappingProxyType

from lanewise.copying import Uncopied
from lanewise.core.checked import CheckedKernel
from lanewise.core.errors import CompileError, LaunchError, PluginError
from lanewise.core.launch.plan import ScalarParameter, TensorParameter
from lanewise.core.plugins import registry
from lanewise.core.plugins.contract import Executor
from lanewise.core.plugins.negotiation import negotiate, specialisation_for
from lanewise.runtime.cache import remember
from lanewise.runtime.checks import bind
from lanewise.runtime.devices import Devices
from lanewise.runtime.formulas import scalars_read
from lanewise.runtime.grid import given_blocks, given_grid
from lanewise.runtime.overlap import Contacts
from lanewise.runtime.prepared import Prepared
from lanewise.runtime.scalars import converter
from lanewise.runtime.streams import DEFAULT_STREAM, handle_of
from lanewise.runtime.tensors import adopt, glance, streams_of
from lanewise.runtime.variants import Variants

_MAX_SIGNATURES = 1024


def executor_of(backend_id: str) -> Executor:
    """The backend, if it can run kernels and its toolchain is installed."""
    backend = registry.backend(backend_id)
    if not isinstance(backend, Executor):
        raise PluginError(f"the backend `{backend_id}` only emits code and cannot run it; use `lanewise build`")
    backend.require_toolchain()
    return backend


class CompiledKernel(Uncopied):
    """Call it with the kernel's arguments, by position or by name. It may be called from several threads at once."""

    def __init__(
        self,
        kernel: CheckedKernel,
        backend_id: str,
        *,
        exact: bool = False,
        options: Mapping[str, object] = MappingProxyType({}),
    ) -> None:
        backend = registry.backend(backend_id)
        specialisation = specialisation_for(backend_id, backend.capabilities, exact, options)
        if diagnostics := negotiate(kernel.ir, backend_id, backend.capabilities, exact=exact):
            raise CompileError(diagnostics)
        executor = executor_of(backend_id)

        self.kernel = kernel
        self.backend_id = backend_id
        self.devices = Devices.of(backend_id, executor, backend.capabilities.device)
        self._variants = Variants(kernel, backend_id, backend, specialisation)
        self._plan = kernel.plan
        self._prepared: dict[Hashable, Prepared] = {}

        parameters = list(enumerate(kernel.plan.parameters))
        self._names = tuple(parameter.name for _, parameter in parameters)
        self._tensor_names = tuple(tensor.name for tensor in kernel.plan.tensors)
        self._tensor_positions = tuple(position for position, p in parameters if isinstance(p, TensorParameter))
        self._converters = tuple(
            (position, converter(p.name, p.var.dtype)) for position, p in parameters if isinstance(p, ScalarParameter)
        )
        self._deciding = sorted({*scalars_read(kernel.plan), *self._variants.deciding})

    def __repr__(self) -> str:
        return f"<kernel {self.kernel.ir.name}({', '.join(self._names)}) compiled for {self.backend_id}>"

    def __call__(
        self, /, *arguments: object, grid: object = None, blocks: object = None, stream: object = None, **named: object
    ) -> None:
        # Every launch pays for this function, so it is one piece, and loops where a comprehension would cost a call.
        try:
            if named or len(arguments) != len(self._names):
                arguments = bind(self._names, arguments, named)
            if blocks is None:
                threads = None if grid is None else given_grid(self._plan, grid)
            else:
                threads = given_blocks(self._plan, blocks, grid)
            handle = None if stream is None else handle_of(stream)

            tensors: Sequence[object] = arguments
            scalars = []
            if self._converters:
                for position, convert in self._converters:
                    scalars.append(convert(arguments[position]))
                tensors = tuple(map(arguments.__getitem__, self._tensor_positions))
            while (seen := glance(tensors)) is None:
                tensors = adopt(self._tensor_names, tensors, handle, self.devices.locate)
            addresses, signature = seen
            signature.append(threads)
            for position in self._deciding:
                signature.append(scalars[position])

            key = tuple(signature)
            prepared = self._prepared.get(key)
            if prepared is None:
                prepared = Prepared(self._plan, self.devices, self._variants, tensors, scalars, threads)
                remember(self._prepared, key, prepared, _MAX_SIGNATURES)
            if prepared.is_empty:
                return
            contacts: Contacts = ()
            for first, second, low, high in prepared.neighbours:
                if low < (distance := addresses[first] - addresses[second]) < high:
                    contacts += ((first, second, distance),)
            launcher = prepared.launchers.get(contacts) or prepared.place(contacts, addresses, scalars)
        except LaunchError as error:
            raise self._refusal(error) from error.__cause__

        for position, on_write in prepared.write_hooks:
            on_write(tensors[position])
        link, current_stream = prepared.link, prepared.current_stream
        # A library's allocator already keeps memory safe for work on its default stream.
        if link.streams is None or (not handle and current_stream and current_stream() == DEFAULT_STREAM):
            launcher(addresses, scalars, DEFAULT_STREAM)
            if link.in_flight:
                link.release()
        else:
            link.enqueue(partial(launcher, addresses, scalars), handle, streams_of(tensors), tensors)

    def _refusal(self, error: LaunchError) -> LaunchError:
        """With no device to run on, fixing the arguments would not help."""
        try:
            self.devices.any_link()
        except LaunchError as missing:
            return missing
        return LaunchError(f"{self.kernel.ir.name}: {error}")
