"""Reductions and choices over an axis that may come a part at a time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from lanewise.backends.onnx import totals
from lanewise.backends.onnx.graph import Tensor
from lanewise.backends.onnx.operations import Operations
from lanewise.core.lift.form import Choice
from lanewise.core.ops import OPS

Values = Sequence[Tensor]


class Part(NamedTuple):
    """The lanes of an axis that are being computed. Every part but the last has `step`, if there may be several."""

    axis: int
    total: Tensor
    start: Tensor
    step: Tensor | None = None


class Partial(NamedTuple):
    """`values` are for one part, and `empty` for none. `join` adds this part to those before it.

    `finish` makes the sweep's results of what the last `join` gave.
    """

    values: Values
    empty: Values
    join: Callable[[Values], Values]
    finish: Callable[[Values], Values] = list


def total(g: Operations, op: str, value: Tensor) -> Partial:
    return Partial([value], [totals.identity(g, op, value.dtype)], lambda so_far: [g(op, *so_far, value)])


def reduction(g: Operations, op: str, term: Tensor, part: Part) -> Partial:
    """Parts are joined lane by lane and reduced once, since onnxruntime is slow to reduce a short axis."""
    axis, step = part.axis, part.step
    if step is None:
        return total(g, op, totals.reduced(g, op, term, (axis,)))
    term, lanes, missing = g.along(term, [axis]), g.new_axis(step), g("sub", step, g.lengths[axis])
    axes = [lanes if each == axis else each for each in term.axes]

    def join(so_far: Values) -> Values:
        def ragged() -> Tensor:
            return g(op, *so_far, g.padded(term, axis, OPS[op].identity_of(term.dtype), missing).over(axes))

        return [g.choose(g("gt", missing, 0), ragged, lambda: g(op, *so_far, term.over(axes)))]

    def finish(joined: Values) -> Values:
        """A part is often one lane long, and reducing that costs ten times what a copy does."""
        several = partial(totals.reduced, g, op, joined[0], (lanes,))
        return [g.choose(g("gt", step, 1), several, partial(g.squeezed, joined[0], (lanes,)))]

    return Partial([term.over(axes)], [totals.identity(g, op, term.dtype)], join, finish)


def choice(g: Operations, choice: Choice, key: Tensor, mask: Tensor, kept: Values, part: Part) -> Partial:
    found, place, best, *taken = totals.chosen(g, choice.op, key, mask, kept, part.axis, last=choice.last)
    values = [found, g("add", place, part.start), best, *taken]

    def join(so_far: Values) -> Values:
        had_any, _, least, *_ = so_far
        wins = g("and", found, g("or", g("not", had_any), g(choice.beats, best, least)))
        return [g("select", wins, *pair) for pair in zip(values, so_far, strict=True)]

    def finish(joined: Values) -> Values:
        has_any, place, _, *taken = joined
        return [g("select", has_any, g.cast(place, choice.place.dtype), -1), *taken]

    return Partial(values, [g.constant(each.dtype, 0) for each in values], join, finish)
