"""The peers' translations compute what the kernel does. They run here on stand-ins for CUDA."""

import ast
import ctypes
import functools
import itertools
import math
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import blocks
import cases
import cooperative
import cuda_peer
import fresh
import numba_peer
import numpy as np
import pytest
import unseen
from respelling import respelled

IN_C = [*cases.TINY, *fresh.TINY, *unseen.TINY, *cooperative.cases(6, 520)]


def titled(chosen):
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case.title)


def launch_of(case):
    """A mapping that moves every axis, in small blocks that overhang the grid."""
    axes = tuple(range(len(case.grid)))
    if case.ir.cooperative:
        return blocks.candidates(case, axes, 1024)[0]
    return blocks.Launch((*axes[1:], 0), (4, 3, 2)[: len(axes)], case.grid)


def padded(sizes):
    return (*sizes, 1, 1)[:3]


def check(case, arguments):
    expected = case.on_host()
    case.kernel.compile("simulator", meta=case.meta, reference=True)(**expected)
    case.check(*(case.written(each[case.output]).astype(np.float64) for each in (arguments, expected)))


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    parts = [Path(__file__).with_name("host_cuda.hpp").read_text(), cuda_peer.PRELUDE]
    for number, case in enumerate(IN_C):
        source = cuda_peer.source(case, launch_of(case).order).replace(" peer(", f" peer{number}(")
        parts.append(f"namespace case{number} {{\n{source}\nLAUNCHER(peer{number})\n}}")
    path = tmp_path_factory.mktemp("peers") / "peers.so"
    command = ["g++", "-std=c++20", "-shared", "-fPIC", "-pthread", "-x", "c++", "-o", path, "-"]
    subprocess.run(command, input="\n".join(parts), text=True, check=True)
    return ctypes.CDLL(path)


@pytest.mark.needs("g++")
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
@titled(IN_C)
def test_cuda_c(case, library):
    arguments, launch = case.on_host(), launch_of(case)
    addresses = [np.uint64(arguments[name].ctypes.data) for name in case.arrays]
    values = [np.array(value) for value in (*addresses, *cuda_peer.scalars(case, case.grid))]
    sizes = (ctypes.c_uint * 6)(*padded(launch.blocks), *padded(launch.block))
    pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
    library[f"launch_peer{IN_C.index(case)}"](sizes, pointers)
    check(case, arguments)


class HostCuda(threading.local):
    """What a kernel uses of `numba.cuda`. Each thread has its own ids."""

    atomic = SimpleNamespace(add=np.add.at)
    local = SimpleNamespace(array=np.empty)
    libdevice = SimpleNamespace(rsqrtf=lambda value: 1 / np.sqrt(value))

    def jit(self, device):
        return lambda function: function

    def run_block(self, kernel, launch, block, cooperative):
        barrier, arrays = threading.Barrier(math.prod(launch.block), timeout=60), {}

        def run_thread(thread):
            sizes = {"threadIdx": thread, "blockIdx": block, "blockDim": padded(launch.block)}
            vars(self).update({name: SimpleNamespace(x=x, y=y, z=z) for name, (x, y, z) in sizes.items()})
            declared = itertools.count()
            self.shared = SimpleNamespace(array=lambda *kind: arrays.setdefault(next(declared), np.empty(*kind)))
            self.syncthreads = barrier.wait
            kernel()

        with ThreadPoolExecutor(barrier.parties if cooperative else 1) as pool:
            list(pool.map(run_thread, np.ndindex(padded(launch.block))))


@titled(cases.TINY)
def test_numba(case):
    arguments, launch, cuda = case.on_host(), launch_of(case), HostCuda()
    # Numba widens a narrow integer as it loads it, and NumPy does not.
    loaded = [each.astype(int) if getattr(each, "dtype", None) == np.int8 else each for each in arguments.values()]
    kernel = numba_peer.define(numba_peer.source(case, launch.order), cuda, np)[case.name]
    bound = functools.partial(kernel, *loaded, *(() if case.ir.cooperative else case.grid))
    for block in np.ndindex(padded(launch.blocks)):
        cuda.run_block(bound, launch, block, case.ir.cooperative)
    check(case, arguments)


@pytest.mark.parametrize(
    ("case", "line"),
    [
        (cases.layer_norm(2, 2), "mean /= float32(width)"),
        (cases.layer_norm(2, 2), "scale = float32(1.0) / sqrt(variance / float32(width) + float32(1e-05))"),
        (cases.private_attention(1, 1, 8), "score = dot(q[head, now], k[head, past]) / sqrt(float32(8))"),
        (cases.attention(cases.F16, 1, 1, 1), "acc += float32(float16(weight)) * float32(v[head, key, channel])"),
    ],
)
def test_float32_arithmetic_stays_float32(case, line):
    kernel = respelled(case, blocks.orders(case)[0])[-1]
    assert line in map(str.strip, ast.unparse(ast.Module(kernel.body, [])).splitlines())
