"""What the values of a kernel depend on, through other values, through control flow and through arrays."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from lanewise.core import ir
from lanewise.core.graphs import reachable

Node = ir.Operand | str
"""A value, or the contents of the array of that name."""


def controls(statement: ir.Statement) -> tuple[ir.Operand, ...]:
    """What decides how often the statements inside this one run."""
    match statement:
        case ir.If():
            return (statement.condition,)
        case ir.Loop(counter=counter, until=until):
            return (*(counter.bounds if counter else ()), *filter(None, [until]))
    return ()


def sources(kernel: ir.Kernel, roots: Iterable[Node]) -> set[Node]:
    """The roots, and all that they depend on. An array depends on what is written to it, but not on whether it is."""
    needs: defaultdict[Node, list[Node]] = defaultdict(list)
    for statement in ir.walk(kernel.body):
        for node, inputs in _flows(statement):
            needs[node] += inputs
    return reachable(roots, needs.__getitem__)


def _flows(statement: ir.Statement) -> Iterator[tuple[Node, tuple[Node, ...]]]:
    match statement:
        case ir.If():
            for result, *choices in zip(
                statement.results, statement.then.yields, statement.otherwise.yields, strict=True
            ):
                yield result, (statement.condition, *choices)
        case ir.Loop():
            if statement.counter:
                yield statement.counter.index, controls(statement)
            for result, var, *values in zip(
                statement.results, statement.carried, statement.initial, statement.body.yields, strict=True
            ):
                yield result, (var, *controls(statement))
                yield var, tuple(values)
        case _:
            inputs: tuple[Node, ...] = ir.operands(statement)
            if isinstance(statement, ir.Store | ir.Atomic):
                yield statement.array, inputs
            if isinstance(statement, ir.Access):
                inputs += (statement.array,)
            yield from ((result, inputs) for result in ir.results(statement))
