// The median of each pixel's neighbourhood. Shows an insertion sort in a private array, and a short-circuit guard.
import { gpu, kernel, uint8, type Index, type Tensor } from "lanewise";

export const medianFilter = kernel(function medianFilter<M extends number, N extends number>(
  image: Tensor<uint8, [M, N]>, out: Tensor<uint8, [M, N]>, row: Index, col: Index,
) {
  const radius = gpu.meta("RADIUS", 1);
  const [height, width] = image.shape;
  const window = gpu.local(uint8, (2 * radius + 1) ** 2);
  let count = 0;
  for (let y = row - radius; y <= row + radius; y++) {
    for (let x = col - radius; x <= col + radius; x++) {
      const pixel = image[gpu.clamp(y, 0, height - 1)][gpu.clamp(x, 0, width - 1)];
      let slot = count;
      for (; slot > 0 && window[slot - 1] > pixel; slot--) window[slot] = window[slot - 1];
      window[slot] = pixel;
      count++;
    }
  }
  out[row][col] = window[window.length >> 1];
});
