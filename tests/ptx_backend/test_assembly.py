"""What the ptx backend generates is accepted by NVIDIA's assembler, and has the instructions that it should."""

import re
import subprocess
from fnmatch import fnmatchcase

import pytest
from support import straying
from support.examples import EXAMPLES, example, float32_ir
from support.random_kernels import kernel_of, seeds
from support.random_kernels.launches import random_program
from support.sources import python_kernel, specialised

import lanewise
from lanewise.backends.nvidia.wheels import installed
from lanewise.backends.ptx import backend as ptx_backend
from lanewise.core.checked import CheckedKernel
from lanewise.core.errors import PluginError
from lanewise.core.launch.manifest import unpacked
from lanewise.core.launch.specialisation import Specialisation
from lanewise.core.passes.targets import Request, outputs
from lanewise.core.plugins import registry
from lanewise.testing import assert_conforms
from lanewise.testing.conformance import catalogue
from lanewise.testing.conformance.checks import batches, trial_of
from lanewise.testing.conformance.trials import Conditions

pytestmark = pytest.mark.needs("ptx", "ptxas")

VECTORS = "x: Tensor[float32, N], y: Tensor[float32, N], i: Index"


def ptx_of(kernel, *, exact=False):
    return unpacked(registry.backend("ptx").lower(CheckedKernel(kernel), Specialisation(exact)))[0]


def specialised_ptx(kernel, shapes, grid):
    return unpacked(registry.backend("ptx").lower(*specialised(kernel, shapes, grid)))[0]


@pytest.fixture
def assemble(tmp_path):
    def run(ptx, architecture=90):
        (source := tmp_path / "kernel.ptx").write_text(ptx)
        command = [installed("bin/ptxas"), "-O0", f"-arch=sm_{architecture}", source, "-o", tmp_path / "kernel.cubin"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        assert ".extern .func" not in ptx

    return run


@pytest.mark.parametrize("file", sorted(EXAMPLES.glob("*.ts")), ids=lambda file: file.stem)
def test_every_example_assembles(file, assemble):
    for kernel in lanewise.load(file).kernels.values():
        assemble(ptx_of(float32_ir(kernel)))


@pytest.mark.parametrize("family", ["op.*/loaded", "atomic.*/unread", "warp.*.int32*"])
def test_every_operation_assembles(family, assemble):
    checks = [check for check in catalogue.checks() if fnmatchcase(check.name, family)]
    assert checks
    for batch in batches(checks):
        assemble(ptx_of(trial_of(batch, Conditions(0, False, True)).kernel))


@pytest.mark.parametrize("seed", seeds(12))
def test_a_random_kernel_on_a_random_schedule_assembles(seed, assemble, capfd):
    checked = CheckedKernel(kernel_of(random_program(seed)).ir)
    options = (("general", "always"), ("seed", 0), ("using", ""))
    artifacts = straying.plugin("ptx").factory().lower(checked, Specialisation(seed % 2 == 0, options))
    assemble(unpacked(artifacts)[0], [80, 90, 100][seed % 3])
    assert capfd.readouterr().err == ""  # LLVM warns there of a hint that it cannot follow


def test_lowering_conforms():
    report = assert_conforms("ptx", only=["memory.private", "op.sin.float64/loaded", "lowering.", "claim."], run=False)
    assert report.counts["not-run"] > 2


def test_only_an_inexact_kernel_fuses():
    kernel = python_kernel(VECTORS, "y[i] = x[i] * x[i] + y[i]").ir
    assert "fma.rn.f32" in ptx_of(kernel)
    # The assembler may fuse whatever has no rounding mode.
    assert set(re.findall(r"(?:fma|mul|add)[.\w]*\.f32", ptx_of(kernel, exact=True))) == {"mul.rn.f32", "add.rn.f32"}


def test_division_and_roots_are_correctly_rounded_and_keep_subnormals():
    ptx = ptx_of(python_kernel(VECTORS, "y[i] = gpu.sqrt(x[i]) / y[i]").ir)
    assert set(re.findall(r"(?:div|sqrt)[.\w]*\.f32", ptx)) == {"sqrt.rn.f32", "div.rn.f32"}


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int64"])
def test_an_atomic_sum_is_one_instruction(dtype):
    kernel = python_kernel(
        f"x: Tensor[{dtype}, N], y: Tensor[{dtype}, N], i: Index", "x[i] = gpu.atomic_add(y, i, x[i])"
    )
    ptx = specialised_ptx(kernel, [(64,), (64,)], (64,))
    assert [".add." in each for each in re.findall(r"atom\.\S+", ptx)] == [True]


def test_an_input_is_read_through_the_read_only_cache():
    assert "ld.global.nc" in specialised_ptx(python_kernel(VECTORS, "y[i] = x[i]"), [(64,), (64,)], (64,))


@pytest.mark.parametrize("side", [512, 4096])
def test_a_product_reads_its_tiles_only_as_vectors(side):
    ptx = specialised_ptx(example("matmul", "ts"), [(side, side)] * 3, (side, side))
    assert {each[0] for each in re.findall(r"ld\.shared\.(\w+)", ptx)} == {"v"}


def test_the_llvm_ir_of_a_cooperative_kernel(snapshot):
    request = Request(*specialised(example("warp_reduction"), [(1024,), (1024,), (1,)], (1024,)))
    rows = outputs(registry.backend("ptx").capabilities.passes, request)
    assert next(row.show(output) for row, output in rows if row.name == "llvm") == snapshot


def test_without_libdevice_the_error_names_the_extra(monkeypatch):
    monkeypatch.setattr(ptx_backend, "installed", lambda _: None)
    with pytest.raises(PluginError, match=r"lanewise\[ptx\]"):
        ptx_of(python_kernel(VECTORS, "y[i] = x[i]").ir)
