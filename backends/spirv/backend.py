"""The SPIR-V backend's side of the plugin contract. Its passes need no toolchain and no device."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from lanewise.backends.extras import PackagedToolchain, importing
from lanewise.backends.simt.backend import Scheduled, ThreadBackend, Threads, claims, likeliest, thread_passes
from lanewise.backends.spirv import assembly
from lanewise.backends.spirv.target import ENTRY, TARGET
from lanewise.core.dtypes import DType
from lanewise.core.errors import PluginError
from lanewise.core.launch.manifest import packed
from lanewise.core.passes.registry import LIFTED
from lanewise.core.passes.targets import Request, TargetPass
from lanewise.core.plugins.contract import Artifacts, Capabilities, Connection

if TYPE_CHECKING:
    from lanewise.core.launch.manifest import Manifest
    from lanewise.core.launch.views import Device


class Listing(NamedTuple):
    instructions: list[assembly.Instruction]
    manifest: Manifest


def _scheduled(request: Request) -> Scheduled:
    from lanewise.backends.spirv.scheduling import for_a_cpu

    is_for_cpu = ("schedule_for", "cpu") in request.specialisation.options
    return for_a_cpu(request) if is_for_cpu else likeliest(request, TARGET, 1)[0]


def _fused(threads: Threads) -> Threads:
    from lanewise.backends.spirv.fusing import fuse

    fuse(threads.module)
    return threads


def _expanded(threads: Threads) -> Threads:
    from lanewise.backends.spirv.expansion import expanded

    return Threads(expanded(threads.module), threads.manifest)


def _selected(threads: Threads) -> Listing:
    from lanewise.backends.spirv.writer import instructions_of

    return Listing(instructions_of(threads.module), replace(threads.manifest, function=ENTRY))


def _encoded(listing: Listing) -> Artifacts:
    binary = assembly.encoded(listing.instructions)
    return packed(SpirvBackend.id, ".spv", binary, listing.manifest, SpirvBackend.requirement)


def _assembly_text(listing: Listing) -> str:
    return assembly.text(listing.instructions)


def _binary_text(artifacts: Artifacts) -> str:
    return assembly.dump(artifacts.modules[0].content)


_SCHEDULE, _THREADS = thread_passes(TARGET)


class SpirvBackend(ThreadBackend, PackagedToolchain):
    id, target = "spirv", TARGET
    requirement, package = "vulkan>=1.3.275", "vulkan"
    capabilities = Capabilities(
        claims(TARGET, DType, ieee=False),  # Vulkan lets a device flush subnormals, and most do
        options={"schedule_for": "gpu"},
        choices={"schedule_for": ("gpu", "cpu")},
        specialises=True,
        pipeline=LIFTED,
        passes=(
            dataclasses.replace(_SCHEDULE, run=_scheduled),
            _THREADS,
            TargetPass("fuse", "joins each product with the one sum that uses it", _fused, _THREADS.show),
            TargetPass("expand", "spells out what Vulkan leaves loose or undefined", _expanded, _THREADS.show),
            TargetPass("select", "chooses SPIR-V's instructions", _selected, _assembly_text),
            TargetPass("encode", "turns those into the binary's words", _encoded, _binary_text),
        ),
        most_shared_bytes=24 * 1024,  # of the 32 KiB that desktop devices have, since collectives take up to 8
    )

    def connect(self, device: Device) -> Connection:
        with importing(self.package):
            try:
                from lanewise.backends.spirv.connection import VulkanConnection
            except OSError as error:  # the package's own message asks for the SDK, which is not needed
                raise PluginError(
                    "the Vulkan loader was not found: install it (libvulkan1 on Debian) and a Vulkan driver"
                ) from error

        return VulkanConnection()
