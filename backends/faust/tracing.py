"""Follows a kernel's statements with signals for values. A branch becomes selections, and a loop is unrolled."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from lanewise.backends.faust.alarms import Alarms
from lanewise.backends.faust.bounds import Path, assuming, chosen_where, range_where, required_limits
from lanewise.backends.faust.lags import Lags
from lanewise.backends.faust.manifest import Setting
from lanewise.backends.faust.signals import Control, Graph, Patch, Signal
from lanewise.backends.faust.subset import CLAIMS, LONGEST_DELAY, MOST_ITERATIONS, float_type, misfits, refusal
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.passes.targets import Request
from lanewise.core.plugins.capabilities import PRINT, TRACE
from lanewise.core.plugins.contract import Capabilities, Need
from lanewise.core.plugins.negotiation import negotiate

_TRACEABLE = Capabilities(CLAIMS | {PRINT, TRACE})


def outside_subset(kernel: ir.Kernel, exact: bool) -> Sequence[Need]:
    """Values can be followed only through a kernel whose every value can be a signal."""
    if (found := list(misfits(kernel))) or negotiate(kernel, "faust", _TRACEABLE, exact=exact):
        return found
    return _Tracer(kernel).refusals


def traced(request: Request) -> Patch:
    return _Tracer(request.kernel.ir).patch(request.specialisation.exact)


_Arm = Callable[[Path], Sequence[Signal]]
_Iteration = tuple[Sequence[Signal], Signal]
"""The value of the counter, if the loop has one, and the samples at which the counter gets that far."""


class _Tracer:
    def __init__(self, kernel: ir.Kernel) -> None:
        self.refusals: list[Need] = []
        self._kernel = kernel
        self._graph = graph = Graph()
        self._lags, self._alarms, self._limits = Lags(graph), Alarms(graph), required_limits(kernel)
        self._tensors = {tensor.name: (position, tensor) for position, tensor in enumerate(kernel.tensors)}
        self._values: dict[ir.Var, Signal] = {}
        self._names: dict[Signal, str] = {}
        self._iterations = 0
        written = ir.written_arrays(kernel.body)
        self._stored = {name: self._input(name) for name in self._tensors if name in written}
        for position, scalar in enumerate(kernel.scalars):
            dtype = scalar.var.dtype
            self._values[scalar.var] = self._control(scalar.name, Setting("scalar", position), dtype, scalar.var)
        self._block(kernel.body, Path(graph.truth(True), {}))

    def patch(self, exact: bool) -> Patch:
        kernel, alarms = self._kernel, self._alarms
        return Patch(kernel, float_type(kernel), exact, self._stored, self._names, alarms.signals(), alarms.faults())

    def _block(self, block: ir.Block, path: Path) -> list[Signal]:
        for statement in block.statements:
            self._bind(ir.results(statement), self._statement(statement, path))
        return list(map(self._signal, block.yields))

    def _bind(self, variables: Sequence[ir.Var], signals: Sequence[Signal]) -> None:
        for var, signal in zip(variables, signals, strict=True):
            self._values[var] = signal
            if var.id in self._kernel.names:
                self._names.setdefault(signal, self._kernel.names[var.id])

    def _signal(self, operand: ir.Operand) -> Signal:
        return self._values[operand] if isinstance(operand, ir.Var) else self._graph.constant(operand)

    def _statement(self, statement: ir.Statement, path: Path) -> Sequence[Signal]:
        graph = self._graph
        match statement:
            case ir.Apply(result, op, operands):
                return [graph(op, *map(self._signal, operands), to=result.dtype)]
            case ir.Position(query="global_id"):
                return [graph.position]
            case ir.Position():
                return [graph.control(Control("grid_size", Setting("grid"), 1, DType.INT32.greatest), DType.INT32)]
            case ir.Extent():
                return [self._extent(statement.array)]
            case ir.Load():
                return [self._load(statement, path)]
            case ir.Store():
                self._store(statement, path)
            case ir.Check():
                self._alarms.check(statement, self._signal(statement.condition), path)
            case ir.If(condition=condition, then=then, otherwise=otherwise):
                return self._branch(
                    self._signal(condition), partial(self._block, then), partial(self._block, otherwise), path
                )
            case ir.Loop():
                return self._loop(statement, path)
            case ir.Print():
                pass  # it has a diagnostic of its own
            case _:
                raise AssertionError(f"negotiation let {type(statement).__name__} through")
        return []

    def _control(self, name: str, setting: Setting, dtype: DType, key: ir.Var | str | None = None) -> Signal:
        least, greatest = 0 if setting.origin == "extent" else dtype.least, dtype.greatest
        low, high = self._limits.get(key, (least, greatest)) if key else (least, greatest)
        low, high = max(low, least), min(high, greatest)
        # No launch meets requirements that contradict each other.
        return self._graph.control(Control(name, setting, *((low, high) if low <= high else (0, 0))), dtype)

    def _input(self, name: str) -> Signal:
        return self._graph.make("input", self._tensors[name][1].dtype, (), name)

    def _extent(self, name: str) -> Signal:
        position, tensor = self._tensors[name]
        if isinstance(extent := tensor.dimensions[0], int):
            return self._graph.integer(extent)
        return self._control(f"{name}_length", Setting("extent", position), DType.INT32, name)

    def _load(self, load: ir.Load, path: Path) -> Signal:
        name, index, dtype = load.array, self._signal(load.index[0]), load.result.dtype
        if index.value is not None and name not in self._stored:
            self._alarms.access(load, index, self._extent(name), path)
            setting = Setting("element", self._tensors[name][0], index.range.low)
            return self._control(f"{name}_{index.range.low}", setting, dtype)
        lag = self._lags.of(index)
        bounds = range_where(path.facts, lag)
        if name in self._stored and not bounds.within(0, 0):
            self.refusals.append(refusal("feedback", load.span))
        elif not bounds.within(0, LONGEST_DELAY):
            construct = "delay" if bounds.high > LONGEST_DELAY else "look-ahead"
            self.refusals.append(refusal(construct if self._lags.follows(index) else "lookup", load.span))
        elif not bounds.is_empty:
            self._alarms.access(load, index, self._extent(name), path, (lag, bounds))
            return self._stored.get(name) or self._graph.delay(self._input(name), lag, bounds)
        return self._input(name)

    def _store(self, store: ir.Store, path: Path) -> None:
        index = self._signal(store.index[0])
        lag = self._lags.of(index)
        bounds = range_where(path.facts, lag)
        if not bounds.within(0, 0):
            self.refusals.append(refusal("scatter", store.span))
        elif not bounds.is_empty:
            self._alarms.access(store, index, self._extent(store.array), path, (lag, bounds))
            self._stored = self._stored | {store.array: self._signal(store.value)}

    def _branch(self, condition: Signal, then: _Arm, otherwise: _Arm, path: Path) -> Sequence[Signal]:
        graph, before = self._graph, self._stored
        if condition.value is not None:
            return (then if condition.value else otherwise)(path)
        first = then(self._within(path, condition, True))
        stored, self._stored = self._stored, before
        second = otherwise(self._within(path, condition, False))
        select = partial(graph, "select", condition)
        if stored is not self._stored:
            self._stored = {name: select(stored[name], self._stored[name]) for name in stored}
        return list(map(select, first, second))

    def _within(self, path: Path, condition: Signal, holds: bool) -> Path:
        mask = self._graph("and", path.mask, condition if holds else self._graph("not", condition))
        return Path(mask, assuming(self._graph, path.facts, condition, holds))

    def _loop(self, loop: ir.Loop, path: Path) -> Sequence[Signal]:
        """`carried` is right only at the samples that are still in the loop, and so a count in it stays a constant."""
        graph = self._graph
        results: Sequence[Signal] = list(map(self._signal, loop.initial))
        carried, goes_on = results, graph.truth(True)
        indices = [loop.counter.index] if loop.counter else []
        for counted, is_due in self._counted(loop, loop.counter, path) if loop.counter else self._endless(loop):
            live = graph("and", is_due, goes_on)
            if live.value == 0:
                break
            self._bind([*indices, *loop.carried], [*counted, *carried])
            results = self._branch(live, partial(self._block, loop.body), partial(_unchanged, results), path)
            self._bind(loop.results, results)
            leaves = self._signal(loop.until or ir.FALSE)
            staying = assuming(graph, {}, leaves, False)
            carried = [chosen_where(staying, self._signal(each)) for each in loop.body.yields]
            goes_on = graph("and", goes_on, graph("not", leaves))
            if goes_on.value == 0:
                break
        return results

    def _endless(self, loop: ir.Loop) -> Iterator[_Iteration]:
        """For a loop whose own test must end it at every sample, as `k < 8 and k <= i` does."""
        before, refused = self._iterations, refusal("loop", loop.span)
        if refused in self.refusals:
            return  # trying again at each iteration of an outer loop would take long
        while self._iterations < MOST_ITERATIONS:
            self._iterations += 1
            yield [], self._graph.truth(True)
        self._iterations = before
        self.refusals.append(refused)

    def _counted(self, loop: ir.Loop, counter: ir.Counter, path: Path) -> Iterator[_Iteration]:
        graph = self._graph
        if (step := self._signal(counter.step).value) is None:
            self.refusals.append(refusal("loop", loop.span))
            return
        start, stop = self._signal(counter.start), self._signal(counter.stop)
        if not step:
            return
        between = self._lags.most_between(*((start, stop) if step > 0 else (stop, start)), path.facts)
        distances = range(0, between[1], abs(int(step))) if between else ()
        self._iterations += len(distances)
        if not between or self._iterations > MOST_ITERATIONS:
            self._iterations -= len(distances)
            self.refusals.append(refusal("iterations", loop.span))
            return
        for distance in map(graph.integer, distances):
            yield [graph("add" if step > 0 else "sub", start, distance)], graph("lt", distance, between[0])


def _unchanged(state: Sequence[Signal], path: Path) -> Sequence[Signal]:
    return state
