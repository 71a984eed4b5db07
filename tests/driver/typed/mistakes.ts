// `tsc --strict` refuses each marked line, and fails if it does not.
import { gpu, kernel, type Tensor, type bool, type float32 } from "lanewise";

export const wrong = kernel(function wrong(a: Tensor<float32, [4, 4]>, flags: Tensor<bool, [4]>) {
  // @ts-expect-error: a row is not a number
  a[0][0] = a[1];
  // @ts-expect-error: too few indices
  a.at(0);
  // @ts-expect-error: there is no third dimension
  a.shape[2];
  // @ts-expect-error: booleans have no atomics
  gpu.atomicAdd(flags, 0, 1);
  // @ts-expect-error: the name is in camel case
  gpu.global_id(0);
});
