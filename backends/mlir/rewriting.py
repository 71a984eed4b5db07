"""What the passes that rewrite thread code share."""

from collections.abc import Callable

from msgspec.structs import replace

from lanewise.backends.simt import code
from lanewise.backends.simt.code import Body, Statement
from lanewise.core.dtypes import DType
from lanewise.core.ir import Const, Operand, Var

ZERO, ONE = Const.of(DType.INT32, 0), Const.of(DType.INT32, 1)


class Values:
    """Makes values that a module does not have yet. `names` has those of the old ones too."""

    def __init__(self, module: code.Module) -> None:
        self.names = dict(module.names)
        self._ids = module.unused_ids()

    def fresh(self, dtype: DType, name: str | None = None) -> Var:
        var = Var(next(self._ids), dtype)
        if name:
            self.names[var.id] = name
        return var

    def let(self, body: Body, op: str, *operands: Operand, to: DType | None = None) -> Var:
        """Appends an operation, which must be one that the target spells."""
        body.append(code.Let(result := self.fresh(to or operands[-1].dtype), op, operands))
        return result


def with_bodies(statement: Statement, rewrite: Callable[[Body], Body]) -> Statement:
    if isinstance(statement, code.If):
        return replace(statement, then=rewrite(statement.then), otherwise=rewrite(statement.otherwise))
    return replace(statement, body=rewrite(statement.body)) if isinstance(statement, code.Loop) else statement


def may_leave(body: Body) -> bool:
    """Whether it may end the loop or the thread around it."""
    return any(
        isinstance(each, code.Leave) or (isinstance(each, code.If) and may_leave([*each.then, *each.otherwise]))
        for each in body
    )
