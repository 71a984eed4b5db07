"""The ways in which a program may be laid out. Each is a family of tilings, with knobs that take powers of two."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping

from lanewise.backends.triton.planning import machine
from lanewise.backends.triton.planning.workload import Contraction, Workload
from lanewise.backends.triton.tiling import BINS, PARTS, Schedule, Tiling
from lanewise.backends.triton.totals import SPLIT
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ir import WARP, Var
from lanewise.core.lift import form
from lanewise.core.lift.form import THREADS, Effect, Program, Repeat, Sweep
from lanewise.core.lift.sharing import can_share_out, places_along
from lanewise.core.sizes import divided_up, power_of_two_above

Knob = int | str
"""An axis, for the tile along it; or "warps", "stages", "parts", "unrolled" or "residents"."""

_MOST_WARPS = ir.MAX_BLOCK_THREADS // WARP
_MOST_AXES = 6  # that are tiled, which keeps the search short however long the kernel
_LARGEST_TILE = 1 << 15
_LEAST_SIDE = 16  # of a dot
_LONGEST_SIDE = 256
_LEAST_DEPTH = {DType.FLOAT16: 16, DType.BFLOAT16: 16, DType.FLOAT32: 16, DType.FLOAT64: 16, DType.INT8: 32}
_DEEPEST_INTEGER_DOT = 1 << 16  # a longer sum could overflow, which some matrix instructions saturate
_DEEPEST_SPLIT = 64  # the matrix units truncate each sum that they make, and the errors add up
_MOST_PARTIALS = 1 << 25  # elements of one total that all the parts of a launch leave in scratch memory
_STAGES = {1: 1, 2: 2, 4: 3, 8: 4}  # by the knob


class Family:
    """Plain tiles. `ranges` has the least and the greatest value of each knob, and `start` a fair guess."""

    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.name = type(self).__name__.lower()
        self.careful, self.unsure = workload.program, frozenset[Var]()
        self.precision = "ieee"
        self.privatised = self.promoted = frozenset[str]()
        self.shared_out: int | None = None
        program, lengths = workload.program, workload.lengths
        used = {form.axis_of(step) for step in form.walk(program.body) if isinstance(step, ir.Position)} or set(THREADS)
        used |= {scope.around[-1] for scope in workload.scopes[1:]}
        axes = [axis for axis, limit in workload.limits.items() if limit > 1 and axis in used]
        axes = sorted(axes, key=lambda axis: (workload.weights[axis], lengths[axis]), reverse=True)[:_MOST_AXES]
        self.ranges: dict[Knob, tuple[int, int]] = {
            axis: (1, min(workload.limits[axis], _LARGEST_TILE)) for axis in axes
        }
        self.start: dict[Knob, int] = dict.fromkeys(axes, 1)
        self.add("warps", 1, 1 if len(axes) > 2 else 4, _MOST_WARPS)
        if any(not scope.unrolled for scope in workload.scopes):
            self.add("unrolled", 2, 4, 16)
        # With loops, tiles that are about square serve most often.
        guesses = (WARP, 8, 4) if len(axes) > 2 else (256, 4) if len(axes) > 1 else (512,)
        for axis, size in zip(axes, guesses, strict=False):
            self.start[axis] = min(size, self.ranges[axis][1])
        self._untiled = dict.fromkeys((*workload.limits, PARTS, BINS), 1)

    def add(self, knob: Knob, least: int, start: int, most: int) -> None:
        self.ranges[knob], self.start[knob] = (least, most), min(max(start, least), most)

    def starts(self) -> Iterator[Mapping[Knob, int]]:
        """Small steps do not lead everywhere. A row that several loops read gains nothing from a longer tile until
        all of it fits, and two parts seldom pay for their launch."""
        yield self.start
        if (axis := self.shared_out) is not None:
            most = power_of_two_above(int(self.workload.lengths[axis]) // self.start.get(axis, 1) + 1) // 4
            if most > 1:
                yield {**self.start, "parts": min(most, 16)}
        for axis, passes in Counter(scope.around[-1] for scope in self.workload.scopes[1:]).items():
            if passes > 1 and axis in self.ranges and (row := self.ranges[axis][1]) == self.workload.limits[axis]:
                least: dict[Knob, int] = {knob: self.ranges[knob][0] for knob in self.ranges if isinstance(knob, int)}
                yield {**self.start, **least, axis: row, "warps": min(max(row // 512, 1), self.ranges["warps"][1])}

    def share_out(self) -> "Family":
        """Lets the longest outermost loop be shared out, which pays when the grid is too small to fill a GPU."""
        workload, program = self.workload, self.workload.program
        outermost = [step.axis for step in program.body if isinstance(step, Sweep)]
        axis = max(outermost, key=workload.lengths.__getitem__, default=None)
        if axis is not None and workload.limits[axis] > 1 and can_share_out(program, workload.assumptions, axis):
            self.shared_out = axis
            self.add("parts", 1, 1, 1024)
        return self

    def tiling(self, knobs: Mapping[Knob, int]) -> Tiling | None:
        workload, warps, parts = self.workload, knobs["warps"], knobs.get("parts", 1)
        sizes = self._untiled | {knob: size for knob, size in knobs.items() if isinstance(knob, int)}
        if parts > 1 and self.shared_out is not None:
            # A length is above half its estimate, so no part is empty.
            if 2 * parts * sizes[self.shared_out] > workload.lengths[self.shared_out]:
                return None
            sweeps = (workload.program.body[place] for place in places_along(workload.program, self.shared_out))
            results = (workload.program.axes(*form.defines(sweep)[1:]) for sweep in sweeps)
            largest = max(math.prod(sizes[axis] for axis in axes) for axes in results)
            if parts * largest * math.prod(-(-workload.lengths[x] // sizes[x]) for x in THREADS) > _MOST_PARTIALS:
                return None
            sizes[PARTS] = min(parts, max(16 * WARP * warps // largest, 1))
        sizes[BINS] = WARP * warps
        dots = frozenset(each.result for each in workload.contractions if self._is_dot(each, sizes))
        vectors = bool(dots) or (workload.suits_vectors and not workload.program.kernel.cooperative)
        return Tiling(
            sizes,
            self._order(sizes, has_dots=bool(dots)),
            warps,
            vectors=vectors,
            steers=not vectors,
            dots=dots,
            stages=_STAGES[knobs.get("stages", 1)] if dots else 1,
            precision=self.precision,
            unrolled=knobs.get("unrolled", 1),
            shared_out=self.shared_out if parts > 1 else None,
            parts=parts,
            privatised=self.privatised,
            most_programs=machine.PROCESSORS * knobs["residents"] if self.privatised else None,
            promoted=self.promoted,
        )

    def schedule(self, knobs: Mapping[Knob, int]) -> Schedule | None:
        tiling = self.tiling(knobs)
        if tiling is None:
            return None
        splits = (x.result for x in self.workload.contractions if x.dtype is DType.FLOAT32 and self.precision == SPLIT)
        workload, unsure = self.workload, self.unsure | tiling.dots.intersection(splits)
        return Schedule(workload.program, workload.assumptions, tiling, self.careful, workload.unrolling, unsure)

    def _is_dot(self, contraction: Contraction, sizes: Mapping[int, int]) -> bool:
        return False

    def _order(self, sizes: Mapping[int, int], *, has_dots: bool) -> tuple[int, ...]:
        weights = self.workload.weights
        swept = [axis for axis in self.workload.limits if axis not in THREADS]
        grid = sorted(THREADS, key=lambda axis: (sizes[axis] > 1, weights[axis], axis))
        # With a product's depth between its rows and its columns, neither factor has to be transposed.
        return (PARTS, BINS, *grid[:-1], *swept, grid[-1]) if has_dots else (PARTS, BINS, *grid, *swept)


class Privatising(Family):
    def __init__(self, workload: Workload, tensors: frozenset[str]) -> None:
        super().__init__(workload)
        self.privatised = tensors
        self.add("residents", 1, 4, 32)


class Dotting(Family):
    """Tiles in which contractions are dots."""

    def __init__(self, workload: Workload, careful: Program, unsure: frozenset[Var], precision: str) -> None:
        super().__init__(workload)
        self.careful, self.unsure, self.precision = careful, unsure, precision
        self.start |= {knob: 1 for knob in self.start if isinstance(knob, int)}
        self.add("warps", 1, 8, 8)
        # Triton starts a pipelined loop's loads iterations early, ahead of the stores that they should see.
        is_pipelined = not _reads_its_own_writes(workload.program)
        if precision == SPLIT:  # its factors come back out of shared memory, which is slow unless they went in wide
            loads = (access for scope in workload.scopes if scope.contractions for access in scope.accesses)
            is_pipelined &= all(access.width > 1 and not access.is_scattered for access in loads)
        self.add("stages", 1, 4, 8 if is_pipelined else 1)
        self.dot_axes: set[int] = set()
        for contraction in filter(self._may_be_dot, workload.contractions):
            self._make_room_for(contraction)

    def _make_room_for(self, contraction: Contraction) -> None:
        """Picks one axis of each factor for the rows and the columns, unless they clash with an earlier dot's."""
        (_, left, right, depth, dtype), workload, chosen = contraction, self.workload, self.dot_axes
        lengths, limits = workload.lengths, workload.limits

        def fitness(axis: int) -> tuple[float, ...]:
            return axis in chosen, min(lengths[axis], WARP), workload.weights[axis], lengths[axis]

        axes = {max(left - right, key=fitness), max(right - left, key=fitness), depth}
        if any(4 * min(lengths[x], limits[x]) < _LEAST_SIDE for x in axes) or chosen & (left | right) - axes:
            return
        is_searched = len(chosen | axes) <= _MOST_AXES
        for axis in axes if is_searched else axes - chosen:
            least = _LEAST_DEPTH[dtype] if axis == depth else _LEAST_SIDE
            most = _DEEPEST_SPLIT if axis == depth and self.precision == SPLIT else _LONGEST_SIDE
            self.add(
                axis, least, 32 if axis == depth else 128, min(max(limits[axis], least), most if is_searched else least)
            )
        chosen |= axes
        for axis in (left | right) - axes:
            self.add(axis, 1, 1, 1)

    def _may_be_dot(self, contraction: Contraction) -> bool:
        may_overflow = contraction.dtype.is_integer and self.workload.limits[contraction.depth] > _DEEPEST_INTEGER_DOT
        return contraction.dtype in _LEAST_DEPTH and not may_overflow

    def _is_dot(self, contraction: Contraction, sizes: Mapping[int, int]) -> bool:
        left, right = ({axis for axis in side if sizes[axis] > 1} for side in (contraction.left, contraction.right))
        is_flat = len(left) == len(right) == 2 and left & right == {contraction.depth}
        return (
            is_flat
            and self._may_be_dot(contraction)
            and all(sizes[axis] >= _LEAST_SIDE for axis in left | right)
            and sizes[contraction.depth] >= _LEAST_DEPTH[contraction.dtype]
        )


