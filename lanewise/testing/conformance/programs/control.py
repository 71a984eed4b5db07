"""Branches and loops, which threads take differently."""

from collections.abc import Iterator

from lanewise import Index, Tensor, float32, int32, kernel
from lanewise.core.dtypes import DType
from lanewise.core.plugins.capabilities import BRANCH, CONDITIONAL_LOOP, COUNTED_LOOP
from lanewise.testing.conformance.checks import Check
from lanewise.testing.conformance.programs import K, T, U, X, Y, between, on, program


@kernel
def branch(i: Index, taken: Tensor[bool, X], x: Tensor[int32, X], a: Tensor[int32, X], b: Tensor[int32, X]) -> None:
    if taken[i]:
        a[i] = x[i]
    else:
        b[i] = x[i]


@kernel
def nested_branches(i: Index, limit: int, x: Tensor[int32, X], y: Tensor[float32, X], out: Tensor[float32, X]) -> None:
    count, weight = 0, 1.0
    if x[i] < -3:
        weight = y[i]
    elif x[i] < limit:
        count = x[i]
        if y[i] > 0:
            count, weight = count + 1, y[i] + 0.5
    elif limit > 0:
        return
    out[i] = weight if count < 2 else weight + y[i]


@kernel
def short_circuit(i: Index, x: Tensor[int32, K], out: Tensor[int32, X]) -> None:
    first = 1 if i < len(x) and x[i] > 0 else 0
    second = 2 if i >= len(x) or x[i] < 0 else 0
    out[i] = first + second + (x[i] if i < len(x) else 4)


@kernel
def counted_loop(i: Index, x: Tensor[int32, X, K], out: Tensor[int32, X, K]) -> None:
    for k in range(x.shape[1]):
        out[i, k] = x[i, k]


@kernel
def ranges(i: Index, start: Tensor[T, X], stop: Tensor[T, X], step: Tensor[U, X], out: Tensor[T, X, K]) -> None:
    count = 0
    for k in range(start[i], stop[i], step[i]):  # type: ignore[call-overload]
        out[i, count] = k
        count += 1  # noqa: SIM113  A kernel has no enumerate.


@kernel
def constant_steps(i: Index, start: T, stop: T, out: Tensor[T, X, K]) -> None:
    """The bounds are the same in every thread, so each loop may become a sweep, or one of the target's own."""
    for k in range(start, stop):  # type: ignore[call-overload]
        out[i, k - start] += k
    for k in range(start, stop, 3):  # type: ignore[call-overload]
        out[i, k - start] += k
    for k in range(stop, start, -3):  # type: ignore[call-overload]
        out[i, k - start] += k


@kernel
def carried_values(i: Index, steps: Tensor[int32, X], out: Tensor[int32, X]) -> None:
    a, b, c = i, 1, 2
    for _ in range(steps[i]):
        a, b, c = b, a, a + c
    out[i] = a + b + b - c


@kernel
def nested_loops(i: Index, j: Index, x: Tensor[int32, K, K], out: Tensor[int32, X, Y]) -> None:
    total = 0
    for a in range(i):
        for b in range(a, j, 2):
            for c in range(len(x) - 1, b, -3):
                for d in range(2):
                    total += x[b, c] - d
            total += total
    out[i, j] = total


@kernel
def conditional_loop(i: Index, following: Tensor[int32, X], is_last: Tensor[bool, X], out: Tensor[int32, X]) -> None:
    place = i
    while not is_last[place]:
        place = following[place]
    out[i] = place


@kernel
def early_exits(i: Index, x: Tensor[int32, X, K], seen: Tensor[int32, X, K], out: Tensor[int32, X]) -> None:
    total = 0
    for k in range(x.shape[1]):
        if x[i, k] < -6:
            continue
        if x[i, k] == 9:
            break
        if x[i, k] == 0:
            return
        seen[i, k] = total
        total += x[i, k]
    out[i] = total


@kernel
def exit_before_the_end(i: Index, x: Tensor[int32, K], out: Tensor[int32, X]) -> None:
    place = -1
    for k in range(i, 1000):
        if x[k] < 0:
            place = k
            break
    out[i] = place


@kernel
def loops_in_loops(i: Index, x: Tensor[int32, X], out: Tensor[int32, X]) -> None:
    left, steps = x[i], 0
    while left > 0:
        inner = left
        while True:
            inner -= 3
            steps += 1
            if inner < 2:
                break
        left -= 2
    out[i] = steps


def checks() -> Iterator[Check]:
    yield from program("control", branch, on(67), covers=[BRANCH])
    yield from program("control", nested_branches, on(67, limit=5), on(67, limit=-1), covers=[BRANCH])
    yield from program("control", short_circuit, on(67, K=41), covers=[BRANCH])
    yield from program("control", counted_loop, on(37, K=11), covers=[COUNTED_LOOP])
    for dtype in (DType.INT32, DType.INT64, DType.UINT32, DType.UINT64):
        low, high, signed = dtype.least, dtype.greatest, DType(f"int{dtype.bits}")
        # A counter must not wrap past its bound, nor may the distance to it.
        bounds = [(0, 5, 1), (5, 0, -1), (3, 3, 1), (5, 0, 2), (0, 5, -2), (1, 12, 4), (12, 1, -4), (high - 4, high, 3)]
        bounds += [(low + 4, low, -3), (high, high - 5, -2), (high, low, 1)]
        bounds += [(low, high, 2 ** (dtype.bits - 2) + 1), (high, low, -(2 ** (dtype.bits - 1)))]
        start, stop, step = map(list, zip(*bounds, strict=True))
        launch = on(len(bounds), K=6, start=start, stop=stop, step=step)
        yield from program("control", ranges, launch, covers=[COUNTED_LOOP], dtypes=[dtype, signed])
        ends = [(high - 4, high), (low, low + 4), (high, low), (high // 2 - 2, high // 2 + 2)]
        launches = [on(3, K=5, start=start, stop=stop) for start, stop in ends]
        yield program("control", constant_steps, *launches, covers=[COUNTED_LOOP], dtypes=[dtype])[0]
    yield from program("control", carried_values, on(67), covers=[COUNTED_LOOP])
    yield from program("control", nested_loops, on(4, 7, K=9), covers=[COUNTED_LOOP])
    chains = on(7, following=[1, 2, 3, 0, 6, 4, 0], is_last=[0, 0, 0, 1, 1, 0, 0])
    yield from program("control", conditional_loop, chains, covers=[CONDITIONAL_LOOP])
    yield from program("control", early_exits, on(67, K=9), covers=[CONDITIONAL_LOOP])
    yield from program("control", exit_before_the_end, on(7, x=[1, 2, -1, 3, 4, 5, 6, -2]), covers=[CONDITIONAL_LOOP])
    yield from program("control", loops_in_loops, on(67, x=between(-2, 12)), covers=[CONDITIONAL_LOOP])
