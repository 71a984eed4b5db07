"""Zeroes the private arrays whose contents may steer a thread.

An unset element is undefined in C, LLVM and SPIR-V, so a compiler may take it for one number in a guard, and for
another in the access behind it.
"""

from collections import defaultdict

from lanewise.backends.simt import code
from lanewise.backends.simt.builder import Builder
from lanewise.backends.simt.code import Body
from lanewise.backends.simt.numbers import I32
from lanewise.core.graphs import reachable
from lanewise.core.ir import Const, Var


def clear(b: Builder, body: Body) -> None:
    """Each is zeroed once, at the start, even if it was made in a loop."""
    steering = _steering(body)
    start: Body = []
    allocated = dict.fromkeys(each.memory for each in code.walk(body) if isinstance(each, code.Allocate))
    for array in filter(steering.__contains__, allocated):
        start += [code.Allocate(array), zeroing(array, b.fresh(I32))]
    for block in code.blocks_in(body):
        block[:] = [each for each in block if not (isinstance(each, code.Allocate) and each.memory in steering)]
    body[:0] = start


def zeroing(array: code.Memory, index: Var) -> code.Loop:
    return code.Loop([code.Write(array, index, Const.of(array.dtype.computed, 0))], index, Const.of(I32, array.size))


def _steering(body: Body) -> set[object]:
    """The values and arrays from which some offset, condition or count is computed."""
    sources: defaultdict[object, list[object]] = defaultdict(list)
    deciding: list[object] = []
    for statement in code.walk(body):
        if isinstance(statement, code.Read | code.Write | code.Atomic):
            deciding.append(statement.offset)
        if isinstance(statement, code.If | code.Loop):
            deciding += code.inputs(statement)
        elif isinstance(statement, code.Definition):
            sources[statement.result] += code.inputs(statement)
        elif isinstance(statement, code.Assign):
            sources[statement.variable].append(statement.value)
        elif isinstance(statement, code.Write):
            sources[statement.memory].append(statement.value)
    return reachable(deciding, sources.__getitem__)
