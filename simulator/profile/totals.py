"""Turns a tally of blocks and requests into the records of the source."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from typing import Literal

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ops import OPS
from lanewise.core.plugins.profiling import SECTOR_BYTES, Access, Branch, Operations
from lanewise.core.source import Span
from lanewise.simulator.profile.counting import Tally
from lanewise.simulator.profile.lifting import Lifting

_KINDS: dict[type[ir.Access], Literal["load", "store", "atomic"]] = {
    ir.Load: "load",
    ir.Store: "store",
    ir.Atomic: "atomic",
}


def blocks_in(block: ir.Block) -> Iterator[ir.Block]:
    """The block itself, and all that are nested in it."""
    yield block
    for statement in ir.walk(block):
        yield from ir.nested(statement)


def operations(kernel: ir.Kernel, tally: Tally, matrix_loops: Set[Span]) -> tuple[Operations, ...]:
    lines: defaultdict[tuple[str, int], Counter[str]] = defaultdict(Counter)
    products = {id(s.body) for s in ir.walk(kernel.body) if isinstance(s, ir.Loop) and s.span in matrix_loops}
    for block in blocks_in(kernel.body):
        threads = tally.visits[id(block)].threads
        multiplied = {s.result for s in block.statements if isinstance(s, ir.Apply) and s.op == "mul"}
        for statement in block.statements if threads else ():
            if isinstance(statement, ir.Apply | ir.Atomic | ir.Combine) and (cost := _cost(statement)):
                dtype, counts = statement.result.dtype.computed, lines[statement.span.file, statement.span.line]
                counts[dtype.value if dtype.is_float else "integer"] += cost * threads
                is_product = statement.op == "add" and not multiplied.isdisjoint(ir.operands(statement))
                if id(block) in products and dtype is DType.FLOAT32 and is_product:
                    counts["matrix"] += 2 * threads
    return tuple(
        Operations(file, line, counts["float32"], counts["float64"], counts["integer"], counts["matrix"])
        for (file, line), counts in sorted(lines.items())
    )


def _cost(statement: ir.Apply | ir.Atomic | ir.Combine) -> int:
    """Comparing, choosing, converting and logic are not arithmetic."""
    op = OPS.get(statement.op)
    if op is None or op.result != "same" or op.id == "select" or statement.result.dtype is DType.BOOL:
        return 0
    return 2 if op.id == "fma" else 1


def accesses(kernel: ir.Kernel, tally: Tally, lifting: Lifting, warp_axes: Sequence[int]) -> tuple[Access, ...]:
    order = {(s.span, s.array, type(s)): n for n, s in enumerate(ir.walk(kernel.body)) if isinstance(s, ir.Access)}
    records = []
    tiled: dict[str, bool] = {}  # a dropped load goes the way of the access before it
    for site in sorted(tally.traffic, key=order.__getitem__):
        traffic = tally.traffic[site]
        itemsize = traffic.array.dtype.itemsize
        if lifting.keeps(site):
            stride = lifting.tile_stride(site, warp_axes) or SECTOR_BYTES
            is_denser = stride * itemsize < SECTOR_BYTES and stride * traffic.ideal < traffic.transactions
            tiled[site.array] = is_denser or lifting.shares(site)
        records.append(
            Access(
                site.span,
                site.array,
                "shared" if traffic.array.space == "shared" else "global",
                _KINDS[site.kind],
                itemsize,
                traffic.elements,
                traffic.requests,
                traffic.transactions,
                traffic.ideal,
                traffic.rounds,
                traffic.worst,
                tiled=tiled.get(site.array, False) and traffic.ideal < traffic.transactions,
                combined=lifting.combines(site),
            )
        )
    return tuple(sorted(records, key=lambda access: access.span))


def branches(kernel: ir.Kernel, tally: Tally) -> tuple[Branch, ...]:
    """For each line, its most divergent condition, and its loop.

    The IR tests an exit's condition again around all that the exit skips, so adding them up would count it twice.
    """
    makers = {var: s.span for s in ir.walk(kernel.body) for var in ir.results(s) if var.id not in kernel.names}
    work: dict[int, int] = {}  # the statements that warps run in each block, and in those within it
    for block in reversed(list(blocks_in(kernel.body))):
        inner = sum(work[id(arm)] for statement in block.statements for arm in ir.nested(statement))
        work[id(block)] = tally.visits[id(block)].warps * len(block.statements) + inner

    copies: dict[tuple[Span, Span, str], Branch] = {}
    for block in blocks_in(kernel.body):
        for statement in block.statements:
            visits = [(tally.visits[id(arm)], work[id(arm)]) for arm in ir.nested(statement)]
            if not (entries := sum(arm.warps for arm, _ in visits)):
                continue
            lost = sum(inside * arm.idle / (arm.idle + arm.threads) for arm, inside in visits if arm.warps)
            waste, divergent = lost / work[id(kernel.body)], visits[0][0].split
            if isinstance(statement, ir.If):
                span = makers.get(statement.condition) if isinstance(statement.condition, ir.Var) else None
                branch = Branch(span or statement.span, "condition", entries - divergent, divergent, waste)
            else:
                branch = Branch(statement.span, "loop", entries, divergent, waste)
            key = branch.span, statement.span, branch.kind
            copies[key] = _sum(copies[key], branch) if key in copies else branch

    ranked = sorted(copies.values(), key=lambda branch: (branch.divergent, branch.waste, branch.executions))
    by_line = {(branch.span.file, branch.span.line, branch.kind): branch for branch in ranked}
    return tuple(branch for _, branch in sorted(by_line.items()))


def _sum(a: Branch, b: Branch) -> Branch:
    return Branch(a.span, a.kind, a.executions + b.executions, a.divergent + b.divergent, a.waste + b.waste)
