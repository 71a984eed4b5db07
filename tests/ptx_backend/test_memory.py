"""LLVM's modules are freed, and only once."""

import mmap

import pytest
from support.examples import EXAMPLES
from support.processes import python

pytestmark = pytest.mark.needs("ptx")


def in_a_new_process(script):
    """The script may call `optimised()`, which runs that row on a kernel that calls libdevice."""
    start = f"""
import gc, lanewise
from lanewise.core.checked import CheckedKernel
from lanewise.core.launch.specialisation import Specialisation
from lanewise.core.passes.targets import Request, outputs
from lanewise.core.plugins import registry

request = Request(CheckedKernel(lanewise.load({str(EXAMPLES / "softmax.py")!r}).softmax.ir), Specialisation())
rows = registry.backend("ptx").capabilities.passes
*_, (_, printed) = outputs(rows[:3], request)
optimised = lambda: rows[3].run(printed)
"""
    return python("-c", start + script)


def test_a_module_in_a_cycle_of_garbage_is_freed_once():
    """The traceback of an interrupted compilation can leave one there."""
    in_a_new_process("cycle = [optimised()]\ncycle.append(cycle)\ndel cycle\ngc.collect()")


def test_optimising_keeps_no_memory():
    script = "for _ in range(30):\n    optimised()\n    print(open('/proc/self/statm').read().split()[1])"
    pages = [*map(int, in_a_new_process(script).split())]
    assert (pages[-1] - pages[9]) * mmap.PAGESIZE < 6 << 20
