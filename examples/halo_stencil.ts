// A box blur that repeats the edges. Shows a block loading a tile larger than itself: its pixels and their halo.
import { float32, gpu, kernel, type Tensor } from "lanewise";

const WIDE = 32, HIGH = 8;
const RADIUS = 2;
const SIDE = 2 * RADIUS + 1;

export const haloStencil = kernel(function haloStencil<M extends number, N extends number>(
  image: Tensor<float32, [M, N]>, out: Tensor<float32, [M, N]>,
) {
  const col = gpu.globalId(0), row = gpu.globalId(1);
  const x = gpu.localId(0), y = gpu.localId(1);
  const [rows, cols] = image.shape;
  const top = row - y - RADIUS, left = col - x - RADIUS;
  const tile = gpu.shared(float32, [HIGH + 2 * RADIUS, WIDE + 2 * RADIUS]);
  for (let i = y; i < tile.shape[0]; i += HIGH) {
    for (let j = x; j < tile.shape[1]; j += WIDE) {
      tile[i][j] = image[gpu.clamp(top + i, 0, rows - 1)][gpu.clamp(left + j, 0, cols - 1)];
    }
  }
  gpu.barrier();
  if (row < rows && col < cols) {
    let total = 0;
    for (let down = 0; down < SIDE; down++) {
      for (let across = 0; across < SIDE; across++) total += tile[y + down][x + across];
    }
    out[row][col] = total / (SIDE * SIDE);
  }
}, { block: [WIDE, HIGH] });
