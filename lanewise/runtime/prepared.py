"""A launch with everything checked that does not depend on its addresses."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from lanewise.core.effects import Role
from lanewise.core.launch.plan import Plan
from lanewise.core.launch.views import ALIGNMENT, Geometry, Grid, Layout
from lanewise.core.plugins.contract import Launcher
from lanewise.runtime import overlap
from lanewise.runtime.cache import remember
from lanewise.runtime.checks import check_residence, check_shapes, check_tensor, common_device
from lanewise.runtime.devices import Devices
from lanewise.runtime.formulas import Bindings
from lanewise.runtime.grid import launched_grid
from lanewise.runtime.overlap import Contacts
from lanewise.runtime.staging import Staging
from lanewise.runtime.streams import DEFAULT_STREAM, LIBRARY_STREAM, canonical, in_preference
from lanewise.runtime.tensors import adapters, borrow, streams_of
from lanewise.runtime.variants import Variants

_MAX_PLACEMENTS = 64


class Prepared:
    """It serves every launch with the same signature, and holds on to no tensor.

    `launchers` has an entry for each placement of the tensors that has passed the overlap rules. `library` is the
    adapter of all the tensors, if they share one.
    """

    def __init__(
        self,
        plan: Plan,
        devices: Devices,
        variants: Variants,
        tensors: Sequence[object],
        scalars: Sequence[float],
        grid: Grid | None,
    ) -> None:
        parameters = plan.tensors
        borrowed = {parameter.name: borrow(parameter.name, t) for parameter, t in zip(parameters, tensors, strict=True)}
        check_residence(borrowed, devices.backend_id)
        views = {name: tensor.view for name, tensor in borrowed.items()}
        device = common_device(views, devices.backend_id, devices.kind)
        self.link = devices.any_link() if device is None else devices.link(device)
        for parameter in parameters:
            check_tensor(parameter, borrowed[parameter.name])
        shapes = {name: view.shape for name, view in views.items()}
        bindings = Bindings(shapes, scalars)
        check_shapes(plan, bindings)
        self._plan = plan
        self._variants = variants
        self._views = list(views.values())
        self._grid = launched_grid(plan, grid, bindings)

        self.written = written = [
            position for position, parameter in enumerate(parameters) if parameter.role is not Role.INPUT
        ]
        for position in written:
            overlap.check_self_overlap(parameters[position].name, self._views[position])
        # Plain tuples unpack faster than named ones.
        self.neighbours = tuple(map(tuple, overlap.neighbours(plan, self._views)))
        self.launchers: dict[Contacts, Launcher] = {}

        self.is_empty = not all(self._grid)
        self.write_hooks = tuple((p, hook) for p in written if (hook := adapters[type(tensors[p])].on_write))
        libraries = {adapters[type(tensor)] for tensor in tensors}
        self.library = libraries.pop() if len(libraries) == 1 else None
        self.current_stream = self.library.current_stream(tensors[0]) if self.library else None

    def place(self, contacts: Contacts, addresses: Sequence[int], scalars: Sequence[float]) -> Launcher:
        views = [replace(view, address=address) for view, address in zip(self._views, addresses, strict=True)]
        aliased = overlap.check_contacts(self._plan, views, contacts, self._grid)
        if self.link.spares:
            staging = Staging(self.link.spares, self._plan, views, contacts)
            launcher = staging.around(self._variants.launcher(self.link, staging.geometry(self._grid), scalars))
        else:
            layouts = tuple(Layout(view.shape, view.strides, view.address % ALIGNMENT == 0) for view in views)
            launcher = self._variants.launcher(self.link, Geometry(layouts, self._grid, aliased), scalars)
        return remember(self.launchers, contacts, launcher, _MAX_PLACEMENTS)

    def start(
        self,
        launcher: Launcher,
        addresses: Sequence[int],
        scalars: Sequence[float],
        stream: int | None,
        tensors: Sequence[object],
    ) -> None:
        """The write hooks have been called."""
        link, current_stream = self.link, self.current_stream
        current = current_stream() if current_stream else None
        # A library's allocator already keeps memory safe for work on its default stream.
        if (current == DEFAULT_STREAM and not stream) or link.streams is None:
            launcher(addresses, scalars, DEFAULT_STREAM)
            if link.in_flight:
                link.release()
        elif stream == LIBRARY_STREAM:
            launcher(addresses, scalars, canonical(current))
        else:
            producers = in_preference(streams_of(tensors)) if current is None else (canonical(current),)
            link.enqueue(partial(launcher, addresses, scalars), stream, producers, tensors)
