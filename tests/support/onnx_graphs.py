"""Lowers kernels to ONNX for any launch."""

from lanewise.core.checked import CheckedKernel
from lanewise.core.passes.targets import Request
from lanewise.core.plugins import registry
from lanewise.core.plugins.negotiation import specialisation_for


def _request(kernel_ir):
    capabilities = registry.backend("onnx").capabilities
    return Request(CheckedKernel(kernel_ir), specialisation_for("onnx", capabilities, False, {}))


def graph_text(kernel):
    """It needs no ONNX."""
    row = registry.backend("onnx").capabilities.passes[0]
    return row.show(row.run(_request(kernel.ir)))


def model_of(kernel_ir):
    return registry.backend("onnx").lower(*_request(kernel_ir)).modules[0].content
