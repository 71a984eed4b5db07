"""Blocks: their size, and where a thread is in its own."""

import math
from typing import Literal

from lanewise.core import ir
from lanewise.core.catalogue import Problem
from lanewise.core.check.context import Site
from lanewise.core.check.conversions import constant_integer
from lanewise.core.check.values import POISON, Constant, Items, Scalar, Value, is_poisoned
from lanewise.core.dtypes import DType

QUERIES = ("global_id", "grid_size", "local_id", "block_id", "block_size", "block_count")
_UNIFORM_DEPTH = 6


def int32(value: int) -> ir.Const:
    return ir.Const.of(DType.INT32, value)


def declared_block(at: Site, value: Value) -> ir.Triple | None:
    """None where a mistake or a meta value leaves it open."""
    if at.context.team.is_consulted:
        raise at.refusal(Problem.NOT_CONSTANT, "the size of a block is defined by way of itself")
    if is_poisoned(value):
        return None
    items = value.items if isinstance(value, Items) else (value,)
    sizes = [constant_integer(at, item, "the size of a block") for item in items]
    if not 1 <= len(sizes) <= ir.GRID_AXES or min(sizes) < 1:
        message = f"a block has 1 to {ir.GRID_AXES} axes, each of 1 or more threads"
        raise at.refusal(Problem.BAD_MARKER, message, "Give a size such as 256, or one for each axis.")
    if math.prod(sizes) > ir.MAX_BLOCK_THREADS:
        shape = " x ".join(f"{size:,}" for size in sizes)
        message = f"a block holds at most {ir.MAX_BLOCK_THREADS:,} threads, and this one has {shape}"
        raise at.refusal(Problem.BLOCK_LIMIT, message)
    x, y, z = (*sizes, 1, 1)[: ir.GRID_AXES]
    if z > ir.MAX_BLOCK[2]:
        message = f"axis 2 of a block holds at most {ir.MAX_BLOCK[2]} threads, and this one has {z}"
        raise at.refusal(Problem.BLOCK_LIMIT, message, "Put the long side on axis 0 or 1.")
    return x, y, z


def query(at: Site, name: str, which: Value) -> Value:
    """One of the `QUERIES`."""
    axis = constant_integer(at, which, "an axis")
    if not 0 <= axis < ir.GRID_AXES:
        raise at.refusal(Problem.BAD_ARGUMENTS, "the grid has no such axis", "Use axis 0, 1 or 2.")
    at.context.use_axis(axis)
    match name:
        case "global_id" | "grid_size" | "local_id" | "block_id":
            return Scalar(at.builder.position(name, axis, at.span))
    block = at.context.team.consult()
    if block is None:
        return POISON
    if name == "block_size":
        return Constant(block[axis])
    threads = at.builder.position("grid_size", axis, at.span)
    count = threads if block[axis] == 1 else at.apply("trunc_div", threads, int32(block[axis]))
    at.builder.positive.add(count)
    return Scalar(count)


def thread_number(at: Site, block: ir.Triple) -> ir.Operand:
    """Within the block, with axis 0 fastest."""
    number: ir.Operand = int32(0)
    for axis in reversed(range(ir.GRID_AXES)):
        if block[axis] > 1:
            local = at.builder.position("local_id", axis, at.span)
            is_first = isinstance(number, ir.Const)
            number = local if is_first else at.apply("add", at.apply("mul", number, int32(block[axis])), local)
    return number


def lane(at: Site, block: ir.Triple) -> ir.Operand:
    # Where rows are whole warps, the other axes do not matter.
    shape = (block[0], 1, 1) if block[0] % ir.WARP == 0 else block
    number = thread_number(at, shape)
    return number if math.prod(shape) <= ir.WARP else at.apply("trunc_mod", number, int32(ir.WARP))


def seat(at: Site, block: ir.Triple, scope: Literal["block", "warp"]) -> tuple[ir.Operand, ir.Operand]:
    """The thread's number within its block or warp, and how many threads that has."""
    threads = math.prod(block)
    if scope == "block" or threads <= ir.WARP:
        return thread_number(at, block), int32(threads)
    if threads % ir.WARP == 0:
        return lane(at, block), int32(ir.WARP)
    in_full_warp = at.apply("lt", thread_number(at, block), int32(threads - threads % ir.WARP))
    return lane(at, block), at.apply("select", in_full_warp, int32(ir.WARP), int32(threads % ir.WARP))


def is_uniform(at: Site, operand: ir.Operand, depth: int = _UNIFORM_DEPTH) -> bool:
    """Whether it is plain that every thread of a block has the same value."""
    match at.builder.definitions.get(operand, operand):
        case ir.Const() | ir.Extent() | ir.Position(query="block_id" | "grid_size"):
            return True
        case ir.Apply(operands=operands) if depth:
            return all(is_uniform(at, x, depth - 1) for x in operands)
    return operand in at.context.scalars
