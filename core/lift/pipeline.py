"""Lifts a kernel, by running the passes that the registry names for that."""

from lanewise.core import ir
from lanewise.core.lift.form import Program
from lanewise.core.passes.registry import LIFTED, after


def lift(kernel: ir.Kernel, *, exact: bool) -> Program:
    """The program's `kernel` is the simplified one."""
    program = after(kernel, LIFTED, exact=exact)
    assert isinstance(program, Program)
    return program
