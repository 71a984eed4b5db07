"""The cost of a warm launch, and of a first call, beside Triton's own. It needs an NVIDIA GPU and PyTorch.

python benchmarks/launch.py [warm] [first]
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import torch

SIZE = 1024
CALLS, ROUNDS = 500, 25

SOFTMAX = Path(__file__).parents[1] / "examples" / "softmax.py"
SOURCE = """
from lanewise import Tensor, float32, gpu, kernel

@kernel
def add[N](x: Tensor[float32, N], y: Tensor[float32, N], out: Tensor[float32, N]):
    i = gpu.global_id(0)
    out[i] = x[i] + y[i]

@kernel
def generic[T, N](x: Tensor[T, N], y: Tensor[T, N], out: Tensor[T, N]):
    i = gpu.global_id(0)
    out[i] = x[i] + y[i]

@kernel
def scaled[N](a: float32, x: Tensor[float32, N], y: Tensor[float32, N], out: Tensor[float32, N]):
    i = gpu.global_id(0)
    out[i] = a * x[i] + y[i]
"""


def lanewise_kernels():
    import lanewise

    return lanewise.parse(SOURCE, language="python"), lanewise.load(SOFTMAX).softmax


def triton_kernels():
    """Triton is imported here, so that its import is timed only where it is needed."""
    global tl
    import triton
    import triton.language as tl

    @triton.jit
    def add(x, y, out, n, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)

    @triton.jit
    def softmax(x, out, n, BLOCK: tl.constexpr):
        j = tl.arange(0, BLOCK)
        row = tl.load(x + tl.program_id(0) * n + j, j < n, float("-inf"))
        powers = tl.exp(row - tl.max(row, 0))
        tl.store(out + tl.program_id(0) * n + j, powers / tl.sum(powers, 0), j < n)

    return add, softmax


def warm():
    (kernels, _), (triton_add, _) = lanewise_kernels(), triton_kernels()
    add, generic, scaled = (kernels[name].compile("triton") for name in ("add", "generic", "scaled"))
    x, y, out = (torch.rand(SIZE, device="cuda") for _ in range(3))
    shapes = itertools.cycle([(x, y, out), *((x[:size], y[:size], out[:size]) for size in range(544, SIZE, 32))])
    side = torch.cuda.Stream()
    foreign = [SimpleNamespace(__cuda_array_interface__=each.__cuda_array_interface__) for each in (x, y, out)]
    cases = {
        "@triton.jit": lambda: triton_add[(1,)](x, y, out, SIZE, SIZE),
        "torch.add": lambda: torch.add(x, y, out=out),
        "three tensors": lambda: add(x, y, out),
        "and a scalar": lambda: scaled(1.0, x, y, out),
        "by name": lambda: add(x=x, y=y, out=out),
        "grid=": lambda: add(x, y, out, grid=(SIZE,)),
        "generic": lambda: generic(x, y, out),
        "16 shapes in turn": lambda: add(*next(shapes)),
        "another current stream": lambda: add(x, y, out),
        "stream=": lambda: add(x, y, out, stream=side),
        "the array interface": lambda: add(*foreign),
    }
    if find_spec("cupy"):
        import cupy

        arrays = [cupy.asarray(each) for each in (x, y, out)]
        cases["CuPy arrays"] = lambda: add(*arrays)
    best = dict.fromkeys(cases, float("inf"))
    # The cases take turns, and a round is short enough that the driver's queue never fills.
    for _, (name, case) in itertools.product(range(ROUNDS), cases.items()):
        out.zero_()
        torch.cuda.synchronize()
        with torch.cuda.stream(side) if name == "another current stream" else nullcontext():
            start = time.perf_counter()
            for _ in range(CALLS):
                case()
            best[name] = min(best[name], (time.perf_counter() - start) / CALLS)
        torch.cuda.synchronize()
        assert torch.equal(out, x + y), name
    print("| Warm launch | µs | Against `@triton.jit` |\n|---|---|---|")
    for name, seconds in best.items():
        print(f"| {name} | {seconds * 1e6:.2f} | {seconds / best['@triton.jit']:.2f} |")


def first_calls(library):
    """Runs in a new process, in which PyTorch has already started the GPU."""
    x, y, out = (torch.rand(SIZE, device="cuda") for _ in range(3))
    rows, result = (torch.rand(SIZE, SIZE, device="cuda") for _ in range(2))
    times = []

    def timed(work):
        torch.cuda.synchronize()
        start = time.perf_counter()
        value = work()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
        return value

    if library == "lanewise":
        kernels, softmax = timed(lanewise_kernels)
        timed(lambda: kernels.add.compile("triton")(x, y, out))
        timed(lambda: softmax.compile("triton")(rows, result))
    else:
        add, softmax = timed(triton_kernels)
        timed(partial(add[(1,)], x, y, out, SIZE, SIZE))
        timed(partial(softmax[(SIZE,)], rows, result, SIZE, SIZE))
    assert torch.equal(out, x + y) and torch.allclose(result, rows.softmax(1))
    print(json.dumps(times))


def first():
    print("| First call, ms | Import and define | `compile` and call | A second kernel |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"LANEWISE_CACHE_DIR": folder, "TRITON_CACHE_DIR": folder}
        for state, library in itertools.product(("cold", "cached"), ("lanewise", "triton")):
            command = [sys.executable, __file__, "--first-calls", library]
            times = json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)
            print(f"| {library}, {state} | {' | '.join(f'{seconds * 1e3:.0f}' for seconds in times)} |")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--first-calls"]:
        first_calls(sys.argv[2])
    else:
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
        for part in (warm, first):
            if part.__name__ in sys.argv or len(sys.argv) == 1:
                print()
                part()
