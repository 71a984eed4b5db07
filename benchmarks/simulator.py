"""Times the simulator beside other simulators and whole-array NumPy, checks every result, and prints Markdown.

    python benchmarks/simulator.py [--python OTHER] [peers] [sizes] [examples] [patterns] [--only NAME]

Times are the least processor time of several runs on one core, after a first. All checks are on unless it says not.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import functools
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from simulation import rivals
from simulation.cases import WORKLOADS, Arguments, Case, copied
from simulation.examples import EXAMPLES
from simulation.patterns import PATTERNS

import lanewise

TIMES_THE_FASTEST_PEER = dict(zip((case.name for case in WORKLOADS), (700, 300, 500, 7, 400, 200, 250), strict=True))
REFERENCE_TIMES_OCLGRIND = 50
MOST_RAGGED_SLOWDOWN = 2
MOST_MIB = 16
MOST_SMALL_MICROSECONDS = 200

_SECONDS_FOR_A_TIMING = 0.2
_REFERENCE_SIZES = 1 << 20, 512


def best_seconds(function: Callable[..., object], given: Arguments) -> float:
    """Each run gets the same inputs, since some kernels work in place."""
    arguments, times = copied(given), []
    function(**arguments)
    changed = [name for name, x in given.items() if hasattr(x, "shape") and x.tobytes() != arguments[name].tobytes()]
    deadline = time.process_time() + _SECONDS_FOR_A_TIMING
    while len(times) < 2 or time.process_time() < deadline:
        for name in changed:
            arguments[name][...] = given[name]
        start = time.process_time()
        function(**arguments)
        times.append(time.process_time() - start)
    return min(times)


def checked_run(case: Case, given: Arguments, **options: Any) -> tuple[Callable[..., None], float]:
    """The compiled kernel, and the most MiB that its first launch takes beside its tensors."""
    run = lanewise.load(Path(__file__).parents[1] / case.file)[case.name].compile("simulator", **options)
    found = copied(given)
    tracemalloc.start()
    run(**found)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    case.require_right(found, given)
    return run, peak / 2**20


def seconds_of(case: Case, given: Arguments, **options: Any) -> float:
    return best_seconds(checked_run(case, given, **options)[0], given)


def speed_of(case: Case, size: int, **options: Any) -> float:
    return size**case.rank / seconds_of(case, case.make(size), **options)


def table(title: str, *columns: str) -> None:
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) - 1)}")


def row(*cells: object) -> None:
    print(f"| {' | '.join(figure(x) if isinstance(x, float) else str(x) for x in cells)} |", flush=True)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def verdict(value: float, *, met: bool) -> str:
    return figure(value) if met else f"{figure(value)} (**missed**)"


def against_peers(cases: Sequence[Case], pythons: Sequence[str]) -> None:
    def millions(name: str, speeds: Iterable[float]) -> None:
        row(name, *(speed / 1e6 for speed in speeds))

    results = {peer.name: rivals.speeds(peer, pythons) for peer in rivals.PEERS}
    peers = {name: [x[case.name] for case in cases] for name, x in results.items() if isinstance(x, dict)}
    ours = [speed_of(case, case.size) for case in cases]
    reference = [speed_of(case, _REFERENCE_SIZES[case.rank - 1], reference=True) for case in cases]
    table("Million threads a second", "", *(case.name for case in cases))
    for name, speeds in peers.items():
        millions(name, speeds)
    millions("Whole-array NumPy", (x.size**x.rank / best_seconds(x.whole_array, x.make(x.size)) for x in cases))
    millions("**Lanewise**", ours)
    millions("Lanewise, `reference=True`", reference)
    if peers:
        targets = [TIMES_THE_FASTEST_PEER[case.name] for case in cases]
        ratios = [speed / max(theirs) for speed, *theirs in zip(ours, *peers.values(), strict=True)]
        row("**Lanewise ÷ fastest peer**", *(verdict(x, met=x >= y) for x, y in zip(ratios, targets, strict=True)))
        row("Target", *targets)
    if "Oclgrind" in peers:
        ratios = [speed / theirs for speed, theirs in zip(reference, peers["Oclgrind"], strict=True)]
        title = f"`reference=True` ÷ Oclgrind (target {REFERENCE_TIMES_OCLGRIND})"
        row(title, *(verdict(ratio, met=ratio >= REFERENCE_TIMES_OCLGRIND) for ratio in ratios))
    for name, reason in results.items():
        if isinstance(reason, str):
            print(f"\n{name} was skipped: {reason}.")


def across_sizes(cases: Sequence[Case]) -> None:
    def measured(case: Case, size: int) -> tuple[float, str]:
        given = case.make(size)
        run, mib = checked_run(case, given)
        return best_seconds(run, given) * 1e3, verdict(mib, met=mib < MOST_MIB)

    memory, ragged = f"MiB (under {MOST_MIB})", f"Ragged ÷ round (under {MOST_RAGGED_SLOWDOWN})"
    small = f"1,024 threads, µs (under {MOST_SMALL_MICROSECONDS})"
    table("Sizes", "Kernel", "Threads", "ms", memory, "Tenfold, ms", f"Tenfold, {memory}", ragged, small, "NumPy, µs")
    for case in cases:
        threads, tenfold = case.size**case.rank, round(case.size * 10 ** (1 / case.rank) / 16) * 16
        milliseconds, mib = measured(case, case.size)
        slowdown = threads / milliseconds * 1e3 / speed_of(case, case.size - 23)
        few = case.make(round(1024 ** (1 / case.rank)))
        tiny, floor = seconds_of(case, few) * 1e6, best_seconds(case.whole_array, few) * 1e6
        verdicts = (
            verdict(slowdown, met=slowdown < MOST_RAGGED_SLOWDOWN),
            verdict(tiny, met=tiny < MOST_SMALL_MICROSECONDS),
        )
        row(case.name, f"{threads:,}", milliseconds, mib, *measured(case, tenfold), *verdicts, floor)


def against_numpy(title: str, cases: Sequence[Case]) -> None:
    table(title, "Kernel", "Size", "ms", "`check=False`, ms", "NumPy, ms", "NumPy ÷ ours", "MiB")
    for case in cases:
        given = case.make(case.size)
        run, mib = checked_run(case, given)
        ours, theirs = best_seconds(run, given), best_seconds(case.whole_array, given)
        unchecked = seconds_of(case, given, check=False)
        row(case.name, f"{case.size:,}", ours * 1e3, unchecked * 1e3, theirs * 1e3, theirs / ours, mib)


def main() -> None:
    parts = {
        "peers": (WORKLOADS, lambda cases: against_peers(cases, [sys.executable, *options.python])),
        "sizes": (WORKLOADS, across_sizes),
        "examples": (EXAMPLES, functools.partial(against_numpy, "The other examples")),
        "patterns": (PATTERNS, functools.partial(against_numpy, "Common patterns")),
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of: {', '.join(parts)} (default: all)")
    parser.add_argument("--only", action="append", default=[], metavar="NAME", help="time only this kernel")
    parser.add_argument("--python", action="append", default=[], help="another interpreter in which to look for peers")
    options = parser.parse_args()
    known = {*parts, *(case.name for cases, _ in parts.values() for case in cases)}
    if unknown := {*options.parts} - parts.keys() | {*options.only} - known:
        parser.error(f"no such part or kernel: {', '.join(sorted(unknown))}")
    for part in options.parts or parts:
        cases, report = parts[part]
        if chosen := [case for case in cases if case.name in options.only or not options.only]:
            report(chosen)


if __name__ == "__main__":
    main()
