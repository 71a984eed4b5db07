// Matrix product through tiles in shared memory. Shows a block of two axes, and threads past the edge that help.
import { float32, gpu, kernel, type Tensor } from "lanewise";

const TILE = 16;

export const tiledMatmul = kernel(function tiledMatmul<M extends number, K extends number, N extends number>(
  a: Tensor<float32, [M, K]>, b: Tensor<float32, [K, N]>, c: Tensor<float32, [M, N]>,
) {
  const col = gpu.globalId(0), row = gpu.globalId(1);
  const x = gpu.localId(0), y = gpu.localId(1);
  const [rows, cols] = c.shape;
  const depth = b.length;
  const left = gpu.shared(float32, [TILE, TILE]);
  const right = gpu.shared(float32, [TILE, TILE]);
  let acc = 0;
  for (let start = 0; start < depth; start += TILE) {
    left[y][x] = row < rows && start + x < depth ? a[row][start + x] : 0;
    right[y][x] = col < cols && start + y < depth ? b[start + y][col] : 0;
    gpu.barrier(); // the tiles are full
    for (let k = 0; k < TILE; k++) acc += left[y][k] * right[k][x];
    gpu.barrier(); // every thread has read them
  }
  if (row < rows && col < cols) c[row][col] = acc;
}, { block: [TILE, TILE] });
