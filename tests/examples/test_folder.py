"""The examples as a whole, and the matmuls from source file to GPU."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from support import backends
from support.examples import float32_ir
from support.processes import python

import lanewise
from lanewise import Kernel


def ir_text(kernel):
    return str(float32_ir(kernel))


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_each_example_has_both_languages_and_a_test(folder):
    tests = "".join(file.read_text() for file in Path(__file__).parent.glob("test_*.py"))
    tested = set(re.findall(r"^def test_(\w+)\(example\b", tests, re.MULTILINE))
    assert {file.stem for file in folder.glob("*.py")} == {file.stem for file in folder.glob("*.ts")} == tested
    assert len(tested) >= 15


def test_the_two_matmuls_give_the_same_ir(folder):
    assert ir_text(lanewise.load(folder / "matmul.py").matmul) == ir_text(lanewise.load(folder / "matmul.ts").matmul)


def test_importing_an_example_gives_the_kernels_that_loading_it_does(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    for file in folder.glob("*.py"):
        if file.stem == "matmul" and sys.version_info < (3, 12):
            continue  # it has type parameters
        live = {name: ir_text(each) for name, each in runpy.run_path(str(file)).items() if type(each) is Kernel}
        assert live == {name: ir_text(each) for name, each in lanewise.load(file).kernels.items()}


@pytest.mark.parametrize("chosen", backends.params("triton", "cuda", "ptx"))
@pytest.mark.parametrize("file", ["matmul.py", "matmul.ts"])
@pytest.mark.parametrize(("m", "k", "n"), [(1024, 1024, 1024), (1001, 777, 513)])
def test_matmul_matches_pytorch(folder, torch, chosen, file, m, k, n):
    torch.manual_seed(0)
    a, b, c = (torch.randn(shape, device="cuda") for shape in [(m, k), (k, n), (m, n)])
    lanewise.load(folder / file).matmul.compile(chosen)(a, b, c)
    lanewise.synchronize()
    # TF32 would be off by about 0.03.
    torch.testing.assert_close(c.double(), a.double() @ b.double(), rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    "chosen", backends.params("simulator", "opencl", "wgsl", "metal", "spirv", "triton", "cuda", "ptx")
)
def test_matmul_from_the_command_line(folder, tmp_path, chosen):
    options = f"--backend {chosen} --size M=131 K=77 N=259 --save a=a.npy --save b=b.npy --save c=c.npy"
    said = python("-m", "lanewise", "run", folder / "matmul.ts", *options.split(), cwd=tmp_path)
    a, b, c = (np.load(tmp_path / f"{name}.npy") for name in "abc")
    assert f"Ran matmul on {chosen}." in said
    assert c.shape == (131, 259)
    np.testing.assert_allclose(c, a.astype(float) @ b, rtol=1e-5)


@pytest.mark.parametrize("chosen", backends.params("triton", "cuda", "ptx"))
def test_a_built_package_runs_on_pytorch_tensors(folder, torch, tmp_path, chosen):
    options = f"--backend {chosen} --host python --name products --out built"
    python("-m", "lanewise", "build", folder / "matmul.ts", *options.split(), cwd=tmp_path)
    script = """
import torch, products
a, b, c = (torch.randn(shape, device="cuda") for shape in [(131, 77), (77, 259), (131, 259)])
products.matmul(a, b, c)
print((c - a.double() @ b.double()).abs().max().item())
"""
    assert float(python("-c", script, cwd=tmp_path / "built")) < 1e-4
