"""One step of the AdamW optimiser, in place. Shows scalar parameters, and a requirement on one."""

import math
from typing import TypeVar

from lanewise import Tensor, float32, gpu, kernel

N = TypeVar("N")

BETA1, BETA2 = 0.9, 0.999
EPSILON = 1e-8


@kernel
def adamw(
    weights: Tensor[float32, N],
    gradients: Tensor[float32, N],
    m: Tensor[float32, N],
    v: Tensor[float32, N],
    step: int,
    rate: float,
    decay: float,
) -> None:
    gpu.require(step >= 1)
    i = gpu.global_id(0)
    gradient = gradients[i]
    m[i] = BETA1 * m[i] + (1 - BETA1) * gradient
    v[i] = BETA2 * v[i] + (1 - BETA2) * gradient**2
    m_hat = m[i] / (1 - BETA1**step)
    v_hat = v[i] / (1 - BETA2**step)
    weights[i] -= rate * (m_hat / (math.sqrt(v_hat) + EPSILON) + decay * weights[i])
