"""Makes one function of a whole launch, for a CPU: a nest of loops over the blocks, around a loop over the threads."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from lanewise.backends.mlir.rewriting import ZERO, Values
from lanewise.backends.mlir.spreading import Spreader
from lanewise.backends.simt import code
from lanewise.backends.simt.clearing import zeroing
from lanewise.backends.simt.code import Body, Memory
from lanewise.backends.simt.numbers import I32
from lanewise.backends.simt.pruning import pruned
from lanewise.core.ir import Const, Operand, Var
from lanewise.core.launch.manifest import Argument, Manifest

_SHORTEST_ROW = 8


def as_loops(module: code.Module, manifest: Manifest, strip: int, *, cooperative: bool) -> tuple[code.Module, Manifest]:
    """After the manifest's arguments, it takes the first block and the count of blocks on each of the three axes.

    Its updates of tensors are not atomic. So if it has any, the manifest allows one program, which takes all blocks.
    """
    values = Values(module)
    ranges = [(values.fresh(I32, f"first_{axis}"), values.fresh(I32, f"blocks_{axis}")) for axis in "xyz"]
    blocks = [values.fresh(I32, f"block_{axis}") for axis in "xyz"]
    lane, spreader = values.fresh(I32, "lane"), None
    # A free kernel's block is one thread, and the rest of its warp would leave at once.
    body = [each for each in module.body if not _is_exit(each)]
    if cooperative:
        across = partial(_rows, values, lane, module.threads, manifest.tile[0])
        spreader = Spreader(values, lane, module.threads, across)
        body = _over(values, blocks[0], ranges[0], spreader.spread(_placed(body, lane, blocks)))
    elif strip > 1:
        start, count, axis = values.fresh(I32, "strip"), values.fresh(I32, "lanes"), manifest.order[0]
        spreader = Spreader(values, lane, strip, lambda run: code.Loop(run, lane, count))
        body = spreader.spread([code.Let(blocks[0], "add_within", (start, lane)), *_placed(body, ZERO, blocks)])
        # A strip is a block, so that no core gets part of one: LLVM may round otherwise in a loop's remainder.
        manifest = replace(manifest, tile=(*manifest.tile[:axis], strip, *manifest.tile[axis + 1 :]))
        head = _strip(values, number := values.fresh(I32), start, count, _grid_size(module, axis), strip)
        body = _over(values, number, ranges[0], [*head, *body])
    else:
        body = _over(values, blocks[0], ranges[0], _placed(body, ZERO, blocks))
    for block, span in zip(blocks[1:], ranges[1:], strict=True):
        body = _over(values, block, span, body)
    body = pruned(body)

    memories = dict.fromkeys(x for x in code.uses(body) if isinstance(x, Memory))
    arrays = [x for x in memories if x.space != "global" and not (spreader and spreader.has_made(x))]
    bounds = (
        code.Parameter(Argument(values.names[var.id], I32, "grid", axis), var)
        for axis, span in enumerate(ranges)
        for var in span
    )
    # LLVM may take an unset element for one number in a guard, and for another in the access behind it.
    clearing = [zeroing(array, values.fresh(I32)) for array in arrays]
    looped = replace(module, parameters=(*module.parameters, *bounds), body=[*clearing, *body], names=values.names)
    tensors = (each.value for each in module.parameters if each.argument.origin == "tensor")
    has_updates = any(isinstance(each, Memory) and each.atomic for each in tensors)
    return looped, replace(manifest, most_programs=1) if has_updates else manifest


def _is_exit(statement: code.Statement) -> bool:
    return isinstance(statement, code.If) and any(isinstance(each, code.Leave) for each in statement.then)


def _placed(body: Body, thread: Operand, blocks: Sequence[Var]) -> Body:
    """A CPU's axes are long enough for any grid, so thread code never asks for the count of blocks."""
    return [
        code.Variable(each.result, thread if each.what == "thread" else blocks[each.axis])
        if isinstance(each, code.Place)
        else each
        for each in body
    ]


def _over(values: Values, block: Var, span: tuple[Var, Var], body: Body) -> Body:
    (first, count), step = span, values.fresh(I32)
    return [code.Loop([code.Let(block, "add_within", (first, step)), *body], step, count)]


def _rows(values: Values, lane: Var, threads: int, length: int, run: Body) -> code.Loop:
    """Over a block's threads, by its rows if it has several, since offsets are plain only along one."""
    if length < _SHORTEST_ROW or length == threads or threads % length:
        return code.Loop(run, lane, Const.of(I32, threads))
    row, column, outside = values.fresh(I32), values.fresh(I32), Body()
    first = values.let(outside, "mul_within", row, Const.of(I32, length))
    run.insert(0, code.Let(lane, "add_within", (first, column)))
    return code.Loop([*outside, code.Loop(run, column, Const.of(I32, length))], row, Const.of(I32, threads // length))


def _grid_size(module: code.Module, axis: int) -> Var:
    (size,) = (x.value for x in module.parameters if (x.argument.origin, x.argument.position) == ("grid", axis))
    assert isinstance(size, Var)
    return size


def _strip(values: Values, number: Var, start: Var, lanes: Var, size: Var, width: int) -> Body:
    """Defines its first thread, and how many it has."""
    body: Body = [code.Let(start, "mul_within", (number, most := Const.of(I32, width)))]
    left = values.let(body, "sub_within", size, start)
    return [*body, code.Let(lanes, "min", (left, most))]
