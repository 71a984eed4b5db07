"""The IR. This file is its specification; `verify` enforces it and `text` prints it.

A kernel says what one thread does. Each `Var` is defined once, and is visible from there to the end of its block.
Control flow is structured and has no jumps: the checker turns `break`, `continue` and `return` into conditions, and
inlines device functions.

The threads of a cooperative kernel come in blocks. A thread's number in its block counts axis 0 fastest, and a warp is
32 threads of consecutive numbers, or what is left of the block.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Literal, assert_never

from msgspec import Struct
from msgspec.structs import replace

from lanewise.core.dtypes import DType
from lanewise.core.sizes import rounded_up
from lanewise.core.source import Span

MAX_RANK = 6
GRID_AXES = 3
MAX_PRIVATE_ELEMENTS = 4096
WARP = 32

# What a GPU launches without being asked for more.
MAX_BLOCK = (1024, 1024, 64)
MAX_BLOCK_THREADS = 1024
MAX_SHARED_BYTES = 48 * 1024
SHARED_ALIGNMENT = 16

Triple = tuple[int, int, int]
Query = Literal["global_id", "grid_size", "local_id", "block_id"]


class Node(Struct, frozen=True, tag=True, tag_field="node", omit_defaults=True, gc=False):
    """A tree has no cycles, so the garbage collector need not walk it."""


# Operands


class Var(Node, frozen=True, cache_hash=True):
    id: int
    dtype: DType


class Const(Node, frozen=True, cache_hash=True):
    """A value that its dtype holds exactly. It is kept as text so that NaN and -0.0 compare and serialise well."""

    text: str
    dtype: DType

    @staticmethod
    def of(dtype: DType, value: float) -> Const:
        return Const(repr(float(value) if dtype.is_float else int(value)), dtype)

    @property
    def value(self) -> float:
        return float(self.text) if self.dtype.is_float else int(self.text)


Operand = Var | Const

TRUE = Const.of(DType.BOOL, 1)
FALSE = Const.of(DType.BOOL, 0)


# Parameters and memory


class Array(Node, frozen=True):
    """A tensor parameter, or an array that a kernel allocates. Statements refer to it by its name, which is unique.

    A dimension is a fixed extent, a name that every dimension so named must agree on, or None for any extent.
    A tensor provider may also demand a `device`, or that the tensor be `contiguous`.
    """

    name: str
    dtype: DType
    dimensions: tuple[int | str | None, ...]
    span: Span
    space: Literal["global", "shared", "private"] = "global"
    device: str | None = None
    contiguous: bool = False

    @property
    def fixed_shape(self) -> tuple[int, ...]:
        """The shape of an allocated array, all of whose extents are fixed."""
        return tuple(extent for extent in self.dimensions if isinstance(extent, int))

    @property
    def allocated_bytes(self) -> int:
        """What a shared array takes of `MAX_SHARED_BYTES`."""
        return rounded_up(math.prod(self.fixed_shape) * self.dtype.itemsize, SHARED_ALIGNMENT)


class Scalar(Node, frozen=True):
    name: str
    var: Var
    span: Span

    @property
    def dtype(self) -> DType:
        return self.var.dtype


# Pure statements


class Apply(Node, frozen=True):
    """A row of `ops.OPS`."""

    result: Var
    op: str
    operands: tuple[Operand, ...]
    span: Span


class Position(Node, frozen=True):
    """Where the thread is, as an int32. Only a cooperative kernel has `local_id` and `block_id`."""

    result: Var
    query: Query
    axis: int
    span: Span


class Extent(Node, frozen=True):
    """The extent of one dimension of a tensor parameter, as an int32."""

    result: Var
    array: str
    dimension: int
    span: Span


# Effects. An index has one 32- or 64-bit integer for each dimension, and elements have the array's own dtype.
# `calls` are those of device functions that led to the statement, innermost first. Only reports use them.


class Allocate(Node, frozen=True):
    """Gives each thread a new private array with no element set, visible to the end of the block."""

    array: Array
    span: Span


class Load(Node, frozen=True):
    result: Var
    array: str
    index: tuple[Operand, ...]
    span: Span
    calls: tuple[Span, ...] = ()


class Store(Node, frozen=True):
    array: str
    index: tuple[Operand, ...]
    value: Operand
    span: Span
    calls: tuple[Span, ...] = ()


class Atomic(Node, frozen=True):
    """A relaxed row of `ops.ATOMICS` on a tensor parameter or a shared array. The result is the old value."""

    result: Var
    op: str
    array: str
    index: tuple[Operand, ...]
    operands: tuple[Operand, ...]
    span: Span
    calls: tuple[Span, ...] = ()


class Check(Node, frozen=True):
    """Faults unless the condition holds."""

    kind: Literal["assertion", "division-by-zero"]
    condition: Operand
    message: str
    span: Span
    calls: tuple[Span, ...] = ()


class Print(Node, frozen=True):
    """One line: its parts, joined with nothing between. No operand has a narrow dtype.

    A line that `traces` is printed by the kernel's traced thread alone.
    """

    parts: tuple[str | Operand, ...]
    span: Span
    traces: bool = False


# Meetings. Where one thread of a block (or warp) comes to a meeting, all must: in the same iteration of every loop.


class Barrier(Node, frozen=True):
    """Orders the accesses of a block's threads before it, to any array, with theirs after it. Nothing else does."""

    span: Span

    @property
    def scope(self) -> Literal["block"]:
        return "block"


