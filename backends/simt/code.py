"""Thread code: what one hardware thread does, with every guard, offset and barrier spelled out.

This file is its specification. Values are bool or have 32 or 64 bits. A `Variable` may be assigned again, and every
other value is defined once. Both are visible to the end of their block. A block of threads has one axis, and is whole
warps. All its threads come to each `Barrier` and `Vote`, and all of a warp's to each `Shuffle` and to its own votes.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate, count
from typing import Literal, assert_never

from msgspec import Struct

from lanewise.core.dtypes import DType
from lanewise.core.ir import SHARED_ALIGNMENT, Operand, Var
from lanewise.core.launch.manifest import Argument
from lanewise.core.sizes import rounded_up

PRIMITIVES = {
    "add_within": "as `add`, where the true result is in range",
    "sub_within": "as `sub`, where the true result is in range",
    "mul_within": "as `mul`, where the true result is in range",
    "quotient": "as `trunc_div`, where the divisor is not zero and the true result is in range",
    "remainder": "as `trunc_mod` on integers, where `quotient` is defined",
    "shl_within": "as `shl`, where the count is below the width",
    "shr_within": "as `shr`, where the count is below the width",
    "truncate": "as `cast` from a float to an integer, where the true result is in range",
    "rough_div": "as `div`, within 2.5 ULP. A target has this or that",
    "rough_sqrt": "as `sqrt`, within 6.5 ULP. A target has this or that",
    "mul_add": "a product of floats plus a third, fused or not",
    "settle": "its operand, a float that is neither NaN nor huge, as a value that no compiler may regroup",
    "pin": "its operand, which a compiler must have computed by here. A target may lack it",
    "to_half": "the bits of the nearest float16, as a uint32",
    "from_half": "the float32 value of the float16 whose bits a uint32 holds",
}
"""The operations that thread code has beside the rows of the op table."""

Scope = Literal["block", "warp"]


class Node(Struct, frozen=True, eq=False):
    """Two are equal only if they are the same one."""


class Memory(Node, frozen=True, eq=False):
    """An array of one dimension. An element that is narrow is read and written as an int32.

    Global memory is an argument, and any other has a `size`. Memory that is `atomic` has some `Atomic` on it. While
    the kernel runs, no other name and no other thread changes what one thread sees of `exclusive` memory.
    """

    name: str
    dtype: DType
    space: Literal["global", "shared", "private"]
    size: int = 0
    written: bool = True
    atomic: bool = False
    exclusive: bool = False

    @property
    def bytes(self) -> int:
        """With the padding that aligns the next."""
        return rounded_up(self.size * self.dtype.itemsize, SHARED_ALIGNMENT)


class Let(Node, frozen=True, eq=False):
    """An operation that the target spells."""

    result: Var
    op: str
    operands: tuple[Operand, ...]


class Call(Node, frozen=True, eq=False):
    result: Var
    function: Function
    operands: tuple[Operand, ...]


class Variable(Node, frozen=True, eq=False):
    result: Var
    initial: Operand


class Assign(Node, frozen=True, eq=False):
    variable: Var
    value: Operand


class Place(Node, frozen=True, eq=False):
    """As an int32: the thread's number in its block, or the block's place or the count of blocks along an axis."""

    result: Var
    what: Literal["thread", "block", "blocks"]
    axis: int = 0


class Allocate(Node, frozen=True, eq=False):
    memory: Memory


class Read(Node, frozen=True, eq=False):
    """A `uniform` one is of the same shared element in the whole block, so a loop with barriers may depend on it."""

    result: Var
    memory: Memory
    offset: Operand
    uniform: bool = False


class Write(Node, frozen=True, eq=False):
    memory: Memory
    offset: Operand
    value: Operand


class Atomic(Node, frozen=True, eq=False):
    """One that the target has. On float16, the operand and the result are bits in an int32."""

    result: Var
    op: str
    dtype: DType
    memory: Memory
    offset: Operand
    operands: tuple[Operand, ...]


class Barrier(Node, frozen=True, eq=False):
    """It orders accesses to shared memory, and to global memory too if it is `full`."""

    full: bool


class Shuffle(Node, frozen=True, eq=False):
    """The uint32 of the thread at `lane` in this warp, or at this thread's lane xor that. Only with hardware warps."""

    result: Var
    value: Operand
    lane: Operand
    by_xor: bool


