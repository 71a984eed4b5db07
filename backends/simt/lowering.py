"""From a lifted kernel and a schedule to a module of thread code, and the manifest that launches it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial

from msgspec.structs import replace

from lanewise.backends.simt import code, maths, numbers
from lanewise.backends.simt.builder import Builder, Library
from lanewise.backends.simt.clearing import clear
from lanewise.backends.simt.frame import Frame
from lanewise.backends.simt.freedom import Freedom
from lanewise.backends.simt.lanes import Lanes, Stretch, block_lanes, digit, lanes_on
from lanewise.backends.simt.numbers import I32, U32
from lanewise.backends.simt.pruning import pruned
from lanewise.backends.simt.schedule import Schedule
from lanewise.backends.simt.steps import lower_body
from lanewise.backends.simt.updates import gathering
from lanewise.backends.simt.versions import is_usual
from lanewise.backends.simt.walk import Walk
from lanewise.core import ir
from lanewise.core.ir import Const, Operand
from lanewise.core.launch.manifest import Manifest

ROUTINES = {**dict(numbers.routines()), **dict(maths.routines())}

_ZERO = Const.of(I32, 0)


def lower(freedom: Freedom, schedule: Schedule) -> tuple[code.Module, Manifest]:
    """The manifest names the function as the kernel is named, which a printer may have to change."""
    kernel, target = freedom.program.kernel, freedom.target
    b = Builder(Library(target, ROUTINES))
    frame = Frame(b, freedom, schedule)
    tile = kernel.team if kernel.cooperative else schedule.tile
    order = [side.axis for side in schedule.sides]
    is_direct = all(
        freedom.most_tiles(axis, tile[axis]) <= most for axis, most in zip(order, target.most_blocks, strict=True)
    )
    places = _places(frame, order) if is_direct else _unfolded_places(frame, order, tile)
    with gathering(frame), _block_walk(frame, places) if kernel.cooperative else _free_walk(frame, places) as walk:
        walk.bind_scalars()
        if freedom.usual:
            with b.when(is_usual(frame, freedom.usual)), frame.assuming(freedom.usual.assumptions):
                _lower_kernel(walk)
        with b.otherwise() if freedom.usual else nullcontext():
            _lower_kernel(walk)

    clear(b, body := pruned(b.body))
    parameters = frame.arguments.parameters(body)
    used = set(code.uses(body))
    functions: list[code.Function] = []
    for function in reversed(b.library.functions.values()):
        if function in used:
            function.body[:] = pruned(function.body, [function.result])
            used.update(code.uses(function.body))
            functions.insert(0, function)
    shared = tuple(memory for memory in frame.shared if memory in used)
    module = code.Module(kernel.name, frame.threads, parameters, shared, tuple(functions), body, b.library.names)
    manifest = Manifest(
        function=kernel.name,
        arguments=tuple(each.argument for each in parameters),
        tile=tuple(tile),
        warps=frame.threads // ir.WARP,
        stages=1,
        fuses=not freedom.exact,
        thread_rank=kernel.thread_rank,
        sites=tuple(frame.reporter.sites),
        shared_bytes=sum(memory.bytes for memory in shared),
        private_bytes=sum(each.bytes for each in used if isinstance(each, code.Memory) and each.space == "private"),
        most_across=target.most_blocks[0],
    )
    return module, replace(manifest, order=tuple(order)) if is_direct else manifest


def _lower_kernel(walk: Walk) -> None:
    with walk.scope():
        walk.block(walk.frame.program.body)
        walk.flush()


def _hardware(b: Builder, place: code.Place) -> Operand:
    b.emit(place)
    return place.result


def _places(frame: Frame, order: Sequence[int]) -> list[Operand]:
    """The block's place along each grid axis, where the hardware's axes are long enough to be those."""
    b = frame.b
    return [_hardware(b, code.Place(b.fresh(I32), "block", order.index(axis))) for axis in range(ir.GRID_AXES)]


def _unfolded_places(frame: Frame, order: Sequence[int], tile: Sequence[int]) -> list[Operand]:
    """The same, from the block's number. A block that the last row has to spare ends here."""
    b = frame.b
    wanted = (
        code.Place(b.fresh(I32), "block", 0),
        code.Place(b.fresh(I32), "block", 1),
        code.Place(b.fresh(I32), "blocks", 0),
    )
    column, row, width = (b("cast", _hardware(b, place), to=U32) for place in wanted)
    number, places = b("add", b("mul", row, width), column), dict[int, Operand]()
    for axis in order:
        size = b("cast", frame.arguments.grid[axis], to=U32)
        tiles = b("quotient", b("add", size, tile[axis] - 1), tile[axis])
        if frame.freedom.most_tiles(axis, tile[axis]) == 1:
            places[axis] = _ZERO
        else:
            # Most launches have few axes, and then need no division for the last ones.
            rest = b.only_if(b("ge", number, tiles), U32, partial(b, "quotient", number, tiles))
            places[axis], number = b("cast", b("sub", number, b("mul", rest, tiles)), to=I32), rest
    b.leave_if(b("ne", number, 0), "kernel")
    return [places[axis] for axis in range(ir.GRID_AXES)]


@contextmanager
def _block_walk(frame: Frame, places: Sequence[Operand]) -> Iterator[Walk]:
    yield Walk(frame, block_lanes(frame.b, frame.program.kernel, frame.teamwork.thread, places), (), _ZERO, lower_body)


@contextmanager
def _free_walk(frame: Frame, places: Sequence[Operand]) -> Iterator[Walk]:
    b, schedule, grid = frame.b, frame.schedule, frame.arguments.grid
    if schedule.threads < frame.threads:
        b.leave_if(b("ge", frame.teamwork.thread, schedule.threads), "kernel")
    origins = [b("mul_within", place, length) for place, length in zip(places, schedule.tile, strict=True)]
    if schedule.rounds == 1:
        yield _tile_walk(frame, origins)
        return
    first = schedule.sides[0]
    with b.counting(schedule.rounds, "round") as turn:
        done = b("mul_within", turn, first.length)
        b.leave_if(b("ge", done, b("sub_within", grid[first.axis], origins[first.axis])))
        origins[first.axis] = b("add_within", origins[first.axis], done)
        yield _tile_walk(frame, origins)


def _tile_walk(frame: Frame, origins: Sequence[Operand]) -> Walk:
    b, schedule, thread, threads = frame.b, frame.schedule, frame.teamwork.thread, frame.schedule.threads
    # With no barrier to keep and no other lane to run, a thread past the end can simply stop.
    is_alone = math.prod(schedule.tile) == threads and not frame.freedom.has_barriers(schedule)
    stretches, along = {}, {}
    for side in schedule.sides:
        origin, place = origins[side.axis], digit(b, thread, schedule.stride_of(side), side.threads, threads)
        is_whole = frame.freedom.is_multiple(side.axis, side.length)
        remaining = None if is_whole else b("sub_within", frame.arguments.grid[side.axis], origin)
        if remaining and is_alone:
            b.leave_if(b("ge", place, remaining), "kernel")
        stretches[side.axis] = Stretch(origin, None if is_alone else remaining)
        along[side.axis] = lanes_on(b, side, place, stretches[side.axis])
    member = digit(b, thread, schedule.team_stride, schedule.team, threads)
    return Walk(frame, Lanes(along), [stretches[axis] for axis in range(ir.GRID_AXES)], member, lower_body)
