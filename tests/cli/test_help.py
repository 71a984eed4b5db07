import os
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pytest
from click.testing import CliRunner
from driver.samples import write

from lanewise.cli import cli

MATMUL = Path(__file__).parents[2] / "examples" / "matmul.py"
TINY_MATMUL = """import { gpu, kernel, type Tensor, type float32 } from "lanewise";
export const matmul = kernel(function matmul(a: Tensor<float32, [4, 1]>, c: Tensor<float32, [4, 4]>) {
  const row = gpu.globalId(0), col = gpu.globalId(1);
  c[row][col] = a[row][0] * a[col][0];
});
"""
COMMANDS = cli.list_commands(click.Context(cli))


def help_of(*words, width=80):
    return CliRunner().invoke(cli, [*words, "--help"], terminal_width=width, catch_exceptions=False).output


def examples_of(*words):
    return [line.strip() for line in help_of(*words).partition("Examples:\n")[2].splitlines()]


def marked(line):
    needs = ["npm"] * line.startswith("npm") + ["cuda"] * ("--host c " in line)
    return pytest.param(line, marks=pytest.mark.needs(*needs) if needs else ())


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_examples_of_itself(name):
    assert examples_of(name) and all(f"lanewise {name}" in line for line in examples_of(name))


@pytest.mark.parametrize("line", [marked(line) for words in ([], *zip(COMMANDS)) for line in examples_of(*words)])
def test_an_example_runs(command, line):
    for file in ("kernels.py", "src/kernels.py"):
        write(Path(file), MATMUL.read_text())
    # Compiling a real product for every GPU takes seconds.
    write(Path("kernels.ts"), TINY_MATMUL)
    np.save("a.npy", np.ones((5, 3), np.float32))
    if line.startswith("lanewise "):
        assert command(line.removeprefix("lanewise "))
        return
    Path("package.json").write_text("{}")
    script = f'lanewise() {{ "$PYTHON" -m lanewise "$@"; }}; {line}'
    offline = {"npm_config_offline": "true", "npm_config_audit": "false", "npm_config_update_notifier": "false"}
    subprocess.run(["sh", "-c", script], env=os.environ | offline | {"PYTHON": sys.executable}, check=True)
    assert Path("node_modules/lanewise/lanewise.d.ts").is_file()


@pytest.mark.parametrize("width", [50, 80])
def test_no_summary_is_cut_off(width):
    listed = help_of(width=width).partition("Commands:")[2].partition("Examples:")[0]
    assert "..." not in listed and listed.count(".\n") == len(COMMANDS)
    assert all(f"\n  {name} " in listed for name in COMMANDS)


@pytest.mark.parametrize("option", ["--help", "--version"])
def test_help_and_version_import_no_command(option):
    words = [sys.executable, "-X", "importtime", "-m", "lanewise", option]
    imported = subprocess.run(words, capture_output=True, text=True, check=True).stderr
    assert "click" in imported and "msgspec" not in imported
