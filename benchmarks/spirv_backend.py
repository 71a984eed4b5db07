"""The `spirv` backend, beside the same kernels written in GLSL and compiled by glslang, on the same Vulkan device.

python benchmarks/spirv_backend.py [KERNEL ...] [--processor-time]

Both work on resident buffers. The GLSL is launched with one call to the driver and no check of its arguments, and uses
GLSL's own math functions, which are far less accurate. A first call includes compiling, with every cache empty.
"""

import argparse
import os
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import lanewise
from lanewise.backends.spirv.pipelines import Launches, Pipeline
from lanewise.core.checked import CheckedKernel
from lanewise.core.launch.specialisation import Specialisation
from lanewise.core.plugins import registry
from lanewise.testing.launching import link_to

EXAMPLES = Path(__file__).parents[1] / "examples"
SECONDS = 1.5  # for each row's warm launches
HEADER = "from lanewise import Index, Tensor, float32, kernel\n@kernel\n"
ADD = HEADER + "def add[N](x: Tensor[float32, N], y: Tensor[float32, N], out: Tensor[float32, N], i: Index):\n"

RANDOM = np.random.default_rng(0)


class Case(NamedTuple):
    """The last array is the output. `sizes` are the GLSL's push constants, and `threads` its grid."""

    arrays: list[np.ndarray]
    expected: np.ndarray
    sizes: tuple[int, ...]
    threads: tuple[int, int]
    scalars: tuple[int, ...] = ()


class Shader(NamedTuple):
    buffers: str
    sizes: str
    block: tuple[int, int]
    body: str

    def source(self):
        *inputs, output = self.buffers.split(", ")
        buffers = [*(f"readonly {each}" for each in inputs), output]
        lines = [
            "#version 450\n#extension GL_EXT_shader_8bit_storage : enable",
            "#extension GL_EXT_shader_16bit_storage : enable",
            f"layout(local_size_x = {self.block[0]}, local_size_y = {self.block[1]}) in;",
            f"layout(push_constant) uniform Sizes {{ int {self.sizes}; }};",
            *(f"layout(binding = {n}) restrict buffer B{n} {{ {each}[]; }};" for n, each in enumerate(buffers)),
            f"void main() {{ int i = int(gl_GlobalInvocationID.x), j = int(gl_GlobalInvocationID.y); {self.body} }}",
        ]
        return "\n".join(lines)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def add(n):
    x, y = normal(n), normal(n)
    return Case([x, y, np.zeros_like(x)], x + y, (n,), (n, 1))


def gelu(n):
    x = normal(n)
    expected = 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    return Case([x, np.zeros_like(x)], expected, (n,), (n, 1))


def softmax(n):
    powers = np.exp(x := normal(n, n))
    return Case([x, np.zeros_like(x)], powers / powers.sum(1, keepdims=True), (n,), (n, 1))


def matmul(n):
    a, b = normal(n, n), normal(n, n)
    return Case([a, b, np.zeros_like(a)], a.astype(float) @ b, (n,), (n, n))


