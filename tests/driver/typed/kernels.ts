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
  let result = 0;
  for (let k = 0; k < row.length; k++) result += row[k];
  return result;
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

const TILE = gpu.meta("TILE", 8);

export const cooperative = kernel(function cooperative<T extends number, M extends number, N extends number>(
  x: Tensor<T, [M, N]>, counts: Tensor<int32, [M]>, flags: Tensor<bool, [M]>,
) {
  const t = gpu.localId(0), row = gpu.blockId(0);
  const tile = gpu.shared(float32, [gpu.blockSize(1), TILE]), cells = gpu.shared(int32, 4);
  tile[gpu.localId(1)][t] = gpu.shuffleDown(x[row][t], 1) + gpu.blockReduceSum(x[row]);
  gpu.barrier();
  x[row][t] = total(tile[0]) * gpu.blockReduceProd(tile) + gpu.blockReduceMax(x[row][t]) + gpu.warpReduceMin(x);
  x[row][gpu.blockReduceSum(counts)] = gpu.warpReduceSum(tile[0][t]) + gpu.blockScanSum(0.5);
  const place = gpu.blockScanSum(flags[t]) + gpu.popcount(int32(gpu.ballot(t > 3))) + gpu.blockCount(0);
  counts[place + gpu.shuffle(t, 0)] = gpu.atomicAdd(cells, gpu.laneId() & 3, gpu.blockReduceMin(counts));
  const seen: boolean = gpu.shuffleXor(flags[t], 1) && gpu.shuffleUp(t > 0, 1) && gpu.warpReduceMax(flags[t]);
  flags[row] = gpu.warpAny(seen) || gpu.warpAll(counts[t]);
}, { block: [TILE, 4] });
