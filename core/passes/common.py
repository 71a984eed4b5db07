"""Common subexpressions: a pure value is computed once wherever an earlier one is in scope."""

from collections.abc import Hashable, Sequence

from lanewise.core import ir
from lanewise.core.ir import Operand
from lanewise.core.passes.rewriter import Rewriter
from lanewise.core.passes.rules import value_key


class Merger(Rewriter):
    def visit(self, statement: ir.Statement) -> Sequence[Operand]:
        key: Hashable
        match statement:
            case ir.Apply(result, op, operands):
                key = value_key(op, operands, result.dtype)
            case ir.Position(result, query, axis):
                key = query, axis
            case ir.Extent(result, array, dimension):
                key = "extent", array, dimension
            case _:
                return super().visit(statement)
        first = self.known.setdefault(key, result)
        return super().visit(statement) if first == result else (first,)
