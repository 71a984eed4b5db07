"""Backends name their pipelines, those are what runs, and the command line shows them."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

import lanewise
from lanewise.core.checked import CheckedKernel
from lanewise.core.launch.specialisation import Specialisation
from lanewise.core.lift.text import program_text
from lanewise.core.passes import registry as passes
from lanewise.core.plugins import registry
from lanewise.core.plugins.contract import CONTRACT_VERSION, Capabilities, Plugin
from lanewise.core.serialise import load_ir
from lanewise.testing.backend import FakeBackend

SOURCE = """
from lanewise import *

@kernel
def scale[N](x: Tensor[float32, N], y: Tensor[float32, N]):
    i = gpu.global_id(0)
    y[i] = x[i + 0] * 1.0

@kernel
def product[M, K, N](a: Tensor[float32, M, K], b: Tensor[float32, K, N], c: Tensor[float32, M, N]):
    row, col = gpu.global_id(0), gpu.global_id(1)
    total = 0.0
    for k in range(a.shape[1]):
        total += a[row, k] * b[k, col]
    if col < row:
        c[row, col] = total + b[0, col]

@kernel(block=64)
def search[M, N](x: Tensor[int32, M, N], out: Tensor[int32, M]):
    i = gpu.global_id(0)
    seen = gpu.shared(int32, 64)
    count = 0
    for k in range(x.shape[1]):
        if x[i, k] < 0:
            break
        count += 1
    seen[gpu.local_id(0)] = count
    if count > 0:
        gpu.barrier()
    out[i] = gpu.block_reduce_max(seen[0] + count)
"""


@pytest.fixture
def command(command):
    """Beside k.py, and with no line end after the output."""
    Path("k.py").write_text(SOURCE)
    return lambda line, status=0: command(line, status).removesuffix("\n")


@pytest.fixture
def scale():
    return lanewise.parse(SOURCE, language="python").scale


def plugin_with(pipeline):
    class Backend(FakeBackend):
        capabilities = dataclasses.replace(FakeBackend.capabilities, pipeline=pipeline)

    return registry.registered(Plugin("backend", CONTRACT_VERSION, "mine", Backend))


@pytest.fixture
def ran(monkeypatch):
    """The names of the passes that have run."""
    names = []
    for name, row in passes.PASSES.items():

        def run(stage, lifting, row=row):
            names.append(row.name)
            return row.run(stage, lifting)

        monkeypatch.setitem(passes.PASSES, name, dataclasses.replace(row, run=run))
    return names


def test_triton_runs_the_pipeline_that_it_names(scale, ran):
    triton = registry.backend("triton")
    triton.lower(CheckedKernel(scale.ir), Specialisation())
    assert tuple(ran) == triton.capabilities.pipeline == passes.LIFTED


def test_the_simulator_runs_the_pipeline_that_it_names_and_its_reference_runs_none(scale, ran):
    x, y = np.ones(4, np.float32), np.zeros(4, np.float32)
    scale.compile("simulator", reference=True)(x, y)
    assert ran == []
    scale.compile("simulator")(x, y)
    assert tuple(ran) == registry.backend("simulator").capabilities.pipeline == passes.LIFTED


@pytest.mark.parametrize("pipeline", [("fold", "inline"), ("predicate",), passes.LIFTED[1:], "fold", ["fold"], None])
def test_a_pipeline_that_cannot_run_is_refused(pipeline):
    with pytest.raises(lanewise.PluginError, match="fold, cse, simplify, dce"):
        Capabilities(frozenset(), pipeline=pipeline)


@pytest.mark.parametrize(
    ("lacked", "law"),
    [
        ("gpu.op.ge.int32", "not(lt(x, y)) = ge(x, y)"),
        ("gpu.op.ne.float32", "not(eq(x, y)) = ne(x, y)"),
        ("gpu.op.not.bool", "select(c, x, true) = or(not(c), x)"),
    ],
)
def test_simplify_needs_whatever_it_may_bring_in(lacked, law):
    ids = FakeBackend.capabilities.ids - {lacked}
    with pytest.raises(lanewise.PluginError) as refusal:
        Capabilities(ids, pipeline=passes.SIMPLIFIED)
    assert str(refusal.value).endswith(f"bring them in: {lacked}, by {law}")
    Capabilities(ids, pipeline=("fold", "cse", "dce"))


def test_simplify_needs_nothing_that_no_law_gives():
    assert "gpu.op.ge.float32" in FakeBackend.capabilities.ids
    Capabilities(FakeBackend.capabilities.ids - {"gpu.op.ge.float32"}, pipeline=passes.SIMPLIFIED)


def test_backends_says_that_one_lacks_blocks_and_traces(listed):
    with plugin_with(()):
        mine = listed()["mine"]
    assert all(id in mine for id in ("gpu.cooperative", "gpu.warp.shuffle", "gpu.debug.trace"))


def test_a_backend_may_choose_its_own_passes(command, scale):
    checked = CheckedKernel(scale.ir)
    with plugin_with(("simplify", "cse")):
        assert command("ir k.py --kernel scale --backend mine") == str(checked.after(("simplify", "cse")))
        assert "check, simplify, cse, all" in command("ir k.py --kernel scale --backend mine --after dce", 2)
        assert "does not support counted loops" in command("ir k.py --kernel product --backend mine", 1)
    assert "mul" in str(checked.ir) and "mul" not in str(checked.after(passes.SIMPLIFIED))
    with pytest.raises(lanewise.PluginError, match="`lifted`"):
        checked.after(passes.LIFTED)


def test_a_backend_need_not_name_any(command, listed, scale):
    with plugin_with(()):
        assert command("ir k.py --kernel scale --backend mine") == str(scale.ir)
        assert "passes   none" in listed("--verbose")["mine"]


def test_every_pass_in_turn(command, snapshot):
    shared, own = command("ir k.py --kernel scale --backend triton --after all").split("\n\n# after schedule\n")
    assert shared == snapshot
    assert own.endswith("# after print\n" + command("ir k.py --kernel scale --backend triton --after print"))


@pytest.mark.parametrize("options", ["product --after predicate", "product", "product --exact", "search"])
def test_the_lifted_form(command, snapshot, options):
    assert command(f"ir k.py --backend triton --kernel {options}") == snapshot


def test_the_last_pass_shows_what_is_lowered(command):
    kernels = lanewise.load("k.py").kernels.values()
    expected = "\n\n".join(program_text(CheckedKernel(kernel.ir).lifted(exact=False)) for kernel in kernels)
    assert command("ir k.py --backend simulator") == command("ir k.py --backend triton --after settle") == expected


def test_json_holds_the_ir_after_a_pass(command, scale):
    text = command("ir k.py --kernel scale --backend triton --after dce --format json")
    assert str(load_ir(text.encode())) == str(CheckedKernel(scale.ir).after(passes.SIMPLIFIED))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--after fold", "--after needs --backend"),
        ("--exact", "--exact needs --backend"),
        (
            "--backend triton --after simplfy",
            f"The choices are check, {', '.join(passes.LIFTED)}, schedule, print, all.",
        ),
        ("--backend tritn", "Available: "),
        ("--backend triton --format json", "choose an earlier pass"),
        ("--backend triton --format json --after all", "JSON holds one kernel"),
    ],
)
def test_misuse(command, options, message):
    assert message in command(f"ir k.py --kernel scale {options}", 2)


def test_backends_lists_pipelines_when_asked(command, listed):
    assert "passes" not in command("backends")
    triton = listed("--verbose")["triton"]
    assert [line.split()[0] for line in triton.partition("passes")[2].splitlines()[:8]] == list(passes.LIFTED)
