// Counts bytes in each block, then adds up the blocks. Shows atomics on a shared array, which starts unset.
import { gpu, kernel, uint32, type Tensor, type uint8 } from "lanewise";

const BINS = 256;

export const sharedHistogram = kernel((data: Tensor<uint8, [number]>, counts: Tensor<uint32, [256]>) => {
  const each = gpu.meta("BYTES_PER_THREAD", 64);
  gpu.launch(Math.floor((data.length + each - 1) / each));
  const t = gpu.localId(0);
  const bins = gpu.shared(uint32, BINS);
  bins[t] = 0;
  gpu.barrier(); // every bin is clear
  for (let i = gpu.globalId(0); i < data.length; i += gpu.gridSize(0)) gpu.atomicAdd(bins, data[i], 1);
  gpu.barrier(); // every byte is counted
  gpu.atomicAdd(counts, t, bins[t]);
}, { block: BINS });
