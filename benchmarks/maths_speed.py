"""Times the float32 math routines against a target's own functions, on a device that runs on the CPU.

python benchmarks/maths_speed.py --backend wgsl|opencl
"""

import argparse
import time
from dataclasses import replace

import numpy as np

import lanewise
from lanewise.backends.cfamily.dialect import calls
from lanewise.backends.cfamily.passes import printing_passes
from lanewise.backends.opencl.dialect import OPENCL
from lanewise.backends.simt.numbers import F32
from lanewise.backends.simt.tables import rows
from lanewise.backends.wgsl.dialect import WGSL
from lanewise.core.ops import OPS
from lanewise.core.plugins import registry
from lanewise.core.plugins.contract import CONTRACT_VERSION, Plugin

TIMED = ("exp", "exp2", "log", "log2", "tanh", "sin", "tan", "atan", "asin", "pow", "fma")
THREADS, ROUNDS, CALLS = 1 << 16, 32, 8


def with_built_ins(backend: str) -> Plugin:
    base = type(registry.backend(backend))
    dialect = {"wgsl": WGSL, "opencl": OPENCL}[backend]
    operations = {**dialect.operations, **rows([F32], calls(TIMED))}
    passes = printing_passes(
        backend, replace(dialect, operations=operations), replace(base.target, operations=operations), base.requirement
    )

    class BuiltIn(base):
        capabilities = replace(base.capabilities, passes=passes)

    return Plugin("backend", CONTRACT_VERSION, f"{backend}-built-in", BuiltIn)


def nanoseconds(op: str, backend: str) -> float:
    """Of processor time for each call, at best."""
    step = f"""
        total += gpu.{op}({", ".join(["x", "a[i]", "x"][: OPS[op].arity])})
        x *= 0.999"""
    source = f"""
from lanewise import Tensor, float32, gpu, kernel

@kernel
def repeat(a: Tensor[float32, int], out: Tensor[float32, int]) -> None:
    i = gpu.global_id(0)
    x, total = a[i], 0.0
    for _ in range({ROUNDS}):{step * CALLS}
    out[i] = total
"""
    run = lanewise.parse(source, language="python").repeat.compile(backend)
    a = np.random.default_rng(0).uniform(0.01, 1 if op == "asin" else 4, THREADS).astype(np.float32)
    times = []
    for _ in range(8):
        start = time.process_time()
        run(a, np.empty_like(a))
        times.append(time.process_time() - start)
    return min(times) / (THREADS * ROUNDS * CALLS) * 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=["wgsl", "opencl"], required=True)
    backend = parser.parse_args().backend
    plugin = with_built_ins(backend)
    with registry.registered(plugin):
        for op in TIMED:
            print(f"{op:5} {nanoseconds(op, backend):6.2f} ns, built in {nanoseconds(op, plugin.id):6.2f}", flush=True)


if __name__ == "__main__":
    main()
