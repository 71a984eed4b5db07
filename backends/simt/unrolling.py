"""How many iterations of a loop are unrolled, by a target's compiler or by lowering. Only speed rests on it."""

import math

from lanewise.backends.simt.demands import COSTLY, DIVISIONS
from lanewise.backends.simt.frame import Frame
from lanewise.backends.simt.walk import Walk
from lanewise.core.ir import Apply, Const
from lanewise.core.lift import form
from lanewise.core.lift.form import Repeat, Sweep

_MOST_STEPS, _MOST_STEPS_AHEAD = 1024, 96
_FEW, _SMALL, _LONG = 4, 16, 256


def unrolling(walk: Walk, loop: Sweep | Repeat, team: int) -> int:
    """Zero leaves it to the compiler."""
    frame = walk.frame
    if walk.is_rare and not frame.freedom.private_arrays(loop):
        return 1  # or it would take registers from the whole kernel
    if not (count := _trips(frame, loop)):
        return 0
    if frame.freedom.private_arrays(loop):
        return count if not frame.b.target.unrolls_private and _unrolled_steps(frame, loop) <= _MOST_STEPS else 0
    if isinstance(loop.count, Const) or any(isinstance(step, Sweep | Repeat) for step in loop.body):
        return 0
    if isinstance(loop, Repeat) and (loop.until or count < _LONG):
        return 0
    # The loads of so many iterations wait for memory together, and those that are left over wait one by one.
    turns, size = count // team, sum(len(walk.slots(*form.reads(step))) for step in loop.body)
    fitting = (
        each
        for each in (16, 8, 4)
        if each * size <= _MOST_STEPS
        and (each * each <= turns or (isinstance(loop, Sweep) and frame.freedom.is_multiple(loop.axis, each * team)))
    )
    return next(fitting, 0)


def few_at_most(walk: Walk, loop: Sweep | Repeat) -> int:
    """The most iterations of a short loop whose count differs among threads, or else 0.

    A compiler cannot see that bound, and would get ready for a long loop.
    """
    if isinstance(loop, Repeat) or walk.is_rare or walk.frame.b.target.predicts_branches:
        return 0
    hints = walk.frame.assumptions.axes[loop.axis]
    most = 0 if hints.about else hints.at_most or 0
    return most if most <= _FEW and _most_steps(walk.frame, loop) <= _MOST_STEPS // 2 else 0


def _most_steps(frame: Frame, loop: Sweep | Repeat) -> int:
    return _FEW * sum(_most_steps(frame, step) if isinstance(step, Sweep | Repeat) else 1 for step in loop.body)


def iterations_ahead(walk: Walk, loop: Repeat) -> int:
    """How many iterations to make between two tests of a loop's exit, or 0 for one at a time.

    A GPU predicts no branch, so a short iteration spends most of its time waiting for its test. A few too many do no
    harm if they have no effects.
    """
    is_cheap = all(isinstance(step, Apply) and step.op not in COSTLY | DIVISIONS for step in loop.body)
    if not (loop.until and is_cheap) or walk.frame.b.target.predicts_branches:
        return 0
    size = sum(len(walk.slots(*form.reads(step))) for step in loop.body)
    return next((each for each in (4, 2) if each * size <= _MOST_STEPS_AHEAD), 0)


def _trips(frame: Frame, loop: Sweep | Repeat) -> int | None:
    """About how many iterations it makes."""
    if isinstance(loop.count, Const):
        return int(loop.count.value)
    if loop.count is None:  # a search through a small array ends within it
        size = max((math.prod(each.fixed_shape) for each in frame.freedom.private_arrays(loop)), default=0)
        return size if size <= _SMALL else None
    about = frame.assumptions.axes[loop.axis].about if isinstance(loop, Sweep) else None
    return about or dict(frame.assumptions.trips).get(loop.index.id)


def _unrolled_steps(frame: Frame, loop: Sweep | Repeat) -> int:
    steps = sum(_unrolled_steps(frame, step) if isinstance(step, Sweep | Repeat) else 1 for step in loop.body)
    return steps * (_trips(frame, loop) or 1)
