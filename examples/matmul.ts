// Matrix product. Each thread computes one element, and the compiler turns the plain loop into tiles.
import { gpu, kernel, type Tensor, type float32 } from "lanewise";

export const matmul = kernel(function matmul<M extends number, K extends number, N extends number>(
  a: Tensor<float32, [M, K]>, b: Tensor<float32, [K, N]>, c: Tensor<float32, [M, N]>,
) {
  const row = gpu.globalId(0), col = gpu.globalId(1);
  let acc = 0;
  for (let k = 0; k < a.shape[1]; k++) acc += a[row][k] * b[k][col];
  c[row][col] = acc;
});
