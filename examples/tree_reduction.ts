// The sum of each block's elements, by halving a shared array. Shows a default grid that comes from `blockId`.
import { float32, gpu, kernel, type Tensor } from "lanewise";

const BLOCK = 256;

export const treeReduction = kernel((x: Tensor<float32, [number]>, sums: Tensor<float32, [number]>) => {
  gpu.require(sums.length * BLOCK >= x.length);
  const i = gpu.globalId(0), t = gpu.localId(0);
  const partial = gpu.shared(float32, BLOCK);
  partial[t] = i < x.length ? x[i] : 0;
  for (let half = BLOCK >> 1; half > 0; half >>= 1) {
    gpu.barrier();
    if (t < half) partial[t] += partial[t + half];
  }
  // Thread 0 wrote the last sum itself, so it needs no barrier to read it.
  if (t === 0) sums[gpu.blockId(0)] = partial[0];
}, { block: BLOCK });
