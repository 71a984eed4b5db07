// One step of the AdamW optimiser, in place. Shows scalar parameters, and a requirement on one.
import { gpu, kernel, type Tensor, type float32, type int32 } from "lanewise";

const BETA1 = 0.9, BETA2 = 0.999;
const EPSILON = 1e-8;

export const adamw = kernel(function adamw<N extends number>(
  weights: Tensor<float32, [N]>, gradients: Tensor<float32, [N]>, m: Tensor<float32, [N]>, v: Tensor<float32, [N]>,
  step: int32, rate: number, decay: number,
) {
  gpu.require(step >= 1);
  const i = gpu.globalId(0);
  const gradient = gradients[i];
  m[i] = BETA1 * m[i] + (1 - BETA1) * gradient;
  v[i] = BETA2 * v[i] + (1 - BETA2) * gradient ** 2;
  const mHat = m[i] / (1 - BETA1 ** step);
  const vHat = v[i] / (1 - BETA2 ** step);
  weights[i] -= rate * (mHat / (Math.sqrt(vHat) + EPSILON) + decay * weights[i]);
});
