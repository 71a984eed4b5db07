"""What the C-family backends print, which schedule they choose, and that their toolchains take it."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from support import backends, straying
from support.examples import example
from support.random_kernels import kernel_of, seeds
from support.random_kernels.launches import random_program
from support.sources import python_kernel, refusals, specialised

from lanewise.backends.cuda import nvrtc
from lanewise.backends.simt.backend import freedom_of
from lanewise.backends.simt.planning import likeliest
from lanewise.core.checked import CheckedKernel
from lanewise.core.errors import LaunchError
from lanewise.core.launch.manifest import unpacked
from lanewise.core.launch.specialisation import Specialisation
from lanewise.core.plugins import registry

ROOT = Path(__file__).parents[2]
DIALECTS = ["cuda", "opencl", "metal", "wgsl"]
DOUBLING = python_kernel("x: Tensor[float32, M, N], i: Index, j: Index", "x[i, j] *= 2")


def schedule_of(kernel, shapes, grid, backend="cuda"):
    return likeliest(freedom_of(*specialised(kernel, shapes, grid), registry.backend(backend).target), 1)[0]


@pytest.mark.parametrize("backend", DIALECTS)
def test_the_source_of_a_cooperative_kernel(backend, snapshot):
    body = """
    cells = gpu.shared(float16, 32)
    cells[gpu.local_id(0)] = x[at[i]]
    gpu.barrier()
    gpu.atomic_max(x, 0, cells[31 - gpu.local_id(0)])
    """
    kernel = python_kernel("x: Tensor[float32, N], at: Tensor[int32, M], i: Index", body, block=32)
    source, _ = unpacked(registry.backend(backend).lower(*specialised(kernel, [(9,), (64,)], [64])))
    assert source == snapshot


@pytest.mark.parametrize("backend", DIALECTS)
def test_a_large_product_goes_through_shared_memory(backend):
    shapes, grid = [(2000, 500), (500, 3000), (2000, 3000)], (2000, 3000)
    schedule, target = schedule_of(example("matmul"), shapes, grid, backend), registry.backend(backend).target
    _, manifest = unpacked(registry.backend(backend).lower(*specialised(example("matmul"), shapes, grid)))
    assert schedule.depth > 0
    assert all(side.slots > 1 for side in schedule.sides[:2])
    assert 0 < manifest.shared_bytes <= target.most_shared_bytes
    assert manifest.threads <= target.most_threads


@pytest.mark.parametrize(("element", "fastest"), [("x[i, j]", 1), ("x[j, i]", 0)])
def test_neighbouring_threads_follow_the_strides(element, fastest):
    kernel = python_kernel("x: Tensor[float32, M, N], i: Index, j: Index", f"{element} *= 2")
    sides = schedule_of(kernel, [(4096, 4096)], (4096, 4096)).sides
    assert next(side for side in sides if side.threads > 1).axis == fastest


def test_long_rows_are_shared_out_and_small_histograms_binned():
    assert schedule_of(example("softmax"), [(1000, 5000)] * 2, [1000]).team >= 32
    counting = python_kernel(
        "keys: Tensor[int32, N], out: Tensor[int32, M], i: Index", "gpu.atomic_add(out, keys[i], 1)"
    )
    assert schedule_of(counting, [(1 << 24,), (200,)], [1 << 24]).binned == ("out",)


@pytest.mark.parametrize("backend", DIALECTS)
@pytest.mark.parametrize("grid", [(1 << 30, 3, 1), (3, 1 << 30, 1), (5, 70, 1 << 20)])
def test_no_launch_passes_the_limits_of_the_hardware(backend, grid):
    _, manifest = unpacked(registry.backend(backend).lower(*specialised(DOUBLING, [grid[:2]], grid)))
    blocks = manifest.blocks(grid)
    assert np.all(np.less_equal(blocks, registry.backend(backend).target.most_blocks))
    assert 0 <= np.prod(blocks) - manifest.tiles(grid) < blocks[1]
    with pytest.raises(LaunchError, match=r"fewer than 2\^31"):
        replace(manifest, order=()).blocks((1 << 30,) * 3)


@backends.only("opencl", "wgsl", "metal", "spirv", "cuda", "ptx")
def test_blocks_that_a_folded_grid_has_to_spare_do_nothing(backend):
    kernel = python_kernel("x: Tensor[uint8, M, N]", "x[gpu.block_id(0), gpu.block_id(1)] += 1", block=1)
    x = np.zeros((1, 65537), np.uint8)
    backend.run(kernel, x)
    assert (x == 1).all()


@backends.only("opencl", "wgsl", "metal", "spirv", "cuda", "ptx")
def test_names_that_a_target_keeps_for_itself(backend):
    parameters = "kernel: Tensor[int32, N], log: Tensor[int32, N], größe: int, NULL: int, threadIdx: Index, __x: int"
    body = "v0, fn, M_PI = log[log[threadIdx]], größe + NULL, __x * 2\nkernel[threadIdx] = v0 * fn + M_PI"
    out = np.zeros(3, np.int32)
    backend.run(python_kernel(parameters, body, name="main"), out, np.array([2, 0, 1], np.int32), 3, 7, 50)
    assert out.tolist() == [110, 120, 100]


@backends.only("opencl", "wgsl", "metal", "cuda")
def test_long_names_and_those_of_header_guards(backend):
    long = "計算" * 40
    parameters = f"_: Tensor[int32, N], _OPENCL_BASE_H: int, {long}a: int, {long}b: int, i: Index"
    out = np.zeros(2, np.int32)
    backend.run(python_kernel(parameters, f"_[i] = _OPENCL_BASE_H + {long}a - {long}b", name=long), out, 100, 20, 3)
    assert out.tolist() == [117, 117]


@backends.only("opencl", "wgsl", "metal", "cuda")
def test_a_constant_index_that_no_thread_uses_may_be_out_of_bounds(backend):
    body = "own = gpu.local(int32, 4)\nown[0] = 7\nif i < 0:\n    own[0] = own[i - i + 9] + x[i - i - 1]\nx[i] = own[0]"
    x = np.zeros(2, np.int32)
    backend.run(python_kernel("x: Tensor[int32, N], i: Index", body), x)
    assert x.tolist() == [7, 7]


def test_what_is_past_a_backend_s_limits_is_named_where_it_starts():
    tensors = ", ".join(f"t{number}: Tensor[int32, N]" for number in range(29))
    body = "a = gpu.shared(int32, 6144)\nb = gpu.shared(int32, 1)\na[0], b[0] = 1, 2\nt0[0] = a[0] + b[0]"
    kernel = python_kernel(tensors, body, block=1).ir
    found = refusals(kernel, "wgsl")
    assert [(each.capability, each.span) for each in found] == [
        ("gpu.memory.tensor-count", kernel.tensors[28].span),
        ("gpu.memory.shared.size", kernel.shared[1].span),
    ]
    assert not refusals(kernel, "cuda")


@pytest.mark.needs("cuda")
@pytest.mark.parametrize("seed", seeds(16))
def test_nvrtc_compiles_a_random_kernel_on_a_random_schedule(seed):
    checked = CheckedKernel(kernel_of(random_program(seed)).ir)
    options = (("general", "always"), ("seed", 0), ("using", ""))
    artifacts = straying.plugin("cuda").factory().lower(checked, Specialisation(seed % 2 == 0, options))
    assert nvrtc.compiled(artifacts, 90).startswith(b"\x7fELF")


@pytest.mark.needs("opencl", "oclgrind")
def test_oclgrind_finds_no_race_and_no_stray_access_in_any_schedule():
    """A missing barrier shows on no CPU driver. Float atomics are left out: their loops start with a plain read."""
    tests = [str(Path(__file__).with_name("test_schedules.py")), "-k", "opencl and not updates and not no_thread"]
    oclgrind = ["oclgrind", "--data-races", "--uniform-writes", sys.executable, "-m"]
    assert "Oclgrind" in subprocess.check_output([*oclgrind, "lanewise", "backends"], text=True)
    ended = subprocess.run([*oclgrind, "pytest", "-qs", *tests], capture_output=True, text=True, cwd=ROOT)
    assert ended.returncode == 0 and "skipped" not in ended.stdout.splitlines()[-1], ended.stdout
    assert [line for line in ended.stderr.splitlines() if not line.endswith(" generated.")] == []


@pytest.mark.needs("cuda")
@pytest.mark.parametrize("real", ["float32", "float64"])
def test_cuda_stores_no_byte_from_the_register_of_a_half(real):
    body = "out[i] = uint8(gpu.bitcast(float16(x[i]), uint16))"
    kernel = python_kernel(f"x: Tensor[{real}, N], out: Tensor[uint8, N], i: Index", body)
    ptx = nvrtc.compiled(registry.backend("cuda").lower(*specialised(kernel, [(64,)] * 2, (64,))), 90, virtual=True)
    (half,), (stored,) = re.findall(rb"cvt\.rn\.f16\S+ (\S+),", ptx), re.findall(rb"st\.global\.[ub]8\s.*, (\S+);", ptx)
    assert half != stored


def test_wgsl_leaves_no_signed_remainder_or_float_quotient_to_the_driver():
    """A CPU's driver gets both right, and NVIDIA's does not."""
    kernel = python_kernel("n: Tensor[int32, N], x: Tensor[float32, N], i: Index", "n[i] %= n[i] - 9\nx[i] /= n[i]")
    source, _ = unpacked(registry.backend("wgsl").lower(*specialised(kernel, [(64,), (64,)], (64,))))
    assert " % " not in source
    assert "= divide_float32(" in source


@pytest.mark.parametrize(
    ("use", "is_zeroed"),
    [
        ("out[i] = 2 * kept[i % 7]", False),
        ("out[i] = x[kept[i % 7]]", True),
        ("other = gpu.local(int32, 9)\nother[i % 9] = kept[i % 7]\nout[other[i % 5]] = 1", True),
        ("at = 0\nfor k in range(len(x)):\n    out[at] = k\n    at += kept[k % 7]", True),
        ("for k in range(min(kept[i % 7], len(x))):\n    out[i] += x[k]", True),
    ],
)
def test_no_unset_element_can_get_an_access_past_its_guard(use, is_zeroed):
    parameters = "x: Tensor[float32, N], out: Tensor[float32, N], i: Index"
    kernel = python_kernel(parameters, f"kept = gpu.local(int32, 77)\nkept[i] = i\n{use}")
    source, _ = unpacked(registry.backend("opencl").lower(*specialised(kernel, [(64,), (64,)], (64,))))
    assert (re.findall(r"kept_\[\w+\] = (\w+);", source)[0] == "0") == is_zeroed
