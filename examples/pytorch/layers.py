"""Three layers as PyTorch operators, each with a forward kernel and backward ones."""

import math
from typing import TypeVar

from lanewise import Index, Tensor, float32, gpu, int64, kernel
from lanewise.torch import custom_op

M = TypeVar("M")
K = TypeVar("K")
N = TypeVar("N")

BACKENDS = {"cpu": "simulator", "cuda": "triton"}
EPSILON = 1e-5


@kernel
def linear_forward(
    x: Tensor[float32, M, K],
    weight: Tensor[float32, N, K],
    bias: Tensor[float32, N],
    y: Tensor[float32, M, N],
    row: Index,
    unit: Index,
) -> None:
    total = bias[unit]
    for k in range(x.shape[1]):
        total += x[row, k] * weight[unit, k]
    y[row, unit] = total


@kernel
def linear_dx(
    dy: Tensor[float32, M, N], weight: Tensor[float32, N, K], dx: Tensor[float32, M, K], row: Index, k: Index
) -> None:
    total = 0.0
    for unit in range(dy.shape[1]):
        total += dy[row, unit] * weight[unit, k]
    dx[row, k] = total


@kernel
def linear_dweight(
    dy: Tensor[float32, M, N], x: Tensor[float32, M, K], dweight: Tensor[float32, N, K], unit: Index, k: Index
) -> None:
    total = 0.0
    for row in range(len(dy)):
        total += dy[row, unit] * x[row, k]
    dweight[unit, k] = total


@kernel
def linear_dbias(dy: Tensor[float32, M, N], dbias: Tensor[float32, N], row: Index, unit: Index) -> None:
    gpu.atomic_add(dbias, unit, dy[row, unit])


# Each gradient has a grid of its own, and so a kernel. One whose gradient is not needed does not run.
linear = custom_op(linear_forward, BACKENDS, outputs="y", backward=[linear_dx, linear_dweight, linear_dbias])


@kernel
def norm_silu_forward(
    x: Tensor[float32, M, N], gain: Tensor[float32, N], y: Tensor[float32, M, N], scales: Tensor[float32, M], i: Index
) -> None:
    """RMS normalisation, and then SiLU."""
    width = x.shape[1]
    squares = 0.0
    for j in range(width):
        squares += x[i, j] ** 2
    scale = gpu.rsqrt(squares / width + EPSILON)
    for j in range(width):
        z = x[i, j] * scale * gain[j]
        y[i, j] = z / (1 + math.exp(-z))
    scales[i] = scale


@kernel
def silu_backward(
    dy: Tensor[float32, M, N],
    x: Tensor[float32, M, N],
    gain: Tensor[float32, N],
    scales: Tensor[float32, M],
    dnormal: Tensor[float32, M, N],
    dgain: Tensor[float32, N],
    i: Index,
    j: Index,
) -> None:
    """`dnormal` is no gradient of an argument, but a value for the next kernel."""
    normal = x[i, j] * scales[i]
    z = normal * gain[j]
    gate = 1 / (1 + math.exp(-z))
    dz = dy[i, j] * gate * (1 + z * (1 - gate))
    dnormal[i, j] = dz * gain[j]
    gpu.atomic_add(dgain, j, dz * normal)


@kernel
def norm_backward(
    dnormal: Tensor[float32, M, N],
    x: Tensor[float32, M, N],
    scales: Tensor[float32, M],
    dx: Tensor[float32, M, N],
    i: Index,
) -> None:
    width, scale = x.shape[1], scales[i]
    along = 0.0
    for j in range(width):
        along += dnormal[i, j] * x[i, j] * scale
    for j in range(width):
        dx[i, j] = (dnormal[i, j] - x[i, j] * scale * along / width) * scale


norm_silu = custom_op(norm_silu_forward, BACKENDS, outputs=["y", "scales"], backward=[silu_backward, norm_backward])


@kernel
def cross_entropy_forward(
    logits: Tensor[float32, M, N],
    targets: Tensor[int64, M],
    losses: Tensor[float32, M],
    log_sums: Tensor[float32, M],
    i: Index,
) -> None:
    row = logits[i]
    peak = -math.inf
    for j in range(len(row)):
        peak = max(peak, row[j])
    total = 0.0
    for j in range(len(row)):
        total += math.exp(row[j] - peak)
    log_sum = math.log(total) + peak
    losses[i], log_sums[i] = log_sum - row[targets[i]], log_sum


@kernel
def cross_entropy_backward(
    dlosses: Tensor[float32, M],
    logits: Tensor[float32, M, N],
    targets: Tensor[int64, M],
    log_sums: Tensor[float32, M],
    dlogits: Tensor[float32, M, N],
    i: Index,
    j: Index,
) -> None:
    dlogits[i, j] = dlosses[i] * (math.exp(logits[i, j] - log_sums[i]) - (1.0 if targets[i] == j else 0.0))


cross_entropy = custom_op(
    cross_entropy_forward, BACKENDS, outputs=["losses", "log_sums"], backward=cross_entropy_backward
)