class Combine(Node, frozen=True):
    """Gives each thread a row of `ops.COMBINING` over the values of its whole scope. No dtype is narrow or bool.

    A `scan`, which is of a block and by `add`, goes only up to and including the thread's own value.

    Where rounding must be exact, a reduction joins neighbours in pairs, then those pairs in pairs, and so on; one
    with no partner passes up as it is. In step k of a scan, from 0, thread t adds the value that thread t - 2^k had.
    """

    result: Var
    scope: Literal["block", "warp"]
    op: str
    value: Operand
    span: Span
    scan: bool = False


class Shuffle(Node, frozen=True):
    """The value of the thread at `lane`, an int32, in this warp; or the thread's own, if there is no such thread.

    The dtype is not narrow or bool.
    """

    result: Var
    value: Operand
    lane: Operand
    span: Span

    @property
    def scope(self) -> Literal["warp"]:
        return "warp"


# Control flow


class Block(Node, frozen=True):
    statements: tuple[Statement, ...]
    yields: tuple[Operand, ...] = ()


class Way(Node, frozen=True):
    """A place in the source at which threads may part. Reports name it; it has no bearing on what runs."""

    kind: Literal["condition", "loop", "break", "continue", "return"]
    span: Span


class If(Node, frozen=True):
    """Runs one block, whose yields become the results.

    Around a meeting, one that only asks whether the thread has taken an exit of the source lists those `exits`.
    """

    results: tuple[Var, ...]
    condition: Operand
    then: Block
    otherwise: Block
    span: Span
    exits: tuple[Way, ...] = ()

    @property
    def ways(self) -> tuple[Way, ...]:
        """Where a thread may have parted from others that are inside this."""
        return self.exits or (Way("condition", self.span),)


class Counter(Node, frozen=True):
    """`index` goes from `start` towards `stop`, which it never reaches or passes. A step of zero gives no iterations.

    All have one 32- or 64-bit integer dtype, except that the step is the signed dtype of that width.
    """

    index: Var
    start: Operand
    stop: Operand
    step: Operand

    @property
    def bounds(self) -> tuple[Operand, Operand, Operand]:
        return self.start, self.stop, self.step


class Loop(Node, frozen=True):
    """Repeats its body until the counter runs out, or until an iteration ends with `until` true. It has one or both.

    The `carried` variables start as `initial` and then take the body's yields; their last values are the results.
    `until` is evaluated in the body's scope, so a loop without a counter runs at least once. Around a meeting,
    one that the source has statements to leave lists those `exits`, and then itself if its own test may part threads.
    """

    results: tuple[Var, ...]
    counter: Counter | None
    carried: tuple[Var, ...]
    initial: tuple[Operand, ...]
    body: Block
    until: Operand | None
    span: Span
    exits: tuple[Way, ...] = ()

    @property
    def ways(self) -> tuple[Way, ...]:
        return self.exits or (Way("loop", self.span),)


Pure = Apply | Position | Extent
Access = Load | Store | Atomic
Meeting = Barrier | Combine | Shuffle
Statement = Pure | Allocate | Access | Check | Print | Meeting | If | Loop


# Kernels


class Formula(Node, frozen=True):
    """Values that a launch computes from extents and scalar parameters, with integers that do not wrap.

    The block holds only `Apply` and `Extent`. `text` is the source, for error messages.
    """

    block: Block
    text: str
    span: Span


