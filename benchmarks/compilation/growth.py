"""Measures sources of several shapes at two sizes, one ten times the other, and prints JSON."""

import gc
import json
import tempfile
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from textwrap import indent
from time import process_time
from typing import Any, NamedTuple

import numpy as np

import lanewise
from compilation.library import check_result, lower_for_triton, one_result
from compilation.sources import PYTHON, TYPESCRIPT, Language

IMPORTS = "from lanewise import Index, Tensor, device, float32, kernel\n"
HELPER = "@device\ndef f{n}(x: float):\n    return x + 1"


class Shape(NamedTuple):
    """Each shape adds 1 to `v` once for each unit of size. The templates are repeated, with `n` counting."""

    body: str
    before: str = ""
    opening: str = ""
    file: str = ""

    def kernel(self, size: int) -> str:
        body = f"v = v0 = a[i]\n{self.opening}{repeated(self.body, size)}b[i] = v\n"
        heading = "@kernel\ndef k0(a: Tensor[float32, int], b: Tensor[float32, int], i: Index):\n"
        return IMPORTS + repeated(self.before, size) + heading + indent(body.replace("SUM", ones(size)), "    ")

    def write(self, folder: Path, size: int) -> Path:
        for n in range(size if self.file else 0):
            (folder / f"m{n}.py").write_text(IMPORTS + self.file.format(n=n))
        (folder / "k.py").write_text(self.kernel(size))
        return folder / "k.py"

    def run(self, kernel: lanewise.Kernel, size: int) -> None:
        out = np.zeros(2, np.float32)
        kernel.compile("simulator")(np.zeros(2, np.float32), out)
        assert out.tolist() == [size, size]


def repeated(template: str, size: int) -> str:
    return "".join(template.format(n=n, next=n + 1, size=size) + "\n" for n in range(size)) if template else ""


def ones(size: int) -> str:
    return "(a[i] + 1)" if size == 1 else f"({ones(size // 2)} + {ones(size - size // 2)})"


class Repeats(NamedTuple):
    """The row normalisation, as many kernels or as many steps of one."""

    language: Language
    in_one_kernel: bool

    def write(self, folder: Path, size: int) -> Path:
        file = folder / f"k{self.language.suffix}"
        file.write_text(self.language.text(*((1, size) if self.in_one_kernel else (size, 1))))
        return file

    def run(self, kernel: lanewise.Kernel, size: int) -> None:
        one_result(kernel)
        check_result()


SOURCES: list[tuple[int, str, Shape | Repeats]] = [
    (100, "kernels in Python", Repeats(PYTHON, in_one_kernel=False)),
    (100, "kernels in TypeScript", Repeats(TYPESCRIPT, in_one_kernel=False)),
    (100, "steps of one kernel in Python", Repeats(PYTHON, in_one_kernel=True)),
    (100, "steps of one kernel in TypeScript", Repeats(TYPESCRIPT, in_one_kernel=True)),
    (500, "terms of one expression", Shape("", opening="v = SUM\n")),
    (500, "variables", Shape("v{next} = v{n} + 1\nv = v{next}")),
    (500, "branches", Shape("if a[i] <= {n}:\n    v += 1\nelse:\n    b[i] = v")),
    (500, "else-ifs", Shape("elif a[i] + {size} == {next}:\n    v = {next}", opening="if i < 0:\n    v = 0\n")),
    (500, "early returns", Shape("if a[i] > {n}:\n    return\nv += 1")),
    (500, "stores and loads of one tensor", Shape("b[i] = v + a[(i + {n}) % 2]\nv = b[i] + 1")),
    (500, "device functions", Shape("v = f{n}(v)", before=HELPER)),
    (500, "imported files", Shape("v = f{n}(v)", before="from m{n} import f{n}", file=HELPER)),
]


def timed(action: Callable[..., Any], *arguments: object) -> tuple[Any, float]:
    gc.collect()
    start = process_time()
    result = action(*arguments)
    return result, process_time() - start


def costs(shape: Shape | Repeats, size: int, rounds: int) -> list[float]:
    """The seconds to load, to get a result and to lower, and the peak bytes of the first two."""

    def once() -> list[float]:
        module, loading = timed(lanewise.load, file)  # anew, since a kernel keeps what was compiled from it
        _, running = timed(shape.run, module.k0, size)
        _, lowering = timed(lower_for_triton, module.k0)
        return [loading, running, lowering]

    with tempfile.TemporaryDirectory() as folder:
        file = shape.write(Path(folder), size)
        seconds = [*map(min, zip(*(once() for _ in range(rounds)), strict=True))]
        tracemalloc.start()
        shape.run(lanewise.load(file).k0, size)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    return [*seconds, peak]


if __name__ == "__main__":
    rows = {f"{size} {what}": [costs(shape, size // 10, 3), costs(shape, size, 1)] for size, what, shape in SOURCES}
    print(json.dumps(rows))
