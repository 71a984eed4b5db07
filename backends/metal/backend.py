"""The Metal backend's side of the plugin contract."""

import sys

from lanewise.backends.cfamily.passes import printing_passes
from lanewise.backends.extras import PackagedToolchain, importing
from lanewise.backends.metal.dialect import METAL, TARGET
from lanewise.backends.simt.backend import ThreadBackend, claims
from lanewise.core.dtypes import DType
from lanewise.core.errors import PluginError
from lanewise.core.launch.views import Device
from lanewise.core.passes.registry import LIFTED
from lanewise.core.plugins.contract import Capabilities, Connection


class MetalBackend(ThreadBackend, PackagedToolchain):
    id, target = "metal", TARGET
    requirement, package = "pyobjc-framework-Metal>=10", "Metal"
    capabilities = Capabilities(
        claims(TARGET, {*DType} - {DType.FLOAT64}, ieee=False),
        specialises=True,
        pipeline=LIFTED,
        passes=printing_passes(id, METAL, TARGET, requirement),
        most_shared_bytes=24 * 1024,  # of 32 KiB, since collectives take up to 8
    )

    def require_toolchain(self) -> None:
        if not self.has_toolchain() and sys.platform != "darwin":
            raise PluginError("the metal backend runs kernels only on a Mac, though it prints their source anywhere")
        super().require_toolchain()

    def connect(self, device: Device) -> Connection:
        with importing(self.package):
            from lanewise.backends.metal.connection import MetalConnection

        return MetalConnection()
