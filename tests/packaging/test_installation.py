"""Builds and installs a copy of the checkout, and of the example plugin.

Most tests work offline, with the tools and dependencies of the running environment. The last installs as a user does,
from the package index, on each interpreter in LANEWISE_TEST_PYTHONS, such as "python3.11:python3.13".
"""

import json
import os
import shutil
import site
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from manual import pages
from manual.reader import Reader

ROOT = Path(__file__).parents[2]
LINKED = ("core", "frontends", "simulator", "backends", "hosts")
LITTER = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "node_modules")
PYTHONS = [*filter(None, os.environ.get("LANEWISE_TEST_PYTHONS", "").split(os.pathsep))]
NO_PYTHON = pytest.param(None, marks=pytest.mark.skip(reason="needs the package index: set LANEWISE_TEST_PYTHONS"))
KERNELS = {
    "add.py": """
from lanewise import Index, Tensor, float32, kernel

@kernel
def add(i: Index, x: Tensor[float32, int], y: Tensor[float32, int]) -> None:
    y[i] = x[i] + i
""",
    "add.ts": """
import { kernel, type Index, type Tensor, type float32 } from "lanewise";

export const add = kernel(function add(i: Index, x: Tensor<float32, [3]>, y: Tensor<float32, [3]>) {
  y[i] = x[i] + i;
});
""",
}


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def checkout(tmp_path):
    """A copy, because a build leaves files behind that would leak into the next."""
    return shutil.copytree(ROOT, tmp_path / "checkout", symlinks=True, ignore=LITTER)


def source_files(checkout):
    """What an installation must hold, by its path there."""
    homes = {"lanewise": Path("lanewise")} | {folder: Path("lanewise", folder) for folder in LINKED}
    return {
        (home / path.relative_to(checkout / folder)).as_posix(): path.read_bytes()
        for folder, home in homes.items()
        for path in (checkout / folder).rglob("*")
        if path.is_file()
    }


def install(requirement, target):
    options = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--no-compile"]
    run(sys.executable, "-m", "pip", "install", *options, "--target", target, requirement)
    return target


def assert_complete(target, expected):
    paths = (path.relative_to(target) for path in target.rglob("*") if path.is_file())
    installed = {path.as_posix() for path in paths if not path.parts[0].endswith(".dist-info")}
    assert installed == {*expected, "bin/lanewise"}
    assert [name for name, content in expected.items() if (target / name).read_bytes() != content] == []


def assert_runs_kernels(target, folder):
    # -S ignores the hook of the editable installation, which would supply whatever `target` lacks.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(target), *site.getsitepackages()])}

    def lanewise(*arguments):
        return run(sys.executable, "-S", target / "bin/lanewise", *arguments, cwd=folder, env=environment)

    assert Path(lanewise("types").strip()) == target / "lanewise/typescript"
    np.save(folder / "x.npy", np.float32([10, 20, 30]))
    for name, text in KERNELS.items():
        (folder / name).write_text(text)
        lanewise("run", name, "--backend", "simulator", "x=x.npy", "--grid", "3", "--save", f"y={name}.npy")
        assert np.load(folder / f"{name}.npy").tolist() == [10, 21, 32]


def wheel_from_sdist(checkout):
    # With neither --sdist nor --wheel, `build` makes the sdist and then the wheel from that.
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", checkout.parent / "dist", checkout)
    (wheel,) = (checkout.parent / "dist").glob("*.whl")
    return wheel


def git_url(checkout):
    # The developer's settings, and the repository of a hook that runs the tests, must stay out of this.
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "--message", "All"]):
        run("git", *arguments, cwd=checkout, env=environment)
    return f"git+{checkout.as_uri()}"


def zip_without_links(checkout):
    """Where links are not kept, as in an unpacked zip archive, each becomes a file that holds its target."""
    with zipfile.ZipFile(checkout.with_suffix(".zip"), "w") as archive:
        for path in checkout.rglob("*"):
            if path.is_symlink() or path.is_file():
                content = os.readlink(path) if path.is_symlink() else path.read_bytes()
                archive.writestr(path.relative_to(checkout.parent).as_posix(), content)
    return archive.filename


@pytest.mark.parametrize("distribute", [wheel_from_sdist, git_url, zip_without_links])
def test_an_installation_holds_exactly_the_source_and_runs_kernels(distribute, checkout, tmp_path):
    expected = source_files(checkout)
    assert {"lanewise/core/ops.py", "lanewise/py.typed", "lanewise/typescript/lanewise.d.ts"} <= set(expected)
    target = install(distribute(checkout), tmp_path / "installed")
    assert_complete(target, expected)
    assert_runs_kernels(target, tmp_path)


def test_the_example_plugin_is_discovered_and_conforms(tmp_path):
    target = install(shutil.copytree(ROOT / "examples/plugin", tmp_path / "source"), tmp_path / "installed")

    def lanewise(*words):
        return run(sys.executable, "-m", "lanewise", *words, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(target)})

    assert "serial: Plain Python, one thread at a time\n  status   ready" in lanewise("backends")

    report = json.loads(lanewise("conform", "--backend", "serial", "--format", "json"))
    passed = {result["name"] for result in report["results"] if result["status"] == "passed"}
    assert {"op.floor_mod.float32/loaded/exact", "guard.write.int32", "refusal.gpu.cooperative"} <= passed
    assert "not-run" not in report["counts"]


@pytest.mark.needs("node", "chromium")
@pytest.mark.parametrize("distribute", [wheel_from_sdist, git_url])
@pytest.mark.parametrize("python", PYTHONS or [NO_PYTHON])
def test_a_fresh_environment_runs_the_tutorial(python, distribute, checkout, tmp_path):
    environment = tmp_path / "environment"
    run(python, "-m", "venv", "--without-pip", environment)
    run(sys.executable, "-m", "pip", "--python", environment, "install", "--no-compile", distribute(checkout))
    shutil.rmtree(checkout)
    assert Path(run(environment / "bin/lanewise", "types").strip()).is_relative_to(environment)
    samples = pages.samples(ROOT / "docs/tutorial.md")
    Reader(tmp_path / "reader", environment).follow([sample for sample in samples if "gpu" not in sample.needs])
