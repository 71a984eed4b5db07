"""Tiles for a kernel with no dot: they grow, fastest axis first, to a budget that was measured on Hopper GPUs."""

from typing import NamedTuple

from lanewise.backends.triton.demands import BUSY, Demands, largest
from lanewise.backends.triton.registers import peak_words
from lanewise.core import ir
from lanewise.core.ir import WARP
from lanewise.core.launch.specialisation import power_of_two_above
from lanewise.core.lift import form
from lanewise.core.lift.form import THREADS, Repeat

_MOST_WARPS = 32
_REGISTERS = 160  # of a hardware thread's 255; the rest are for addresses and intermediate values
_PROGRAM_REGISTERS = 48 * 1024
_LONGEST_ROW = 16384  # that stays in registers
_MOST_SLOTS = 64  # of private arrays, for each hardware thread


class _Budget(NamedTuple):
    """The elements in a program's largest value, and how many of them each hardware thread holds."""

    elements: int
    per_thread: int

    def warps(self, elements: int) -> int:
        return min(max(elements // (WARP * self.per_thread), 1), _MOST_WARPS)

    @property
    def registers(self) -> int:
        return min(self.warps(self.elements) * WARP * _REGISTERS, _PROGRAM_REGISTERS)


_STREAMING = _Budget(1024, 8)
_SQUARE = _Budget(4096, 16)
_REUSING = _Budget(4096, 64)
_DEEP = _Budget(8192, 32)
_REREADING = _Budget(8192, 8)  # so few programs fit on the GPU that their rows stay in its cache
_SERIAL = _Budget(256, 2)
_RAGGED = _Budget(128, 4)
_DIVERGENT = _Budget(64, 2)  # asking whether any lane is live costs a barrier, unless the program is one warp


def tile_plainly(demands: Demands, sizes: dict[int, int]) -> int:
    """Widens `sizes`, and gives the number of warps."""
    return _Grower(demands, sizes).grow()


class _Grower:
    def __init__(self, demands: Demands, sizes: dict[int, int]) -> None:
        self._demands = demands
        self._program = demands.program
        self._sizes = sizes
        self._lengths = dict(demands.lengths)
        self._shapes = demands.shapes | {(each.left | each.right, 1) for each in demands.contractions.values()}
        self._words = {(demands.tileable(axes), words) for axes, words in peak_words(demands.program).items()}

    def grow(self) -> int:
        demands, sizes, shared = self._demands, self._sizes, self._axes_of_reuse()
        fast = shared or demands.fast_axes()
        budget = self._budget(fast, reusing=bool(shared))
        # A head start makes a tile of reuse wide, so that its loads are few and long.
        self._double(shared[:1], _Budget(4, 1))
        self._double(fast, budget, floor=WARP)
        self._double([axis for axis in demands.weights if axis in THREADS] + sorted(THREADS, reverse=True), budget)
        if budget is _STREAMING and demands.sweeps and demands.programs(sizes) <= 2 * BUSY:
            budget = _DEEP  # few programs can fill the memory's pipes only by each loading a lot at once
        self._double([sweep.axis for sweep in demands.sweeps], budget)
        roomy = power_of_two_above(largest(self._words, sizes) // (WARP * _REGISTERS // 2))
        return min(max(budget.warps(largest(self._shapes, sizes)), roomy), budget.warps(budget.elements))

    def _axes_of_reuse(self) -> list[int]:
        """The grid axes of a reduction whose loads each serve a whole row or column of its results, fastest first."""
        axes = self._program.axes
        for sweep in self._demands.sweeps:
            loads = [each.statement for each in form.effects(sweep.body) if isinstance(each.statement, ir.Load)]
            for reduction in sweep.reductions:
                spread = {axis for axis in axes(reduction.term) & THREADS if self._lengths[axis] >= WARP // 2}
                if len(spread) > 1 and not any(spread <= axes(load.result) for load in loads):
                    return sorted(spread, key=lambda axis: (-self._demands.weights[axis], -axis))
        return []

    def _budget(self, fast: list[int], *, reusing: bool) -> _Budget:
        axes = self._program.axes
        serial = [step for step in self._demands.steps if isinstance(step, Repeat)]
        slots = max((slots for _, slots in self._shapes), default=1)
        if slots > 1:
            # One warp, with a hardware thread for each lane while their private arrays fit in its registers.
            return _Budget(slots * WARP, slots) if slots <= _MOST_SLOTS else _Budget(_DEEP.elements, _MOST_SLOTS)
        if any(axes(loop.live) for loop in serial if loop.until):
            return _DIVERGENT
        if reusing:
            return _REUSING
        if fast and fast[0] not in THREADS:
            return self._budget_for_rows(fast[0])
        if serial:
            return _SERIAL
        atomics = (each.statement for each in form.effects(self._program.body) if isinstance(each.statement, ir.Atomic))
        return _SQUARE if len(fast) > 1 or any(not axes(*atomic.index) for atomic in atomics) else _STREAMING

    def _budget_for_rows(self, axis: int) -> _Budget:
        """For a program that mostly reads along a sweep."""
        row, passes = self._lengths[axis], [sweep for sweep in self._demands.sweeps if sweep.axis == axis]
        if self._program.axes(passes[0].count):
            self._lengths[axis] = min(row, 16)  # rows of unequal length are mostly short, and a wide tile would idle
            return _RAGGED
        if row > _LONGEST_ROW:
            return _REREADING if len(passes) > 1 else _DEEP
        stays_whole = len(passes) > 1 and self._demands.hints[axis].multiple_of > 0
        return _Budget(max(min(4 * row, 2048), 512, row * stays_whole), 16)

    def _double(self, axes: list[int], budget: _Budget, *, floor: int = 1) -> None:
        """Doubles the axes in turn. Past `floor`, a grid axis grows only while enough programs remain."""
        sizes, growing = self._sizes, [axis for axis in dict.fromkeys(axes) if self._lengths[axis] > 1]
        while growing:
            axis = growing.pop(0)
            sizes[axis] *= 2
            starves = axis in THREADS and sizes[axis] > floor and self._demands.programs(sizes) < BUSY
            too_long = sizes[axis] > min(self._lengths[axis], budget.elements)
            spills = largest(self._words, sizes) > budget.registers
            if starves or too_long or spills or largest(self._shapes, sizes) > budget.elements:
                sizes[axis] //= 2
            else:
                growing.append(axis)