def histogram(n):
    data = RANDOM.integers(256, size=n, dtype=np.uint8)
    return Case([data, np.zeros(256, np.uint32)], np.bincount(data, minlength=256), (n, n // 8), (n // 8, 1))


def mandelbrot(n):
    rows, columns = np.indices((n, n), np.float32) / n
    c, steps = -2 + 3 * columns + 1j * (-1.25 + 2.5 * rows), np.zeros((n, n), np.uint16)
    z = np.zeros_like(c)
    for _ in range(limit := 64):
        steps += (inside := abs(z) <= 2)
        z[inside] = z[inside] ** 2 + c[inside]
    return Case([np.zeros_like(steps)], steps, (n, limit), (n, n), (limit,))


KERNELS: dict[Callable[[int], Case], tuple[tuple[int, int], Shader]] = {
    add: ((1 << 10, 1 << 22), Shader("float x, float y, float z", "n", (256, 1), "if (i < n) z[i] = x[i] + y[i];")),
    gelu: (
        (1 << 10, 1 << 22),
        Shader(
            "float x, float y",
            "n",
            (256, 1),
            "if (i < n) { float v = x[i]; y[i] = 0.5 * v * (1 + tanh(0.7978845608 * (v + 0.044715 * v * v * v))); }",
        ),
    ),
    softmax: (
        (32, 1024),
        Shader(
            "float x, float y",
            "n",
            (64, 1),
            """if (i >= n) return;
            float peak = x[i * n], total = 0;
            for (int k = 0; k < n; k++) peak = max(peak, x[i * n + k]);
            for (int k = 0; k < n; k++) total += exp(x[i * n + k] - peak);
            for (int k = 0; k < n; k++) y[i * n + k] = exp(x[i * n + k] - peak) / total;""",
        ),
    ),
    matmul: (
        (32, 512),
        Shader(
            "float a, float b, float c",
            "n",
            (16, 16),
            """if (i >= n || j >= n) return;
            float acc = 0;
            for (int k = 0; k < n; k++) acc += a[j * n + k] * b[k * n + i];
            c[j * n + i] = acc;""",
        ),
    ),
    histogram: (
        (1 << 11, 1 << 22),
        Shader(
            "uint8_t data, uint counts",
            "n, grid",
            (256, 1),
            "if (i < grid) for (int k = i; k < n; k += grid) atomicAdd(counts[uint(data[k])], 1);",
        ),
    ),
    mandelbrot: (
        (32, 1024),
        Shader(
            "uint16_t image",
            "n, limit",
            (16, 16),
            """if (i >= n || j >= n) return;
            float cx = -2 + 3.0 * i / n, cy = -1.25 + 2.5 * j / n, x = 0, y = 0;
            uint steps = 0;
            for (; steps < limit && x * x + y * y <= 4; steps++) {
              float t = x * x - y * y + cx; y = 2 * x * y + cy; x = t;
            }
            image[j * n + i] = uint16_t(steps);""",
        ),
    ),
}


class Rival(NamedTuple):
    launch: Callable[[], None]
    wait: Callable[[], None]
    output: Callable[[], np.ndarray]


def in_lanewise(name, kind, case):
    source = ADD + "    out[i] = x[i] + y[i]" if name == "add" else (EXAMPLES / f"{name}.py").read_text()
    run = lanewise.parse(source, language="python")[name].compile("spirv", schedule_for=kind)
    tensors = [lanewise.to_device(array, "spirv") for array in case.arrays]
    return Rival(partial(run, *tensors, *case.scalars), lanewise.synchronize, tensors[-1].numpy)


def in_glsl(connection, shader, case):
    with tempfile.NamedTemporaryFile(suffix=".spv") as file:
        command = ["glslangValidator", "--stdin", "-S", "comp", "--target-env", "vulkan1.2", "-o", file.name]
        subprocess.run(command, input=shader.source(), text=True, check=True, stdout=subprocess.DEVNULL)
        binary = Path(file.name).read_bytes()
    sizes, device = struct.pack(f"{len(case.sizes)}i", *case.sizes), connection._device
    launches = Launches(connection._stream, Pipeline(device, binary, len(case.arrays), len(sizes)))
    regions = [connection.create(array.nbytes, memoryview(array).cast("B")) for array in case.arrays]
    blocks = (*(-(-threads // side) for threads, side in zip(case.threads, shader.block, strict=True)), 1)

    def output():
        connection.read([(regions[-1], memoryview(result := np.empty_like(case.arrays[-1])).cast("B"))])
        return result

    return Rival(partial(launches.start, blocks, regions, sizes), connection._stream.wait, output)


def first_call(make, case):
    """A rival whose result is right, and the seconds that it took to get that."""
    start = time.perf_counter()
    (rival := make(case)).launch()
    found, seconds = rival.output(), time.perf_counter() - start
    # The Mandelbrot set's edge turns on the last bit.
    allowed = 0.01 if found.dtype == np.uint16 else 0
    assert np.mean(~np.isclose(found, case.expected, rtol=1e-3, atol=1e-4)) <= allowed, "a result is wrong"
    return rival, seconds


def warm(rivals, clock):
    """The best seconds of a launch. They take turns, so that a busy machine slows both alike."""

    def seconds(rival, calls):
        start = clock()
        for _ in range(calls):
            rival.launch()
        rival.wait()
        return (clock() - start) / calls

    calls = max(1, min(100, int(0.02 / max(seconds(each, 1) for each in rivals))))
    rounds, end = [], time.perf_counter() + SECONDS
    while len(rounds) < 3 or time.perf_counter() < end:
        rounds.append([seconds(each, calls) for each in rivals])
    return np.min(rounds, axis=0)


def lowering_seconds(statements):
    body = "".join(f"    v = v * y[i] + {n} if v < {n} else v / x[i]\n" for n in range(statements))
    source = f"{ADD}    v = x[i]\n{body}    out[i] = v"
    kernel, start = CheckedKernel(lanewise.parse(source, language="python").add.ir), time.process_time()
    registry.backend("spirv").lower(kernel, Specialisation())
    return time.process_time() - start


def main(names, clock):
    connection = link_to("spirv").connection  # with two, whichever rival came next would pay for the GPU's switch
    first_call(partial(in_lanewise, "add", "gpu"), add(16))  # the imports, and opening the device, are no part of a row
    print(f"On {connection.model()}\n")
    print("| Kernel | Size | GLSL, µs | Default, µs | Speed-up | For a CPU, µs | Speed-up |", end=" ")
    print("GLSL's first call, ms | Default's, ms |\n|---" + "|--:" * 8 + "|")
    for make, (sizes, shader) in KERNELS.items():
        for size in sizes if (name := make.__name__) in names else ():
            makers = [partial(in_glsl, connection, shader), *(partial(in_lanewise, name, x) for x in ("gpu", "cpu"))]
            case = make(size)
            rivals, firsts = zip(*(first_call(each, case) for each in makers), strict=True)
            theirs, *ours = warm(rivals, clock) * 1e6
            figures = [f"{theirs:,.0f}", *(f"{each:,.0f} | {theirs / each:.2f}" for each in ours)]
            print("|", " | ".join([name, f"{size:,}", *figures, *(f"{x * 1e3:,.0f}" for x in firsts[:2])]), "|")
    lowering_seconds(1)  # more imports
    print("\nLowering:", "; ".join(f"{n} statements in {lowering_seconds(n):.2f} s" for n in (100, 400, 1600)))


if __name__ == "__main__":
    parser, known = argparse.ArgumentParser(), [each.__name__ for each in KERNELS]
    parser.add_argument("kernels", nargs="*", default=known, help=", ".join(known))
    parser.add_argument("--processor-time", action="store_true", help="for a CPU driver on a busy machine")
    options = parser.parse_args()
    if unknown := {*options.kernels} - {*known}:
        parser.error(f"there is no kernel {min(unknown)}")
    with tempfile.TemporaryDirectory() as empty:
        os.environ |= {"LANEWISE_CACHE_DIR": empty, "MESA_SHADER_CACHE_DISABLE": "true", "__GL_SHADER_DISK_CACHE": "0"}
        main(options.kernels, time.process_time if options.processor_time else time.perf_counter)
