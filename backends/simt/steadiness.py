"""Which values a target's compiler can see to be the same in a whole block. Barriers may depend on those alone."""

from collections import defaultdict

from lanewise.backends.simt.code import Scope
from lanewise.core import ir
from lanewise.core.graphs import reachable
from lanewise.core.ir import Operand
from lanewise.core.launch.specialisation import Assumptions
from lanewise.core.lift import form
from lanewise.core.lift.form import Meet, Program, Repeat


def scopes_within(loop: Repeat) -> set[Scope]:
    """Those of the meetings that it holds."""
    return {step.statement.scope for step in form.walk(loop.body) if isinstance(step, Meet)}


def unsteady_values(program: Program, assumptions: Assumptions) -> set[Operand]:
    """Those that depend on the thread, on memory, or on a loop that the threads do not run in step."""
    feeds: dict[Operand, list[Operand]] = defaultdict(list)
    origins: list[Operand] = []
    steps = list(form.walk(program.body))
    for step in steps:
        match step:
            case ir.Position() if form.axis_of(step) in form.THREADS:
                origins.append(step.result)
            case ir.Apply():
                for operand in step.operands:
                    feeds[operand].append(step.result)
            case Repeat() if scopes_within(step):
                for operand in filter(None, (step.count, step.until, *step.mask)):
                    feeds[operand].append(step.live)
                for each in step.carried:
                    for operand in (each.initial, each.next, step.live):
                        feeds[operand] += (each.current, each.result)
            case _ if not isinstance(step, ir.Pure):
                origins += form.defines(step)
    unsteady = reachable(origins, feeds.__getitem__)
    # A loop may count on a check of steady values to end, and then its threads must ask each other if that failed.
    doubtful = (each.statement for each in form.effects(program.body) if each.site not in assumptions.proven)
    if any(isinstance(each, ir.Check) and each.condition not in unsteady for each in doubtful):
        lives = (step.live for step in steps if isinstance(step, Repeat) and step.until)
        unsteady |= reachable(lives, feeds.__getitem__)
    return unsteady
