"""The Triton backend's side of the plugin contract. Lowering needs neither Triton nor a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lanewise.backends.extras import PackagedToolchain
from lanewise.backends.nvidia import MOST_ALTERNATIVES
from lanewise.backends.triton import spelling
from lanewise.core.checked import CheckedKernel
from lanewise.core.dtypes import DType
from lanewise.core.launch.specialisation import Specialisation
from lanewise.core.launch.views import Device
from lanewise.core.passes.registry import LIFTED
from lanewise.core.passes.targets import Request, TargetPass, artifacts_from, first_module
from lanewise.core.plugins import capabilities
from lanewise.core.plugins.contract import Artifacts, Capabilities, Connection

if TYPE_CHECKING:
    from lanewise.backends.triton.tiling import Schedule


def _likeliest(request: Request, count: int) -> list[tuple[Schedule, bool]]:
    """Each schedule, with whether it is to be exact."""
    from lanewise.backends.triton.lowering import likeliest  # a launch from the disk cache needs none of it

    return [(each, request.specialisation.exact) for each in likeliest(*request, count)]


def _printed(scheduled: tuple[Schedule, bool]) -> Artifacts:
    from lanewise.backends.triton.lowering import artifacts_of

    schedule, exact = scheduled
    return artifacts_of(schedule, exact=exact)


_PASSES = (
    TargetPass(
        "schedule",
        "chooses tiles, warps and stages",
        lambda request: _likeliest(request, 1)[0],
        lambda scheduled: str(scheduled[0].tiling),
    ),
    TargetPass("print", "writes the tiles as a Triton function", _printed, first_module),
)


class TritonBackend(PackagedToolchain):
    id = requirement = package = "triton"
    capabilities = Capabilities(
        capabilities.FEATURES
        | capabilities.COOPERATION
        | {capabilities.TRACE}
        | capabilities.derive(DType, [*spelling.SPELLINGS, *spelling.CONVERSIONS], spelling.ATOMICS),
        device="cuda",
        options={"tune": False, "precision": "ieee"},
        choices={"precision": ("ieee", "tf32")},
        specialises=True,
        pipeline=LIFTED,
        passes=_PASSES,
        most_nested_loops=12,  # Triton 3.6 takes twice as long to compile for each level
    )

    def lower(self, kernel: CheckedKernel, specialisation: Specialisation) -> Artifacts:
        return artifacts_from(_PASSES, Request(kernel, specialisation))

    def alternatives(self, kernel: CheckedKernel, specialisation: Specialisation) -> Sequence[Artifacts]:
        return list(dict.fromkeys(map(_printed, _likeliest(Request(kernel, specialisation), MOST_ALTERNATIVES))))

    def connect(self, device: Device) -> Connection:
        from lanewise.backends.nvidia.connection import NvidiaConnection
        from lanewise.backends.triton.toolchain import build, identify

        return NvidiaConnection(device, build, identify)
