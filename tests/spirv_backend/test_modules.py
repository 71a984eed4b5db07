"""What the backend writes, with no device."""

import re
import subprocess

import pytest
from click.testing import CliRunner
from support import spirv
from support.examples import EXAMPLES, example
from support.random_kernels import kernel_of, seeds
from support.random_kernels.launches import random_program
from support.sources import python_kernel, specialised

from lanewise.backends.spirv import assembly
from lanewise.backends.spirv.declarations import features_of
from lanewise.cli import cli
from lanewise.core.checked import CheckedKernel
from lanewise.core.launch.specialisation import Specialisation
from lanewise.core.passes.targets import Request, outputs
from lanewise.core.plugins import registry

pytestmark = pytest.mark.needs("spirv-val")

FLOATS = "x: Tensor[float32, N], out: Tensor[float32, N], i: Index"
COOPERATIVE = """
cells = gpu.shared(uint8, 32)
cells[i % 32] = x[i % 32]
gpu.barrier()
gpu.atomic_max(out, 0, cells[31 - i % 32])
"""


def rows_of(checked, specialisation=None):
    """Each row's text, and the binary."""
    rows = outputs(registry.backend("spirv").capabilities.passes, Request(checked, specialisation or Specialisation()))
    shown = {row.name: (row.show(output), output) for row, output in rows}
    return {name: text for name, (text, _) in shown.items()} | {"binary": shown["encode"][1].modules[0].content}


def rows_for_launch(kernel, *shapes):
    return rows_of(*specialised(kernel, shapes or [(64,)] * len(kernel.ir.tensors), [64]))


def test_a_free_kernel(snapshot):
    body = "v = x[i]\nwhile v < 100:\n    v = v * v + 2\nout[i] = max(v, -0.5)"
    assert rows_for_launch(python_kernel(FLOATS, body))["select"] == snapshot


def test_a_cooperative_kernel(snapshot):
    kernel = python_kernel("x: Tensor[uint8, 32], out: Tensor[int64, 1], i: Index", COOPERATIVE, block=32)
    assert rows_for_launch(kernel, (32,), (1,))["select"] == snapshot


def assert_the_text_is_the_binary(rows):
    command = ["spirv-as", *spirv.ENVIRONMENT, "-o", "-", "-"]
    theirs = subprocess.run(command, input=rows["select"].encode(), stdout=subprocess.PIPE, check=True).stdout
    assert theirs[:8] + theirs[12:] == rows["binary"][:8] + rows["binary"][12:]  # all but the generator's number


@pytest.mark.needs("spirv-as")
@pytest.mark.parametrize("seed", seeds(8))
def test_khronos_assembles_the_text_to_the_same_words(seed):
    assert_the_text_is_the_binary(rows_of(CheckedKernel(kernel_of(random_program(seed)).ir)))


@pytest.mark.needs("spirv-as")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_kind_of_float_has_a_spelling(dtype):
    values = ["math.inf", "-math.inf", "math.nan", "-0.0", "0.0", "1e-42", "0.1", "3e38"]
    body = "\n".join(f"out[{place}] = {value}" for place, value in enumerate(values))
    assert_the_text_is_the_binary(rows_for_launch(python_kernel(f"out: Tensor[{dtype}, N]", body)))


@pytest.mark.needs("spirv-as")
@pytest.mark.parametrize(
    ("name", "shapes", "grid", "hint"),
    [("softmax", [(64, 1 << 16)] * 2, [64], "PartialCount"), ("matmul", [(2048, 2048)] * 3, [2048, 2048], "Unroll")],
)
def test_loops_keep_their_hints(name, shapes, grid, hint):
    assert_the_text_is_the_binary(rows := rows_of(*specialised(example(name), shapes, grid)))
    assert hint in rows["select"]


@pytest.mark.needs("spirv-as")
def test_any_name_is_a_name():
    parameters = f"main: Tensor[int32, N], u32: int, größe: int, u32_0: Index, {'x' * 300_000}: Tensor[int32, N]"
    kernel = python_kernel(parameters, "glsl = u32 + größe\nmain[u32_0] = glsl")
    assert_the_text_is_the_binary(rows_of(CheckedKernel(kernel.ir)))


