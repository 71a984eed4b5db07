"""What a sweep works out: reductions and choices. Each has a state, which is some tiles with a lane for each lane."""

from collections.abc import Sequence
from typing import Protocol

from lanewise.backends.triton.lanes import Lanes
from lanewise.backends.triton.spelling import bits_dtype, type_name
from lanewise.backends.triton.values import Values
from lanewise.backends.triton.writer import Tile, Writer, constant
from lanewise.core.dtypes import DType, integer_dtype
from lanewise.core.ir import Var
from lanewise.core.lift import form
from lanewise.core.lift.form import Choice, Reduction, Sweep
from lanewise.core.ops import OPS

State = Sequence[Tile]

SPLIT = "split"
"""Multiplies each float32 as three bfloat16 that add up to it. A result that is not finite may be wrong."""

_SCALE = 2.0**23  # lifts the least float32 to where all three parts are normal


class Total(Protocol):
    def start(self) -> State: ...

    def after_tile(self, state: State | None) -> State:
        """Takes in the open tile. None stands for the start."""

    def merged(self, state: State, other: State) -> State: ...

    def folded(self, state: State, axis: int) -> State:
        """Combines the lanes along an axis."""

    def results(self, state: State) -> dict[Var, Tile]: ...


def totals_of(writer: Writer, lanes: Lanes, values: Values, sweep: Sweep, unsure: frozenset[Var]) -> list[Total]:
    def total(reduction: Reduction) -> Total:
        if reduction.result not in writer.tiling.dots:
            return _Reduction(writer, lanes, values, sweep, reduction)
        precision = writer.tiling.precision
        return _Dot(
            writer,
            lanes,
            values,
            sweep,
            reduction,
            precision if precision != SPLIT or reduction.result in unsure else "ieee",
        )

    return [*map(total, sweep.reductions), *(_Choice(writer, lanes, values, sweep, each) for each in sweep.choices)]


class _Reduction:
    def __init__(self, writer: Writer, lanes: Lanes, values: Values, sweep: Sweep, reduction: Reduction) -> None:
        self._writer = writer
        self._lanes = lanes
        self._values = values
        self._sweep = sweep
        self._reduction = reduction
        self._axes = writer.tiling.tiled(values.program.axes(*reduction.factors or [reduction.term]) | {sweep.axis})
        # A sum starts from plain zero: its order is free, and so is the sign of a zero total.
        self._neutral = 0 if reduction.op == "add" else OPS[reduction.op].identity_of(reduction.result.dtype)

    def start(self) -> State:
        return [self._writer.broadcast(constant(self._reduction.result.dtype, self._neutral), self._axes)]

    def after_tile(self, state: State | None) -> State:
        writer, reduction = self._writer, self._reduction
        if reduction.factors:
            term = writer.apply("mul", *(self._values[x].to(reduction.result.dtype) for x in reduction.factors))
        else:
            term = self._values[reduction.term]
        term = writer.broadcast(writer.where(self._lanes.edges[self._sweep.axis], term, self._neutral), self._axes)
        return self.merged(state, [term]) if state else [term]

    def merged(self, state: State, other: State) -> State:
        return [self._writer.apply(self._reduction.op, *state, *other)]

    def folded(self, state: State, axis: int) -> State:
        return [self._writer.reduce(self._reduction.op, state[0], [axis])]

    def results(self, state: State) -> dict[Var, Tile]:
        return {self._reduction.result: state[0]}


class _Dot(_Reduction):
    def __init__(
        self, writer: Writer, lanes: Lanes, values: Values, sweep: Sweep, reduction: Reduction, precision: str
    ) -> None:
        super().__init__(writer, lanes, values, sweep, reduction)
        self._axes = tuple(axis for axis in self._axes if axis != sweep.axis)
        is_float32 = all(factor.dtype is DType.FLOAT32 for factor in reduction.factors or ())
        self._precision = precision if is_float32 else None

    def after_tile(self, state: State | None) -> State:
        writer, depth, (total,) = self._writer, self._sweep.axis, state or self.start()
        loaded = {x for effect in form.effects(self._sweep.body) for x in form.defines(effect)}
        factors = {}
        for var in self._reduction.factors or ():
            tile = self._values[var]
            is_cut = var in loaded and depth in tile.axes  # a load already gives zero past the edge
            tile = writer.where(None if is_cut else self._lanes.edges[depth], tile, 0)
            tile = writer.broadcast(tile, writer.tiling.tiled(self._values.program.axes(var)))
            tile = writer.apply("mul", tile, _SCALE) if self._precision == SPLIT else tile
            is_left = total.axes[0] in tile.axes
            factors[is_left] = tile.text if (tile.axes[1] == depth) == is_left else f"tl.trans({tile.text})"
        how = f'input_precision="{self._precision}"' if self._precision else f"out_dtype={type_name(total.dtype)}"
        operands = f"{factors[True]}, {factors[False]}, {total.text}"
        return [total.rewritten(f"split_dot({operands})" if self._precision == SPLIT else f"tl.dot({operands}, {how})")]

    def folded(self, state: State, axis: int) -> State:
        if self._precision == SPLIT and axis == self._sweep.axis:
            return [self._writer.apply("mul", state[0], _SCALE**-2)]
        return super().folded(state, axis)


