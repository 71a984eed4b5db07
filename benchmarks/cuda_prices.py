"""Fits the prices by which the C-family backends choose a schedule.

`measure FILE` times many plausible schedules of each benchmark case on a GPU, checks their results, and adds them to
the file. `fit FILE` needs no GPU, and prints prices for backends/simt/planning/costs.py.
"""

import argparse
import functools
import math
import multiprocessing
import random
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cases
import fresh
import msgspec
from case import HERE, PEER_SLACK, Array, Case
from cases import F32, I32, floats, indices

from lanewise.backends.cuda import nvrtc
from lanewise.backends.cuda.backend import CudaBackend
from lanewise.backends.simt.backend import Scheduled
from lanewise.backends.simt.freedom import Freedom
from lanewise.backends.simt.planning.costs import Estimate, Prices
from lanewise.backends.simt.planning.search import Search
from lanewise.backends.simt.planning.workload import Workload
from lanewise.backends.simt.schedule import Schedule
from lanewise.core.checked import CheckedKernel
from lanewise.core.launch.views import Device, Geometry, Layout
from lanewise.core.lift.assume import assume


def _case(name: str, shape: tuple[int, ...], dtype: str = F32, rank: int | None = None, **inputs: Array) -> Case:
    """It has no operator, so its schedules are held to the first one's result."""
    arguments = {**inputs, "out": Array(dtype, shape, "zeros")}
    return Case(name, shape, arguments, shape[-(rank or len(shape)) :], "", source=HERE / "pricing_kernels.py")


def _more_cases() -> Iterator[Case]:
    for shape in (300, 301, 302), (40, 50, 60):
        yield _case("laplacian", shape, x=floats(*shape))
    for n, k in (5_000_000, 63), (20_000, 1000):
        yield _case("fir", (n,), x=floats(n + k), taps=floats(k))
    for n, m in (1_000_000, 3_000_000), (5000, 30_000):
        yield _case("lower_bound", (m,), I32, keys=Array(I32, (n,), "offsets", 0, n), wanted=indices(n, m))
    for n in 30_000_000, 100_000:
        yield _case("rare_work", (n,), x=floats(n))
    for shape in (4320, 7680), (481, 641):
        yield _case("grey", shape, image=indices(255, *shape, 3, dtype="uint8"))
    for shape in (500, 100_000), (20_000, 700):
        yield _case("moving_average", shape, rank=1, x=floats(*shape))
    for m, n, d in (5000, 6000, 3), (700, 300, 77):
        yield _case("gaussian_gram", (m, n), a=floats(m, d), b=floats(n, d))
    for m, k, d in (50_000, 20, 96), (300, 200, 48):
        yield _case("embedding_bag", (m, d), table=floats(100_000, d), words=indices(100_000, m, k))
    for m, n in (2000, 1500), (300, 40):
        yield _case("triangular_product", (m, n), a=floats(m, m), b=floats(m, n))
    for d, k, n in (64, 96, 3136), (100, 3, 50_176):
        yield _case("channels_last", (d, n, k), x=floats(d, k, n))


CASES = {case.title: case for case in (*cases.CASES, *fresh.CASES, *_more_cases()) if not case.ir.cooperative}

Timings = dict[str, list[tuple[Schedule, float]]]
"""Milliseconds, by the case's title."""

_CYCLES_PER_MILLISECOND = 1_750_000
_NEW_SCHEDULES, _HOPELESS = 20, 3
_HOPPER, _SHARED_BYTES = 90, 227 * 1024


@functools.cache
def launch_of(title: str) -> tuple[Freedom, Geometry, list[float]]:
    case = CASES[title]
    program, scalars = CheckedKernel(case.ir).lifted(exact=False), [each.item() for each in case.scalars.values()]
    layouts = tuple(Layout(array.shape, array.strides, aligned=True) for array in case.arrays.values())
    geometry = Geometry(layouts, (*case.grid, 1, 1)[:3])
    return Freedom(program, assume(program, geometry, scalars), CudaBackend.target, exact=False), geometry, scalars


