"""The WGSL backend's side of the plugin contract."""

from lanewise.backends.cfamily.passes import printing_passes
from lanewise.backends.extras import PackagedToolchain, importing
from lanewise.backends.simt.backend import ThreadBackend, claims
from lanewise.backends.wgsl.dialect import TARGET, WGSL
from lanewise.core.dtypes import DType
from lanewise.core.launch.views import Device
from lanewise.core.passes.registry import LIFTED
from lanewise.core.plugins.contract import Capabilities, Connection


class WgslBackend(ThreadBackend, PackagedToolchain):
    id, target = "wgsl", TARGET
    requirement, package = "wgpu>=0.33", "wgpu"
    capabilities = Capabilities(
        claims(TARGET, {*DType} - {DType.FLOAT64}, ieee=False),
        specialises=True,
        pipeline=LIFTED,
        passes=printing_passes(id, WGSL, TARGET, requirement),
        most_shared_bytes=24 * 1024,  # of 32 KiB, since collectives take up to 8
        most_tensors=28,  # WebGPU over Metal has 31 buffers, and a launch needs three of its own
    )

    def connect(self, device: Device) -> Connection:
        with importing(self.package):
            from lanewise.backends.wgsl.connection import WebGpuConnection

        return WebGpuConnection()
