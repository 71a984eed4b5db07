"""Long runs in a real terminal: the progress bar, and Ctrl-C."""

import contextlib
import os
import subprocess
import sys
import termios

import pytest

fdpexpect = pytest.importorskip("pexpect.fdpexpect")

KERNELS = """\
from lanewise import Tensor, float32, gpu, int32, kernel

@kernel
def wide(x: Tensor[int32, int]):
    gpu.atomic_add(x, gpu.global_id(0) & 1, gpu.global_id(1))

@kernel
def long(x: Tensor[int32, int], n: int):
    for k in range(n):
        x[0] = x[x[0] & 1] + k

@kernel
def product(a: Tensor[float32, int, int], x: Tensor[int32, int]):
    total = 0.0
    for k in range(a.shape[1]):
        total += a[gpu.global_id(0), k] * a[gpu.global_id(1), k]
    gpu.atomic_add(x, 0, int(total))

@kernel
def talk(x: Tensor[int32, int]):
    if gpu.global_id(0) % 50_000 == 0:
        print("line", gpu.global_id(0))
    gpu.atomic_add(x, 0, 1)
"""

SETUP = f"""
import sys, numpy as np, lanewise
from lanewise.simulator import pace
pace._SECONDS_WITHOUT_A_BAR = 0
module, x = lanewise.parse({KERNELS!r}, language="python"), np.zeros(2, np.int32)
ones = np.broadcast_to(np.float32(1), (1 << 20, 1 << 20))
"""

# For each kernel: a launch that would take hours, its bar, and a short launch with what that leaves in `x`.
LAUNCHES = {
    "wide": ("x, grid=(1 << 30, 1 << 10)", r"wide: +\d+%.*threads/s", "x, grid=(2, 4)", 6),
    "long": ("x, 60_000_000", r"long, line 9: +\d+%.*/60.0M.*iterations/s", "x, 4", 5),
    "product": ("ones, x, grid=(1 << 20, 1 << 20)", r"product: +0%", "ones[:2, :3], x, grid=(2, 2)", 12),
}

INTERRUPTED = """
    run = module.{}.compile("simulator", reference=reference)
    try:
        run({})
    except KeyboardInterrupt:
        x[:] = 0
        run({})
        print("then", x[0], np.geterr()["divide"])
"""


# Takes its input as its controlling terminal, and becomes Python. A shell's background job would ignore Ctrl-C.
LOGIN = """
import os, signal, sys
os.login_tty(0)
signal.signal(signal.SIGINT, signal.SIG_DFL)
os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
"""
CTRL_C = "\x03"


@contextlib.contextmanager
def terminal(*arguments, size=(24, 100), status=None):
    """`pexpect.spawn` would run Python in a fork of this process, which can hang once a library has started threads."""
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, size)
    process = subprocess.Popen([sys.executable, "-c", LOGIN, *arguments], stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    with process, fdpexpect.fdspawn(ours, encoding="utf-8", timeout=60, use_poll=True) as child:
        try:
            yield child
            assert status is None or process.wait() == status
        finally:
            process.kill()


def screen(output):
    """The lines that a terminal shows in the end."""

    def overwritten(line):
        shown = ""
        for stretch in line.split("\r"):
            shown = stretch + shown[len(stretch) :]
        return shown.rstrip()

    return [line for line in map(overwritten, output.replace("^C", "").split("\n")) if line]


def test_ctrl_c_stops_any_run_in_either_engine_and_the_next_launch_works():
    attempts = (INTERRUPTED.format(name, endless, short) for name, (endless, _, short, _) in LAUNCHES.items())
    with terminal("-c", f"{SETUP}for reference in (False, True):{''.join(attempts)}") as child:
        for _, bar, _, result in [*LAUNCHES.values()] * 2:
            child.expect(bar)
            child.send(CTRL_C)
            child.expect(r"then \d+ \w+\r\n")
            assert screen(child.before + child.after) == [f"then {result} warn"]


def test_a_terminal_of_no_stated_size_has_a_bar_too():
    endless, bar, _, _ = LAUNCHES["wide"]
    with terminal("-c", f"{SETUP}\nmodule.wide.compile('simulator')({endless})", size=(0, 0)) as child:
        child.expect(bar)


def test_printed_lines_come_out_whole_beside_the_bar():
    with terminal("-c", f"{SETUP}\nmodule.talk.compile('simulator')(x, grid=1 << 30)") as child:
        child.expect("threads/s")
        output = child.before + child.after
        child.expect("threads/s.*line.*threads/s.*line \\d+\r\n")
        lines = screen(output + child.before + child.after)
    assert lines == [f"line {50_000 * n}" for n in range(len(lines))]


QUIET = "module.long.compile('simulator'{})(x, 20_000); print('tqdm' in sys.modules)"


def test_there_is_no_bar_for_a_short_run_or_when_it_is_turned_off():
    off, on, delay = QUIET.format(", progress=False"), QUIET.format(""), "pace._SECONDS_WITHOUT_A_BAR = {}".format
    with terminal("-c", "\n".join([SETUP, off, delay("np.inf"), on, delay(0), on])) as child:
        output = child.read()
    assert output.startswith("False\r\nFalse\r\n")
    assert screen(output) == ["False", "False", "True"]


def test_there_is_no_bar_without_a_terminal():
    done = subprocess.run([sys.executable, "-c", SETUP + QUIET.format("")], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("False\n", "")


def test_the_command_line_shows_the_bar_and_ends_quietly_at_ctrl_c(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    words = ["run", tmp_path / "kernels.py", "--kernel", "wide", "--backend", "simulator", "--grid", "999999999,999"]
    with terminal("-m", "lanewise", *words, status=130) as child:
        child.expect(LAUNCHES["wide"][1])
        child.send(CTRL_C)
        assert screen(child.read()) == ["interrupted"]
