"""Kernels that are compiled by Faust and run."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from support.examples import EXAMPLES
from support.processes import python
from support.sources import python_kernel

import lanewise
from lanewise.backends.faust import toolchain
from lanewise.cli import cli
from lanewise.testing import assert_conforms

pytestmark = pytest.mark.needs("faust")

SIGNALS = "i: Index, x: Tensor[float32, int], y: Tensor[float32, int]"
ECHO = """
import { gpu, kernel, type Index, type Tensor, type float32, type int32 } from "lanewise";

export const echo = kernel(function echo<N extends number>(
  i: Index, x: Tensor<float32, [N]>, y: Tensor<float32, [N]>, delay: int32, gain: float32,
) {
  gpu.require(0 <= delay && delay <= 3000);
  y[i] = x[i] + (i >= delay ? gain * x[i - delay] : 0);
});
"""


def ramp(size):
    return np.arange(1, size + 1, dtype=np.float32)


def echoed(x, delay, gain):
    return x + gain * np.concatenate([np.zeros(delay), x])[: len(x)]


def agrees(kernel, *given, **launch):
    copies = [each.copy() if isinstance(each, np.ndarray) else each for each in given]
    kernel.compile("faust")(*given, **launch)
    kernel.compile("simulator", reference=True)(*copies, **launch)
    for found, expected in zip(given, copies, strict=True):
        assert_allclose(found, expected, rtol=1e-5, atol=1e-5, equal_nan=False)


@pytest.fixture(scope="module")
def echo():
    return lanewise.parse(ECHO, language="typescript").echo.compile("faust")


def test_conformance():
    report = assert_conforms("faust", jobs=min(os.cpu_count(), 16))
    left = [result for result in report.results if result.status != "passed"]
    assert {result.status for result in left} == {"skipped"}
    assert not [
        each
        for each in left
        if each.name.startswith(("op.", "dtype.", "chain.", "delay.", "vector."))
        and each.detail != "it needs gpu.subset.mixed-floats"
    ]


@pytest.mark.parametrize("language", ["py", "ts"])
@pytest.mark.parametrize(
    ("name", "tensors", "scalars", "outputs", "dtype"),
    [
        ("adamw", 4, (7, 0.5, 0.1), 0, np.float32),
        ("black_scholes", 3, (0.02, 0.3), 2, np.float32),
        ("gelu", 1, (), 1, np.float32),
        ("gelu", 1, (), 1, np.float64),
    ],
)
def test_an_example(language, name, tensors, scalars, outputs, dtype):
    (kernel,) = lanewise.load(EXAMPLES / f"{name}.{language}").kernels.values()
    inputs = np.random.default_rng(0).uniform(0.5, 3, (tensors, 2500)).astype(dtype)
    agrees(kernel, *inputs, *scalars, *np.full((outputs, 2500), np.nan, dtype))


@pytest.mark.parametrize("size", [0, 1, 3000, 3001, 12_003, 12_004, 50_000])
@pytest.mark.parametrize("delay", [0, 1, 3000])
def test_the_head_meets_the_steady_state(echo, size, delay):
    x, y = ramp(size), np.zeros(size, np.float32)
    echo(x, y, delay, 0.5)
    assert_array_equal(y, echoed(x, delay, 0.5))


@pytest.mark.parametrize(
    "body",
    [
        "for j in range(max(0, i - 4), i + 1):\n    y[i] += x[j]",
        "for j in range(i, max(i - 5, -1), -2):\n    y[i] += x[j]",
        "y[i] = x[i - 1 if i > 0 else 0] - x[max(i - 1500, 0)]",
        "y[i] = x[i - i % 4] + x[0] + x[99]",
        "y[i] = x[i - d] if 0 <= d <= 9 and d <= i else -1.0",
        "for k in range(1, min(d, 9)):\n    if i < k:\n        break\n    y[i] += x[i - k]",
        "y[i] = x[i // 4 * 4] + x[3 * (i // 3)] + x[i & ~7] + x[i >> 5 << 5] + x[gpu.clamp(i - 3, 0, i)]",
        "y[i] = x[max(i - math.floor(100 + 100 * gpu.clamp(x[i] / 64 - 9, -1, 1)), 0)]",
        "k = int(20 + 20.5 * abs(math.cos(d)))\ny[i] = x[i - k] if i >= k else 0.0",
        "k = 0\nwhile k < 6 and k <= i:\n    y[i] += k * x[i - k]\n    k += 1",
        "k = 0\nwhile k < 6 and k <= i:\n    if x[i - k] % 5 == 0:\n        break\n    y[i] += 1\n    k += 1",
        "s = 1\nfor k in range(9):\n    if s > i:\n        break\n    y[i] += x[i - s] + x[k * s % 9]\n    s *= 2",
        "y[i] = i + gpu.grid_size(0) - len(x)",
        "if d > 9 and d < 3:\n    y[i] = x[i - 1]",
    ],
)
def test_a_way_to_bound_a_delay(body):
    agrees(python_kernel(f"{SIGNALS}, d: int", body), ramp(7000), ramp(7001), 5, grid=6999)


@pytest.mark.parametrize("step", ["v += k * x[i - k]", "v = max(v, x[i - k] % 7)"])
def test_a_long_chain_of_shared_values_does_not_hang_faust(step):
    body = f"v = 0.0\nfor k in range(80):\n    if i >= k:\n        {step}\ny[i] = v"
    agrees(python_kernel(SIGNALS, body), ramp(400), ramp(400))


def test_a_delay_in_seconds():
    body = "gpu.require(0 <= time <= 0.1)\nd = round(time * 48000)\ny[i] = x[i] + (x[i - d] if i >= d else 0.0)"
    run = python_kernel(f"{SIGNALS}, time: float", body).compile("faust")
    for delay in (0, 480, 4800):
        run(ramp(30_000), y := np.zeros(30_000, np.float32), delay / 48000)
        assert_array_equal(y, echoed(ramp(30_000), delay, 1))


def test_a_delay_from_nan_is_zero():
    run = python_kernel(SIGNALS, "y[i] = x[max(i - int(gpu.clamp(y[i], 2.0, 3.0)), 0)]").compile("faust")
    run(ramp(40), y := np.tile(np.float32([np.nan, np.inf, -np.inf, 2.5]), 10))
    assert_array_equal(y, np.maximum(ramp(40) - [0, 3, 2, 2] * 10, 1))


@pytest.mark.parametrize(
    "value",
    [
        "10 ** (x[i] + 400) - 10 ** (x[i] + 401)",
        "10 ** (x[i] + 400) / 10 ** (x[i] + 401)",
        "10 ** (x[i] + 400) + -(10 ** (x[max(i - 1, 0)] + 401))",
        "x[max(i - d, 0)] + (1.0 if math.log(x[i] * 0) - math.log(x[i] * 0.0) > 0 else i // 3)",
    ],
)
def test_a_value_that_faust_takes_to_be_infinite(value):
    kernel = python_kernel(f"{SIGNALS}, d: int", f"gpu.require(0 <= d <= 9)\ny[i] = {value}")
    agrees(kernel, ramp(99) / 50 - 401, ramp(99), 4)


def test_coefficients_come_from_a_tensor_of_any_bounded_length():
    body = "gpu.require(len(h) <= 8)\nfor k in range(min(len(h), i + 1)):\n    y[i] += h[k] * x[i - k]"
    run = python_kernel(f"{SIGNALS}, h: Tensor[float32, int]", body).compile("faust")
    for h in (ramp(8), ramp(10)[::-3], ramp(0)):
        run(ramp(99), y := np.zeros(99, np.float32), h)
        assert_array_equal(y, np.convolve(ramp(99), [*h, 0])[:99])


def test_a_coefficient_past_the_end_is_a_fault():
    run = python_kernel(f"{SIGNALS}, h: Tensor[float32, int]", "y[i] = h[2] if x[i] > 4 else 0.0").compile("faust")
    run(ramp(4), ramp(4), ramp(2))
    with pytest.raises(lanewise.KernelFault, match=r"thread \(4,\) reads h\[2\], but h has shape \(2,\)"):
        run(ramp(9), ramp(9), ramp(2))


def test_a_guard_on_a_length_spares_what_lies_past_it():
    run = python_kernel(SIGNALS, "if i < len(y):\n    y[i] = x[i] if i < len(x) else -1.0").compile("faust")
    memory = np.zeros(3000, np.float32)
    run(ramp(1100), memory[:2100], grid=5000)
    assert_array_equal(memory, [*ramp(1100), *[-1] * 1000, *[0] * 900])


def test_an_input_may_be_one_of_two_outputs():
    body = "v = x[i]\ny[i] = v + i\nz[i] = v - i"
    run = python_kernel(f"{SIGNALS}, z: Tensor[float32, int]", body).compile("faust")
    for place in (0, 1):
        outputs = [ramp(2000), ramp(2000)]
        run(outputs[place], *outputs)
        assert_array_equal(outputs, [2 * ramp(2000) - 1, np.ones(2000)])
    with pytest.raises(lanewise.LaunchError, match="`y` and `z` are the same tensor"):
        run(ramp(2000), outputs[0], outputs[0])


def test_names_stay_names():
    parameters = "i: Index, process: Tensor[float32, N], add: Tensor[float32, N], _: float, sin: float, é: int"
    body = "mem = process[i] * _\nwhere = mem + sin\nt = where * mem\nassert t > 0, '\"*/ \\\\'\nadd[i] = t + é"
    agrees(python_kernel(parameters, body, name="déclare"), ramp(5), ramp(5), 2.0, 3.0, 2**24 + 2)


def test_threads_share_a_kernel(echo):
    def play(delay):
        echo(ramp(40_000), y := np.zeros(40_000, np.float32), delay, 2.0)
        return np.array_equal(y, echoed(ramp(40_000), delay, 2.0))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(play, range(0, 3000, 50)))


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_kernel_leaves_no_file_and_is_unloaded_with_its_last_use(monkeypatch, tmp_path):
    def is_mapped():
        gc.collect()
        return str(tmp_path) in Path("/proc/self/maps").read_text()

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    run = python_kernel(SIGNALS, "y[i] = 19 * x[i]").compile("faust")
    run(ramp(3), ramp(3))
    assert (is_mapped(), list(tmp_path.iterdir())) == (True, [])
    del run
    assert not is_mapped()


def test_a_missing_folder_for_scratch_files_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    with pytest.raises(lanewise.PluginError, match="TMPDIR"):
        python_kernel(SIGNALS, "y[i] = 23 * x[i]").compile("faust")(ramp(3), ramp(3))


def test_resident_tensors(echo):
    x, y = (lanewise.to_device(ramp(9), "faust") for _ in range(2))
    echo(x, y, 2, 1.0)
    assert_array_equal(y.numpy(), echoed(ramp(9), 2, 1.0))


def test_a_second_compilation_comes_from_the_disk(monkeypatch):
    monkeypatch.setattr("lanewise.core.plugins.stamps.STARTED", 2**63)
    agrees(python_kernel(SIGNALS, "y[i] = 17 * x[i]"), ramp(3), ramp(3))
    monkeypatch.delattr(toolchain, "run")
    agrees(python_kernel(SIGNALS, "y[i] = 17 * x[i]"), ramp(3), ramp(3))


@pytest.mark.parametrize(("kept", "wanted"), [("cc", "Debian: faust"), ("faust", "Debian: gcc")])
def test_a_missing_compiler_is_named(monkeypatch, tmp_path, kept, wanted):
    (tmp_path / kept).symlink_to(sys.executable)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(lanewise.PluginError, match=wanted):
        python_kernel(SIGNALS, "y[i] = x[i]").compile("faust")


def test_a_compiler_that_fails_is_quoted():
    with pytest.raises(lanewise.PluginError, match=r"`faust` failed(.|\n)*absent\.dsp"):
        toolchain.run("faust", "absent.dsp")


@pytest.fixture
def built(tmp_path):
    (tmp_path / "effects.ts").write_text(ECHO)
    words = ["build", tmp_path / "effects.ts", "--backend", "faust", "--host", "python", "--out", tmp_path / "built"]
    assert CliRunner().invoke(cli, list(map(str, words))).exit_code == 0
    return tmp_path / "built"


def test_a_built_package_runs(built):
    script = "import effects, numpy as np; effects.echo(np.ones(3, 'f'), y := np.ones(3, 'f'), 1, 2); print(y)"
    assert python("-c", script, cwd=built) == "[1. 3. 3.]\n"


@pytest.mark.needs("g++")
def test_a_built_process_needs_only_faust(built):
    """With no option, and with Faust's own classes for a host."""
    (file,) = built.rglob("*.faust.dsp")
    (built / "host.cpp").write_text(
        """
        #include <cstdio>
        #include <faust/dsp/dsp.h>
        #include <faust/gui/MapUI.h>
        #include <faust/gui/meta.h>
        <<includeIntrinsic>>
        <<includeclass>>
        int main() {
            mydsp effect;
            MapUI controls;
            effect.init(48000);
            effect.buildUserInterface(&controls);
            controls.setParamValue("delay", 2);
            controls.setParamValue("gain", 0.5);
            for (float x = 1, y, *in = &x, *out = &y; x < 6; x++) {
                effect.compute(1, &in, &out);
                printf("%g ", y);
            }
        }
    """.replace("\n        ", "\n")
    )
    subprocess.run(["faust", "-a", "host.cpp", file, "-o", "main.cpp"], cwd=built, check=True)
    subprocess.run(["g++", f"-I{toolchain.headers()}", "main.cpp", "-o", "main"], cwd=built, check=True)
    assert subprocess.check_output([built / "main"], text=True) == "1 2 3.5 5 6.5 "


def test_the_commands_run_a_kernel_and_show_its_c():
    def said(command, *words):
        return (
            CliRunner().invoke(cli, [command, str(EXAMPLES / "black_scholes.py"), "--backend", "faust", *words]).output
        )

    assert "Ran black_scholes on faust." in said("run", "--size", "N=99", "rate=0.02", "volatility=0.3")
    assert "void computeProcess(" in said("ir", "--after", "faust")
