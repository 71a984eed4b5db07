"""What the backends share that run thread code on an NVIDIA GPU."""

from collections.abc import Container, Sequence

from lanewise.backends.nvidia import MOST_ALTERNATIVES
from lanewise.backends.simt.backend import ThreadBackend, claims
from lanewise.backends.simt.target import Signature, Target
from lanewise.core.checked import CheckedKernel
from lanewise.core.dtypes import DType
from lanewise.core.errors import PluginError
from lanewise.core.launch.manifest import Manifest
from lanewise.core.launch.specialisation import Specialisation
from lanewise.core.passes.registry import LIFTED
from lanewise.core.passes.targets import TargetPass
from lanewise.core.plugins.contract import Artifacts, Capabilities


def nvidia_target(operations: Container[Signature], atomics: Container[tuple[str, DType]]) -> Target:
    most_blocks = (1 << 31) - 1, 65535, 65535
    return Target(
        operations, atomics, warps=True, most_blocks=most_blocks, most_threads=1024, most_shared_bytes=48 * 1024
    )


def nvidia_capabilities(target: Target, passes: tuple[TargetPass, ...]) -> Capabilities:
    claimed = claims(target, DType, ieee=True)
    return Capabilities(claimed, "cuda", {"tune": False}, specialises=True, pipeline=LIFTED, passes=passes)


class TunedBackend(ThreadBackend):
    def alternatives(self, kernel: CheckedKernel, specialisation: Specialisation) -> Sequence[Artifacts]:
        return self.likeliest(kernel, specialisation, MOST_ALTERNATIVES)


def require_fit(manifest: Manifest, capability: int, shared_limit: int, *, least_capability: int) -> None:
    if capability < least_capability:
        raise PluginError(
            f"this GPU has compute capability {capability / 10}, and the backend needs {least_capability / 10} or more"
        )
    if manifest.shared_bytes > shared_limit:
        raise PluginError(
            f"{manifest.function} needs {manifest.shared_bytes} bytes of shared memory; the GPU has {shared_limit}"
        )
