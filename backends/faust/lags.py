"""How many samples back a read is."""

from lanewise.backends.faust.bounds import Facts, assuming, range_where
from lanewise.backends.faust.signals import Graph, Signal
from lanewise.core.dtypes import DType
from lanewise.core.lift.intervals import EMPTY, Interval

_DEPTH = 64  # looking no further only loses a bound
_REMAINDERS = {"floor_div": "floor_mod", "trunc_div": "trunc_mod"}


class Lags:
    """Puts an index as the position less a lag. Plain subtraction would do, but would leave the lag with no bound."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._found: dict[Signal, Signal | None] = {graph.position: graph.integer(0)}

    def of(self, index: Signal, depth: int = _DEPTH) -> Signal:
        return self._following(index, depth) or self._graph("sub", self._graph.position, index)

    def follows(self, index: Signal) -> bool:
        """Whether the index goes along with the position, as `i - j` does not if `j` does."""
        if index.op == "sub" and self._following(index.operands[1], _DEPTH):
            return False
        return self._following(index, _DEPTH) is not None

    def most_between(self, first: Signal, last: Signal, facts: Facts) -> tuple[Signal, int] | None:
        """`last - first`, or something else that is not positive where that is not, and its greatest value."""
        graph, lags = self._graph, (self.of(first), self.of(last))
        pairs = [(graph("max", last, graph.integer(first.range.low)), first), *[lags] * _are_exact(*lags)]
        found = []
        for a, b in pairs:
            x, y = range_where(facts, a), range_where(facts, b)
            span = EMPTY if x.is_empty or y.is_empty else Interval(x.low - y.high, x.high - y.low)
            if span.within(DType.INT32.least, DType.INT32.greatest):
                found.append((graph("sub", a, b), span.high))
        return min(found, key=lambda each: each[1], default=None)

    def _following(self, index: Signal, depth: int) -> Signal | None:
        """None unless the index goes along with the position."""
        if index not in self._found and depth:
            self._found[index] = self._derived(index, depth - 1)
        return self._found.get(index)

    def _derived(self, index: Signal, depth: int) -> Signal | None:
        graph = self._graph
        match index.op, index.operands:
            case "add" | "sub", [a, b] if lag := self._following(a, depth):
                return graph("sub" if index.op == "add" else "add", lag, b)
            case "add", [a, b] if lag := self._following(b, depth):
                return graph("sub", lag, a)
            case "min" | "max", [a, b] if _are_exact(*(lags := (self.of(a, depth), self.of(b, depth)))):
                return graph("max" if index.op == "min" else "min", *lags)
            case "clamp", [a, low, high]:
                return self._following(graph("min", graph("max", a, low), high), depth)
            case "select", [condition, a, b]:
                return graph(
                    "select", condition, self._arm(a, condition, True, depth), self._arm(b, condition, False, depth)
                )
        if (parts := self._rounded_down(index)) and (lag := self._following(parts[0], depth)):
            return graph("add", lag, parts[1])
        return None

    def _rounded_down(self, index: Signal) -> tuple[Signal, Signal] | None:
        """For `i // n * n` and its like, which hold a sample: what is rounded, and by how much."""
        graph = self._graph
        match index.op, index.operands:
            case "mul", [a, b]:
                for quotient, unit in (a, b), (b, a):
                    if quotient.op in _REMAINDERS and quotient.operands[1] is unit and unit.range.low > 0:
                        return quotient.operands[0], graph(_REMAINDERS[quotient.op], *quotient.operands)
            case "and", [a, mask]:
                return a, graph("and", a, graph("not", mask))
            case "shl", [a, count] if a.op == "shr" and a.operands[1] is count and count.value is not None:
                return a.operands[0], graph("and", a.operands[0], graph.integer((1 << count.range.low % 32) - 1))
        return None

    def _arm(self, index: Signal, condition: Signal, holds: bool, depth: int) -> Signal:
        """In `i - 1 if i > 0 else 0`, only the condition bounds the second lag. The result keeps that bound."""
        graph, lag = self._graph, self.of(index, depth)
        low, high = range_where(assuming(graph, {}, condition, holds), lag)
        return graph("min", graph("max", lag, graph.integer(low)), graph.integer(high))


def _are_exact(*lags: Signal) -> bool:
    """Whether taking each from the position cannot wrap, so that lags are in the opposite order to their indices."""
    return all(lag.range.low >= -1 for lag in lags)
