"""The MLIR backend's side of the plugin contract."""

from lanewise.backends.extras import PackagedToolchain, importing
from lanewise.backends.mlir import tools
from lanewise.backends.mlir.operations import CPU
from lanewise.backends.mlir.passes import LOWERING, REQUIREMENT, TOOLCHAIN
from lanewise.backends.simt.backend import claims
from lanewise.core.checked import CheckedKernel
from lanewise.core.dtypes import DType
from lanewise.core.launch.specialisation import Specialisation
from lanewise.core.launch.views import Device
from lanewise.core.passes.registry import LIFTED
from lanewise.core.passes.targets import Request, artifacts_from
from lanewise.core.plugins.contract import Artifacts, Capabilities, Connection


class MlirBackend(PackagedToolchain):
    id, requirement, package = "mlir", REQUIREMENT, "llvmlite"
    capabilities = Capabilities(
        claims(CPU, DType, ieee=True),
        options={"target": "cpu"},
        choices={"target": ("cpu", "gpu")},
        specialises=True,
        pipeline=LIFTED,
        passes=(*LOWERING, *TOOLCHAIN),
    )

    def lower(self, kernel: CheckedKernel, specialisation: Specialisation) -> Artifacts:
        return artifacts_from(LOWERING, Request(kernel, specialisation))

    def require_toolchain(self) -> None:
        super().require_toolchain()
        tools.locations()

    def connect(self, device: Device) -> Connection:
        with importing(self.package):
            from lanewise.backends.mlir.connection import MlirConnection

        return MlirConnection()
