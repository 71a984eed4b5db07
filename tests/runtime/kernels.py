"""Kernels for these tests, written as a signature and the lines of a body."""

from functools import cache

import lanewise
from lanewise.core.checked import CheckedKernel
from lanewise.core.dtypes import DType
from lanewise.runtime import CompiledKernel

DTYPES = ", ".join(dtype for dtype in DType if dtype != "bool")
VECTORS = "x: Tensor[float32, int], y: Tensor[float32, int], out: Tensor[float32, int]"
MATRICES = "x: Tensor[float32, int, int], out: Tensor[float32, int, int]"

ADD = (
    "x: Tensor[float32, N], y: Tensor[float32, N], out: Tensor[float32, N]",
    "i = gpu.global_id(0)",
    "out[i] = x[i] + y[i]",
)
DOUBLE = (MATRICES, "i, j = gpu.global_id(0), gpu.global_id(1)", "out[i, j] = 2.0 * x[i, j]")


def copy_of(dtype):
    return f"x: Tensor[{dtype}, N], out: Tensor[{dtype}, N]", "i = gpu.global_id(0)", "out[i] = x[i]"


@cache
def checked(signature, *lines, block=None):
    """The body starts on line 4."""
    marker = "@kernel" if block is None else f"@kernel(block={block})"
    header = f"import math; from lanewise import Index, Tensor, gpu, kernel, {DTYPES}\n{marker}\n"
    body = "".join(f"    {line}\n" for line in lines)
    module = lanewise.parse(f"{header}def f[M, N]({signature}):\n{body}", language="python")
    return CheckedKernel(module.f.ir)


def compiled(signature, *lines, backend="simulator", block=None):
    return CompiledKernel(checked(signature, *lines, block=block), backend)