class Solo(Family):
    """One hardware thread for each lane. The knobs of the grid's axes count those threads."""

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self.ranges = {knob: each for knob, each in self.ranges.items() if knob in THREADS or knob == "unrolled"}
        self.ranges["warps"], self.start["warps"] = (1, 1), 1
        fastest = sorted(THREADS & self.ranges.keys(), key=lambda axis: -workload.weights[axis])
        for axis, size in zip(fastest, (WARP, 8, 1), strict=False):
            self.start[axis] = min(size, self.ranges[axis][1])

    def tiling(self, knobs: Mapping[Knob, int]) -> Tiling | None:
        threads = {axis: knobs.get(axis, 1) for axis in THREADS}
        count, order = math.prod(threads.values()), self._order(threads, has_dots=False)
        if count > ir.MAX_BLOCK_THREADS:
            return None
        return Tiling(self._untiled, order, divided_up(count, WARP), unrolled=knobs.get("unrolled", 1), threads=threads)


class Block(Dotting):
    """The tile of a cooperative kernel is its block. `whole` gives the sweeps that index promoted arrays."""

    def __init__(self, workload: Workload, promoted: frozenset[str], whole: Mapping[int, int]) -> None:
        super().__init__(workload, workload.program, frozenset(), "ieee")
        self.promoted = promoted
        self.name += "-promoting" * bool(promoted)
        program, self.ranges, self.start = workload.program, {}, {}
        sweeps = [step for step in form.walk(program.body) if isinstance(step, Sweep)]
        serial = {sweep.axis for sweep in sweeps if not _streams(program.kernel, sweep)}
        for axis in sorted({sweep.axis for sweep in sweeps} - serial)[:_MOST_AXES]:
            self.add(axis, 1, 4, min(workload.limits[axis], 32))
        for axis, length in {**dict(enumerate(form.thread_lengths(program.kernel))), **whole}.items():
            self.add(axis, *[power_of_two_above(length)] * 3)
        self.add("warps", 1, power_of_two_above(math.prod(program.kernel.team)) // 2 // WARP, _MOST_WARPS)
        self.add("unrolled", 4, 4, 4)
        if promoted and not _reads_its_own_writes(program):
            self.add("stages", 1, 4, 8)

    def _is_dot(self, contraction: Contraction, sizes: Mapping[int, int]) -> bool:
        return bool(self.promoted) and super()._is_dot(contraction, sizes)

    def _order(self, sizes: Mapping[int, int], *, has_dots: bool) -> tuple[int, ...]:
        return tuple(reversed(sizes))


def _reads_its_own_writes(program: Program) -> bool:
    tensors = {tensor.name for tensor in program.kernel.tensors}
    for loop in (step for step in program.body if isinstance(step, Sweep | Repeat)):
        loaded = {each.array for each in form.accesses(loop.body) if isinstance(each, ir.Load)} & tensors
        if any(each.array in loaded for each in form.writes(loop.body)):
            return True
    return False


def _streams(kernel: ir.Kernel, sweep: Sweep) -> bool:
    """Whether a loop is an innermost one that reads tensors, and does nothing that a wider tile makes harder."""
    tensors, shared = ({array.name for array in arrays} for arrays in (kernel.tensors, kernel.shared))
    loaded = {x.statement.array for x in sweep.body if isinstance(x, Effect) and isinstance(x.statement, ir.Load)}
    is_innermost = not any(isinstance(step, Sweep | Repeat) for step in sweep.body)
    return is_innermost and not loaded.isdisjoint(tensors) and loaded <= tensors | shared
