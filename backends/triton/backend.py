"""The Triton backend's side of the plugin contract. Lowering needs neither Triton nor a GPU."""

from importlib.util import find_spec

import msgspec

from lanewise.backends.triton import spelling
from lanewise.backends.triton.printer import print_program
from lanewise.backends.triton.tiling import choose_tiling
from lanewise.core.checked import CheckedKernel
from lanewise.core.dtypes import DType
from lanewise.core.errors import PluginError
from lanewise.core.launch.specialisation import Specialisation
from lanewise.core.launch.views import Device
from lanewise.core.lift.assume import assume_nothing
from lanewise.core.passes.registry import LIFTED
from lanewise.core.plugins import capabilities
from lanewise.core.plugins.contract import Artifact, Artifacts, Capabilities, Connection

_DEPENDENCIES = ("triton>=3.6", "cuda-bindings>=12.8")


class TritonBackend:
    capabilities = Capabilities(
        capabilities.FEATURES
        | capabilities.COOPERATION
        | {capabilities.TRACE}
        | capabilities.derive(DType, [*spelling.SPELLINGS, *spelling.CONVERSIONS], spelling.ATOMICS),
        device="cuda",
        specialises=True,
        pipeline=LIFTED,
        most_nested_loops=12,  # Triton 3.6 takes twice as long to compile for each level
    )

    def lower(self, kernel: CheckedKernel, specialisation: Specialisation) -> Artifacts:
        program = kernel.lifted(exact=specialisation.exact)
        assumptions = specialisation.assumptions or assume_nothing(program)
        tiling = choose_tiling(program, assumptions)
        source, manifest = print_program(program, assumptions, tiling, exact=specialisation.exact)
        modules = (Artifact(".py", source.encode()), Artifact(".launch.json", msgspec.json.encode(manifest)))
        return Artifacts("triton", modules, _DEPENDENCIES)

    def require_toolchain(self) -> None:
        if not (find_spec("triton") and find_spec("cuda") and find_spec("cuda.bindings")):
            raise PluginError(
                "the triton backend needs the packages triton and cuda-bindings: "
                "install Lanewise with its `triton` extra, lanewise[triton]"
            )

    def connect(self, device: Device) -> Connection:
        from lanewise.backends.nvidia.connection import NvidiaConnection
        from lanewise.backends.triton.compiler import build_for_nvidia

        return NvidiaConnection(device, build_for_nvidia)
