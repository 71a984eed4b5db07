// Layer normalisation, forward and backward, as in llm.c. Shows row views, and atomics that sum over threads.
import { gpu, kernel, type Index, type Tensor, type float32 } from "lanewise";

const EPSILON = 1e-5;

export const forward = kernel(function forward<M extends number, N extends number>(
  x: Tensor<float32, [M, N]>, weight: Tensor<float32, [N]>, bias: Tensor<float32, [N]>,
  y: Tensor<float32, [M, N]>, means: Tensor<float32, [M]>, scales: Tensor<float32, [M]>, i: Index,
) {
  const row = x[i];
  let mean = 0;
  for (let j = 0; j < row.length; j++) mean += row[j];
  mean /= row.length;
  let variance = 0;
  for (let j = 0; j < row.length; j++) variance += (row[j] - mean) ** 2;
  const scale = gpu.rsqrt(variance / row.length + EPSILON);
  for (let j = 0; j < row.length; j++) y[i][j] = (row[j] - mean) * scale * weight[j] + bias[j];
  means[i] = mean;
  scales[i] = scale;
});

export const backward = kernel(function backward<M extends number, N extends number>(
  dy: Tensor<float32, [M, N]>, x: Tensor<float32, [M, N]>, weight: Tensor<float32, [N]>,
  means: Tensor<float32, [M]>, scales: Tensor<float32, [M]>,
  dx: Tensor<float32, [M, N]>, dweight: Tensor<float32, [N]>, dbias: Tensor<float32, [N]>, i: Index,
) {
  const width = x.shape[1], mean = means[i], scale = scales[i];
  let shift = 0, stretch = 0;
  for (let j = 0; j < width; j++) {
    const dnorm = weight[j] * dy[i][j];
    shift += dnorm;
    stretch += dnorm * (x[i][j] - mean) * scale;
  }
  for (let j = 0; j < width; j++) {
    const norm = (x[i][j] - mean) * scale;
    gpu.atomicAdd(dbias, j, dy[i][j]);
    gpu.atomicAdd(dweight, j, norm * dy[i][j]);
    dx[i][j] = (weight[j] * dy[i][j] - (shift + norm * stretch) / width) * scale;
  }
});
