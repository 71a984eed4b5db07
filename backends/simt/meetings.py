"""Lowers barriers and collectives. Every thread comes to each, whatever its mask, so that none can hang."""

import math

from lanewise.backends.simt import code
from lanewise.backends.simt.numbers import U32
from lanewise.backends.simt.walk import Walk
from lanewise.core import ir
from lanewise.core.ir import Operand
from lanewise.core.launch.log import Divergence
from lanewise.core.lift.builder import identity
from lanewise.core.lift.form import Meet


def lower(walk: Walk, meet: Meet) -> None:
    frame, b, teamwork, meeting = walk.frame, walk.frame.b, walk.frame.teamwork, meet.statement
    inside, thread = b.all_of(walk.lanes.inside(())), teamwork.thread
    walk.flush()
    if meet.ways:
        _check(walk, meet, inside)
        walk.flush()
    if frame.may_fault and frame.freedom.lone_loops and (walk.depth or frame.reporter.sites):
        # The zero of a failed load may reach other threads here.
        frame.reporter.halt_if(teamwork.any(frame.reporter.has_faulted, teamwork.scope_for([meeting.scope])))
    if isinstance(meeting, ir.Barrier):
        b.emit(code.Barrier(full=True))
        return
    value = walk.value(meeting.value)
    if isinstance(meeting, ir.Shuffle):
        lane, size = walk.value(meeting.lane), math.prod(frame.program.kernel.team)
        source = b("add", b("and", thread, -ir.WARP), lane)
        exists = b("lt", b("cast", lane, to=U32), ir.WARP)
        if size < frame.threads:
            exists = b("and", exists, b("lt", source, size))
        result = teamwork.shuffle(value, b("select", exists, source, thread))
    elif meeting.scan:
        result = teamwork.scan(value, exact=frame.freedom.exact and value.dtype.is_float)
    else:
        own = b("select", inside, value, identity(meeting.op, value.dtype))
        result = teamwork.combine(own, meeting.op, teamwork.width_of(meeting.scope))
    walk.bind(meeting.result, (), result)


def _check(walk: Walk, meet: Meet, inside: Operand) -> None:
    frame, b, teamwork = walk.frame, walk.frame.b, walk.frame.teamwork
    arrives, nobody = b.all_of([inside, *walk.each(meet.mask)]), frame.threads
    own = b("select", arrives, teamwork.thread, nobody)
    waiting = teamwork.combine(own, "min", teamwork.width_of(meet.statement.scope))
    is_missed = b.all_of([inside, b("not", arrives), b("lt", waiting, nobody)])
    site = Divergence(meet.statement, meet.ways, frame.program.kernel.team)
    walk.fault(site, is_missed, (), [walk.value(meet.way), waiting])
