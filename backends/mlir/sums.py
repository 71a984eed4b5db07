"""Finds the plain accumulations in thread code. LLVM vectorises one of floats only if it is told that it may."""

from collections import Counter
from collections.abc import Iterator

from lanewise.backends.simt import code
from lanewise.core.ir import Operand


def accumulations(body: code.Body) -> Iterator[code.Let]:
    """The float sums and products that advance a running value which nothing else in their loop reads."""
    for loop in code.walk(body):
        if not isinstance(loop, code.Loop):
            continue
        statements = list(code.walk(loop.body))
        uses, changes = Counter(code.uses(loop.body)), Counter(code.assigned(loop.body))
        own = {each.result for each in statements if isinstance(each, code.Variable)}
        steps: dict[Operand, code.Let] = {
            each.result: each for each in statements if isinstance(each, code.Let) and each.op in ("add", "mul")
        }
        for each in statements:
            if isinstance(each, code.Assign) and each.variable.dtype.is_float and each.variable not in own:
                total, step = each.variable, steps.get(each.value)
                if step and total in step.operands and uses[total] == changes[total] == uses[step.result] == 1:
                    yield step
