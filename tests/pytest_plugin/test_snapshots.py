import shutil

import pytest

pytest.importorskip("syrupy")

KERNELS = """\
from lanewise import Index, Tensor, float32, gpu, kernel
from helpers import first

@kernel
def spread(x: Tensor[float32, int], i: Index):
    gpu.require(len(x) > 1)
    x[i] = first(x)
"""
HELPERS = """\
from lanewise import Tensor, device, float32

@device
def first(x: Tensor[float32, int]):
    return x[0]
"""
TESTS = """\
from pathlib import Path
import numpy as np, pytest, lanewise
from kernels import spread

def test_ir(lanewise_snapshot):
    assert spread == lanewise_snapshot
    assert spread.ir_for(trace=0) == lanewise_snapshot(name="traced")
    assert lanewise.load(Path(__file__).parent / "kernels.py") == lanewise_snapshot(name="module")

def test_errors(lanewise_snapshot, tmp_path):
    wrong = tmp_path / "wrong.py"
    wrong.write_text("from lanewise import kernel\\n@kernel\\ndef f(a: float): b = a /c/ a\\n")
    with pytest.raises(lanewise.CompileError) as refused:
        lanewise.load(wrong)
    assert refused == lanewise_snapshot
    with pytest.raises(lanewise.CompileError) as missing:
        lanewise.load(tmp_path / "missing.py")
    with pytest.raises(lanewise.LaunchError) as launch:
        spread.compile("simulator")(np.ones(1, np.float32))
    with pytest.raises(lanewise.KernelFault) as fault:
        spread.compile("simulator")(np.ones(2, np.float32))
    assert {"missing": missing.value.diagnostics, "launch": launch.value, "fault": fault, "n": 3} == lanewise_snapshot
"""


def test_snapshots_are_readable_and_move_with_the_project_and_notice_a_change(pytester, run_pytest, snapshot):
    here = pytester.mkdir("my projéct")
    for name, text in {"kernels": KERNELS, "helpers": HELPERS, "test_it": TESTS}.items():
        (here / f"{name}.py").write_text(text)
    run_pytest("-p", "syrupy", "-p", "no:cacheprovider", here, "--snapshot-update").assert_outcomes(passed=2)
    stored = (here / "__snapshots__" / "test_it.ambr").read_text()
    assert "proj" not in stored and "tmp" not in stored
    assert stored == snapshot

    there = shutil.copytree(here, pytester.path / "else" / "where", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.rmtree(here)
    run_pytest("-p", "syrupy", there).assert_outcomes(passed=2)

    (there / "helpers.py").write_text(HELPERS.replace("x[0]", "x[1] "))
    changed = run_pytest("-p", "syrupy", there)
    changed.assert_outcomes(failed=2)
    changed.stdout.fnmatch_lines(["*- *load x[[]0*", "*+ *load x[[]1*"])


def test_a_snapshot_without_syrupy_names_the_extra(pytester, run_pytest):
    pytester.makepyfile("import sys\nsys.modules['syrupy'] = None\ndef test_it(lanewise_snapshot): ...")
    result = run_pytest()
    result.assert_outcomes(errors=1)
    assert "install lanewise[testing]" in result.stdout.str()
