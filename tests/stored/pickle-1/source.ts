import { device, gpu, kernel, type Tensor, type float32, type float64 } from "lanewise";

const OFFSET = 3;
const shifted = device(function (v: float32): float32 {
  return v + OFFSET;
});

export const shift = kernel(function <N extends number>(x: Tensor<float32, [N]>, out: Tensor<float32, [N]>) {
  const i = gpu.globalId(0);
  out[i] = shifted(x[i]);
});

export const twice = kernel(function <T extends float32 | float64>(x: Tensor<T, [number]>) {
  x[gpu.globalId(0)] *= 2;
});
