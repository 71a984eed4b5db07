"""Times the compiler, as a library and as a command, on short and long files, and prints Markdown.

    python benchmarks/compiler.py [library] [calls] [tensors] [commands] [growth]

A time is the least processor time of a few rounds, each in a new process. Memory is a process's peak resident size.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from compilation.sources import PYTHON, TYPESCRIPT

BYTECODE = Path("bytecode")
MOST_ROUNDS = 5
SECONDS_FOR_ROUNDS = 0.7
"""Once a measurement has taken this long, it is not repeated."""

COPYING = {"opencl": "pyopencl", "wgsl": "wgpu"}
"""Backends with memory of their own, and the packages that they need."""

ONE = "{file} --kernel k0"
COMMANDS = {
    "check": "check {file}",
    "ir": f"ir {ONE}",
    "ir --explain": f"ir {ONE} --explain",
    "run": f"run {ONE} --backend simulator --size M=4 --size N=8",
    "profile": f"profile {ONE} --size M=4 --size N=8",
    "build": f"build {ONE} --backend triton --host python --out {{file}}.package",
}
OTHER_COMMANDS = ("--version", "backends", "conform --backend simulator --jobs 1 --only atomic*add*int32")


class Process(NamedTuple):
    seconds: float
    mebibytes: float
    output: bytes

    def __str__(self) -> str:
        return f"{milliseconds(self.seconds)} ({self.mebibytes:.0f})"


def python(*arguments: str) -> Process:
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE) as child:
        assert child.stdout
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(arguments[:8])}\n{output.decode()}")
    return Process(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output)


def rounds(*arguments: str) -> list[Process]:
    """Bytecode is cached once Lanewise is installed, so a round that had to make some does not count."""
    done: list[Process] = []
    while len(done) < MOST_ROUNDS and sum(each.seconds for each in done) < SECONDS_FOR_ROUNDS:
        cached = set(BYTECODE.rglob("*.pyc"))
        process = python(*arguments)
        if cached == set(BYTECODE.rglob("*.pyc")):
            done.append(process)
    return done


def command(line: str) -> Process:
    return min(rounds("-m", "lanewise", *line.split()))


def milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.0f}" if seconds >= 0.01 else f"{1000 * seconds:.2g}"


def print_table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"| {' | '.join(heading)} |\n|---|{'--:|' * (len(heading) - 1)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def write_sources() -> dict[str, Path]:
    files = {}
    for name, language in (("Python", PYTHON), ("TypeScript", TYPESCRIPT)):
        texts = {"30": language.text(1, 1), "many": language.many_kernels(3000), "one": language.one_kernel(3000)}
        for size, text in texts.items():
            files[f"{name}, {size}"] = file = Path(f"kernels_{size}{language.suffix}")
            file.write_text(text)
    return files


def first_use(file: Path) -> dict[str, str]:
    def probe(way: str, *modules: str) -> list[Process]:
        return rounds("-m", "compilation.library", way, str(file), *modules)

    loaded = probe("loaded")
    imported = probe("imported", *json.loads(loaded[0].output)["modules"])
    live = probe("live") if file.suffix == ".py" else []
    samples: dict[str, list[float]] = {}
    for process in loaded + imported + live:
        for label, seconds in json.loads(process.output)["seconds"].items():
            samples.setdefault(label, []).append(seconds)
    cells = {label: milliseconds(min(each)) for label, each in samples.items()}
    return cells | {"Peak MiB, with NumPy": f"{min(loaded).mebibytes:.0f}"}


def library(files: Mapping[str, Path]) -> None:
    columns = [first_use(file) for file in files.values()]
    labels = sorted(columns[0], key=lambda label: not label.startswith("**"))  # the totals come first
    print_table(["ms", *files], ([label, *(column.get(label, "") for column in columns)] for label in labels))


def print_calls(subjects: Mapping[str, Sequence[str]]) -> None:
    columns = [json.loads(python("-m", "compilation.calls", *words).output) for words in subjects.values()]
    rows = ([label, *(milliseconds(each[label]) if label in each else "" for each in columns)] for label in columns[0])
    print_table(["ms", *subjects], rows)


def calls(files: Mapping[str, Path]) -> None:
    print_calls({name: [str(file)] for name, file in files.items()})


def tensors(files: Mapping[str, Path]) -> None:
    backends = ["simulator", *(name for name, package in COPYING.items() if find_spec(package))]
    print_calls({f"{name}, 2^{bits}": [name, str(1 << bits)] for name in backends for bits in (10, 24)})


def commands(files: Mapping[str, Path]) -> None:
    rows = ([f"`{name}`", *(command(line.format(file=f)) for f in files.values())] for name, line in COMMANDS.items())
    print_table(["ms (peak MiB)", *files], rows)
    others = {f"`{line}`": line for line in OTHER_COMMANDS}
    for count in (30, 300):
        (folder := Path(f"folder_{count}")).mkdir()
        for number in range(count):
            (folder / f"k{number}.py").write_text(PYTHON.text(1, 1))
        others[f"`check` on {count} files of 30 lines"] = f"check {folder}"
    print_table(["", "ms (peak MiB)"], ([label, command(line)] for label, line in others.items()))


def growth(files: Mapping[str, Path]) -> None:
    def row(shape: str, small: Sequence[float], large: Sequence[float]) -> list[str]:
        sizes = [*map(milliseconds, large[:-1]), f"{large[-1] / 2**20:.1f}"]
        return [
            shape,
            *(f"{size} ({b / a:.0f}\N{MULTIPLICATION SIGN})" for size, a, b in zip(sizes, small, large, strict=True)),
        ]

    shapes = json.loads(python("-m", "compilation.growth").output)
    heading = [
        "Source (against a tenth of it)",
        "`load`, ms",
        "`compile` and one result, ms",
        "Lowering, ms",
        "Peak MiB allocated",
    ]
    print_table(heading, (row(shape, *costs) for shape, costs in shapes.items()))


@contextlib.contextmanager
def workplace() -> Iterator[None]:
    here = Path(__file__).resolve().parent
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ.update(PYTHONPYCACHEPREFIX=str(BYTECODE.absolute()), PYTHONDONTWRITEBYTECODE="")
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # idle ones would spin, and be counted
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(here), os.environ.get("PYTHONPATH")]))
        yield


def main() -> None:
    tables = {table.__name__: table for table in (library, calls, tensors, commands, growth)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", help="the default is all of them")
    chosen = parser.parse_args().tables or list(tables)
    if unknown := set(chosen) - tables.keys():
        parser.error(f"there is no table called {unknown.pop()}")
    with workplace():
        files = write_sources()
        for name in chosen:
            tables[name](files)


if __name__ == "__main__":
    main()
