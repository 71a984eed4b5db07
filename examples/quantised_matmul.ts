// A product of int8 matrices, summed in int32 and scaled back to int8. Shows narrow integers and rounding.
import { gpu, int8, kernel, type Index, type Tensor, type float32 } from "lanewise";

export const quantisedMatmul = kernel(function quantisedMatmul<M extends number, K extends number, N extends number>(
  a: Tensor<int8, [M, K]>, b: Tensor<int8, [K, N]>, scales: Tensor<float32, [N]>, c: Tensor<int8, [M, N]>,
  i: Index, j: Index,
) {
  let acc = 0;
  for (let k = 0; k < a.shape[1]; k++) acc += a[i][k] * b[k][j];
  // `gpu.round` takes halves to even, where `Math.round` takes them up. The cast saturates.
  c[i][j] = int8(gpu.round(acc * scales[j]));
});
