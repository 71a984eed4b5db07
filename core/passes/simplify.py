"""Simplification: the op table's bit-exact laws, branches that always go one way, and checks that cannot fail."""

from collections.abc import Sequence, Set

from msgspec.structs import replace

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ir import TRUE, Const, Operand
from lanewise.core.laws import Law, Term, dtype_of
from lanewise.core.ops import OPS
from lanewise.core.passes.rewriter import Rewriter
from lanewise.core.passes.rules import SIMPLIFYING, simplified
from lanewise.core.plugins.capabilities import op_id


class Simplifier(Rewriter):
    """`known` holds the conditions that are true here."""

    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__(kernel)
        self.known[TRUE] = TRUE
        self._sources: dict[Operand, ir.Apply] = {}

    def visit(self, statement: ir.Statement) -> Sequence[Operand]:
        match statement:
            case ir.Apply():
                value = self._applied(statement)
                return () if value == statement.result else (value,)
            case ir.Check(condition=condition):
                if condition in self.known:
                    return ()
                self.known[condition] = TRUE
            case ir.If(condition=Const(value=taken)):
                return self.splice(statement.then if taken else statement.otherwise)
            case ir.If():
                return self._branch(statement)
        return super().visit(statement)

    def _applied(self, apply: ir.Apply) -> Operand:
        def make(op: str, operands: Sequence[Operand]) -> Operand:
            result = self.fresh(OPS[op].result_of(operands[-1].dtype))
            return self._applied(ir.Apply(result, op, tuple(operands), apply.span))

        if simpler := simplified(apply.op, apply.operands, apply.result.dtype, self._sources.get, make):
            return simpler
        self._sources[apply.result] = apply
        self.emit(apply)
        return apply.result

    def _branch(self, branch: ir.If) -> Sequence[Operand]:
        with self.forgetting():
            self.known[branch.condition] = TRUE
            then = self.block(branch.then)
        otherwise = self.block(branch.otherwise)
        self.emit(replace(branch, then=then, otherwise=otherwise))
        choices = zip(branch.results, then.yields, otherwise.yields, strict=True)
        return [a if a == b else result for result, a, b in choices]


def brought_in(claimed: Set[str]) -> dict[str, Law]:
    """The other operations that simplifying these may give, by capability id, each with a law that gives it."""
    found: dict[str, Law] = {}
    for law in SIMPLIFYING.laws:
        left, right = law.sides
        for dtype in DType if isinstance(right, tuple) else ():
            if dtype.kind in law.kinds and _ids(left, dtype).issubset(claimed):
                found |= dict.fromkeys(sorted(_ids(right, dtype).difference(claimed)), law)
    return found


def _ids(term: Term, dtype: DType) -> set[str]:
    if isinstance(term, str):
        return set()
    op, operands = term
    return {op_id(op, _dtype(operands[-1], dtype))}.union(*(_ids(operand, dtype) for operand in operands))


def _dtype(term: Term, dtype: DType) -> DType:
    return dtype_of(term, dtype) if isinstance(term, str) else OPS[term[0]].result_of(_dtype(term[1][-1], dtype))
