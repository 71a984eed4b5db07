"""What the backend prints and refuses, which needs no toolchain."""

import pytest
from click.testing import CliRunner
from support.examples import EXAMPLES, float32_ir
from support.sources import python_kernel, refusals

import lanewise
from lanewise.backends.faust.subset import CONSTRUCTS
from lanewise.cli import cli
from lanewise.core.checked import CheckedKernel
from lanewise.core.launch.specialisation import Specialisation
from lanewise.core.plugins import registry

SIGNALS = "i: Index, x: Tensor[float32, N], y: Tensor[float32, N]"

FILTERS = {
    "echo": (
        f"{SIGNALS}, delay: int, gain: float",
        """
        gpu.require(0 <= delay <= 48000 and 0 <= gain <= 1)
        y[i] = x[i] + (gain * x[i - delay] if i >= delay else 0.0)
        """,
    ),
    "fir": (
        f"{SIGNALS}, h: Tensor[float32, 3]",
        """
        total = 0.0
        for k in range(3):
            if i >= k:
                total += h[k] * x[i - k]
        y[i] = total
        """,
    ),
    "gate": (
        "i: Index, y: Tensor[float64, N], period: int, on: bool",
        "if on and i % period < 3:\n    y[i] = gpu.clamp(math.tanh(y[i]), -0.5, 0.5)",
    ),
}

REFUSED = {
    "rank": ("i: Index, y: Tensor[float32, N, 2]", "y[i, 0] = 1"),
    "sample-type": ("i: Index, y: Tensor[int32, N]", "y[i] = 1"),
    "mixed-floats": (SIGNALS, "y[i] = float32(float64(x[i]) * 0.1)"),
    "axis": (SIGNALS, "y[i] = gpu.global_id(1)"),
    "no-output": (SIGNALS, "assert x[i] > 0"),
    "scatter": (SIGNALS, "y[i + 1] = x[i]"),
    "feedback": (SIGNALS, "y[i] = x[i] + (y[i - 1] if i else 0.0)"),
    "look-ahead": (SIGNALS, "y[i] = x[i + 1]"),
    "delay": (f"{SIGNALS}, d: int", "y[i] = x[i - d] if 0 <= d <= i else 0.0"),
    "lookup": (f"{SIGNALS}, table: Tensor[float32, 8]", "y[i] = x[i] * table[i % 8]"),
    "loop": (SIGNALS, "while y[i] < x[i]:\n    y[i] *= 2"),
    "iterations": (SIGNALS, "for k in range(i):\n    y[i] += x[i - k]"),
}


def programs(kernel):
    artifacts = registry.backend("faust").lower(CheckedKernel(kernel.ir), Specialisation())
    return {module.suffix: module.content.decode() for module in artifacts.modules}


@pytest.mark.parametrize("name", FILTERS)
def test_a_filter(name, snapshot):
    printed = programs(python_kernel(*FILTERS[name], name=name))
    assert "\n".join(text for suffix, text in printed.items() if suffix.endswith(".dsp")) == snapshot


@pytest.mark.parametrize("construct", CONSTRUCTS)
def test_a_refusal(construct, snapshot):
    (found,) = refusals(python_kernel(*REFUSED[construct]).ir, "faust")
    assert found.capability == f"gpu.subset.{construct}"
    assert f"{found.span.line}:{found.span.column}: {found.message}\n{found.help}" == snapshot


@pytest.mark.parametrize(
    ("body", "construct"),
    [
        ("y[i] = x[2 * i]", "lookup"),
        ("y[i] = x[d]", "lookup"),
        ("y[i] = x[i // 4 * 5]", "lookup"),
        ("for j in range(max(0, i - 4), i + 1):\n    y[i] += x[i - j]", "lookup"),
        ("y[i] = x[i - int(9 * math.sin(x[i]))]", "look-ahead"),
        ("y[i] = x[i - int(abs(x[i]))]", "delay"),
        ("y[i] = x[i - int(1 / abs(math.sin(x[i])))]", "delay"),
        ("y[i] = x[i - min(d, 5)]", "look-ahead"),
        ("y[i] = x[i - abs(d) % 4 + 1]", "look-ahead"),
        ("y[i] = x[i - min(abs(d), 5)]", "look-ahead"),  # the least integer is its own magnitude
        ("y[i] = x[i - d] if 0 <= d + 1 <= 9 else 0.0", "delay"),
        ("gpu.require(d >= 0 or d <= 9)\ny[i] = x[i - d]", "delay"),
        ("gpu.require(0 <= d <= 2**22 + 1)\ny[i] = x[i - d]", "delay"),
        ("y[i] = y[0]", "feedback"),
        ("y[0] = x[i]", "scatter"),
        ("for k in range(0, 4, d):\n    y[i] += k", "loop"),
        ("k = 0\nwhile k <= i and d:\n    y[i] += k\n    k += 1", "loop"),
        ("for j in range(500):\n    while y[i] < j:\n        while y[i] < x[i]:\n            y[i] += 1", "loop"),
        ("for j in range(40):\n    for k in range(40):\n        y[i] += j * k", "iterations"),
        ("for k in range(2**31 - 1):\n    y[i] += k", "iterations"),
    ],
)
def test_the_edge_of_the_subset(body, construct):
    found = refusals(python_kernel(f"{SIGNALS}, d: int", body).ir, "faust")
    assert [each.capability for each in found] == [f"gpu.subset.{construct}"]


@pytest.mark.parametrize("language", ["py", "ts"])
def test_every_other_example_is_refused(language):
    def is_accepted(kernel):
        return not refusals(float32_ir(kernel), "faust")

    files = EXAMPLES.glob(f"*.{language}")
    accepted = {file.stem for file in files if any(map(is_accepted, lanewise.load(file).kernels.values()))}
    assert accepted == {"adamw", "black_scholes", "gelu"}


def test_the_steady_state_counts_no_samples():
    printed = programs(python_kernel(*FILTERS["fir"]))
    assert ("select2" in printed[".dsp"], "select2" in printed[".steady.dsp"]) == (True, False)


@pytest.mark.parametrize("name", ["echo", "fir"])
def test_a_guarded_delay_is_not_checked_at_each_launch(name):
    assert '"by_value":false' in programs(python_kernel(*FILTERS[name]))[".launch.json"]


def test_the_text_grows_as_the_source_does():
    def size(lines):
        body = "v = x[i]\n" + "v = v * v + (v if v > 0 else x[i - 1])\n" * lines + "y[i] = v"
        return sum(map(len, programs(python_kernel(SIGNALS, body)).values()))

    assert size(400) < 2.2 * size(200)


def test_the_command_shows_each_row_that_needs_no_toolchain():
    def shown(row):
        words = ["ir", str(EXAMPLES / "black_scholes.ts"), "--backend", "faust", "--after", row]
        return CliRunner().invoke(cli, words).output

    assert "float32 = input spots" in shown("signals")
    assert "process(spots, strikes, years) = calls, puts" in shown("print")