def _built(job: tuple[str, list[Schedule]]) -> tuple[str, list[tuple[Schedule, bytes]]]:
    """The choice of today's prices, and then those of prices that are somewhat wrong."""
    (title, known), chance = job, random.Random()
    freedom = launch_of(title)[0]
    search = Search(freedom, Prices())
    found, least = [min(search.costs, key=search.costs.get)], min(search.costs.values())
    for _ in range(_NEW_SCHEDULES):
        wrong = Prices(*(price * chance.lognormvariate(0, 0.7) for price in Prices()))
        other = Search(freedom, wrong._replace(overlap=Prices().overlap))
        found.append(min(other.costs, key=other.costs.get))
    hopeful = [each for each, cost in search.costs.items() if cost < _HOPELESS * least]
    found += [each for each in search.winners if each in hopeful][:4] + chance.sample(hopeful, len(hopeful))
    chosen = [each for each in dict.fromkeys(found) if each not in known][:_NEW_SCHEDULES]
    binaries = (
        nvrtc.build(CudaBackend().artifacts_of(Scheduled(freedom, each)), _HOPPER, _SHARED_BYTES) for each in chosen
    )
    return title, list(zip(chosen, map(msgspec.msgpack.encode, binaries), strict=True))


def measure(timings: Timings, file: Path, chosen: Sequence[Case]) -> None:
    jobs = [(case.title, [schedule for schedule, _ in timings.get(case.title, ())]) for case in chosen]
    with multiprocessing.get_context("spawn").Pool() as pool:
        results = pool.imap_unordered(_built, jobs)
        import measuring
        import operators

        connection = CudaBackend().connect(Device("cuda"))
        for title, binaries in results:
            case, (_, geometry, scalars) = CASES[title], launch_of(title)
            operators.fill(case, arguments := operators.allocate(case, "cuda"))
            expected = operators.reference(case, arguments) if case.operator else None
            addresses = [arguments[name].data_ptr() for name in case.arrays]
            for schedule, binary in binaries:
                run = functools.partial(connection.load_binary(binary)(geometry), addresses, scalars, 0)
                operators.fill(case, arguments, case.output)
                run()
                connection.synchronize()
                result = case.written(arguments[case.output]).double()
                case.check(result, expected := result if expected is None else expected, PEER_SLACK)
                timings.setdefault(title, []).append((schedule, measuring.milliseconds(run, most=15)))
            file.write_bytes(msgspec.json.encode(timings))


class Loss(NamedTuple):
    """The chosen schedule's time over the best one's and over the best plain one's, and how ill the estimates fit."""

    to_best: float
    to_plain: float
    misfit: float

    @property
    def badness(self) -> float:
        """To be slower than one thread for each lane is the worst."""
        return math.log(self.to_best) * self.to_best + 8 * max(self.to_plain - 1.02, 0) + self.misfit


def losses(timings: Timings, prices: Prices) -> dict[str, Loss]:
    found = {}
    for title, timed in timings.items():
        freedom, best = launch_of(title)[0], min(time for _, time in timed)
        estimates = [Estimate(freedom, _workload(title), schedule, prices).cycles() for schedule, _ in timed]
        errors = [math.log(x / time / _CYCLES_PER_MILLISECOND) for x, (_, time) in zip(estimates, timed, strict=True)]
        chosen = timed[estimates.index(min(estimates))][1]
        plain = min((time for each, time in timed if math.prod(each.tile) == each.threads), default=chosen)
        misfit = statistics.pstdev(errors) + 0.2 * abs(statistics.fmean(errors))
        found[title] = Loss(chosen / best, chosen / plain, misfit)
    return found


@functools.cache
def _workload(title: str) -> Workload:
    return Workload(launch_of(title)[0])


def fit(timings: Timings, steps: int) -> Prices:
    def badness(prices: Prices) -> float:
        return sum(loss.badness for loss in losses(timings, prices).values())

    chance, best, least = random.Random(0), Prices(), badness(Prices())
    for _ in range(steps):
        moved = (x * chance.lognormvariate(0, 0.35) if chance.random() < 0.15 else x for x in best)
        tried = Prices(*(float(f"{x:.2g}") for x in moved))
        if tried != best and (score := badness(tried)) < least:
            best, least = tried, score
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["measure", "fit"])
    parser.add_argument("file", type=Path)
    parser.add_argument("words", nargs="*", metavar="WORD", help="measure the cases whose titles contain one of these")
    parser.add_argument("--steps", type=int, default=500, help="how many sets of prices to try")
    options = parser.parse_args()
    timings = msgspec.json.decode(options.file.read_bytes(), type=Timings) if options.file.exists() else {}
    if options.action == "measure":
        words = options.words or [""]
        measure(timings, options.file, [case for title, case in CASES.items() if any(x in title for x in words)])
        return
    prices = fit(timings, options.steps)
    slowdowns = {title: loss.to_best for title, loss in losses(timings, prices).items()}
    for title in sorted(slowdowns, key=slowdowns.get)[-10:]:
        print(f"{slowdowns[title]:.2f} {title}")
    print(f"{statistics.geometric_mean(slowdowns.values()):.3f} times the best schedule's time, with {prices}")


if __name__ == "__main__":
    main()
