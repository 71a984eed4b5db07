"""Generated source compiles for NVIDIA and AMD GPUs, and to the instructions that were meant."""

import re
from itertools import count, islice

import pytest
from support.random_kernels import kernel_of, launch_of
from support.random_kernels.launches import random_program
from support.sources import BROKEN_RUNS, python_kernel, specialised
from support.wandering import Wandering

from lanewise.backends.triton.backend import TritonBackend
from lanewise.core.checked import CheckedKernel
from lanewise.core.launch.specialisation import Specialisation

compiler = pytest.importorskip("lanewise.backends.triton.compiler")
TARGETS = {"cubin": compiler.GPUTarget("cuda", 90, 32), "hsaco": compiler.GPUTarget("hip", "gfx942", 64)}
SIZE = 4096


def build(binary, kernel, *launch, exact=False):
    request = specialised(kernel, *launch, exact=exact) if launch else (CheckedKernel(kernel.ir), Specialisation(exact))
    artifacts = TritonBackend().lower(*request)
    assembly = compiler.compile_for(TARGETS[binary], *compiler.unpacked(artifacts)).asm
    assert assembly[binary].startswith(b"\x7fELF")
    return assembly["ptx" if binary == "cubin" else "amdgcn"]


def product(binary, dtype, **options):
    kernel = python_kernel(
        f"a: Tensor[{dtype}, M, K], b: Tensor[{dtype}, K, N], c: Tensor[{dtype}, M, N]",
        """
        i, j = gpu.global_id(0), gpu.global_id(1)
        acc = 0.0
        for k in range(a.shape[1]):
            acc += a[i, k] * b[k, j]
        c[i, j] = acc
        """,
    )
    return build(binary, kernel, [(SIZE, SIZE)] * 3, (SIZE, SIZE), **options)


@pytest.mark.parametrize(("binary", "instruction"), [("cubin", "wgmma"), ("hsaco", "v_mfma")])
def test_a_float16_product_uses_the_matrix_units(binary, instruction):
    assert instruction in product(binary, "float16")


def test_a_float32_product_keeps_its_precision():
    assembly = product("cubin", "float32")
    assert "fma.rn.f32" in assembly
    assert "tf32" not in assembly


def test_exact_fuses_nothing():
    assembly = product("cubin", "float32", exact=True)
    assert "mul.rn.f32" in assembly
    assert "fma" not in assembly


def test_float32_arithmetic_is_neither_approximate_nor_widened():
    kernel = python_kernel("x: Tensor[float32, N]", "i = gpu.global_id(0)\nx[i] = math.sqrt(x[i] + 1.0) / (x[i] - 0.1)")
    assembly = build("cubin", kernel, [(1 << 20,)], (1 << 20,))
    assert {"sqrt.rn.f32", "div.rn.f32", "ld.global.v4.b32"} <= set(assembly.split())
    assert not re.search(r"\.f64|\.ftz|approx", assembly)


@pytest.mark.parametrize("binary", TARGETS)
def test_every_kind_of_statement_compiles_with_nothing_assumed(binary):
    kernel = python_kernel(
        "x: Tensor[bfloat16, M, N], flags: Tensor[bool, M], cells: Tensor[float32, K], n: uint8, wanted: bool",
        """
        i = gpu.global_id(0)
        seen, largest = gpu.local(int64, 3), 0.0
        for k in range(x.shape[1]):
            largest = max(largest, math.erf(x[i, k]) % 0.3)
        while flags[i] == wanted and seen[i % 3] < n:
            seen[i % 3] += gpu.clz(int(largest)) // n
            print(i, gpu.atomic_cas(cells, i, 0.0, largest))
        assert largest >= 0
        gpu.atomic_max(cells, 0, largest)
        flags[i] = not wanted
        """,
    )
    assert "probe_kernel" in build(binary, kernel)


@pytest.mark.parametrize(("binary", "cooperative"), [("cubin", False), ("cubin", True), ("hsaco", False)])
@pytest.mark.parametrize("place", range(2))
def test_random_kernels_compile(binary, cooperative, place):
    programs = (program for program in map(random_program, count()) if bool(program.block) == cooperative)
    program = next(islice(programs, place, None))
    assert "generated_kernel" in build(binary, kernel_of(program), *launch_of(program))


