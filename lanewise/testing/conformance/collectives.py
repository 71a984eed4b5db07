"""Each reduction, scan and shuffle on each dtype, in blocks of awkward shapes."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

import numpy as np

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ops import COMBINING, OPS
from lanewise.core.plugins import capabilities as ids
from lanewise.testing.conformance import values
from lanewise.testing.conformance.checks import Check, Piece, covering
from lanewise.testing.conformance.comparing import differences, needs_ieee, same, shown
from lanewise.testing.conformance.sketch import SPAN, Sketch, Threads
from lanewise.testing.conformance.trials import Array, Conditions, Evidence, Judge, generator

# Each shape of a block, with how many there are along each axis.
_BLOCKS: dict[ir.Triple, ir.Triple] = {
    (1, 1, 1): (5, 1, 1),
    (50, 1, 1): (6, 1, 1),  # the last warp is short
    (7, 5, 3): (2, 3, 2),  # warps straddle rows
    (32, 32, 1): (2, 2, 1),  # the most threads
}

Meet = Callable[[Sketch, Conditions, Threads], tuple[ir.Var, Callable[[tuple[int, ...]], str]]]
"""Writes a meeting. It gives the result, and what to call that in a given thread."""


def checks() -> Iterator[Check]:
    for block, counts in _BLOCKS.items():
        x, y, z = (size * count for size, count in zip(block, counts, strict=True))
        threads, shape = Threads((x, y, z), block), "x".join(map(str, block))
        yield Check(f"block.position/{shape}", covering(DType.INT32, ids.BLOCKS), Piece(_positions, threads, 24))
        for name, capability, dtype, meet, signed_zeros in _meetings():
            piece = Piece(partial(_write, meet, threads, signed_zeros), threads)
            check = Check(f"{name}.{dtype}/{shape}", covering(DType.INT32, dtype, ids.BLOCKS, capability), piece)
            yield from check.in_both_modes() if dtype.is_float else [check]


def _meetings() -> Iterator[tuple[str, str, DType, Meet, bool]]:
    for dtype in values.WORDS:
        for op in COMBINING:
            if dtype.kind in OPS[op].kinds:
                signed = op not in ("min", "max")
                yield (
                    f"block.reduce.{op}",
                    ids.BLOCK_REDUCE,
                    dtype,
                    partial(_combine, "block", op, dtype, False),
                    signed,
                )
                yield f"warp.reduce.{op}", ids.WARP_REDUCE, dtype, partial(_combine, "warp", op, dtype, False), signed
        yield "block.scan.add", ids.BLOCK_SCAN, dtype, partial(_combine, "block", "add", dtype, True), True
        yield "warp.shuffle", ids.SHUFFLE, dtype, partial(_shuffle, dtype), True


def _write(meet: Meet, threads: Threads, signed_zeros: bool, sketch: Sketch, conditions: Conditions) -> Judge:
    result, subject = meet(sketch, conditions, threads)
    output = sketch.keep(result, ir.GRID_AXES)

    def judge(evidence: Evidence) -> Iterator[str]:
        found, expected = evidence.found[0].written[output], evidence.expected[0].written[output]
        good = same(found, expected, signed_zeros=signed_zeros and conditions.exact)
        if not conditions.ieee:
            good |= needs_ieee(expected)
        return differences(good, found, expected, lambda thread: f"{subject(thread)}, in thread {thread}")

    return judge


def _combine(
    scope: Literal["block", "warp"],
    op: str,
    dtype: DType,
    scan: bool,
    sketch: Sketch,
    conditions: Conditions,
    threads: Threads,
) -> tuple[ir.Var, Callable[[tuple[int, ...]], str]]:
    assert threads.block
    random, terms = generator(conditions.seed, scope, op, dtype, threads), math.prod(threads.block)
    draw = values.factors if op == "mul" else values.addends
    given = draw(dtype, threads.grid, random, terms, ordered=conditions.exact)
    first_block = tuple(map(slice, threads.block))
    if op == "or":
        given = (random.random(threads.grid) < 0.1).astype(given.dtype) << given % dtype.bits
    elif op in ("min", "max") and dtype.least < 0:
        # A backend that pads a block with zeros, and not with the identity, is wrong here.
        sizes = np.abs(given[first_block] // 2) + 1
        given[first_block] = sizes if op == "min" else -sizes
    elif dtype.is_float and op == "add":
        given[first_block] = -0.0
    if dtype.is_float and conditions.ieee:
        given[-1, -1, -1], given[threads.block[0], 0, 0] = math.nan, -math.inf
    sketch.emit(ir.Combine(result := sketch.var(dtype), scope, op, sketch.own(given), SPAN, scan))

    def subject(thread: tuple[int, ...]) -> str:
        what = f"the {scope} {'scan' if scan else 'reduction'} by {op}"
        return f"{what} of the {dtype} values {_listed(given, threads, thread, scope)}"

    return result, subject


def _shuffle(
    dtype: DType, sketch: Sketch, conditions: Conditions, threads: Threads
) -> tuple[ir.Var, Callable[[tuple[int, ...]], str]]:
    random = generator(conditions.seed, "shuffle", dtype, threads)
    given = values.random_values(dtype, math.prod(threads.grid), random).reshape(threads.grid)
    outside = [-1, -ir.WARP, ir.WARP, ir.WARP + 1, 2 * ir.WARP, DType.INT32.least, DType.INT32.greatest]
    lanes = random.choice(values.array_of(DType.INT32, [*range(ir.WARP), *outside, *outside]), threads.grid)
    sketch.emit(ir.Shuffle(result := sketch.var(dtype), sketch.own(given), sketch.own(lanes), SPAN))

    def subject(thread: tuple[int, ...]) -> str:
        warp = _listed(given, threads, thread, "warp")
        return f"the shuffle of the {dtype} {shown(given[thread])} from lane {lanes[thread]} of a warp with {warp}"

    return result, subject


def _listed(given: Array, threads: Threads, thread: tuple[int, ...], scope: str) -> str:
    """The values of a thread's block or warp, in the order of their threads' numbers."""
    assert threads.block
    corner, place = np.divmod(thread, threads.block)
    block = given[tuple(slice(n * size, (n + 1) * size) for n, size in zip(corner, threads.block, strict=True))]
    members = block.ravel(order="F")
    if scope == "warp":
        members = members[np.ravel_multi_index(tuple(place), threads.block, order="F") // ir.WARP * ir.WARP :][
            : ir.WARP
        ]
    return f"[{', '.join(map(str, members[: ir.WARP]))}{', ...' * (len(members) > ir.WARP)}]"


def _positions(sketch: Sketch, conditions: Conditions) -> Judge:
    return positions(sketch, ("global_id", "grid_size", "local_id", "block_id"))


def positions(sketch: Sketch, queries: tuple[Literal["global_id", "grid_size", "local_id", "block_id"], ...]) -> Judge:
    outputs = {
        f"{query}({axis})": sketch.keep(sketch.position(query, axis), ir.GRID_AXES)
        for query, axis in itertools.product(queries, range(ir.GRID_AXES))
    }

    def judge(evidence: Evidence) -> Iterator[str]:
        for call, output in outputs.items():
            found, expected = evidence.found[0].written[output], evidence.expected[0].written[output]
            yield from differences(found == expected, found, expected, partial("{} in thread {}".format, call))

    return judge
