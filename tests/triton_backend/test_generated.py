"""The generated source is readable and repeatable, and users' names stay names in it."""

import sys
from pathlib import Path

import numpy as np
import pytest
from support.processes import python
from support.sources import assumptions_for, python_kernel

import lanewise
from lanewise.backends.triton.backend import TritonBackend
from lanewise.core.checked import CheckedKernel
from lanewise.core.launch.specialisation import Specialisation

KERNELS = Path(__file__).parents[2] / "benchmarks" / "kernels.py"
LAUNCHES = {
    "gelu": ([(1 << 20,)] * 2, (1 << 20,)),
    "softmax": ([(1024, 4096)] * 2, (1024,)),
    "matmul_float16": ([(4096, 4096)] * 3, (4096, 4096)),
    "min_plus": ([(2000, 2000)] * 3, (2000, 2000)),
    "atomic_sum": ([(1 << 24,), (1,)], (1 << 24,)),
    "gather": ([(999, 1024), (4096,), (4096, 1024)], (4096, 1024)),
}


def source_of(checked, assumptions=None):
    return TritonBackend().lower(checked, Specialisation(assumptions=assumptions)).modules[0].content.decode()


@pytest.mark.parametrize("name", LAUNCHES)
def test_source(name, snapshot):
    assert source_of(*assumptions_for(lanewise.load(KERNELS)[name], *LAUNCHES[name])) == snapshot


def test_source_that_assumes_nothing(snapshot):
    assert source_of(CheckedKernel(lanewise.load(KERNELS).transpose.ir)) == snapshot


def test_similar_launches_share_one_artifact():
    kernel = lanewise.load(KERNELS).softmax
    sources = {
        source_of(*assumptions_for(kernel, [(rows, n)] * 2, (rows,))) for rows, n in [(5001, 3001), (7003, 3999)]
    }
    assert len(sources) == 1


def test_output_does_not_depend_on_hash_seeds():
    script = """
from support.random_kernels import kernel_of, launch_of
from support.random_kernels.launches import random_program
from support.sources import specialised
from lanewise.backends.triton.backend import TritonBackend
for seed in range(12):
    program = random_program(seed)
    print(TritonBackend().lower(*specialised(kernel_of(program), *launch_of(program))))
"""
    assert python("-c", script, PYTHONHASHSEED="1") == python("-c", script, PYTHONHASHSEED="2") != ""


def test_names_that_triton_could_misread(backend):
    module = lanewise.parse(
        """
        import { gpu, kernel, type Tensor, type int32 } from "lanewise";
        export const größe$ = kernel((tl: Tensor<int32, [number]>, lambda: int32, __x: int32, grid0: int32) => {
          const range = gpu.globalId(0), λ = tl[range] + lambda, u03bb = λ * 2, divide = u03bb % __x, _ = grid0;
          gpu.assert(divide >= 0, "\\"); import os  # {0}");
          tl[range] = divide + λ + _;
        });
        """,
        language="typescript",
    )
    x = np.arange(5, dtype=np.int32)
    backend.run(module["größe$"], x, 3, 7, 100)
    assert x.tolist() == [(i + 3) * 2 % 7 + i + 103 for i in range(5)]


@pytest.mark.usefixtures("without_gpu")
def test_a_missing_gpu_is_named_and_nothing_stands_in():
    pytest.importorskip("triton")
    run = python_kernel("x: Tensor[int32, N]", "x[gpu.global_id(0)] = 1").compile("triton")
    x = np.zeros(4, np.int32)
    with pytest.raises(lanewise.LaunchError, match="no NVIDIA GPU was found"):
        run(x)
    assert not x.any()


def test_a_missing_toolchain_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(lanewise.PluginError, match=r"lanewise\[triton\]"):
        python_kernel("x: Tensor[int32, N]", "x[gpu.global_id(0)] = 1").compile("triton")
