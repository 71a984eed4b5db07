"""Matrix product. Each thread computes one element, and the compiler turns the plain loop into tiles."""

from lanewise import Tensor, float32, gpu, kernel


@kernel
def matmul[M, K, N](a: Tensor[float32, M, K], b: Tensor[float32, K, N], c: Tensor[float32, M, N]) -> None:
    row, col = gpu.global_id(0), gpu.global_id(1)
    acc = 0.0
    for k in range(a.shape[1]):
        acc += a[row, k] * b[k, col]
    c[row, col] = acc
