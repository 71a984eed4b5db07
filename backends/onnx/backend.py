"""The ONNX backend's side of the plugin contract."""

from itertools import starmap

import msgspec

from lanewise.backends.extras import PackagedToolchain, importing
from lanewise.backends.onnx.grid import default_grid
from lanewise.backends.onnx.interface import Model
from lanewise.backends.onnx.lowering import lowered
from lanewise.backends.onnx.subset import claims, outside_subset
from lanewise.backends.onnx.text import model_text
from lanewise.core.checked import CheckedKernel
from lanewise.core.errors import LaunchError
from lanewise.core.launch.specialisation import Specialisation
from lanewise.core.launch.views import HOST, Device
from lanewise.core.passes.registry import LIFTED
from lanewise.core.passes.targets import Request, TargetPass, artifacts_from
from lanewise.core.plugins.contract import Artifact, Artifacts, Capabilities, Connection
from lanewise.core.serialise import dump_ir


class _OnnxPackage(PackagedToolchain):
    """It writes models, where onnxruntime runs them."""

    id, requirement, package = "onnx", "onnx>=1.24", "onnx"


def _graph(request: Request) -> Model:
    kernel, specialisation = request
    threads = int(dict(specialisation.options)["threads"])
    return lowered(kernel, tuple(default_grid(kernel.plan)), exact=specialisation.exact, threads=threads)


def _written(model: Model) -> Artifacts:
    """The IR is for launches on another grid, whose model is made only once one needs it."""
    _OnnxPackage().require_toolchain()
    with importing(_OnnxPackage.package):
        from lanewise.backends.onnx.writer import serialised

    contents = {
        ".onnx": serialised(model),
        ".json": msgspec.json.encode(model.manifest),
        ".ir.json": dump_ir(model.kernel),
    }
    return Artifacts(
        "onnx", tuple(starmap(Artifact, contents.items())), (_OnnxPackage.requirement, OnnxBackend.requirement)
    )


def _shown(artifacts: Artifacts) -> str:
    from lanewise.backends.onnx.writer import as_text

    return as_text(artifacts.modules[0].content)


class OnnxBackend(PackagedToolchain):
    id, requirement, package = "onnx", "onnxruntime>=1.32", "onnxruntime"
    capabilities = Capabilities(
        claims(),
        options={"threads": 0},
        least_options={"threads": 0},
        most_nested_loops=16,  # each may be a graph within a graph, and protobuf reads only about 30 levels
        pipeline=LIFTED,
        passes=(
            TargetPass("graph", "makes each value a tensor, and each access a slice or a gather", _graph, model_text),
            TargetPass("model", "writes that as an ONNX model", _written, _shown),
        ),
        outside_subset=outside_subset,
    )

    def lower(self, kernel: CheckedKernel, specialisation: Specialisation) -> Artifacts:
        return artifacts_from(self.capabilities.passes, Request(kernel, specialisation))

    def require_toolchain(self) -> None:
        super().require_toolchain()
        _OnnxPackage().require_toolchain()

    def connect(self, device: Device) -> Connection:
        if device != HOST:
            raise LaunchError(f"the onnx backend runs on the {HOST}, not on {device}")
        with importing(self.package):
            from lanewise.backends.onnx.connection import OnnxConnection

        return OnnxConnection()