class Vote(Node, frozen=True, eq=False):
    """Whether a condition holds in any thread of the scope. Only with hardware warps."""

    result: Var
    scope: Scope
    condition: Operand


class If(Node, frozen=True, eq=False):
    condition: Operand
    then: Body
    otherwise: Body


class Loop(Node, frozen=True, eq=False):
    """With a `count`, `index` goes from 0 to below it, and both have 32 bits. `unroll` is a hint, or else 0."""

    body: Body
    index: Var | None = None
    count: Operand | None = None
    unroll: int = 0


class Leave(Node, frozen=True, eq=False):
    """Ends the innermost loop, or the thread."""

    what: Literal["loop", "kernel"]


Definition = Let | Call | Variable | Place | Read | Atomic | Shuffle | Vote
Statement = Definition | Assign | Allocate | Write | Barrier | If | Loop | Leave
Body = list[Statement]


class Function(Node, frozen=True, eq=False):
    """It touches no memory but its own."""

    name: str
    parameters: tuple[Var, ...]
    body: Body
    result: Operand


class Parameter(Node, frozen=True, eq=False):
    argument: Argument
    value: Memory | Var


class Module(Node, frozen=True, eq=False):
    """Each function comes after those that it calls. `names` maps ids to the names that values should have."""

    name: str
    threads: int
    parameters: tuple[Parameter, ...]
    shared: tuple[Memory, ...]
    functions: tuple[Function, ...]
    body: Body
    names: dict[int, str]

    @property
    def shared_offsets(self) -> dict[Memory, int]:
        """Where each shared array starts, in bytes, if they lie one after another."""
        starts = accumulate((memory.bytes for memory in self.shared), initial=0)
        return dict(zip(self.shared, starts, strict=False))

    def unused_ids(self) -> Iterator[int]:
        """For the values that a pass adds. Every parameter has a name, so `names` covers those."""
        statements = (each for body in (self.body, *(x.body for x in self.functions)) for each in walk(body))
        defined = (var.id for statement in statements if (var := _defined(statement)))
        return count(1 + max([0, *self.names, *defined]))


def _defined(statement: Statement) -> Var | None:
    if isinstance(statement, Loop):
        return statement.index
    return statement.result if isinstance(statement, Definition) else None


def nested(statement: Statement) -> tuple[Body, ...]:
    if isinstance(statement, If):
        return statement.then, statement.otherwise
    return (statement.body,) if isinstance(statement, Loop) else ()


def walk(body: Body) -> Iterator[Statement]:
    """Every statement in program order, each before those nested in it."""
    pending = body[::-1]
    while pending:
        yield (statement := pending.pop())
        for inner in reversed(nested(statement)):
            pending += reversed(inner)


def blocks_in(body: Body) -> list[Body]:
    """It, and all those nested in it."""
    return [body, *(inner for statement in walk(body) for inner in nested(statement))]


def assigned(body: Body) -> list[Var]:
    """The variable of each assignment in it."""
    return [statement.variable for statement in walk(body) if isinstance(statement, Assign)]


def uses(body: Body) -> list[Operand | Memory | Function]:
    """The `inputs` of every statement in it."""
    return [each for statement in walk(body) for each in inputs(statement)]


def inputs(statement: Statement) -> tuple[Operand | Memory | Function, ...]:
    """What a statement uses, leaving aside those nested in it."""
    match statement:
        case Let():
            return statement.operands
        case Call():
            return (statement.function, *statement.operands)
        case Variable():
            return (statement.initial,)
        case Assign():
            return (statement.value,)
        case Read():
            return (statement.memory, statement.offset)
        case Write():
            return (statement.memory, statement.offset, statement.value)
        case Atomic():
            return (statement.memory, statement.offset, *statement.operands)
        case Shuffle():
            return (statement.value, statement.lane)
        case Vote() | If():
            return (statement.condition,)
        case Loop():
            return (statement.count,) if statement.count else ()
        case Place() | Allocate() | Barrier() | Leave():
            return ()
        case _:
            assert_never(statement)