class Kernel(Node, frozen=True):
    """`grid` yields one to three integers, and each requirement one boolean. `names` maps ids to users' names.

    A `cooperative` kernel has a `block`, and its grid is whole blocks. Each block has its own `shared` arrays, which
    start with no element set. A free kernel may have a `block` too, which is only the unit of a launch by blocks.
    `traced` holds the global ids of the thread that prints the lines of a trace.
    """

    name: str
    parameters: tuple[Array | Scalar, ...]
    body: Block
    span: Span
    names: dict[int, str] = {}
    grid: Formula | None = None
    requirements: tuple[Formula, ...] = ()
    cooperative: bool = False
    block: Triple | None = None
    shared: tuple[Array, ...] = ()
    traced: Triple | None = None

    @property
    def tensors(self) -> tuple[Array, ...]:
        return tuple(parameter for parameter in self.parameters if isinstance(parameter, Array))

    @property
    def scalars(self) -> tuple[Scalar, ...]:
        return tuple(parameter for parameter in self.parameters if isinstance(parameter, Scalar))

    @property
    def allocated(self) -> tuple[Array, ...]:
        """The shared arrays, and then the private ones."""
        return (*self.shared, *(step.array for step in walk(self.body) if isinstance(step, Allocate)))

    @property
    def thread_rank(self) -> int:
        """How many coordinates name a thread: up to the highest axis that the kernel uses, and at least one."""
        axes = [step.axis for step in walk(self.body) if isinstance(step, Position)]
        return 1 + max([0, *axes, *(axis for axis, size in enumerate(self.team) if size > 1)])

    @property
    def team(self) -> Triple:
        """The shape of the threads that can meet: a cooperative kernel's block, or else one thread."""
        return self.block if self.cooperative and self.block else (1, 1, 1)

    def __str__(self) -> str:
        from lanewise.core.ir.text import kernel_text

        return kernel_text(self)

    def _repr_mimebundle_(self, **wishes: object) -> dict[str, str]:
        """What a notebook shows."""
        return {"text/plain": str(self)}


def nested(statement: Statement) -> tuple[Block, ...]:
    if isinstance(statement, If):
        return statement.then, statement.otherwise
    return (statement.body,) if isinstance(statement, Loop) else ()


def with_blocks(statement: Statement, rewrite: Callable[[Block], Block]) -> Statement:
    if isinstance(statement, If):
        return replace(statement, then=rewrite(statement.then), otherwise=rewrite(statement.otherwise))
    return replace(statement, body=rewrite(statement.body)) if isinstance(statement, Loop) else statement


def walk(block: Block) -> Iterator[Statement]:
    """Every statement in program order, each before those nested in it."""
    pending = list(reversed(block.statements))
    while pending:
        statement = pending.pop()
        yield statement
        if isinstance(statement, If):
            pending += reversed(statement.then.statements + statement.otherwise.statements)
        elif isinstance(statement, Loop):
            pending += reversed(statement.body.statements)


def written_arrays(block: Block) -> frozenset[str]:
    return frozenset(statement.array for statement in walk(block) if isinstance(statement, Store | Atomic))


def operands(statement: Statement) -> tuple[Operand, ...]:
    """What a statement reads. For control flow that includes its blocks' yields, but not their statements."""
    match statement:
        case Apply():
            return statement.operands
        case Position() | Extent() | Allocate() | Barrier():
            return ()
        case Combine():
            return (statement.value,)
        case Shuffle():
            return (statement.value, statement.lane)
        case Load():
            return statement.index
        case Store():
            return (*statement.index, statement.value)
        case Atomic():
            return statement.index + statement.operands
        case Check():
            return (statement.condition,)
        case Print():
            return tuple(part for part in statement.parts if not isinstance(part, str))
        case If():
            return (statement.condition, *statement.then.yields, *statement.otherwise.yields)
        case Loop(counter=counter, until=until):
            bounds = counter.bounds if counter else ()
            return (*bounds, *statement.initial, *statement.body.yields, *((until,) if until else ()))
        case _:
            assert_never(statement)


def results(statement: Statement) -> tuple[Var, ...]:
    if isinstance(statement, If | Loop):
        return statement.results
    return (statement.result,) if isinstance(statement, Pure | Load | Atomic | Combine | Shuffle) else ()


def defined(statement: Statement) -> tuple[Var, ...]:
    """Its results, and for a loop the variables that it gives its body too."""
    if isinstance(statement, Loop):
        return (*statement.results, *statement.carried, *((statement.counter.index,) if statement.counter else ()))
    return results(statement)


def variables(kernel: Kernel) -> Iterator[Var]:
    yield from (scalar.var for scalar in kernel.scalars)
    formulas = (formula.block for formula in (*kernel.requirements, kernel.grid) if formula)
    for block in (*formulas, kernel.body):
        for statement in walk(block):
            yield from defined(statement)
