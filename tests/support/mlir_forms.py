"""Lowers kernels to either form, and makes a backend that runs the GPU's form on an NVIDIA GPU."""

import dataclasses

from support.sources import assumptions_for

from lanewise.backends.mlir.backend import MlirBackend
from lanewise.backends.mlir.passes import compiled
from lanewise.backends.nvidia.connection import NvidiaConnection
from lanewise.backends.nvidia.launching import Binary
from lanewise.core.checked import CheckedKernel
from lanewise.core.launch.specialisation import Specialisation
from lanewise.core.passes.targets import Request, outputs
from lanewise.core.plugins.contract import CONTRACT_VERSION, Plugin


def for_any_launch(kernel_ir, target, *, exact=False):
    return Request(CheckedKernel(kernel_ir), Specialisation(exact, (("target", target),)))


def for_launch(kernel, shapes, grid, scalars=(), *, target="cpu", exact=False):
    checked, assumptions = assumptions_for(kernel, shapes, grid, scalars, exact=exact)
    return Request(checked, Specialisation(exact, (("target", target),), assumptions))


def output_of(name, request):
    return next(output for row, output in outputs(MlirBackend.capabilities.passes, request) if row.name == name)


def text_after(name, request):
    return next(row for row in MlirBackend.capabilities.passes if row.name == name).show(output_of(name, request))


def _binary(artifacts, capability, shared_limit):
    ptx, manifest, _ = compiled(artifacts)
    return Binary(f"{ptx}\0".encode(), manifest, manifest.shared_bytes, 0)


class _OnGpu(MlirBackend):
    capabilities = dataclasses.replace(MlirBackend.capabilities, device="cuda", options={"target": "gpu"})

    def connect(self, device):
        return NvidiaConnection(device, _binary)


ON_GPU = Plugin("backend", CONTRACT_VERSION, "mlir-gpu", _OnGpu)
