"""Lowers and loads a kernel as few times as its launches allow."""

import threading
from collections.abc import Sequence
from functools import lru_cache, partial

from msgspec.structs import replace

from lanewise.core.checked import CheckedKernel
from lanewise.core.launch.specialisation import Specialisation
from lanewise.core.launch.views import Geometry
from lanewise.core.lift.assume import assume, deciding_scalars
from lanewise.core.plugins.contract import Artifacts, Backend, Executable, Launcher
from lanewise.core.plugins.negotiation import lowered
from lanewise.runtime.devices import Link

_MAX_VARIANTS = 256


class Variants:
    """`deciding` holds the positions of the scalars whose values can change which variant runs."""

    def __init__(self, kernel: CheckedKernel, backend_id: str, backend: Backend, general: Specialisation) -> None:
        self._general = general
        self._lock = threading.Lock()
        self._lowered = lru_cache(_MAX_VARIANTS)(partial(lowered, backend_id, backend, kernel))
        self._loaded = lru_cache(_MAX_VARIANTS)(_load)
        self._program = kernel.lifted(exact=general.exact) if backend.capabilities.specialises else None
        self.deciding = deciding_scalars(self._program) if self._program else ()
        if self._program is None:
            self._lowered(general)

    def launcher(self, link: Link, geometry: Geometry, scalars: Sequence[float]) -> Launcher:
        specialisation = self._general
        if self._program is not None:
            specialisation = replace(specialisation, assumptions=assume(self._program, geometry, scalars))
        # Threads that need the same variant wait for one compilation.
        with self._lock:
            return self._loaded(link, self._lowered(specialisation))(geometry)


def _load(link: Link, artifacts: Artifacts) -> Executable:
    return link.connection.load(artifacts)
