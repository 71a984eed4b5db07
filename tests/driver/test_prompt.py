"""Kernels at the prompt of Python 3.13 or later, and in its `-c`."""

import os
import subprocess
import sys

import pytest
from driver.samples import write

pytestmark = pytest.mark.skipif(sys.version_info < (3, 13), reason="older prompts keep no source")

INPUTS = [
    "import pickle, numpy as np",
    "from lanewise import CompileError, Index, Tensor, float32, kernel",
    "from widths import WIDE",
    "V, made = Tensor[float32, int], []",
    """
def first(each):
    each.compile("simulator")(y := np.zeros(1, "f"))
    return float(y[0])
""",
    """
for scale in (1, 2):
    @kernel
    def f(y: V, i: Index):
        y[i] = float32((i + 2**30) * WIDE) * scale
    made.append(f)
""",
    """
@kernel
def f(y: V, i: Index):
    y[i] = 7
""",
    "print([first(each) for each in (*made, pickle.loads(pickle.dumps(f)))])",
]
# The prompt of a terminal hands each paste to this console.
PASTING = f"""
import __main__
from _pyrepl.console import InteractiveColoredConsole
console = InteractiveColoredConsole(vars(__main__))
for number, text in enumerate({INPUTS!r}):
    console.runsource(text, f"<python-input-{{number}}>", "single")
"""


def python(folder, *arguments, typed=""):
    write(folder / "widths.py", "from lanewise import int64\nWIDE: int64 = 4\n")
    settings = {"env": os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}, "cwd": folder, "input": typed}
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **settings)


@pytest.mark.parametrize("arguments", [["-i"], ["-c", "\n".join(INPUTS)], ["paste.py"]], ids=["i", "c", "pasted"])
def test_kernels_mean_what_they_do_in_a_file(tmp_path, arguments):
    write(tmp_path / "paste.py", PASTING)
    done = python(tmp_path, *arguments, typed="\n".join(INPUTS) + "\n")
    assert done.stdout == f"{[2.0**32, 2.0**33, 7.0]}\n", done.stderr


def test_a_kernel_from_exec_is_not_taken_for_one_of_the_command(tmp_path):
    source = "from lanewise import *\n@kernel\ndef f(y: Tensor[float32, int]): y[0] = {}\n"
    done = python(tmp_path, "-c", source.format(1) + f"print(f.ir.name)\nexec({source.format(2)!r})")
    assert done.stdout == "f\n" and "unreadable-source" in done.stderr
