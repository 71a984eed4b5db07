// Escape times of the Mandelbrot set. Shows a `while` loop that each thread leaves in its own time.
import { gpu, kernel, type Index, type Tensor, type uint16 } from "lanewise";

const LEFT = -2.0, TOP = -1.25, WIDTH = 3.0, HEIGHT = 2.5;

export const mandelbrot = kernel((image: Tensor<uint16, [number, number]>, limit: uint16, row: Index, col: Index) => {
  const cx = LEFT + (WIDTH * col) / gpu.gridSize(1);
  const cy = TOP + (HEIGHT * row) / gpu.gridSize(0);
  let x = 0, y = 0, steps = 0;
  while (steps < limit && x * x + y * y <= 4) {
    [x, y] = [x * x - y * y + cx, 2 * x * y + cy];
    steps++;
  }
  image[row][col] = steps;
});
