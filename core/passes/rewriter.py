"""The walk that passes share: it copies a kernel in program order, and lets a pass say what stands for each result."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import count
from typing import assert_never

from msgspec.structs import replace

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ir import Operand, Var


class Rewriter:
    """A pass overrides `visit`. What it puts in `known` is forgotten at the end of the block."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self.known: dict[Hashable, Operand] = {}
        self._kernel = kernel
        self._names = dict(kernel.names)
        self._replaced: dict[Operand, Operand] = {}
        self._statements: list[ir.Statement] = []

    @classmethod
    def run(cls, kernel: ir.Kernel) -> ir.Kernel:
        rewriter = cls(kernel)
        return replace(kernel, body=rewriter.block(kernel.body), names=rewriter._names)

    def visit(self, statement: ir.Statement) -> Sequence[Operand]:
        """Emits what the statement becomes, and gives the values that stand for its results, if others do.

        Its operands are already replaced, but its blocks are as they were.
        """
        if isinstance(statement, ir.If):
            statement = replace(statement, then=self.block(statement.then), otherwise=self.block(statement.otherwise))
        elif isinstance(statement, ir.Loop):
            body = self.block(statement.body)
            statement = replace(statement, body=body, until=statement.until and self._one(statement.until))
        self.emit(statement)
        return ()

    def emit(self, statement: ir.Statement) -> None:
        self._statements.append(statement)

    def block(self, block: ir.Block) -> ir.Block:
        outer, self._statements = self._statements, []
        with self.forgetting():
            yields = self.splice(block)
        inner, self._statements = self._statements, outer
        return ir.Block(tuple(inner), yields)

    def splice(self, block: ir.Block) -> tuple[Operand, ...]:
        """Rewrites a block's statements into the block being built, and gives its yields."""
        for statement in block.statements:
            if self._replaced and not self._replaced.keys().isdisjoint(ir.operands(statement)):
                statement = _substituted(statement, self._one)
            if values := self.visit(statement):
                self._replace(ir.results(statement), values)
        return tuple(map(self._one, block.yields))

    @contextmanager
    def forgetting(self) -> Iterator[None]:
        size = len(self.known)
        yield
        while len(self.known) > size:
            self.known.popitem()

    def fresh(self, dtype: DType) -> Var:
        return Var(next(self._ids), dtype)

    @cached_property
    def _ids(self) -> Iterator[int]:
        return count(1 + max([-1, *self._names, *(var.id for var in ir.variables(self._kernel))]))

    def _one(self, operand: Operand) -> Operand:
        return self._replaced.get(operand, operand)

    def _replace(self, results: Sequence[Var], values: Sequence[Operand]) -> None:
        for result, value in zip(results, values, strict=True):
            self._replaced[result] = value
            if isinstance(value, Var) and result.id in self._names:
                self._names.setdefault(value.id, self._names[result.id])


def _substituted(statement: ir.Statement, one: Callable[[Operand], Operand]) -> ir.Statement:
    """Replaces what a statement reads before it enters any block of its own."""

    def each(operands: Iterable[Operand]) -> tuple[Operand, ...]:
        return tuple(map(one, operands))

    match statement:
        case ir.Apply():
            return replace(statement, operands=each(statement.operands))
        case ir.Position() | ir.Extent() | ir.Allocate() | ir.Barrier():
            return statement
        case ir.Load():
            return replace(statement, index=each(statement.index))
        case ir.Store():
            return replace(statement, index=each(statement.index), value=one(statement.value))
        case ir.Atomic():
            return replace(statement, index=each(statement.index), operands=each(statement.operands))
        case ir.Check() | ir.If():
            return replace(statement, condition=one(statement.condition))
        case ir.Print():
            return replace(statement, parts=tuple(x if isinstance(x, str) else one(x) for x in statement.parts))
        case ir.Combine():
            return replace(statement, value=one(statement.value))
        case ir.Shuffle():
            return replace(statement, value=one(statement.value), lane=one(statement.lane))
        case ir.Loop(counter=counter):
            counter = counter and ir.Counter(counter.index, *each(counter.bounds))
            return replace(statement, counter=counter, initial=each(statement.initial))
        case _:
            assert_never(statement)
