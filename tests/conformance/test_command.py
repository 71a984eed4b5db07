"""`lanewise conform`"""

import json
import os
import pty
import subprocess
import sys
import threading

import pytest
from click.testing import CliRunner
from conformance import broken

from lanewise.cli import cli
from lanewise.core.plugins import registry
from lanewise.testing.conformance.workers import Lost, Worker

ROUNDING = "--only op.round.float32/loaded/exact --only op.ceil.float32/loaded/exact"


def conform(line, status):
    result = CliRunner().invoke(cli, ["conform", "--jobs", "1", *line.split()], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_a_pass_with_an_option():
    assert (
        conform(f"--backend simulator --option reference=true --seed 3 {ROUNDING}", 0)
        == "simulator: 2 passed (seed 3)\n"
    )


def test_a_failure_as_json():
    with registry.registered(broken.flawed(broken.rounding_half_up)):
        report = json.loads(conform(f"--backend broken --format json {ROUNDING}", 1))
    assert report["results"][1].pop("detail").startswith("round(a)\na = 0.5")
    assert report == {
        "passed": False,
        "counts": {"passed": 1, "failed": 1},
        "backend": "broken",
        "seed": 0,
        "results": [
            {"name": "op.ceil.float32/loaded/exact", "status": "passed"},
            {"name": "op.round.float32/loaded/exact", "status": "failed"},
        ],
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--backend simulater", "Did you mean `simulator`?"),
        ("--backend simulator --option chek=false", "has no option `chek`"),
        ("--backend simulator --only op.sine.float32", "matches `op.sine.float32`. Did you mean `op.sin.float32`?"),
        ("--backend simulator --seed -1", "--seed"),
    ],
)
def test_misuse(line, message):
    assert message in conform(line, 2)


def test_a_missing_device_is_not_a_pass(without_gpu):
    assert conform("--backend triton", 2).startswith("error: ")


def test_a_backend_that_kills_its_process():
    with registry.registered(broken.flawed(broken.dying)):
        output = conform("--backend broken --only op.e[rx][fp].float32/loaded/exact", 1)
    assert output == (
        "FAILED op.erf.float32/loaded/exact\n"
        "  the process was ended by a signal (Killed): assertion failed in the driver\n"
        "broken: 1 failed, 1 passed (seed 0)\n"
    )


def test_a_worker_that_hangs_is_ended():
    worker = Worker(threading.Event, timeout=0.2)
    with pytest.raises(Lost, match=r"it did not end within 0\.2 s"):
        worker.call("wait")


def test_progress_is_drawn_in_a_terminal():
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "lanewise", "conform", "--backend", "simulator", "--jobs", "2", "--only", "grid."]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, text=True, check=True)
    drawn = os.read(screen, 10_000)
    os.close(screen)
    os.close(terminal)
    assert b"4/4" in drawn
    assert done.stdout == "simulator: 4 passed (seed 0)\n"
