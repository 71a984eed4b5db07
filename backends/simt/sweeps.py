"""Lowers sweeps: as a plain loop, shared out among a team, or with its factors staged in shared memory."""

from dataclasses import replace
from functools import partial

from lanewise.backends.simt import staging
from lanewise.backends.simt.guards import checking_once
from lanewise.backends.simt.loops import entered, iterations
from lanewise.backends.simt.totals import Totals
from lanewise.backends.simt.walk import Walk
from lanewise.core.ir import FALSE
from lanewise.core.lift.assume import may_fault
from lanewise.core.lift.form import Sweep


def lower(walk: Walk, sweep: Sweep) -> None:
    frame, schedule = walk.frame, walk.frame.schedule
    is_outermost = not walk.depth
    if is_outermost and schedule.depth and (stage := frame.freedom.stage_of(sweep, schedule)):
        walk.flush()
        doubt = staging.lower(walk, sweep, stage)
        if doubt != FALSE:
            # A staged load does not know which lanes want it, so a plain loop finds out whose fault it is, if any.
            with frame.b.when(frame.teamwork.any(doubt, "block")):
                _loop(replace(walk, values=dict(walk.values)), sweep)
    elif is_outermost and sweep.axis in schedule.shared_out:
        walk.sharing = True
        totals = _loop(walk, sweep, schedule.team)
        walk.sharing = False
        walk.flush()
        joined = partial(frame.teamwork.combine, width=schedule.team, stride=schedule.team_stride)
        totals.join(joined)
        if any(index != sweep.index for index in frame.freedom.lone_loops) and may_fault(sweep.body, frame.assumptions):
            frame.reporter.halt_if(joined(frame.reporter.has_faulted, "or"))
    else:
        _loop(walk, sweep)


def _loop(walk: Walk, sweep: Sweep, team: int = 1) -> Totals:
    totals = Totals(walk, sweep)

    def lower_iterations() -> None:
        with iterations(walk, sweep, team=team):
            walk.block(sweep.body)
            totals.add(sweep.index)

    with walk.frame.b.when(entered(walk, sweep)):
        checking_once(walk, sweep, lower_iterations)
    return totals
