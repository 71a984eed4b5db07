"""Times the simulator against whole-array NumPy, and checks every result.

    python benchmarks/simulator.py [--reference] [NAME ...]

Set OPENBLAS_NUM_THREADS=1 to keep matrix products on one core.
"""

import argparse
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import lanewise

# The others are those that the GPU benchmark times, and two of the examples.
KERNELS = """
from lanewise import Tensor, float32, gpu, int32, kernel

@kernel
def add[N](a: Tensor[float32, N], b: Tensor[float32, N], out: Tensor[float32, N]):
    i = gpu.global_id(0)
    out[i] = a[i] + b[i]

@kernel
def transpose[M, N](x: Tensor[float32, M, N], out: Tensor[float32, N, M]):
    i, j = gpu.global_id(0), gpu.global_id(1)
    out[j, i] = x[i, j]

@kernel
def histogram[N](x: Tensor[int32, N], out: Tensor[int32, 256]):
    gpu.atomic_add(out, x[gpu.global_id(0)], 1)

@kernel
def mandelbrot[M, N](ys: Tensor[float32, M], xs: Tensor[float32, N], out: Tensor[int32, M, N]):
    i, j = gpu.global_id(0), gpu.global_id(1)
    x, y, steps = 0.0, 0.0, 0
    while steps < 256 and x * x + y * y <= 4.0:
        x, y = x * x - y * y + xs[j], 2.0 * x * y + ys[i]
        steps += 1
    out[i, j] = steps

@kernel
def gather[N](x: Tensor[float32, int], places: Tensor[int32, N], out: Tensor[float32, N]):
    i = gpu.global_id(0)
    out[i] = x[places[i]]

@kernel
def scatter[N](x: Tensor[float32, N], places: Tensor[int32, N], out: Tensor[float32, N]):
    i = gpu.global_id(0)
    out[places[i]] = x[i]
"""

Array = Any
RNG = np.random.default_rng(0)


def normal(*shape: int) -> Array:
    return RNG.standard_normal(shape, np.float32)


def below(limit: int, n: int) -> Array:
    return RNG.integers(0, limit, n, np.int32)


def gelu(x: Array, out: Array) -> None:
    np.multiply(0.5 * x, 1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)), out=out)


def softmax(x: Array, out: Array) -> None:
    np.exp(x - x.max(1, keepdims=True), out=out)
    out /= out.sum(1, keepdims=True)


def stencil(x: Array, out: Array) -> None:
    np.multiply(0.25, x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:], out=out[1:-1, 1:-1])


def mandelbrot(ys: Array, xs: Array, out: Array) -> None:
    x, y, live = np.zeros(out.shape, np.float32), np.zeros(out.shape, np.float32), np.ones(out.shape, bool)
    out[...] = 0
    with np.errstate(all="ignore"):
        for _ in range(256):
            live &= x * x + y * y <= 4
            x, y = x * x - y * y + xs, 2 * x * y + ys[:, None]
            out += live


@dataclass(frozen=True)
class Case:
    """`make` gives the arguments for a size, with a zeroed output last. The sizes are small, large and ragged."""

    name: str
    sizes: tuple[int, int, int]
    threads: Callable[[int], int]
    make: Callable[[int], Sequence[Array]]
    whole_array: Callable[..., object]


def zeros(*shape: int, dtype: type = np.float32) -> Array:
    return np.zeros(shape, dtype)


def square(n: int) -> int:
    return n * n


def plane(n: int) -> Sequence[Array]:
    return *(np.linspace(low, low + 3, n, dtype=np.float32) for low in (-1.5, -2)), zeros(n, n, dtype=np.int32)


def factors(n: int) -> Sequence[Array]:
    return normal(n, DEPTH), normal(DEPTH, n), zeros(n, n)


def block_sums(x: Array, out: Array) -> None:
    whole = len(x) // BLOCK
    x[: whole * BLOCK].reshape(whole, BLOCK).sum(1, out=out[:whole])
    out[whole:] = x[whole * BLOCK :].sum()


