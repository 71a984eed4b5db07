"""What decides whether a loop ends. Each engine describes its own form of the loop as `Flow`s."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from lanewise.core import ir
from lanewise.core.ir import Operand, Var
from lanewise.core.ops import OPPOSITES
from lanewise.core.source import Span

_KEEP_LINEAR = frozenset({"add", "sub", "neg", "mul", "cast", "select", *OPPOSITES})

Gauge = ir.Apply | ir.Load
"""A comparison whose sides may close in, a load whose index may near an end, or a cast whose operand may wrap."""


class Flow(NamedTuple):
    """Values made from `inputs`, by a statement or by control flow. Those of an effect include its conditions."""

    results: Sequence[Var]
    inputs: Iterable[Operand | None]
    statement: ir.Statement | None = None
    in_inner_loop: bool = False


class Exit(NamedTuple):
    """`state` holds the carried values that the exit depends on, and `arrays` those that it reads and the loop writes.

    A `solitary` exit depends on no other thread. A `linear` one only compares sums and products of integers.
    `awaited` is an array that it reads, and that other threads might write. No other loop holds an `outermost` one.
    """

    span: Span
    state: tuple[Var, ...] = ()
    arrays: tuple[str, ...] = ()
    gauges: tuple[Gauge, ...] = ()
    solitary: bool = True
    linear: bool = False
    awaited: str | None = None
    outermost: bool = False


def written_in_common(kernel: ir.Kernel) -> frozenset[str]:
    return ir.written_arrays(kernel.body).intersection(array.name for array in (*kernel.tensors, *kernel.shared))


def exit_of(
    span: Span, until: Operand | None, carried: Mapping[Var, Operand], body: Iterable[Flow], common: Collection[str]
) -> Exit:
    """`carried` gives each carried value's next, and `common` is from `written_in_common`."""
    if until is None:
        return Exit(span)
    flows = [flow._replace(inputs=tuple(flow.inputs)) for flow in body]
    needed, deciding = _slice(until, carried, flows)
    statements = [flow.statement for flow in deciding]
    accesses = [statement for statement in statements if isinstance(statement, ir.Access)]
    arrays = tuple(dict.fromkeys(access.array for access in accesses if not isinstance(access, ir.Load)))
    is_joint = any(isinstance(statement, ir.Meeting | ir.Atomic) for statement in statements)
    is_joint |= bool(arrays) and any(isinstance(flow.statement, ir.Barrier) for flow in flows)

    changing: set[Operand | None] = set(carried)
    moving = []
    for flow in deciding:
        if flow.in_inner_loop or isinstance(flow.statement, ir.Atomic | ir.Meeting) or changing & set(flow.inputs):
            moving.append(flow)
            changing.update(flow.results)
        elif isinstance(flow.statement, ir.Load) and flow.statement.array in arrays:
            changing.update(flow.results)
    return Exit(
        span,
        state=tuple(var for var in carried if var in needed),
        arrays=arrays,
        gauges=tuple(_gauges(moving)),
        solitary=not (is_joint or arrays),
        linear=not is_joint and all(_keeps_linear(flow, changing) for flow in moving),
        awaited=next((access.array for access in accesses if access.array in common), None),
    )


def _slice(
    until: Operand | None, carried: Mapping[Var, Operand], flows: Sequence[Flow]
) -> tuple[set[Operand | str | None], list[Flow]]:
    """The values, arrays and flows that `until` depends on, in this iteration or through earlier ones."""
    makers: dict[Operand | str | None, list[int]] = defaultdict(list)
    for place, flow in enumerate(flows):
        for result in flow.results:
            makers[result].append(place)
        if isinstance(flow.statement, ir.Store | ir.Atomic):
            makers[flow.statement.array].append(place)
    needed: set[Operand | str | None] = set()
    places: set[int] = set()
    pending: list[Operand | str | None] = [until]
    while pending:
        if (wanted := pending.pop()) in needed:
            continue
        needed.add(wanted)
        if isinstance(wanted, Var) and wanted in carried:
            pending.append(carried[wanted])
        for place in makers[wanted]:
            places.add(place)
            pending += flows[place].inputs
            if isinstance(statement := flows[place].statement, ir.Access):
                pending.append(statement.array)
    return needed, [flows[place] for place in sorted(places)]


def _gauges(flows: Iterable[Flow]) -> Iterator[Gauge]:
    for _, _, statement, in_inner_loop in flows:
        match None if in_inner_loop else statement:
            case ir.Load() as load:
                yield load
            case ir.Apply(result, op, (first, *_)) as apply:
                widens = op == "cast" and first.dtype.is_integer and first.dtype.bits < result.dtype.bits
                if widens or op in OPPOSITES:
                    yield apply


def _keeps_linear(flow: Flow, changing: set[Operand | None]) -> bool:
    match flow.statement:
        case _ if flow.in_inner_loop:
            return False
        case ir.Apply(result, op, operands):
            is_logic = all(operand.dtype is ir.TRUE.dtype for operand in operands)
            is_whole = not any(x.dtype.is_float or x.dtype.computed is not x.dtype for x in (result, *operands))
            tests_for_zero = op == "cast" and not result.dtype.is_integer
            return is_logic or (op in _KEEP_LINEAR and is_whole and not tests_for_zero)
        case ir.Store(index=index):
            return changing.isdisjoint(index)  # so the element is one more carried value
        case statement:
            return statement is None
