// Sorts each row in place with a bitonic network. Shows a block whose size is a `gpu.meta`, a power of two.
import { float32, gpu, kernel, type Tensor } from "lanewise";

export const bitonicSort = kernel((x: Tensor<float32, [number, number]>) => {
  gpu.require(x.shape[1] <= gpu.blockSize(0) && gpu.popcount(gpu.blockSize(0)) === 1);
  const row = gpu.blockId(0), t = gpu.localId(0);
  const width = x.shape[1];
  const keys = gpu.shared(float32, gpu.blockSize(0));
  keys[t] = t < width ? x[row][t] : Infinity;
  for (let run = 2; run <= keys.length; run *= 2) {
    for (let stride = run >> 1; stride > 0; stride >>= 1) {
      gpu.barrier();
      const other = t ^ stride;
      if (t < other) {
        const first = keys[t], second = keys[other];
        if (first > second === ((t & run) === 0)) {
          keys[t] = second;
          keys[other] = first;
        }
      }
    }
  }
  gpu.barrier();
  if (t < width) x[row][t] = keys[t];
}, { block: gpu.meta("BLOCK", 256) });
