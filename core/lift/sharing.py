"""Which long loops may be shared out among workers that wait for each other only between loops.

Each worker runs everything up to a shared loop and then its own part of that loop. So what comes before is run many
times, and must give the same values each time. What follows the last such loop is left to one worker.
"""

from lanewise.core import ir
from lanewise.core.launch.specialisation import Assumptions
from lanewise.core.lift import form
from lanewise.core.lift.form import Body, Program, Repeat, Sweep

_MOST_LOOPS = 8  # each runs all that came before it again, which would make a long kernel quadratic


def places_along(program: Program, axis: int | None) -> list[int]:
    """Where the outermost sweeps along an axis stand in the body."""
    return [place for place, step in enumerate(program.body) if isinstance(step, Sweep) and step.axis == axis]


def can_share_out(program: Program, assumptions: Assumptions, axis: int) -> bool:
    """A write before the last loop must be made once, by one worker."""
    places = places_along(program, axis)
    if program.kernel.cooperative or not 0 < len(places) <= _MOST_LOOPS or not assumptions.axes[axis].multiple_of:
        return False
    # A fault stops the loops of the worker that met it, and the others might never end.
    if any(isinstance(step, Repeat) and step.until for step in form.walk(program.body)):
        return False
    shared = tuple(program.body[place] for place in places)
    repeated = tuple(step for place, step in enumerate(program.body[: places[-1]]) if place not in places)
    for step in form.walk(repeated):
        if isinstance(step, ir.Allocate):
            return False
    for effect in form.effects(repeated):
        if isinstance(effect.statement, ir.Print) or (isinstance(effect.statement, ir.Atomic) and effect.result_used):
            return False

    def touched(body: Body, *kinds: type[ir.Access]) -> set[str]:
        return {"" if assumptions.aliased else each.array for each in form.accesses(body) if isinstance(each, kinds)}

    read, written = touched(repeated, ir.Load), touched(repeated, ir.Store, ir.Atomic)
    read_in_parts, written_in_parts = touched(shared, ir.Load), touched(shared, ir.Store, ir.Atomic)
    return read.isdisjoint(written | written_in_parts) and written.isdisjoint(read_in_parts | written_in_parts)
