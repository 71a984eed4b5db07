// This kernel also passes `tsc --strict --noUncheckedIndexedAccess`.
import { gpu, kernel, type Tensor } from "lanewise";

export const matmul = kernel(function matmul<T extends number, M extends number, K extends number, N extends number>(
  a: Tensor<T, [M, K]>, b: Tensor<T, [K, N]>, c: Tensor<T, [M, N]>,
) {
  const row = gpu.globalId(0), col = gpu.globalId(1);
  let acc = 0;
  for (let k = 0; k < a.shape[1]; k++) acc += a.at(row, k) * b[k]![col]!;
  c.set(row, col, acc);
});