def permutation(n: int) -> Sequence[Array]:
    return normal(n), RNG.permutation(n).astype(np.int32), zeros(n)


DEPTH = BLOCK = 256
LINES, SQUARES = (1024, 1 << 22, 4_000_037), (32, 2048, 2001)

CASES = [
    Case("add", LINES, int, lambda n: (normal(n), normal(n), zeros(n)), np.add),
    Case("gelu", LINES, int, lambda n: (normal(n), zeros(n)), gelu),
    Case("matmul_float32", (32, 1024, 1001), square, lambda n: (normal(n, n), normal(n, n), zeros(n, n)), np.matmul),
    Case("matvec", SQUARES, int, lambda n: (normal(n, n), normal(n), zeros(n)), np.matmul),
    Case("softmax", SQUARES, int, lambda n: (normal(n, n), zeros(n, n)), softmax),
    Case("stencil", SQUARES, square, lambda n: (normal(n, n), zeros(n, n)), stencil),
    Case("transpose", SQUARES, square, lambda n: (normal(n, n), zeros(n, n)), lambda x, out: np.copyto(out, x.T)),
    Case(
        "histogram",
        LINES,
        int,
        lambda n: (below(256, n), zeros(256, dtype=np.int32)),
        lambda x, out: np.copyto(out, np.bincount(x, minlength=256)),
    ),
    Case("mandelbrot", (32, 512, 501), square, plane, mandelbrot),
    Case("gather", LINES, int, lambda n: (normal(n), below(n, n), zeros(n)), lambda x, at, out: np.copyto(out, x[at])),
    Case("scatter", LINES, int, permutation, lambda x, at, out: out.put(at, x)),
    Case("tiled_matmul", (32, 1024, 1001), square, factors, np.matmul),
    Case("tree_reduction", LINES, int, lambda n: (normal(n), zeros(-(-n // BLOCK))), block_sums),
]


def best_seconds(function: Callable[..., object], arguments: Sequence[Array]) -> float:
    """The least processor time of as many runs as fit in a third of a second, and at least three."""
    times: list[float] = []
    deadline = time.process_time() + 1 / 3
    while len(times) < 3 or time.process_time() < deadline:
        start = time.process_time()
        function(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description="Times the simulator against whole-array NumPy.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(case.name for case in CASES)}")
    parser.add_argument("--reference", action="store_true", help="time the reference engine")
    options = parser.parse_args()
    if unknown := set(options.names) - {case.name for case in CASES}:
        parser.error(f"no such kernel: {', '.join(sorted(unknown))}")

    root = Path(__file__).parent.parent
    files = "benchmarks/kernels.py", "examples/tiled_matmul.py", "examples/tree_reduction.py"
    modules = [*(lanewise.load(root / file) for file in files), lanewise.parse(KERNELS, language="python")]
    kernels = {name: kernel for module in modules for name, kernel in module.kernels.items()}
    print("| Kernel | Size | Simulator, ms | Unchecked, ms | NumPy, ms | Speed against NumPy | Million threads/s |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for case in CASES:
        if options.names and case.name not in options.names:
            continue
        run, unchecked = (
            kernels[case.name].compile("simulator", reference=options.reference, check=check) for check in (True, False)
        )
        for size in case.sizes:
            *inputs, out = case.make(size)
            expected = out.copy()
            run(*inputs, out)
            case.whole_array(*inputs, expected)
            np.testing.assert_allclose(out, expected, rtol=1e-5, atol=1e-5 * math.sqrt(expected.var()))
            ours, theirs = best_seconds(run, [*inputs, out]), best_seconds(case.whole_array, [*inputs, expected])
            bare = best_seconds(unchecked, [*inputs, out])
            times = f"{ours * 1e3:.3f} | {bare * 1e3:.3f} | {theirs * 1e3:.3f} | {theirs / ours:.2f}"
            print(f"| {case.name} | {size} | {times} | {case.threads(size) / ours / 1e6:.4g} |", flush=True)


if __name__ == "__main__":
    main()
