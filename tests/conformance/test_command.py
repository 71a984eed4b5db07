"""`lanewise conform`"""

import json
import os
import pty
import select
import signal
import subprocess
import sys
import threading
from pathlib import Path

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
        ("--backend simulator --option max_steps=-1", "must be at least 0, not -1"),
        ("--backend simulator --only op.sine.float32", "matches `op.sine.float32`. Did you mean `op.sin.float32`?"),
        ("--backend simulator --seed -1", "--seed"),
    ],
)
def test_misuse(line, message):
    assert message in conform(line, 2)


@pytest.mark.needs("triton")
def test_a_missing_device_is_not_a_pass(without_gpu):
    assert conform("--backend triton", 2).startswith("error: no NVIDIA GPU was found")


def test_a_backend_that_kills_its_process():
    with registry.registered(broken.flawed(broken.dying)):
        output = conform("--backend broken --only op.e[rx][fp].float32/loaded/exact", 1)
    assert output == (
        "FAILED op.erf.float32/loaded/exact\n"
        "  the process was ended by a signal (Killed): assertion failed in the driver\n"
        "broken: 1 failed, 1 passed (seed 0)\n"
    )


def test_a_toolchain_may_read_standard_input():
    with registry.registered(broken.flawed(broken.reading_standard_input)):
        conform("--backend broken --only grid.1x1x1 --timeout 20", 0)


def test_json_holds_any_text():
    with registry.registered(broken.flawed(broken.naming_a_strange_file)):
        (result,) = json.loads(conform("--backend broken --only grid.1x1x1 --format json", 1))["results"]
    assert result["detail"].endswith("caf\udce9")


def test_a_plugins_own_error_is_shown():
    with registry.registered(broken.plugin(broken.Disconnected)):
        assert conform("--backend broken", 2) == "error: there is no cpu:0\n"


def test_a_plugin_that_exits_as_it_is_imported_does_not_pass(tmp_path):
    (tmp_path / "quitter.py").write_text("raise SystemExit(0)")
    (metadata := tmp_path / "quitter-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: quitter\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[lanewise.backends]\nquitter = quitter:plugin\n")
    command = [sys.executable, "-m", "lanewise", "conform", "--backend", "quitter"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert "failed to import: SystemExit" in done.stderr


@pytest.mark.parametrize(("how", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_no_process_outlives_the_command(tmp_path, how, status):
    os.mkfifo(fifo := tmp_path / "fifo")
    script = (
        "import signal, sys; from conformance import broken; from lanewise.cli import main;"
        "from lanewise.core.plugins import registry; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "registry.register(broken.flawed(broken.hanging_in_a_child, sys.argv.pop())); main()"
    )
    command = [sys.executable, "-c", script, "conform", "--backend", "broken", "--only", "grid.1x1x1", fifo]
    with subprocess.Popen(command, cwd=Path(__file__).parents[1]) as process, fifo.open() as pipe:
        process.send_signal(how)
        assert select.select([pipe], [], [], 30)[0], "something still holds the pipe open"
    assert process.returncode == status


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
