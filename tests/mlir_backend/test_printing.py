"""What the mlir backend prints, and which loops it chooses, with no toolchain."""

import re

import pytest
from click.testing import CliRunner
from support.examples import EXAMPLES, example
from support.mlir_forms import for_any_launch, for_launch, output_of, text_after
from support.sources import python_kernel

from lanewise.cli import cli

VECTORS = "x: Tensor[float32, N], y: Tensor[float32, N], i: Index"
ROWS = "x: Tensor[float32, M, N], y: Tensor[float32, M], i: Index"

REVERSING = """
cells = gpu.shared(float32, 32)
cells[gpu.local_id(0)] = x[i]
gpu.barrier()
gpu.atomic_add(y, i, cells[31 - gpu.local_id(0)])
"""
SEARCHING = """
for k in range(x.shape[1]):
    if x[i, k] < 0:
        y[i] = k
        break
"""


@pytest.fixture(autouse=True)
def no_tools(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_a_cooperative_kernel(target, snapshot):
    kernel = python_kernel(VECTORS, REVERSING, block=32)
    assert text_after("print", for_launch(kernel, [(64,)] * 2, [64], target=target)) == snapshot


def test_a_loop_with_an_exit(snapshot):
    assert text_after("print", for_launch(python_kernel(ROWS, SEARCHING), [(9, 99), (9,)], [9])) == snapshot


@pytest.mark.parametrize(("target", "own"), [("cpu", set()), ("gpu", {"gpu"})])
def test_only_the_standard_dialects_are_used(target, own):
    texts = (text_after("print", for_any_launch(example(name).ir, target)) for name in ("softmax", "warp_reduction"))
    dialects = set(re.findall(r"^ *(?:%.* = )?([a-z]+)\.", "".join(texts), re.MULTILINE))
    assert dialects == {"arith", "func", "math", "memref", "scf", *own}


@pytest.mark.parametrize(("element", "fastest"), [("x[i, j]", 1), ("x[j, i]", 0)])
def test_the_innermost_loop_follows_the_strides(element, fastest):
    kernel = python_kernel("x: Tensor[float32, M, N], i: Index, j: Index", f"{element} *= 2")
    planned = output_of("schedule", for_launch(kernel, [(500, 500)], (500, 500)))
    assert planned.scheduled.schedule.sides[0].axis == fastest


@pytest.mark.parametrize(("element", "has_strips"), [("x[i, k]", False), ("x[k, i]", True)])
def test_threads_go_through_a_loop_together_only_where_they_are_neighbours(element, has_strips):
    body = f"total = 0.0\nfor k in range(len(y)):\n    total += {element}\ny[i] = total"
    planned = output_of("schedule", for_launch(python_kernel(ROWS, body), [(500, 500), (500,)], [500]))
    assert (planned.strip > 1) == has_strips


@pytest.mark.parametrize(
    ("also", "exact", "reorders"), [("pass", False, True), ("pass", True, False), ("x[i, k] = total", False, False)]
)
def test_only_a_plain_accumulation_may_be_reordered(also, exact, reorders):
    body = f"total = 0.0\nfor k in range(x.shape[1]):\n    total += x[i, k]\n    {also}\ny[i] = total"
    text = text_after("print", for_launch(python_kernel(ROWS, body), [(9, 500), (9,)], [9], exact=exact))
    assert ("reassoc" in text, "fastmath" in text) == (reorders, not exact)


def test_the_text_grows_in_step_with_the_count_of_barriers():
    def size(count):
        step = "place = place * 3 + i\ncells[gpu.local_id(0)] = x[i] + place\ngpu.barrier()\ny[i] += cells[0]\n"
        body = "cells = gpu.shared(float32, 32)\nplace = i\n" + f"{step}gpu.barrier()\n" * count
        return text_after("print", for_launch(python_kernel(VECTORS, body, block=32), [(64,)] * 2, [64])).count("\n")

    assert size(160) < 2.2 * size(80)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("--backend mlir --after print", 0, "func.func @scan_("),
        ("--backend mlir --after nest", 0, "first_x"),
        ("--backend mlir --after print --option target=gpu", 0, "gpu.func @scan_("),
        ("--backend mlir --after print --option target=tpu", 2, "is one of 'cpu', 'gpu', not 'tpu'"),
        ("--backend mlir --after convert", 2, "install MLIR 22 (Debian: mlir-22-tools)"),
        ("--option target=gpu", 2, "--option needs --backend"),
    ],
)
def test_the_command_line(arguments, status, words):
    result = CliRunner().invoke(cli, ["ir", str(EXAMPLES / "scan.ts"), *arguments.split()], catch_exceptions=False)
    assert (result.exit_code, words in result.output) == (status, True), result.output


def test_a_package_holds_the_form_for_a_gpu(tmp_path):
    arguments = ["--backend", "mlir", "--option", "target=gpu", "--host", "python", "--out", str(tmp_path / "out")]
    assert CliRunner().invoke(cli, ["build", str(EXAMPLES / "scan.py"), *arguments]).exit_code == 0
    (source,) = tmp_path.rglob("*.gpu.mlir")
    assert "gpu.shuffle" in source.read_text()