@pytest.mark.parametrize(
    ("body", "fused", "products"),
    [
        ("out[i] = x[i] * x[0] + 1", 1, 0),
        ("out[i] = x[i] * x[0] - x[1] * x[2]", 1, 1),
        ("product = x[i] * x[0]\nout[i] = (product + 1) * product", 0, 2),
    ],
)
def test_only_a_product_with_one_use_is_fused_and_nothing_may_be_regrouped(body, fused, products):
    text = rows_for_launch(python_kernel(FLOATS, body))["select"]
    assert (text.count(" Fma "), text.count("OpFMul")) == (fused, products)
    assert text.count("NoContraction") == fused + products + text.count("OpFAdd") + text.count("OpFSub")


@pytest.mark.parametrize(
    ("dtype", "body", "features"),
    [
        ("int32", "x[i] //= 3", []),
        ("int8", "x[i] += 1", ["storageBuffer8BitAccess"]),
        ("uint64", "gpu.atomic_exchange(x, i, 1)", ["shaderBufferInt64Atomics", "shaderInt64"]),
        (
            "float64",
            "x[i] *= 3",
            ["shaderFloat64", "shaderRoundingModeRTEFloat64", "shaderSignedZeroInfNanPreserveFloat64"],
        ),
    ],
)
def test_a_module_lists_just_the_features_that_it_needs(dtype, body, features):
    assert features_of(rows_for_launch(python_kernel(f"x: Tensor[{dtype}, N], i: Index", body))["binary"]) == features


def test_only_a_buffer_that_no_other_name_can_reach_is_restricted():
    text = rows_of(CheckedKernel(python_kernel(FLOATS, "out[i] = x[i]").ir))["select"]
    assert ("%x Aliased" in text, "%out Aliased" in text, "NonWritable" in text) == (True, True, False)


@pytest.mark.parametrize(
    ("body", "coherent"), [("out[i] = x[i]", []), ("out[i] = x[i]\ngpu.barrier()\nout[i] += 1", ["out"])]
)
def test_an_output_is_coherent_only_across_a_barrier(body, coherent):
    text = rows_of(CheckedKernel(python_kernel(FLOATS, body, block=64).ir))["select"]
    assert re.findall(r"%(x|out)_block 0 Coherent", text) == coherent


def test_a_schedule_for_a_cpu_fills_its_warps_and_shares_out_no_row():
    for_gpu, for_cpu = (
        rows_of(*specialised(example("softmax"), [(500, 4000)] * 2, [500], schedule_for=kind))
        for kind in ("gpu", "cpu")
    )
    assert "OpControlBarrier" in for_gpu["select"] and "OpControlBarrier" not in for_cpu["select"]
    assert int(re.search(r"threads=(\d+)", for_cpu["schedule"])[1]) >= 32


def test_what_vulkan_cannot_promise_is_refused():
    said = CliRunner().invoke(cli, ["ir", str(EXAMPLES / "softmax.py"), "--backend", "spirv", "--exact"])
    assert said.exit_code == 1 and "gpu.float.ieee" in said.output


def test_the_command_shows_each_row():
    said = CliRunner().invoke(cli, ["ir", str(EXAMPLES / "softmax.py"), "--backend", "spirv", "--after", "all"]).output
    rows = {part.partition("\n")[0]: part for part in said.split("# after ")}
    assert "divide_float32" not in rows["fuse"] and "call @divide_float32" in rows["expand"]
    assert "OpEntryPoint GLCompute %main" in rows["select"]
    assert "07230203 00010500" in rows["encode"]


def test_the_validator_sees_what_the_backend_writes(monkeypatch):
    monkeypatch.setattr(spirv, "ENVIRONMENT", ("--target-env", "vulkan1.0"))
    with pytest.raises(AssertionError, match=r"Invalid SPIR-V binary version 1\.5"):
        rows_for_launch(python_kernel(FLOATS, "out[i] = x[i]"))


def test_the_validator_can_fail():
    with pytest.raises(AssertionError, match="OpMemoryModel"):
        assembly.encoded([assembly.Instruction("OpCapability", ("Shader",))])
