"""Times a C package on a GPU: a warm launch beside a bare cuLaunchKernel, and kernels beside Python's `cuda` backend.

python benchmarks/c_host.py

It needs a C compiler and the nvidia-cuda-runtime wheel, which has cuda.h.
"""

import ctypes
import functools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.metadata import files
from pathlib import Path

import cases
import numpy as np
from case import PEER_SLACK, Array, Case

import lanewise
from lanewise.backends.nvidia.driver import Context, call
from lanewise.core.launch.views import Device

CASES = [
    cases.gelu(1 << 25),
    cases.softmax(8192, 4096),
    cases.layer_norm(8192, 4096),
    cases.transpose(4096, 8192),
    cases.histogram(1 << 25),
    cases.matmul(cases.F32, 2048, 2048, 2048),
    cases.tiled_matmul(2048, 2048, 2048),
]
SMALL_CASES = [cases.gelu(256), cases.layer_norm(4, 64)]

ROUNDS = 15
KERNELS_IN_A_ROUND = 20
LAUNCHES_IN_A_ROUND = 500  # few enough to fit in the driver's queue, so that only the host is timed

# The linker sends the package's call of the driver through `__wrap_`, which keeps the first for `bare` to repeat.
HARNESS = """
#include "timed.h"
#include <string.h>

__typeof__(cuLaunchKernel) __real_cuLaunchKernel;

static CUfunction function;
static unsigned sizes[7];
static uint64_t slots[{count}];
static void *arguments[{count}];

CUresult __wrap_cuLaunchKernel(CUfunction f, unsigned a, unsigned b, unsigned c, unsigned x, unsigned y, unsigned z,
                               unsigned shared, CUstream stream, void **given, void **extra) {{
    if (!function) {{
        function = f;
        memcpy(sizes, (unsigned[]){{a, b, c, x, y, z, shared}}, sizeof sizes);
        for (int i = 0; i < {count}; i++) arguments[i] = memcpy(&slots[i], given[i], sizeof *slots);
    }}
    return __real_cuLaunchKernel(f, a, b, c, x, y, z, shared, stream, given, extra);
}}

const char *bare(int times) {{
    const unsigned *n = sizes;
    while (times--)
        if (__real_cuLaunchKernel(function, n[0], n[1], n[2], n[3], n[4], n[5], n[6], NULL, arguments, NULL))
            return "cuLaunchKernel failed";
    return NULL;
}}

const char *checked(int times) {{
    while (times--)
        if (timed_{kernel}({arguments}, NULL)) return timed_last_error()->message;
    return NULL;
}}

const char *finish(void) {{ return timed_synchronize() ? timed_last_error()->message : NULL; }}
"""


class Bench:
    """A case's tensors on the device, and the two ways to launch it."""

    def __init__(self, case: Case, folder: Path) -> None:
        self._case, self._on_host = case, case.on_host()
        self._tensors = {name: lanewise.to_device(self._on_host[name], "cuda") for name in case.arrays}
        self._library = self._build(folder)
        self._run = functools.partial(case.kernel.compile("cuda", meta=case.meta), **(self._on_host | self._tensors))

    def in_c(self, name: str, *arguments: int) -> None:
        function = getattr(self._library, name)
        function.restype = ctypes.c_char_p
        if message := function(*arguments):
            sys.exit(message.decode())

    def through_c(self, times: int) -> None:
        self.in_c("checked", times)
        self.in_c("finish")

    def through_python(self, times: int) -> None:
        for _ in range(times):
            self._run()
        lanewise.synchronize()

    def result(self, run: Callable[[int], None]) -> np.ndarray:
        output = self._tensors[self._case.output]
        output.copy_from(self._on_host[self._case.output])
        run(1)
        return output.numpy()

    def _build(self, folder: Path) -> ctypes.CDLL:
        case = self._case
        options = ["--backend=cuda", "--host=c", "--name=timed", f"--kernel={case.name}", f"--out={folder}"]
        options += [f"--meta={name}={value}" for name, value in case.meta.items()]
        subprocess.check_output([sys.executable, "-m", "lanewise", "build", case.source, *options])
        count = (folder / "timed.c").read_text().count(".origin = ")
        arguments = ", ".join(self._in_c_source(each.name) for each in case.ir.parameters)
        (folder / "harness.c").write_text(HARNESS.format(count=count, kernel=case.name, arguments=arguments))
        (header,) = (each.locate() for each in files("nvidia-cuda-runtime") or () if each.name == "cuda.h")
        flags = ["-O2", "-shared", "-fPIC", f"-I{Path(header).parent}", "-Wl,--wrap=cuLaunchKernel"]
        subprocess.run(["cc", "-o", "timed.so", "harness.c", "timed.c", *flags], cwd=folder, check=True)
        return ctypes.CDLL(str(folder / "timed.so"))

    def _in_c_source(self, name: str) -> str:
        given = self._case.arguments[name]
        if not isinstance(given, Array):
            return repr(given)
        shape = ", ".join(map(str, given.shape))
        address, _ = self._tensors[name].__cuda_array_interface__["data"]
        return f"lw_contiguous_{given.dtype}_{len(given.shape)}d({address}u, {shape})"


def microseconds(bench: Bench, ways: list[Callable[[int], None]], times: int) -> list[float]:
    """The median for each way. They take turns, so that a change in the machine's speed touches them all."""
    taken: list[list[float]] = [[] for _ in ways]
    for _ in range(ROUNDS):
        for way, own in zip(ways, taken, strict=True):
            start = time.perf_counter()
            way(times)
            own.append(1e6 * (time.perf_counter() - start) / times)
            bench.in_c("finish")
    return list(map(statistics.median, taken))


def main() -> None:
    context = Context(Device("cuda"))
    call("cuCtxPushCurrent_v2", context.handle)
    ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)  # so that the packages need not link to it
    print(f"{context.model()}\n\n| Warm launch | cuLaunchKernel, µs | C package, µs |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for case in SMALL_CASES:
            bench = Bench(case, Path(tempfile.mkdtemp(dir=scratch)))
            bench.through_c(1)
            ways = [functools.partial(bench.in_c, name) for name in ("bare", "checked")]
            bare, checked = microseconds(bench, ways, LAUNCHES_IN_A_ROUND)
            print(f"| {case.title} | {bare:.2f} | {checked:.2f} |", flush=True)
        print("\n| Kernel | `cuda` from Python, µs | C package, µs | Speed of the package |\n|---|---|---|---|")
        for case in CASES:
            bench = Bench(case, Path(tempfile.mkdtemp(dir=scratch)))
            case.check(bench.result(bench.through_c), bench.result(bench.through_python), PEER_SLACK)
            python, c = microseconds(bench, [bench.through_python, bench.through_c], KERNELS_IN_A_ROUND)
            print(f"| {case.title} | {python:.1f} | {c:.1f} | {python / c:.2f} |", flush=True)


if __name__ == "__main__":
    main()
