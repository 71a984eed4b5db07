"""Times the compiler, as a library and as a command, on a short file and on one 100 times as long.

    python benchmarks/compiler.py

Each time is the least of a few rounds, each in a new process. It is CPU time, which other work disturbs least.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

ROUNDS = 5
HEADER = "import math\nfrom lanewise import Tensor, float32, gpu, kernel\n"
KERNEL = """

@kernel
def norm{number}[M, N](
    x: Tensor[float32, M, N],
    gain: Tensor[float32, N],
    bias: Tensor[float32, N],
    out: Tensor[float32, M, N],
    eps: float,
):
    row = gpu.global_id(0)
    n = x.shape[1]
    total = 0.0
    for k in range(n):
        total += x[row, k]
    mean = total / n
    spread = 0.0
    for k in range(n):
        d = x[row, k] - mean
        spread += d * d
    scale = 1.0 / math.sqrt(spread / n + eps)
    for k in range(n):
        y = (x[row, k] - mean) * scale * gain[k] + bias[k]
        if y < 0.0:
            y = 0.01 * y
        elif y > 6.0:
            y = 6.0
        out[row, k] = y
"""

IN_PROCESS = """
import json, sys
from time import process_time
import numpy as np

x = np.arange(32, dtype=np.float32).reshape(4, 8)
arguments = x, np.ones(8, np.float32), np.zeros(8, np.float32), np.zeros_like(x), 1e-5
times, last = {}, process_time()

def lap(label, repeats=1):
    global last
    times[label], last = (process_time() - last) / repeats, process_time()

import lanewise
lap("import lanewise")
for when in ("first", "again"):
    module = lanewise.load(sys.argv[1])
    lap(f"load, {when}")
    run = module.norm0.compile("simulator")
    run(*arguments)
    lap(f"compile and one result, {when}")
for _ in range(200):
    run(*arguments)
lap("tiny launch", 200)

y = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
np.testing.assert_allclose(arguments[3], np.where(y < 0, 0.01 * y, y), rtol=1e-4)
print(json.dumps(times))
"""

COMMANDS = {"check": [], "ir": [], "run": ["--kernel", "norm0", "--backend", "simulator"]}


def python(*arguments: str) -> tuple[float, bytes]:
    """The CPU seconds and the output of a new process."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.PIPE).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, output


def one_round(file: Path) -> dict[str, float]:
    times = json.loads(python("-c", IN_PROCESS, str(file))[1])
    for command, options in COMMANDS.items():
        times[f"lanewise {command}"] = python("-m", "lanewise", command, str(file), *options)[0]
    return times


def main() -> None:
    columns = {}
    with tempfile.TemporaryDirectory() as folder:
        # Bytecode is cached, as it is once installed. Idle BLAS threads would spin, and be counted.
        os.environ.update(PYTHONPYCACHEPREFIX=folder, PYTHONDONTWRITEBYTECODE="", OPENBLAS_NUM_THREADS="1")
        for kernels in (1, 107):
            file, text = Path(folder, "kernels.py"), HEADER + "".join(KERNEL.format(number=n) for n in range(kernels))
            file.write_text(text)
            rounds = [one_round(file) for _ in range(ROUNDS)]
            columns[f"{len(text.splitlines()):,} lines"] = {key: min(each[key] for each in rounds) for key in rounds[0]}
    print(f"{'milliseconds':<32}{''.join(f'{heading:>14}' for heading in columns)}")
    for label in rounds[0]:
        print(f"{label:<32}{''.join(f'{1000 * column[label]:>14.2f}' for column in columns.values())}")


if __name__ == "__main__":
    main()
