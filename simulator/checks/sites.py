"""The places at which a kernel touches memory."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from lanewise.core import ir
from lanewise.core.source import Span
from lanewise.simulator.checks.shadow import Kind

_ATOMIC_FOR = {"add": "add", "sub": "add", "min": "min", "max": "max", "and": "and", "or": "or", "xor": "xor"}
_SEARCH_DEPTH = 4


class Site(NamedTuple):
    """Sites are numbered in program order. `loops` are those around it, outermost first.

    A site that `reads` uses the element's old value. One that is part of a plain update, as in `x[i] += 1`, has the
    `atomic` that would do the same.
    """

    number: int
    access: ir.Access
    loops: tuple[Span, ...]
    reads: bool
    atomic: str | None


class Sites:
    def __init__(self, kernel: ir.Kernel) -> None:
        statements = list(ir.walk(kernel.body))
        self.allocated = {array.name: array for array in kernel.allocated}
        self.has_barriers = any(isinstance(statement, ir.Barrier) for statement in statements)
        self.kinds: dict[str, set[Kind]] = defaultdict(set)
        self.all: list[Site] = []
        self._by_place: dict[Hashable, Site] = {}

        used = {operand for statement in statements for operand in ir.operands(statement)}
        updates = dict(_plain_updates(statements))
        for access, loops in _accesses(kernel.body, ()):
            self.kinds[access.array].add(type(access))
            if (place := _place(access)) not in self._by_place:
                swaps_blindly = isinstance(access, ir.Atomic) and access.op == "exchange" and access.result not in used
                reads = not (isinstance(access, ir.Store) or swaps_blindly)
                self.all.append(Site(len(self.all), access, loops, reads, updates.get(id(access))))
                self._by_place[place] = self.all[-1]

    def of(self, access: ir.Access) -> Site:
        return self._by_place[_place(access)]


def _place(access: ir.Access) -> Hashable:
    """What lifting keeps of an access. Inlined copies have equal spans, but loading IR makes an object for each."""
    return type(access), access.array, id(access.span)


def _accesses(block: ir.Block, loops: tuple[Span, ...]) -> Iterator[tuple[ir.Access, tuple[Span, ...]]]:
    for statement in block.statements:
        if isinstance(statement, ir.Access):
            yield statement, loops
        elif isinstance(statement, ir.If):
            yield from _accesses(statement.then, loops)
            yield from _accesses(statement.otherwise, loops)
        elif isinstance(statement, ir.Loop):
            yield from _accesses(statement.body, (*loops, statement.span))


def _plain_updates(statements: list[ir.Statement]) -> Iterator[tuple[int, str]]:
    """The identities of each load and store that combine a value into an element, with the atomic for that."""
    sources = {result: statement for statement in statements for result in ir.results(statement)}

    def same(first: ir.Operand, second: ir.Operand, depth: int) -> bool:
        """`x[k(i)] = x[k(i)] + 1` computes its index twice."""
        match [sources.get(x) if isinstance(x, ir.Var) and depth < _SEARCH_DEPTH else None for x in (first, second)]:
            case [ir.Apply() as a, ir.Apply() as b] if a.op == b.op:
                return all(same(x, y, depth + 1) for x, y in zip(a.operands, b.operands, strict=True))
            case [ir.Load() as a, ir.Load() as b]:
                return same_element(a, b, depth + 1)
        return first == second

    def same_element(a: ir.Access, b: ir.Access, depth: int) -> bool:
        return a.array == b.array and all(same(x, y, depth) for x, y in zip(a.index, b.index, strict=True))

    def search(store: ir.Store, value: ir.Operand, op: str | None, depth: int) -> Iterator[tuple[int, str]]:
        match sources.get(value) if isinstance(value, ir.Var) and depth < _SEARCH_DEPTH else None:
            case ir.Load() as load if op and same_element(load, store, 0):
                yield from ((id(load), op), (id(store), op))
            case ir.Apply(op=row, operands=operands) if row == "cast" or row in _ATOMIC_FOR:
                for operand in operands:
                    yield from search(store, operand, op or _ATOMIC_FOR.get(row), depth + 1)

    for statement in statements:
        if isinstance(statement, ir.Store):
            yield from search(statement, statement.value, None, 0)
