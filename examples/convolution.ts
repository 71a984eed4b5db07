// A strided 2-D convolution with zero padding. Shows `continue`, destructuring and formulas over shapes.
import { gpu, kernel, type Index, type Tensor, type float32 } from "lanewise";

export const convolution = kernel(function convolution<In extends number, Out extends number, Size extends number>(
  image: Tensor<float32, [In, number, number]>, filters: Tensor<float32, [Out, In, Size, Size]>,
  out: Tensor<float32, [Out, number, number]>, f: Index, row: Index, col: Index,
) {
  const stride = gpu.meta("STRIDE", 1);
  const [channels, height, width] = image.shape;
  const size = filters.shape[2], half = Math.floor(size / 2);
  gpu.require(out.shape[1] === Math.ceil(height / stride) && out.shape[2] === Math.ceil(width / stride));
  let acc = 0;
  for (let i = 0; i < size; i++) {
    const y = row * stride + i - half;
    if (y < 0 || y >= height) continue;
    for (let j = 0; j < size; j++) {
      const x = col * stride + j - half;
      if (x < 0 || x >= width) continue;
      for (let c = 0; c < channels; c++) acc += image[c][y][x] * filters[f][c][i][j];
    }
  }
  out[f][row][col] = acc;
});
