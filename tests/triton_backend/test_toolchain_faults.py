"""Kernels that Triton or ptxas gets wrong unless the backend works around it. Most show the fault only on a GPU."""

import subprocess

import numpy as np
import pytest
from support.examples import example
from support.sources import python_kernel, specialised

from lanewise.backends.triton.backend import TritonBackend

triton = pytest.importorskip("triton")
compiler = pytest.importorskip("lanewise.backends.triton.compiler")


def machine_code(tmp_path, kernel, *launch):
    artifacts = TritonBackend().lower(*specialised(kernel, *launch))
    (tmp_path / "kernel.cubin").write_bytes(compiler.build_for_nvidia(artifacts, 90, 1 << 17).image)
    command = [triton.knobs.nvidia.nvdisasm.path, tmp_path / "kernel.cubin"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def neighbours():
    return python_kernel(
        "x: Tensor[int32, M, N], out: Tensor[int32, M, N]",
        """
        i, j, tx, ty = gpu.global_id(0), gpu.global_id(1), gpu.local_id(0), gpu.local_id(1)
        m, n = x.shape
        out[i, j] = x[min(i - tx + ((tx + 1) % 5 + 5) % 5, m), min(j - ty + ((ty + 1) % 3 + 3) % 3, n)]
        """,
        block=(5, 3),
    )


def test_small_indices_that_llvm_pairs(backend):
    x = np.arange(90, dtype=np.int32).reshape(10, 9)
    out = np.zeros_like(x)
    backend.run(neighbours(), x, out)
    assert np.array_equal(out, np.roll(x.reshape(2, 5, 3, 3), (-1, -1), (1, 3)).reshape(10, 9))


def test_no_packed_integer_instruction_is_assembled(tmp_path):
    code = machine_code(tmp_path, neighbours(), [(10, 9)] * 2, (10, 9))
    assert "STG" in code
    assert "16x2" not in code


def wide_and_narrow():
    return python_kernel(
        "out: Tensor[int32, N], s: int32",
        """
        t = gpu.local_id(0)
        wide, narrow = gpu.shared(int32, (32, 2)), gpu.shared(uint16, (32, 2))
        for k in range(2):
            wide[t, k] = (t + k + s) % 7
        for k in range(2):
            narrow[t, k] = (t + k + s) % 7
        gpu.barrier()
        out[gpu.global_id(0)] = wide[31 - t, 1] + 10 * narrow[31 - t, 1]
        """,
        block=32,
    )


def test_wide_and_narrow_stores_of_the_same_values(backend):
    out = np.zeros(32, np.int32)
    backend.run(wide_and_narrow(), out, 3)
    assert out.tolist() == [11 * ((31 - t + 4) % 7) for t in range(32)]


def test_narrow_shared_stores_are_not_merged(tmp_path):
    assert machine_code(tmp_path, wide_and_narrow(), [(32,)], (32,), [3]).count("STS.U16") == 2


def test_a_store_keeps_its_cache_policy(tmp_path):
    """Rows too long for registers are read again, so their results are the first to leave the cache."""
    assert "STG.E.EF" in machine_code(tmp_path, example("softmax"), [(2048, 50257)] * 2, (2048,))


def test_an_access_that_folds_to_one_element_compiles(tmp_path):
    kernel = python_kernel(
        "x: Tensor[int32, M, N], out: Tensor[int32, M, N]",
        """
        i, j = gpu.global_id(0), gpu.global_id(1)
        if x[i, j] > 0:
            out[gpu.block_id(0), gpu.block_id(1)] = i
        """,
    )
    assert "STG" in machine_code(tmp_path, kernel, [(32, 32)] * 2, (32, 32))


@pytest.mark.parametrize("block", [(4, 16), (8, 16), (16, 16), (2, 4, 8)])
def test_warps_are_reduced_in_a_tile_whose_tensors_run_the_other_way(backend, block):
    kernel = python_kernel(
        "x: Tensor[int32, M, N, K], out: Tensor[int32, M, N, K]",
        """
        i, j, k = gpu.global_id(0), gpu.global_id(1), gpu.global_id(2)
        out[i, j, k] = gpu.warp_reduce_sum(x[i, j, k]) + 7 * gpu.block_scan_sum(x[i, j, k])
        """,
        block=block,
    )
    x = np.random.default_rng(0).integers(0, 1000, (*block, 1)[:3], np.int32)
    out, in_order = np.zeros_like(x), x.ravel("F")
    backend.run(kernel, x, out)
    assert np.array_equal(out.ravel("F"), in_order.reshape(-1, 32).sum(1).repeat(32) + 7 * in_order.cumsum())


def test_a_conversion_through_a_wider_float_rounds_twice(backend):
    kernel = python_kernel(
        "x: Tensor[int64, 2], out: Tensor[float32, 2]",
        "out[0] = bfloat16(float32(x[0]))\nout[1] = float32(float64(x[1]))",
    )
    # Each is just past a tie of the narrower type, by a bit that the wider one drops.
    x, out = np.int64([2**30 + 2**22 + 1, 2**60 + 2**36 + 1]), np.zeros(2, np.float32)
    backend.run(kernel, x, out)
    assert out.tolist() == [2**30, 2**60]
