"""The form for a GPU goes through NVVM to PTX that NVIDIA's assembler accepts, and conforms where it can run."""

import functools
import re
import subprocess
from fnmatch import fnmatchcase

import pytest
from support.examples import EXAMPLES
from support.mlir_forms import ON_GPU, for_any_launch, for_launch, output_of
from support.random_kernels import kernel_of, seeds
from support.random_kernels.launches import random_program
from support.sources import python_kernel

import lanewise
from lanewise.backends.nvidia.wheels import installed
from lanewise.core.plugins import registry
from lanewise.testing import assert_conforms
from lanewise.testing.conformance import catalogue
from lanewise.testing.conformance.checks import batches, trial_of
from lanewise.testing.conformance.trials import Conditions

pytestmark = pytest.mark.needs("mlir", "ptxas")

GENERIC = "binary_search", "gelu"
VECTORS = "x: Tensor[float32, N], y: Tensor[float32, N], i: Index"

ptx_of = functools.partial(output_of, "translate")


@pytest.fixture
def assemble(tmp_path):
    def run(kernel_ir, *, exact=False):
        program = ptx_of(for_any_launch(kernel_ir, "gpu", exact=exact))
        (source := tmp_path / "kernel.ptx").write_text(program.text)
        command = [installed("bin/ptxas"), "-O0", "-arch=sm_90", source, "-o", tmp_path / "kernel.cubin"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        assert ".extern .func" not in program.text
        parameters = re.search(rf"\.entry {program.manifest.function}\(([^)]*)\)", program.text)[1]
        assert parameters.count(".param") == len(program.manifest.arguments)
        return program

    return run


@pytest.mark.parametrize("file", sorted(EXAMPLES.glob("*.ts")), ids=lambda file: file.stem)
def test_every_example_assembles(file, assemble):
    for kernel in lanewise.load(file).kernels.values():
        assemble(kernel.ir_for(dtypes={"T": "float32"} if file.stem in GENERIC else None))


@pytest.mark.parametrize("family", ["op.*/loaded", "atomic.*/alone"])
def test_every_operation_assembles(family, assemble):
    checks = [check for check in catalogue.checks() if fnmatchcase(check.name, family)]
    assert checks
    for batch in batches(checks):
        assemble(trial_of(batch, Conditions(0, False, True)).kernel)


@pytest.mark.parametrize("seed", seeds(6))
def test_a_random_kernel_assembles(seed, assemble):
    assemble(kernel_of(random_program(seed)).ir, exact=seed % 2 == 0)


@pytest.mark.parametrize(("floats", "asked"), [(256, 0), (12288, 49152)])
def test_shared_memory_is_declared_if_it_fits_and_otherwise_asked_for(floats, asked, assemble):
    body = f"cells = gpu.shared(float32, {floats})\ncells[gpu.local_id(0)] = x[i]\ngpu.barrier()\ny[i] = cells[7]"
    program = assemble(python_kernel(VECTORS, body, block=256).ir)
    assert (program.manifest.shared_bytes, ".extern .shared" in program.text) == (asked, bool(asked))


@pytest.mark.parametrize(
    ("body", "exact", "instructions"),
    [
        ("y[i] = x[i] * x[i] + y[i]", False, {"fma.rn.f32"}),
        ("y[i] = x[i] * x[i] + y[i]", True, {"mul.rn.f32", "add.rn.f32"}),
        ("y[i] = gpu.sqrt(x[i]) / y[i]", False, {"sqrt.rn.f32", "div.rn.f32"}),
    ],
)
def test_floats_are_rounded_as_the_language_says(body, exact, instructions):
    ptx = ptx_of(for_launch(python_kernel(VECTORS, body), [(64,)] * 2, [64], target="gpu", exact=exact)).text
    assert set(re.findall(r"\b(?:fma|mul|add|div|sqrt)[.\w]*\.f32", ptx)) == instructions


def test_atomics_are_relaxed():
    kernel = python_kernel(VECTORS, "x[i] = gpu.atomic_add(y, i, x[i]) + gpu.atomic_cas(y, 0, 1.0, x[i])")
    ptx = ptx_of(for_launch(kernel, [(64,)] * 2, [64], target="gpu")).text
    assert "atom." in ptx
    assert not re.findall(r"acq|\.rel(?!axed)|fence|\.sys", ptx)


@pytest.mark.gpu
def test_it_conforms_on_a_gpu():
    with registry.registered(ON_GPU):
        assert set(assert_conforms(ON_GPU.id, jobs=16).counts) == {"passed"}
