// PolyBench's symmetric rank-k update of a lower triangle. Each thread sums straight into its own element.
import { kernel, type Index, type Tensor, type float32 } from "lanewise";

export const syrk = kernel(function syrk<N extends number, K extends number>(
  alpha: number, a: Tensor<float32, [N, K]>, beta: number, c: Tensor<float32, [N, N]>, i: Index, j: Index,
) {
  if (j > i) return;
  c[i][j] *= beta;
  for (let k = 0; k < a.shape[1]; k++) c[i][j] += alpha * a[i][k] * a[j][k];
});
