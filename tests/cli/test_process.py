"""The command as a process: its pipes, signals and imports."""

import os
import signal
import subprocess
import sys

import pytest
from driver.samples import PYTHON, python_map, write


def process(*words, **settings):
    return subprocess.run([sys.executable, "-m", "lanewise", *words], stderr=subprocess.PIPE, check=False, **settings)


def test_a_closed_pipe_ends_the_command_quietly(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    finished = process("ir", write(tmp_path / "k.py", python_map("x[i]")), stdout=writer)
    os.close(writer)
    assert (finished.returncode, finished.stderr) == (141, b"")


def test_a_terminal_that_lacks_a_character_gets_an_escape(tmp_path):
    file = write(tmp_path / "核.py", python_map("核"))
    finished = process("check", file, stdout=subprocess.PIPE, env=os.environ | {"PYTHONIOENCODING": "latin-1"})
    assert (finished.returncode, finished.stderr) == (1, b"")
    assert b"y[i] = \\u6838" in finished.stdout


@pytest.mark.parametrize(
    ("line", "unneeded"), [("check", {"numpy", "networkx"}), ("run --backend simulator", {"ml_dtypes", "networkx"})]
)
def test_a_command_imports_nothing_heavy_that_it_does_not_need(tmp_path, line, unneeded):
    file = write(tmp_path / "k.py", python_map("x[i]"))
    finished = process(*line.split(), file, stdout=subprocess.PIPE, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip() for line in finished.stderr.decode().splitlines()}
    assert finished.returncode == 0 and "msgspec" in imported
    assert not imported & {*unneeded, "triton"}


def test_a_command_that_loads_the_toolchains_exits_without_a_word():
    finished = process("backends", stdout=subprocess.PIPE)
    assert (finished.returncode, finished.stderr) == (0, b"")


def test_bfloat16_needs_no_import_by_the_user(tmp_path):
    text = f"{PYTHON}@kernel\ndef f(y: Tensor[float32, 1], a: lanewise.bfloat16): y[0] = a"
    words = "run", write(tmp_path / "k.py", text), "--backend", "simulator", "a=257"
    assert process(*words, stdout=subprocess.PIPE).stdout.endswith(b"[256]\n")


@pytest.mark.parametrize("reference", ["true", "false"])
def test_an_endless_kernel_shows_its_lines_and_stops_at_ctrl_c(tmp_path, reference):
    text = f"{PYTHON}@kernel\ndef f(y: Tensor[int32, int], i: Index):\n    while y[i] >= 0:\n        print(i)"
    words = "run", write(tmp_path / "k.py", text), "--backend", "simulator", "--option", f"reference={reference}"
    # A shell's background job ignores Ctrl-C, and its children inherit that.
    code = "import signal, lanewise.cli; signal.signal(signal.SIGINT, signal.default_int_handler); lanewise.cli.main()"
    with subprocess.Popen(
        [sys.executable, "-c", code, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        assert b"0\n" in child.stdout
        child.send_signal(signal.SIGINT)
        assert (child.communicate()[1], child.returncode) == (b"interrupted\n", 130)
