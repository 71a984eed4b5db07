"""The effects graph: what a kernel does to memory and in what order. Roles and the aliasing rule come from it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import reduce
from itertools import combinations
from operator import or_
from typing import TYPE_CHECKING, assert_never

from lanewise.core import ir
from lanewise.core.launch.ownership import Element, Elements

if TYPE_CHECKING:
    import networkx

    Graph = networkx.MultiDiGraph[int]

ORDER = "order"
CONFLICT = "conflict"
START = 0

_VERBS = {ir.Load: "read", ir.Store: "write", ir.Atomic: "update"}


class Role(StrEnum):
    INPUT = "input"
    OUTPUT = "output"
    INOUT = "inout"


@dataclass(frozen=True, eq=False)
class Effects:
    """Nodes are numbered in source order. Each has a `label`, and that of an effect or a meeting has its `statement`.

    The other nodes are the start and the places where paths meet, which keep the graph linear in the kernel. An edge's
    key is `ORDER` where one thread can go from one node straight to the other. It is `CONFLICT` between neighbouring
    accesses to one array of which at least one writes, so a path of such edges joins any two that conflict.

    `same_view` holds each pair of tensors, at least one of them written, that may be given the very same view. Its
    value is the grid axes that tell their elements apart: on any other axis the grid must be one thread.
    """

    graph: Graph
    roles: Mapping[str, Role]
    same_view: Mapping[tuple[str, str], frozenset[int]]

    @property
    def written(self) -> frozenset[str]:
        return frozenset(name for name, role in self.roles.items() if role is not Role.INPUT)

    def __str__(self) -> str:
        lines = [f"{name}: {role}" for name, role in self.roles.items()]
        lines += [f"{first} and {second} may be the same view" for first, second in self.same_view]
        for node, attributes in self.graph.nodes.items():
            parts = [f"#{node} {attributes['label']}"]
            for key, words in ((ORDER, "after"), (CONFLICT, "conflicts with")):
                if sources := sorted(_sources(self.graph, node, key)):
                    parts.append(f"{words} {', '.join(f'#{source}' for source in sources)}")
            lines.append("; ".join(parts))
        return "\n".join(lines)


def effects_of(kernel: ir.Kernel) -> Effects:
    import networkx

    graph: Graph = networkx.MultiDiGraph()
    graph.add_node(START, label="start")
    _add_block(graph, kernel.body, START)
    _add_conflicts(graph)
    roles = _roles(graph, kernel)
    return Effects(graph, roles, _same_view(graph, kernel, roles))


def _add_block(graph: Graph, block: ir.Block, last: int) -> int:
    """Adds the effects that follow the node `last`, and gives the node at which the block ends."""
    # An early return becomes a branch, then a second one on the opposite condition, and no thread takes both. So for
    # each place where two paths meet, this keeps where a thread came from if a condition is true, and if it is false.
    arrivals: dict[tuple[int, ir.Operand], tuple[int, ...]] = {}
    for statement in block.statements:
        match statement:
            case ir.Apply(result, "not", (condition,)) if (last, condition) in arrivals:
                arrivals[last, result] = arrivals[last, condition][::-1]
            case ir.Apply() | ir.Position() | ir.Extent():
                pass
            case ir.If(_, condition, then, otherwise):
                starts = arrivals.get((last, condition), (last, last))
                ends = _add_block(graph, then, starts[0]), _add_block(graph, otherwise, starts[1])
                if ends != starts:
                    last = _add_node(graph, "end of branch", *sorted(ends))
                    arrivals[last, condition] = ends
            case ir.Loop():
                head = _add_node(graph, "loop", last)
                end = _add_block(graph, statement.body, head)
                if end == head:
                    graph.remove_node(head)
                else:
                    graph.add_edge(end, head, ORDER)
                    last = _add_node(graph, "end of loop", head, end)
            case ir.Load() | ir.Store() | ir.Atomic():
                last = _add_node(graph, f"{_VERBS[type(statement)]} {statement.array}", last, statement=statement)
            case ir.Allocate():
                last = _add_node(graph, f"allocate {statement.array.name}", last, statement=statement)
            case ir.Check():
                last = _add_node(graph, f"check {statement.kind}", last, statement=statement)
            case ir.Print():
                last = _add_node(graph, "trace" if statement.traces else "print", last, statement=statement)
            case ir.Barrier():
                last = _add_node(graph, "barrier", last, statement=statement)
            case ir.Combine(scope=scope, op=op, scan=scan):
                last = _add_node(graph, f"{scope} {'scan' if scan else 'reduce'} {op}", last, statement=statement)
            case ir.Shuffle():
                last = _add_node(graph, "shuffle", last, statement=statement)
            case _:
                assert_never(statement)
    return last


def _add_node(graph: Graph, label: str, *after: int, **attributes: ir.Statement) -> int:
    node = len(graph)
    graph.add_node(node, label=label, **attributes)
    for source in after:
        graph.add_edge(source, node, ORDER)
    return node


def _accesses(graph: Graph) -> Iterator[tuple[int, ir.Access]]:
    for node, attributes in graph.nodes.items():
        if isinstance(statement := attributes.get("statement"), ir.Access):
            yield node, statement


def _sources(graph: Graph, node: int, key: str) -> Iterator[int]:
    return (source for source, keys in graph.pred[node].items() if key in keys)


def _add_conflicts(graph: Graph) -> None:
    last_write: dict[str, int] = {}
    reads_since: dict[str, list[int]] = defaultdict(list)
    for node, access in _accesses(graph):
        if access.array in last_write:
            graph.add_edge(last_write[access.array], node, CONFLICT)
        if isinstance(access, ir.Load):
            reads_since[access.array].append(node)
        else:
            for read in reads_since.pop(access.array, ()):
                graph.add_edge(read, node, CONFLICT)
            last_write[access.array] = node


def _roles(graph: Graph, kernel: ir.Kernel) -> dict[str, Role]:
    read = {access.array for _, access in _accesses(graph) if not isinstance(access, ir.Store)}
    written = {access.array for _, access in _accesses(graph) if not isinstance(access, ir.Load)}
    return {
        tensor.name: Role.INPUT if tensor.name not in written else Role.INOUT if tensor.name in read else Role.OUTPUT
        for tensor in kernel.tensors
    }


def _same_view(graph: Graph, kernel: ir.Kernel, roles: Mapping[str, Role]) -> dict[tuple[str, str], frozenset[int]]:
    """Each thread must touch one element of its own through both names, and never read it after a write."""
    elements = Elements(kernel)
    touched: dict[str, set[Element | None]] = {name: set() for name in roles}
    for _, access in _accesses(graph):
        if access.array in touched:
            touched[access.array].add(elements.owned(access.index))
    bits = {name: 1 << position for position, name in enumerate(roles)}
    stale = _written_before_reads(graph, bits)
    pairs = {}
    for first, second in combinations((name for name in roles if len(touched[name]) <= 1), 2):
        if roles[first] is roles[second] is Role.INPUT or (stale[first] | stale[second]) & (bits[first] | bits[second]):
            continue
        element, *others = touched[first] | touched[second]
        if element and not others:
            pairs[first, second] = element.axes
    return pairs


def _written_before_reads(graph: Graph, bits: Mapping[str, int]) -> dict[str, int]:
    """For each tensor, the bits of the tensors that a thread may have written by the time it reads this one."""
    accesses = {node: access for node, access in _accesses(graph) if access.array in bits}
    written = dict.fromkeys(graph, 0)
    before_reads = dict.fromkeys(bits, 0)
    # Only the edge that closes a loop points backwards, and the second pass carries what crosses it.
    for node in (*graph, *graph):
        writes = reduce(or_, (written[source] for source in _sources(graph, node, ORDER)), 0)
        if access := accesses.get(node):
            if not isinstance(access, ir.Store):
                before_reads[access.array] |= writes
            if not isinstance(access, ir.Load):
                writes |= bits[access.array]
        written[node] = writes
    return before_reads
