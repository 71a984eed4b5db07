// Softmax of each row. One thread takes a row, in three plain loops.
import { gpu, kernel, type Tensor, type float32 } from "lanewise";

export const softmax = kernel(function softmax<M extends number, N extends number>(
  x: Tensor<float32, [M, N]>, y: Tensor<float32, [M, N]>,
) {
  const row = gpu.globalId(0);
  let peak = -Infinity;
  for (let col = 0; col < x.shape[1]; col++) peak = Math.max(peak, x[row][col]);
  let total = 0;
  for (let col = 0; col < x.shape[1]; col++) total += Math.exp(x[row][col] - peak);
  for (let col = 0; col < x.shape[1]; col++) y[row][col] = Math.exp(x[row][col] - peak) / total;
});
