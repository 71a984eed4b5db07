"""The example plugin, installed as its own package, offline."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

PLUGIN = Path(__file__).parents[2] / "examples" / "plugin"


def python(*arguments, **options):
    result = subprocess.run([sys.executable, "-m", *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_it_is_discovered_and_conforms(tmp_path):
    # A copy, because a build leaves files behind.
    source, target = shutil.copytree(PLUGIN, tmp_path / "source"), tmp_path / "installed"
    python(
        "pip",
        "install",
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
        "--no-cache-dir",
        "--target",
        target,
        source,
    )
    installed = {"env": os.environ | {"PYTHONPATH": str(target)}, "cwd": tmp_path}

    assert "serial: Plain Python, one thread at a time\n  status   ready" in python("lanewise", "backends", **installed)
    report = json.loads(python("lanewise", "conform", "--backend", "serial", "--format", "json", **installed))
    passed = {result["name"] for result in report["results"] if result["status"] == "passed"}
    assert {"op.floor_mod.float32/loaded/exact", "guard.write.int32", "refusal.gpu.cooperative"} <= passed
    assert "not-run" not in report["counts"]
