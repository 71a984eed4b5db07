// Dropout. Its random numbers come from a device function in another file.
import { gpu, kernel, type Index, type Tensor, type float16, type uint64 } from "lanewise";
import * as random from "./splitmix.js";

export const dropout = kernel(function dropout<N extends number>(
  x: Tensor<float16, [N]>, y: Tensor<float16, [N]>, rate: number, seed: uint64, i: Index,
) {
  gpu.require(rate >= 0 && rate < 1);
  y[i] = random.uniform(seed, i) < rate ? 0 : x[i] / (1 - rate);
});
