"""Escape times of the Mandelbrot set. Shows a `while` loop that each thread leaves in its own time."""

from lanewise import Index, Tensor, gpu, kernel, uint16

LEFT, TOP, WIDTH, HEIGHT = -2.0, -1.25, 3.0, 2.5


@kernel
def mandelbrot(image: Tensor[uint16, int, int], limit: uint16, row: Index, col: Index) -> None:
    cx = LEFT + WIDTH * col / gpu.grid_size(1)
    cy = TOP + HEIGHT * row / gpu.grid_size(0)
    x = y = 0.0
    steps = 0
    while steps < limit and x * x + y * y <= 4:
        x, y = x * x - y * y + cx, 2 * x * y + cy
        steps += 1
    image[row, col] = steps
