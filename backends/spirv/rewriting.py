"""What the passes share that change a module of thread code in place."""

from collections.abc import Callable, Mapping

from lanewise.backends.simt import code
from lanewise.backends.simt.builder import Library, Routine
from lanewise.backends.simt.code import Body
from lanewise.backends.simt.target import Signature, Target
from lanewise.backends.spirv.target import ATOMICS, INSTRUCTIONS


def rewrite(body: Body, rule: Callable[[code.Let], Body]) -> None:
    """Puts what the rule gives in place of each operation. The rule does not see its own statements."""
    for block in code.blocks_in(body):
        block[:] = [new for old in block for new in (rule(old) if isinstance(old, code.Let) else [old])]


def library_for(module: code.Module, routines: Mapping[Signature, Routine]) -> Library:
    """It builds more of the module's code, from single instructions."""
    library = Library(Target(INSTRUCTIONS, ATOMICS), routines)
    library.names, library.ids = module.names, module.unused_ids()
    return library
