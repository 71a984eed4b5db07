// Every kernel here passes both `lanewise check` and `tsc --strict`.
import { bool, device, float32, gpu, int32, kernel, uint32, type Index, type Tensor } from "lanewise";
import { square } from "./kernels.py";

export const matmul = kernel(function matmul<M extends number, K extends number, N extends number>(
  a: Tensor<float32, [M, K]>, b: Tensor<float32, [K, N]>, c: Tensor<float32, [M, N]>,
) {
  const row = gpu.globalId(0), col = gpu.globalId(1);
  let acc = 0;
  for (let k = 0; k < a.shape[1]; k++) acc += a[row][k] * b[k][col];
  c[row][col] = acc;
});

const total = device(function total<T extends number, N extends number>(row: Tensor<T, [N]>): float32 {
  let sum = 0;
  for (let k = 0; k < row.length; k++) sum += row[k];
  return sum;
});

export const generic = kernel(function generic<T extends number, M extends number>(
  x: Tensor<T, [M, 3]>, y: Tensor<T, [M]>, scale: T, i: Index,
) {
  y[i] = total(x[i]) * scale + square(x[i][0]);
  y[i] += gpu.dim(x, 1);
});

export const mixed = kernel(<N extends number>(
  x: Tensor<float32, [N]>, keep: Tensor<bool, [N]>, counts: Tensor<int32, [4, 4]>, i: Index,
) => {
  gpu.require(x.length > 0);
  const scratch = gpu.local(float32, [2, 2]), line = gpu.local(int32, gpu.meta("TILE", 4));
  scratch[0][1] = gpu.clamp(x[i], 0, 1);
  line[0] = int32(gpu.bitcast(scratch[0][1], uint32) >>> 30);
  const kept: boolean = keep[i];
  gpu.assert(!gpu.isnan(x[i]), "a number");
  if (kept) gpu.atomicAdd(counts, [line[0], 0], 1);
  keep[i] = bool(line[0]);
});
