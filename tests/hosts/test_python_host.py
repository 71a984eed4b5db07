import json
import os
import subprocess
import sys
import tomllib

import pytest
from click.testing import CliRunner
from driver.samples import TYPESCRIPT, write

from lanewise.cli import cli
from lanewise.hosts.names import ascii_name
from lanewise.hosts.python.names import package_name

# Each kernel's name and its two parameters, then how Python spells the three.
NAMES = {
    ("scale", "y", "n"): ("scale", "y", "n"),
    ("lambda", "from", "from_"): ("lambda__", "from__", "from_"),
    ("lambda_", "$a", "_a"): ("lambda_", "_a_", "_a"),
    ("größe", "ﬁ", "fi"): ("größe", "fi_", "fi"),
    ("compiled", "_launcher", "self"): ("compiled", "_launcher", "self"),
    ("_launcher", "None", "__debug__"): ("_launcher_", "None_", "__debug___"),
    ("__path__", "int", "ｇrid"): ("__path___", "int", "grid_"),  # noqa: RUF001
    ("Scale", "__name__", "compiled"): ("Scale", "__name___", "compiled"),
}
SOURCE = TYPESCRIPT + "".join(
    f"""export const {name} = kernel(({y}: Tensor<int32, [number]>, {n}: int32, i: Index) => {{
  {y}[i] = {n} * i + {number};
}});
"""
    for number, (name, y, n) in enumerate(NAMES)
)

CALLER = f"""
import json, sys
import numpy as np
import lanewise, my_kernels

results = []
for (name, y, n), (function, spelled_y, spelled_n) in {NAMES!r}.items():
    a, b = np.zeros(3, np.int32), np.zeros(3, np.int32)
    getattr(my_kernels, function)(**{{spelled_y: a, spelled_n: 10}})
    my_kernels.compiled_(name)(**{{y: b, n: 10}}, grid=2)
    results.append([a.tolist(), b.tolist()])
try:
    my_kernels.scale(a, 1, grid=4)
except lanewise.KernelFault as fault:
    place = [fault.span.file, fault.span.line]
print(json.dumps([results, place, [name for name in sys.modules if "tree_sitter" in name or "frontends" in name]]))
"""


def build(source, out, *words):
    result = CliRunner().invoke(cli, ["build", str(source), "--host", "python", "--out", str(out), *words])
    assert result.exit_code == 0, result.output


def test_a_package_installs_and_runs_without_its_source(tmp_path):
    source = write(tmp_path / "my-kernels.ts", SOURCE)
    build(source, tmp_path / "out", "--backend", "simulator", "--option", "reference=true")
    source.unlink()
    install = ["install", "-q", "--no-deps", "--no-build-isolation", "--no-index", "--target", tmp_path / "site"]
    subprocess.run([sys.executable, "-m", "pip", *install, tmp_path / "out"], check=True)
    assert (tmp_path / "site/my_kernels/py.typed").exists()

    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    output = subprocess.check_output([sys.executable, write(tmp_path / "caller.py", CALLER)], env=environment)
    results, place, parsers = json.loads(output)
    assert results == [[[n, n + 10, n + 20], [n, n + 10, 0]] for n in range(len(NAMES))]
    assert place == ["my-kernels.ts", 3]
    assert parsers == []


def test_a_cooperative_kernel_keeps_its_block(tmp_path):
    scan = "(y: Tensor<int32, [number]>, i: Index) => { y[i] = gpu.blockScanSum(1); }, { block: 3 }"
    source = write(tmp_path / "scans.ts", f"{TYPESCRIPT}export const scan = kernel({scan});")
    build(source, tmp_path / "out", "--backend", "simulator")
    script = "import numpy as np, scans; y = np.zeros(8, np.int32); scans.scan(y, blocks=2); print(y)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path / "out") == b"[1 2 3 1 2 3 0 0]\n"


def test_a_gpu_package_names_its_dependencies_and_holds_the_generated_code(tmp_path):
    build(write(tmp_path / "triton.ts", SOURCE), tmp_path / "out", "--backend", "triton", "--kernel", "scale")
    project = tomllib.loads((tmp_path / "out/pyproject.toml").read_text())["project"]
    assert project["name"] == "triton-kernels"
    assert any(each.startswith("triton") for each in project["dependencies"])
    assert "@triton.jit" in (tmp_path / "out/triton_kernels/_compiled/1-scale.triton.py").read_text()


@pytest.mark.parametrize(
    ("stem", "package", "distribution"),
    [
        ("math", "math_kernels", "math-kernels"),
        ("lanewise", "lanewise_kernels", "lanewise-kernels"),
        ("tqdm", "tqdm_kernels", "tqdm-kernels"),
        ("NumPy", "NumPy_kernels", "NumPy-kernels"),
        ("tree-sitter", "tree_sitter_kernels", "tree-sitter-kernels"),
        ("tree", "tree", "tree"),
        ("Triton", "Triton_kernels", "Triton-kernels"),
        ("nvidia", "nvidia_kernels", "nvidia-kernels"),
        ("jax", "jax", "jax"),
        ("2d.conv", "_2d_conv", "2d-conv"),
        ("class", "class_", "class"),
        ('a"b\n', "a_b_", "a-b"),
        ("核", "核", "u6838"),
    ],
)
def test_any_file_name_gives_a_package_name(stem, package, distribution):
    assert package_name(stem, ["nvidia-nvvm>=13", "triton>=3.6"]) == package
    assert ascii_name(package) == distribution