def test_atomics_that_sum_products_keep_their_precision():
    kernel = python_kernel(
        "a: Tensor[float32, M, K], b: Tensor[float32, K, N], c: Tensor[float32, M, N]",
        "i, k, j = gpu.global_id(0), gpu.global_id(1), gpu.global_id(2)\ngpu.atomic_add(c, (i, j), a[i, k] * b[k, j])",
    )
    assert "mma" not in build("cubin", kernel, [(SIZE, 16), (16, 16), (SIZE, 16)], (SIZE, 16, 16))


def test_a_barrier_separates_iterations_that_spread_one_thread_over_many():
    kernel = python_kernel(
        "out: Tensor[int32, M, N]",
        "for t in range(64):\n    for k in range(1024):\n        out[gpu.global_id(0), t + k] = t",
    )
    assert "bar.sync" in build("cubin", kernel, [(8, 2048)], (8,))


def test_a_loop_that_is_never_entered_compiles():
    kernel = python_kernel(
        "x: Tensor[int32, M, N]",
        """
        i, j = gpu.global_id(0), gpu.global_id(1)
        k = 0
        while i > 0 and k < x.shape[1]:
            x[i, j] += k
            k += 1
        """,
    )
    assert "probe_kernel" in build("cubin", kernel, [(1, 64)], (1, 64))


def test_an_unrolled_loop_with_a_long_chain_of_constants_compiles():
    kernel = python_kernel(
        "x: Tensor[int32, M, N], out: Tensor[bool, M]",
        """
        i, seen = gpu.global_id(0), True
        for k in range(17):
            if x[k, k] == x[i, k]:
                x[i, k] = 1
            else:
                seen = seen or x[x[k, i] & 7, 2] != 0
        out[i] = seen
        """,
    )
    assert "probe_kernel" in build("cubin", kernel, [(64, 64), (64,)], (64,))


@pytest.mark.parametrize("expression", [*BROKEN_RUNS, "16 * i"])
def test_vector_loads_are_made_only_at_aligned_addresses(expression):
    kernel = python_kernel(
        "x: Tensor[int32, K], out: Tensor[int32, M, N], n: int32, shift: int32",
        f"i, j = gpu.global_id(0), gpu.global_id(1)\nout[i, j] = x[({expression}) + j]",
    )
    assembly = build("cubin", kernel, [(1 << 20,), (16384, 64)], (16384, 64), [16384, 0])
    assert bool(re.search(r"ld\.global\S*\.v\d", assembly)) == (expression not in BROKEN_RUNS)


def test_two_roundings_are_not_merged():
    kernel = python_kernel("x: Tensor[int64, 1], out: Tensor[float32, 1]", "out[0] = float32(float64(x[0]))")
    assembly = build("cubin", kernel)
    assert "cvt.rn.f64.s64" in assembly
    assert "add.f64" not in assembly


@pytest.mark.parametrize(
    ("body", "ordered"),
    [
        ("for k in range(2):\n    out[i + k * (n - 1), 0] = k", True),
        ("total = 1\nfor k in range(8):\n    total = 3 * total + n\n    out[i, k] = total", False),
    ],
)
def test_a_barrier_separates_unrolled_copies_of_a_store_that_may_meet(body, ordered):
    kernel = python_kernel("out: Tensor[int32, M, N], n: int32", f"i = gpu.global_id(0)\n{body}")
    source, _ = compiler.unpacked(Wandering().lower(*specialised(kernel, [(SIZE, 8)], (SIZE,), [1], using="tiles")))
    assert "tl.static_range" in source
    assert ("\n        tl.debug_barrier()" in source) == ordered


def test_only_a_tensor_that_is_never_written_is_loaded_as_constant():
    kernel = python_kernel("x: Tensor[float32, N], y: Tensor[float64, N], i: Index", "y[i] += x[i]")
    loads = set(re.findall(r"ld\.global\S*", build("cubin", kernel, [(33,)] * 2, (33,))))
    assert loads == {"ld.global.nc.b32", "ld.global.b64"}
    assert ".nc" not in build(
        "cubin", python_kernel("x: Tensor[int32, N], y: Tensor[int32, N], i: Index", "y[i] = x[i]")
    )
