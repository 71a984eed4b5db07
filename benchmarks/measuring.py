"""Checks and times one column of one case. Several processes do so at once: they compile together, and take turns.

A column takes the turn only once it has compiled, and so at the last moment before it gives the GPU work.
"""

import contextlib
import functools
import statistics
import time
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import blocks
import cuda_peer
import numba_peer
import operators
import torch
import triton
from case import COMPILED, CUDA_C, EAGER, LANEWISE, NUMBA, PEER_SLACK, PTX, TUNED, Case
from report import Figure
from turns import Turn, launch_in

import lanewise

_CYCLES_PER_MILLISECOND = 2_000_000
_FLUSHED_BYTES = 256 << 20
_SPARE_BYTES = 1 << 30
_BRIEF, _PAIRS = 0.02, 7


def prepare(turn: Turn, examples: Iterable[Case], *, eager: bool) -> str:
    """Sets this process up, and describes the machine.

    The examples make PyTorch load its libraries now, which would otherwise keep the others waiting for their turn.
    """
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    warnings.filterwarnings("ignore", r"\s*(Sparse|TensorFloat32|Online softmax)")
    launch_in(turn)
    for case in examples:
        with contextlib.suppress(Exception):  # it will be reported of the case that it matters to
            bench = Bench(case, turn)
            bench.check(bench.eager_call()() if eager and EAGER in case.modes else bench.expected)
    milliseconds(lambda: None)
    return f"{torch.cuda.get_device_name()}, Triton {triton.__version__}, PyTorch {torch.__version__}"


def end(turn: Turn) -> None:
    """Leaves the GPU idle, and its memory to the others. This raises if a bad access has cost this process the GPU."""
    torch.cuda.synchronize()
    if torch.cuda.memory_reserved() - torch.cuda.memory_allocated() > _SPARE_BYTES:
        torch.cuda.empty_cache()
    turn.give_up()


class Bench:
    """A case's tensors and its right result, which all its columns share. Making one gives the GPU work."""

    def __init__(self, case: Case, turn: Turn) -> None:
        self._case, self._turn = case, turn
        self._first: tuple[Callable[[], object], float] | None = None
        self._arguments = operators.allocate(case, "cuda")
        operators.fill(case, self._arguments)
        torch.backends.cudnn.benchmark = False
        self.expected = operators.reference(case, self._arguments)

    def measure(self, column: str) -> Figure:
        measures = {
            LANEWISE: self._lanewise,
            TUNED: lambda: self._lanewise(tune=True),
            PTX: lambda: self._lanewise("ptx"),
            CUDA_C: lambda: self._per_thread(cuda_peer.compiled),
            NUMBA: lambda: self._per_thread(numba_peer.compiled),
            EAGER: self._eager,
            COMPILED: self._compiled,
        }
        return measures[column]()

    def check(self, result: torch.Tensor, slack: float = 1) -> None:
        self._case.check(result.double(), self.expected, slack)

    def eager_call(self) -> Callable[[], torch.Tensor]:
        return operators.call(self._case, EAGER, self._arguments)

    def _lanewise(self, backend: str = "", **options: bool) -> Figure:
        case = self._case
        run = functools.partial(
            case.kernel.compile(backend or case.backend, meta=case.meta, **options), **self._arguments
        )
        run()
        lanewise.synchronize()
        return Figure(self._checked_time(run))

    def _per_thread(self, compiled: Callable[..., blocks.Peer]) -> Figure:
        peers = {order: compiled(self._case, order, self._arguments) for order in blocks.orders(self._case)}
        self._turn.take()
        best = blocks.fastest(self._case, peers, functools.partial(milliseconds, most=5))
        return Figure(self._checked_time(best.on(peers), PEER_SLACK), block=str(best))

    def _eager(self) -> Figure:
        torch.backends.cudnn.benchmark = True  # it then tries each of its algorithms
        return Figure(self._checked_time(self.eager_call(), PEER_SLACK))

    def _compiled(self) -> Figure:
        def inductor(*graph_and_inputs: Any) -> Any:
            optimised = torch._dynamo.lookup_backend("inductor")(*graph_and_inputs)
            self._turn.take()  # the first run times its alternatives
            return optimised

        torch.compiler.reset()
        call = operators.call(self._case, COMPILED, self._arguments)
        run = functools.partial(torch.compile(call.func, backend=inductor, dynamic=False, fullgraph=True), *call.args)
        run()
        return Figure(self._checked_time(run, PEER_SLACK))

    def _checked_time(self, run: Callable[[], torch.Tensor | None], slack: float = 1) -> float:
        """`run` returns its result, or else writes it to the output."""
        self._turn.take()
        operators.fill(self._case, self._arguments, self._case.output)
        result = run()
        lanewise.synchronize()
        self.check(self._case.written(self._arguments[self._case.output]) if result is None else result, slack)
        taken = milliseconds(run)
        if self._first is None or taken > _BRIEF:
            self._first = self._first or (run, taken)
            return taken
        # The timer drifts by some 0.3 µs from one moment to the next, so brief columns are timed by turns.
        first, known = self._first
        return known * statistics.median(milliseconds(run) / milliseconds(first) for _ in range(_PAIRS))


def milliseconds(run: Callable[[], object], most: int = 25) -> float:
    """The median of up to `most` runs, and of no more than fit in that many milliseconds."""
    (first,) = _times(run, 1)
    repeats = min(most, int(most / max(first, 1)))
    return first if repeats < 2 else statistics.median(_times(run, repeats))


def _times(run: Callable[[], object], repeats: int) -> list[float]:
    """Each run starts with a flushed L2 cache. The GPU spins until all are queued, so that no host time counts."""
    pause = 0.2 + 0.1 * repeats
    for _ in range(3):  # a run that waits for the GPU can never be queued ahead
        resumed, *marks = (torch.cuda.Event(enable_timing=True) for _ in range(1 + 2 * repeats))
        spans = list(zip(marks[::2], marks[1::2], strict=True))
        began = time.perf_counter()
        torch.cuda._sleep(int(pause * _CYCLES_PER_MILLISECOND))
        resumed.record()
        for start, end in spans:
            _flusher().zero_()
            start.record()
            run()
            end.record()
        in_time, queueing = not resumed.query(), 1e3 * (time.perf_counter() - began)
        torch.cuda.synchronize()
        if in_time:
            break
        pause = 1.5 * queueing
    return [start.elapsed_time(end) for start, end in spans]


@functools.cache
def _flusher() -> torch.Tensor:
    return torch.empty(_FLUSHED_BYTES // 4, dtype=torch.int32, device="cuda")
