"""Times the public calls in a process that has used each of them before, and prints JSON.

python -m compilation.calls FILE
python -m compilation.calls BACKEND ELEMENTS
"""

import json
import pickle
import runpy
import sys
from collections.abc import Callable
from itertools import count
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np

import lanewise
from compilation.library import ARGUMENTS, check_result, one_result
from lanewise.profiling import profile

SECONDS_FOR_A_CALL = 0.3
FEWEST_ROUNDS, MOST_ROUNDS = 2, 200

ADD = """
from lanewise import Index, Tensor, float32, kernel
@kernel
def add(x: Tensor[float32, int], out: Tensor[float32, int], i: Index):
    out[i] = x[i] + 1
"""


def least(call: Callable[[Any], object], prepare: Callable[[], object] = lambda: None) -> float:
    """`call` is given what `prepare` has just made."""
    times: list[float] = []
    end = process_time() + SECONDS_FOR_A_CALL
    while len(times) < FEWEST_ROUNDS or (len(times) < MOST_ROUNDS and process_time() < end):
        prepared = prepare()
        start = process_time()
        call(prepared)
        times.append(process_time() - start)
    return min(times)


def of_source(file: Path) -> dict[str, float]:
    text, language, names = file.read_text(), "python" if file.suffix == ".py" else "typescript", count()

    def new() -> Any:
        """Its file's name makes it unlike any other."""
        return lanewise.parse(text, language, file=str(next(names))).k0

    used = new()
    run = one_result(used)
    check_result()
    seconds = {
        "`parse`": least(lambda _: new()),
        "`.ir`": least(lambda kernel: kernel.ir, new),
        "`compile`": least(lambda kernel: kernel.compile("simulator"), new),
        "`compile`, repeated": least(lambda _: used.compile("simulator")),
        "First launch": least(lambda run: run(*ARGUMENTS), lambda: new().compile("simulator")),
        "`compile` and launch, repeated": least(lambda _: one_result(used)),
        "`profile`": least(lambda _: profile(used, *ARGUMENTS)),
        "Pickling a kernel": least(pickle.dumps, new),
        "Pickling a kernel, repeated": least(lambda _: pickle.dumps(used)),
        "Unpickling a kernel": least(pickle.loads, lambda: pickle.dumps(new())),
        "Pickling a compiled kernel": least(pickle.dumps, lambda: new().compile("simulator")),
        "Unpickling a compiled kernel": least(pickle.loads, lambda: pickle.dumps(new().compile("simulator"))),
        "A task: unpickle, `compile` and launch": least(task, lambda: pickle.dumps(new())),
        "A task, repeated": least(task, lambda: pickle.dumps(used)),
        "Warm launch": least(lambda _: run(*ARGUMENTS)),
    }
    return seconds | of_live(file) if language == "python" else seconds


def task(data: bytes) -> None:
    one_result(pickle.loads(data))


def of_live(file: Path) -> dict[str, float]:
    def new() -> Any:
        return runpy.run_path(str(file))["k0"]

    used = new()
    return {
        "Live: running the file, with each `@kernel`": least(lambda _: new()),
        "Live: `.ir`": least(lambda kernel: kernel.ir, new),
        "Live: `.ir`, repeated": least(lambda _: used.ir),
        "Live: `compile` and launch, repeated": least(lambda _: one_result(used)),
    }


def of_tensors(backend: str, elements: int) -> dict[str, float]:
    x, add = np.ones(elements, np.float32), lanewise.parse(ADD, "python").add.compile(backend)
    source, out = lanewise.to_device(x, backend), lanewise.to_device(x, backend)
    seconds = {
        "NumPy's own copy": least(lambda _: x.copy()),
        "`to_device`": least(lambda _: (lanewise.to_device(x, backend), lanewise.synchronize())),
        "`copy_from`": least(lambda _: (source.copy_from(x), lanewise.synchronize())),
        "Launch and `synchronize`": least(lambda _: (add(source, out), lanewise.synchronize())),
        "`synchronize`, when idle": least(lambda _: lanewise.synchronize()),
        "`numpy()`": least(lambda _: out.numpy()),
        "Pickling and unpickling": least(lambda _: pickle.loads(pickle.dumps(out, 5))),
    }
    assert (out.numpy() == 2).all()
    return seconds


if __name__ == "__main__":
    subject, *size = sys.argv[1:]
    print(json.dumps(of_tensors(subject, int(*size)) if size else of_source(Path(subject))))