class _Choice:
    """The state is a key, a place and the kept values. A lane that has chosen nothing has the worst key there is."""

    def __init__(self, writer: Writer, lanes: Lanes, values: Values, sweep: Sweep, choice: Choice) -> None:
        self._writer = writer
        self._lanes = lanes
        self._values = values
        self._sweep = sweep
        self._choice = choice
        self._worst = constant(choice.key.dtype, OPS[choice.op].identity_of(choice.key.dtype))
        self._better = "lt" if choice.op == "min" else "gt"

    def start(self) -> State:
        kept = (constant(value.dtype, 0) for _, value in self._choice.kept)
        return self._shaped([self._worst, constant(self._choice.place.dtype, -1), *kept])

    def after_tile(self, state: State | None) -> State:
        writer, values, choice = self._writer, self._values, self._choice
        state, key = state or self.start(), writer.named("key", values[choice.key])
        wins = writer.apply(choice.beats, key, state[0])
        if not choice.last:
            wins = writer.apply("or", wins, writer.apply("lt", state[1], 0))
        taken = writer.all_of([*values.all(choice.mask), self._lanes.edges[self._sweep.axis], wins])
        place = values[self._sweep.index].to(choice.place.dtype)
        return self._shaped(self._either(taken, [key, place, *(values[value] for _, value in choice.kept)], state))

    def merged(self, state: State, other: State) -> State:
        apply = self._writer.apply
        ranks = (self._rank(each[1]) for each in (other, state))
        wins_tie = apply("and", apply("eq", other[0], state[0]), apply("gt" if self._choice.last else "lt", *ranks))
        return self._either(apply("or", apply(self._better, other[0], state[0]), wins_tie), other, state)

    def folded(self, state: State, axis: int) -> State:
        writer, choice = self._writer, self._choice
        if axis not in state[0].axes:
            return state
        keys, places, *kept = (writer.named("candidate", tile) for tile in state)
        key = writer.named("best", writer.reduce(choice.op, keys, [axis]))
        ranks = self._rank(writer.where(writer.apply("eq", keys, key), places, -1))
        place = writer.reduce("max" if choice.last else "min", ranks, [axis]).to(places.dtype, bitcast=True)
        place = writer.named("place", place)
        is_chosen = writer.apply("eq", places, place)

        def pick(tile: Tile) -> Tile:
            bits = writer.where(is_chosen, tile.to(bits_dtype(tile.dtype), bitcast=True), 0)
            return writer.reduce("or", bits, [axis]).to(tile.dtype, bitcast=True)

        return [key, place, *map(pick, kept)]

    def results(self, state: State) -> dict[Var, Tile]:
        return dict(zip((self._choice.place, *(result for result, _ in self._choice.kept)), state[1:], strict=True))

    def _rank(self, place: Tile) -> Tile:
        """Orders places so that -1 loses a tie."""
        return place if self._choice.last else place.to(integer_dtype(place.dtype.bits, signed=False), bitcast=True)

    def _either(self, condition: Tile | None, then: State, otherwise: State) -> State:
        condition = condition and self._writer.variable("taken", condition)
        return [self._writer.where(condition, *pair) for pair in zip(then, otherwise, strict=True)]

    def _shaped(self, state: State) -> State:
        choice, axes = self._choice, self._values.program.axes
        contest = axes(choice.key, *choice.mask) | {self._sweep.axis}
        shapes = [contest, contest, *(contest | axes(value) for _, value in choice.kept)]
        tiled = self._writer.tiling.tiled
        return [self._writer.broadcast(tile, tiled(shape)) for tile, shape in zip(state, shapes, strict=True)]
