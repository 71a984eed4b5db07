// Running sums along each row, by Hillis and Steele's method. Shows a block that walks a row of any length.
// The inner loop is what `gpu.blockScanSum(value)` does.
import { gpu, int32, kernel, type Tensor } from "lanewise";

const BLOCK = 128;

export const scan = kernel(function scan<M extends number, N extends number>(
  x: Tensor<int32, [M, N]>, out: Tensor<int32, [M, N]>,
) {
  const row = gpu.blockId(0), t = gpu.localId(0);
  const width = x.shape[1];
  const totals = gpu.shared(int32, BLOCK);
  let carry = 0;
  for (let start = 0; start < width; start += BLOCK) {
    const col = start + t;
    const value = col < width ? x[row][col] : 0;
    let total = value;
    for (let step = 1; step < BLOCK; step *= 2) {
      totals[t] = total;
      gpu.barrier(); // every total is there
      if (t >= step) total += totals[t - step];
      gpu.barrier(); // every total has been read
    }
    if (col < width) out[row][col] = carry + total;
    carry += gpu.blockReduceSum(value);
  }
}, { block: BLOCK });
