"""Launches on a device that cannot see the host's memory: host tensors are copied in, and outputs copied back."""

from collections.abc import Sequence
from typing import cast

from lanewise.core.effects import Role
from lanewise.core.errors import LaunchError
from lanewise.core.launch.plan import Plan
from lanewise.core.launch.views import Geometry, Grid, Layout, TensorView
from lanewise.core.plugins.contract import HANDLE_STEP, ExclusiveConnection, Launcher, QueueBuffer
from lanewise.runtime.overlap import Contacts, is_same_view
from lanewise.runtime.packing import Packing
from lanewise.runtime.spares import Spares


class Staging:
    """For the launches that have one signature and the same `contacts`, which have passed the overlap rules."""

    def __init__(self, spares: Spares, plan: Plan, views: Sequence[TensorView], contacts: Contacts) -> None:
        self._spares = spares
        self._queue = queue = spares.queue
        self._views = views
        self._packings = packings = [Packing.of(view) for view in views]
        names = [tensor.name for tensor in plan.tensors]
        for name, packing in zip(names, packings, strict=True):
            if reason := queue.why_too_large(packing.elements, packing.itemsize):
                raise LaunchError(f"`{name}` {reason}")
        self._written = {position for position, tensor in enumerate(plan.tensors) if tensor.role is not Role.INPUT}
        twins = [(written, other) for written, other, _ in contacts if is_same_view(views[written], views[other])]
        # A thread reads its element before it writes it, so a parameter that is only read cannot tell a copy.
        self._copied = {other for _, other in twins} if isinstance(queue, ExclusiveConnection) else set()
        for written, other in twins:
            if other in self._copied & self._written:
                raise LaunchError(
                    f"`{names[written]}` and `{names[other]}` are the same view and the kernel writes both, "
                    "which this backend's device does not allow; pass a copy of one of them"
                )
        self._is_aliased = bool(twins) and not self._copied

        self._empty = {position: queue.upload(b"") for position, each in enumerate(packings) if not each.elements}
        on_host = {position for position, view in enumerate(views) if view.address < HANDLE_STEP}
        # Written ones come first, so that one of them owns any buffer that is shared with an input.
        self._hosted = sorted(on_host - self._empty.keys(), key=lambda position: position not in self._written)
        self._duplicated = self._copied - on_host
        self._waits = bool(on_host & self._written)
        # With no resident tensor, no other thread's launch has any bearing on this one.
        is_alone = len(on_host) == len(views)
        self._download = getattr(queue, "download_own", queue.download) if is_alone else queue.download

    def geometry(self, grid: Grid) -> Geometry:
        pairs = zip(self._views, self._packings, strict=True)
        return Geometry(tuple(Layout(view.shape, each.strides, True) for view, each in pairs), grid, self._is_aliased)

    def around(self, start: Launcher) -> Launcher:
        """`start` takes the addresses of buffers. The launch waits only if it writes a host tensor."""
        if not (self._empty or self._hosted or self._duplicated):
            return start

        def launch(addresses: Sequence[int], scalars: Sequence[float], stream: int) -> None:
            with self._queue.lock:
                buffers, outputs = self._buffers_for(addresses)
                handles = [buffers[place].address if place in buffers else own for place, own in enumerate(addresses)]
                start(handles, scalars, stream)
                if not self._waits:
                    return
                try:
                    self._download([(buffers[position], packed) for position, packed in outputs.items()])
                finally:
                    for position, packed in outputs.items():
                        self._packings[position].unpack(packed, addresses[position])

        return launch

    def _buffers_for(self, addresses: Sequence[int]) -> tuple[dict[int, QueueBuffer], dict[int, memoryview]]:
        """By position: the buffers that stand in for tensors, and where those that are written come back to."""
        queue, buffers, outputs = self._queue, dict(self._empty), {}
        for position in self._duplicated:
            buffers[position] = cast(ExclusiveConnection, queue).duplicate(addresses[position])
        uploaded: dict[tuple[int, Packing, bool], QueueBuffer] = {}
        for position in self._hosted:
            address, packing = addresses[position], self._packings[position]
            if (key := (address, packing, position in self._copied)) not in uploaded:
                packed = packing.pack(address)
                uploaded[key] = self._spares.filled(position, packed) if self._waits else queue.upload(packed)
                if position in self._written:
                    outputs[position] = packed
            buffers[position] = uploaded[key]
        return buffers, outputs
