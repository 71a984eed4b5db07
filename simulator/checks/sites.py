"""The places at which a kernel touches memory. A lifted access finds its site by its kind, array and span."""

from collections import defaultdict
from collections.abc import Iterator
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
        private = (statement.array for statement in statements if isinstance(statement, ir.Allocate))
        self.allocated = {array.name: array for array in (*kernel.shared, *private)}
        self.has_barriers = any(isinstance(statement, ir.Barrier) for statement in statements)
        self.kinds: dict[str, set[Kind]] = defaultdict(set)
        self.all: list[Site] = []
        self._by_place: dict[tuple[Kind, str, Span], Site] = {}

        used = {operand for statement in statements for operand in ir.operands(statement)}
        updates = dict(_plain_updates(statements))
        for access, loops in _accesses(kernel.body, ()):
            self.kinds[access.array].add(type(access))
            if (place := (type(access), access.array, access.span)) not in self._by_place:
                swaps_blindly = isinstance(access, ir.Atomic) and access.op == "exchange" and access.result not in used
                reads = not (isinstance(access, ir.Store) or swaps_blindly)
                self.all.append(Site(len(self.all), access, loops, reads, updates.get(id(access))))
                self._by_place[place] = self.all[-1]

    def of(self, access: ir.Access) -> Site:
        return self._by_place[type(access), access.array, access.span]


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

    def search(store: ir.Store, value: ir.Operand, op: str | None, depth: int) -> Iterator[tuple[int, str]]:
        match sources.get(value) if isinstance(value, ir.Var) and depth < _SEARCH_DEPTH else None:
            case ir.Load(_, store.array, store.index) as load if op:
                yield from ((id(load), op), (id(store), op))
            case ir.Apply(op=row, operands=operands) if row == "cast" or row in _ATOMIC_FOR:
                for operand in operands:
                    yield from search(store, operand, op or _ATOMIC_FOR.get(row), depth + 1)

    for statement in statements:
        if isinstance(statement, ir.Store):
            yield from search(statement, statement.value, None, 0)
