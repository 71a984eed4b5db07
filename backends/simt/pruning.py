"""Removes the thread code that no effect depends on."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from lanewise.backends.simt import code
from lanewise.backends.simt.code import Body, Statement
from lanewise.core.graphs import reachable
from lanewise.core.ir import FALSE


def pruned(body: Body, results: Iterable[object] = ()) -> Body:
    """The nodes of the graph are statements, values and memories. A loop that stays keeps its exits."""
    needs: dict[object, list[object]] = defaultdict(list)
    effects = list(results)

    def visit(block: Body, owner: Statement | None, loop: code.Loop | None) -> None:
        for statement in block:
            needs[statement] += (owner, *code.inputs(statement))
            match statement:
                case code.If() if statement.condition == FALSE:
                    visit(statement.otherwise, statement, loop)
                case code.If() | code.Loop():
                    for inner in code.nested(statement):
                        visit(inner, statement, statement if isinstance(statement, code.Loop) else loop)
                case code.Leave("loop"):
                    needs[loop].append(statement)
                case code.Assign(wanted) | code.Allocate(wanted) | code.Write(code.Memory(space="private") as wanted):
                    needs[wanted].append(statement)
                case code.Write() | code.Atomic() | code.Barrier() | code.Leave():
                    effects.append(statement)
                case _:
                    needs[statement.result].append(statement)

    visit(body, None, None)
    live = reachable(effects, needs.__getitem__)

    def kept(block: Body) -> Body:
        statements: Body = []
        for statement in filter(live.__contains__, block):
            if isinstance(statement, code.If):
                statement = replace(statement, then=kept(statement.then), otherwise=kept(statement.otherwise))
            elif isinstance(statement, code.Loop):
                statement = replace(statement, body=kept(statement.body))
            statements.append(statement)
        return statements

    return kept(body)
