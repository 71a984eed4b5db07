"""The OpenCL backend's side of the plugin contract."""

from lanewise.backends.cfamily.passes import printing_passes
from lanewise.backends.extras import PackagedToolchain, importing
from lanewise.backends.opencl.dialect import OPENCL, TARGET
from lanewise.backends.simt.backend import ThreadBackend, claims
from lanewise.core.dtypes import DType
from lanewise.core.launch.views import Device
from lanewise.core.passes.registry import LIFTED
from lanewise.core.plugins.contract import Capabilities, Connection


class OpenClBackend(ThreadBackend, PackagedToolchain):
    id, target = "opencl", TARGET
    requirement, package = "pyopencl>=2024.3", "pyopencl"
    capabilities = Capabilities(
        claims(TARGET, DType, ieee=True),
        specialises=True,
        pipeline=LIFTED,
        passes=printing_passes(id, OPENCL, TARGET, requirement),
    )

    def connect(self, device: Device) -> Connection:
        with importing(self.package):
            from lanewise.backends.opencl.connection import OpenClConnection

        return OpenClConnection()
