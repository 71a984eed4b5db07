// Counts bytes. Shows `gpu.launch`, and a loop that steps by the size of the grid.
import { gpu, kernel, type Tensor, type uint32, type uint8 } from "lanewise";

export const histogram = kernel((data: Tensor<uint8, [number]>, counts: Tensor<uint32, [256]>) => {
  gpu.launch(Math.ceil(data.length / gpu.meta("BYTES_PER_THREAD", 8)));
  for (let i = gpu.globalId(0); i < data.length; i += gpu.gridSize(0)) gpu.atomicAdd(counts, data[i], 1);
});
