"""What cooperative kernels compile to. Their results are checked in tests/language and by conformance."""

import re

import pytest
from support.sources import python_kernel, specialised

from lanewise.backends.triton.backend import TritonBackend
from lanewise.core.ops import ATOMICS

compiler = pytest.importorskip("lanewise.backends.triton.compiler")

HALVING = """
t = gpu.local_id(0)
part = gpu.shared(float32, 256)
part[t] = x[gpu.global_id(0)]
gpu.barrier()
half = 128
while half > 0:
    if t < half:
        part[t] += part[t + half]
    gpu.barrier()
    half //= 2
x[gpu.global_id(0)] = part[0]
"""


def lowered(body, threads=1024):
    return TritonBackend().lower(*specialised(python_kernel("x: Tensor[float32, N]", body), [(threads,)], (threads,)))


def ptx(body):
    return compiler.compile_for(compiler.GPUTarget("cuda", 90, 32), *compiler.unpacked(lowered(body))).asm["ptx"]


def test_a_shared_array_is_in_shared_memory_whatever_the_grid():
    assert {"ld.shared.u32", "st.shared.u32"} <= set(ptx(HALVING).split())
    for threads in (1 << 10, 1 << 30):
        source, manifest = compiler.unpacked(lowered(HALVING, threads))
        assert 'shared_arena("1024")' in source
        assert [argument.name for argument in manifest.arguments if argument.is_pointer] == ["x"]


def test_a_halving_loop_has_one_barrier_beside_its_own():
    source, _ = compiler.unpacked(lowered(HALVING))
    assert source.count("\n        tl.debug_barrier()") == 2


def test_every_shared_atomic_assembles():
    lines = []
    for op, dtypes in ATOMICS.items():
        for dtype in dtypes:
            values = "1, 2" if op == "cas" else "1"
            lines += [f"{op}_{dtype} = gpu.shared({dtype}, 8)", f"gpu.atomic_{op}({op}_{dtype}, t % 8, {values})"]
    assembly = ptx("\n".join(["t = gpu.local_id(0)", *lines, "x[gpu.global_id(0)] = 1"]))
    found = set(re.findall(r"(?:atom|red)\.shared\S*?\.(add|min|max|and|or|xor|exch|cas)\b", assembly))
    assert found == {"add", "min", "max", "and", "or", "xor", "exch", "cas"}


def test_the_largest_shared_array_takes_atomics():
    body = (
        "cells = gpu.shared(float64, 6144)\nx[gpu.global_id(0)] = float32(gpu.atomic_add(cells, gpu.local_id(0), x[0]))"
    )
    assert "atom.shared" in ptx(body)


def test_a_warp_follows_the_rows_of_a_clamped_access_and_loads_no_vectors():
    kernel = python_kernel(
        "x: Tensor[float32, M, N], out: Tensor[float32, M, N]",
        "j, i = gpu.global_id(0), gpu.global_id(1)\ngpu.barrier()\nout[i, j] = x[min(i, 7), min(4 * j, 1020)]",
        block=(32, 8),
    )
    artifacts = TritonBackend().lower(*specialised(kernel, [(4096, 4096)] * 2, (4096, 4096)))
    assembly = compiler.compile_for(compiler.GPUTarget("cuda", 90, 32), *compiler.unpacked(artifacts)).asm
    assert set(re.findall(r"threadsPerWarp = \[(\d+, \d+)\]", assembly["ttgir"])) == {"1, 32"}
    assert set(re.findall(r"(?:ld|st)\.global\S*", assembly["ptx"])) == {"ld.global.nc.b32", "st.global.b32"}
