"""Varies-with: the axes along which each value may differ."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from lanewise.core import ir
from lanewise.core.ir import Operand, Var
from lanewise.core.lift import form
from lanewise.core.lift.form import Axes, Body, Effect, Repeat, Step, Sweep

GRID: Axes = frozenset(range(ir.GRID_AXES))
_NONE: Axes = frozenset()


def varies_with(kernel: ir.Kernel, body: Body) -> dict[Var, Axes]:
    """Axes spread from where they start to whatever is computed from there, except out of the sweep that adds them."""
    tensors = {tensor.name for tensor in kernel.tensors}
    feeds: dict[Operand, list[tuple[Var, Axes]]] = defaultdict(list)
    pending: list[tuple[Var, Axes]] = []
    for step in form.walk(body):
        pending += _origins(step, tensors)
        reduced = frozenset({step.axis}) if isinstance(step, Sweep) else _NONE
        for result, sources in _flows(step):
            for source in sources:
                feeds[source].append((result, reduced))

    varies: dict[Var, Axes] = {}
    while pending:
        var, axes = pending.pop()
        if added := axes - varies.get(var, _NONE):
            varies[var] = varies.get(var, _NONE) | added
            pending += ((result, added - reduced) for result, reduced in feeds[var])
    return varies


def _origins(step: Step, tensors: set[str]) -> Iterator[tuple[Var, Axes]]:
    match step:
        case ir.Position(query="global_id"):
            yield step.result, frozenset({step.axis})
        case Sweep():
            yield step.index, frozenset({step.axis})
        case Effect(statement=ir.Atomic() as atomic):
            yield atomic.result, GRID
        case Effect(statement=ir.Load() as load) if load.array not in tensors:
            yield load.result, GRID


def _flows(step: Step) -> Iterator[tuple[Var, Iterable[Operand]]]:
    match step:
        case ir.Apply():
            yield step.result, step.operands
        case Effect(statement=ir.Load() as load):
            yield load.result, load.index
        case Sweep():
            yield from ((reduction.result, (reduction.term, step.count)) for reduction in step.reductions)
        case Repeat():
            yield step.live, filter(None, (step.count, step.until))
            for carried in step.carried:
                yield carried.current, (carried.initial, carried.next, step.live)
                yield carried.result, (carried.current,)
