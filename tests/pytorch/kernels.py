"""Kernels for these tests, and the ops that several of them share."""

import lanewise
from lanewise.torch import custom_op

BACKENDS = {"cpu": "simulator", "cuda": "triton"}
HEADER = "import math; from lanewise import *\n"


def kernel_of(signature, *lines, name="f", marker="@kernel"):
    body = "".join(f"    {line}\n" for line in lines)
    return lanewise.parse(f"{HEADER}{marker}\ndef {name}[T, U, M, N]({signature}):\n{body}", language="python")[name]


ADD = kernel_of("x: Tensor[T, N], y: Tensor[T, N], out: Tensor[T, N], i: Index", "out[i] = x[i] + y[i]", name="add")
SCALE = kernel_of(
    "a: float64, x: Tensor[T, M, N], w: Tensor[T, N], y: Tensor[T, M, N], i: Index, j: Index",
    "y[i, j] = T(a) * x[i, j] * x[i, j] * w[j]",
    name="scale",
)
SCALE_DX = kernel_of(
    "dy: Tensor[T, M, N], a: float64, x: Tensor[T, M, N], w: Tensor[T, N], dx: Tensor[T, M, N], i: Index, j: Index",
    "dx[i, j] = 2 * T(a) * x[i, j] * w[j] * dy[i, j]",
    name="scale_dx",
)
SCALE_DW = kernel_of(
    "grad_y: Tensor[T, M, N], a: float64, x: Tensor[T, M, N], grad_w: Tensor[T, N], j: Index",
    "total = T(0)",
    "for i in range(len(x)):",
    "    total += grad_y[i, j] * x[i, j] * x[i, j]",
    "grad_w[j] = T(a) * total",
    name="scale_dw",
)
PAIR_SUMS = kernel_of(
    "x: Tensor[float32, int], out: Tensor[float32, int], i: Index", "out[i] = x[2 * i] + x[2 * i + 1]", name="pair_sums"
)
COUNT = kernel_of("out: Tensor[float32, N], x: Tensor[float32, N]", "gpu.atomic_add(out, 0, x[0])", name="count")

add_into = custom_op(ADD, BACKENDS)
add = custom_op(ADD, BACKENDS, outputs="out")
scale = custom_op(SCALE, BACKENDS, outputs="y", backward=[SCALE_DX, SCALE_DW])
pair_sums = custom_op(PAIR_SUMS, BACKENDS, outputs={"out": lambda x: len(x) // 2})


def plain_scale(a, x, w):
    return a * x * x * w
