"""Times plain per-thread kernels on the `triton` backend, beside PyTorch and the same source under Numba CUDA.

    python benchmarks/gpu.py [WORD ...]

Words choose the cases whose titles contain one. Every result is checked against PyTorch in float64 first.
"""

import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import kernels
import numba_peer
import torch
import triton

import lanewise

CUBLAS = ("eager",)  # torch.compile would make the same call
FUSED = ("compiled",)  # eagerly, the intermediate sums would need 32 GB


class Case(NamedTuple):
    """`inputs` makes the kernel's inputs, and `peer` computes its output from them in PyTorch."""

    kernel: str
    size: str
    inputs: Callable
    peer: Callable
    grid_rank: int
    modes: tuple = ("eager", "compiled")
    # The part of the output that the kernel writes. If it is not all, the output has the first input's shape.
    written: tuple = (...,)


def normal(*shape, dtype=torch.float32):
    return torch.randn(*shape, device="cuda", dtype=dtype)


def matmul(dtype, m, k, n, *, transposed=False):
    def inputs():
        return normal(m, k, dtype=dtype), normal(n, k, dtype=dtype).T if transposed else normal(k, n, dtype=dtype)

    name = f"matmul_{str(dtype).removeprefix('torch.')}"
    return Case(name, f"{m} x {k} x {n}{', b transposed' * transposed}", inputs, torch.matmul, 2, modes=CUBLAS)


def softmax(rows, columns):
    return Case("softmax", f"{rows} x {columns}", lambda: [normal(rows, columns)], lambda x: torch.softmax(x, 1), 1)


def gelu(count):
    return Case(
        "gelu", str(count), lambda: [normal(count)], lambda x: torch.nn.functional.gelu(x, approximate="tanh"), 1
    )


def neighbours(x):
    return 0.25 * (x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:])


def embedding_inputs():
    return normal(50257, 1024), torch.randint(50257, (65536,), device="cuda", dtype=torch.int32)


CASES = [
    matmul(torch.float16, 4096, 4096, 4096),
    matmul(torch.float16, 4096, 4096, 4096, transposed=True),
    matmul(torch.float16, 4001, 4001, 4001),
    matmul(torch.float16, 3000, 1024, 2000),
    matmul(torch.float16, 512, 512, 512),
    matmul(torch.float32, 4096, 4096, 4096),
    matmul(torch.float32, 1001, 1001, 1001),
    gelu(1 << 27),
    gelu(1_000_003),
    softmax(16384, 4096),
    softmax(16384, 4001),
    softmax(262144, 100),
    softmax(2048, 50257),
    Case(
        "min_plus",
        "2048",
        lambda: [normal(2048, 2048) for _ in "ab"],
        lambda a, b: (a[:, :, None] + b).amin(1),
        2,
        FUSED,
    ),
    Case("transpose", "8192", lambda: [normal(8192, 8192)], lambda x: x.T.contiguous(), 2),
    Case("stencil", "8192", lambda: [normal(8192, 8192)], neighbours, 2, written=(slice(1, -1),) * 2),
    Case("matvec", "8192", lambda: [normal(8192, 8192), normal(8192)], torch.mv, 1, modes=CUBLAS),
    Case("matvec", "8192, transposed", lambda: [normal(8192, 8192).T, normal(8192)], torch.mv, 1, modes=CUBLAS),
    Case("atomic_sum", str(1 << 26), lambda: [normal(1 << 26).abs()], lambda x: x.sum()[None], 1),
    Case("gather", "65536 x 1024", embedding_inputs, lambda x, rows: x[rows], 2),
]


def milliseconds(launch):
    launch()
    return triton.testing.do_bench(launch, warmup=10, rep=60, return_mode="median")


def check(case, launch, output, expected):
    output.zero_()
    launch()
    lanewise.synchronize()
    error = (output[case.written].double() - expected).norm() / expected.norm()
    limit = 1e-3 if output.dtype is torch.float16 else 1e-5
    return None if error < limit else f"{float(error):.1e}"


def measure(case):
    torch.compiler.reset()
    inputs, ways = case.inputs(), {"eager": case.peer, "compiled": torch.compile(case.peer, dynamic=False)}
    peers = {mode: ways[mode] for mode in case.modes}
    expected = next(iter(peers.values()))(*(x.double() if x.is_floating_point() else x for x in inputs))
    shape = expected.shape if case.written == (...,) else inputs[0].shape
    output = torch.empty(shape, device="cuda", dtype=inputs[0].dtype)
    grid = tuple((inputs[0].shape if case.kernel == "atomic_sum" else shape)[: case.grid_rank])

    run = getattr(kernels, case.kernel).compile("triton")
    if error := check(case, lambda: run(*inputs, output), output, expected):
        sys.exit(f"{case.kernel} {case.size}: the relative error is {error}")
    ours = milliseconds(lambda: run(*inputs, output))
    theirs = {name: milliseconds(lambda peer=peer: peer(*inputs)) for name, peer in peers.items()}
    launches = numba_peer.launches(kernels, case.kernel, [*inputs, output], grid)
    # Reported, not fatal: a float32 that takes millions of additions one by one drifts.
    error = check(case, launches[0], output, expected)
    numba = min(map(milliseconds, launches))
    cells = [
        f"{case.kernel} {case.size}",
        *(f"{time:.3g}" if time else "" for time in (ours, theirs.get("eager"), theirs.get("compiled"))),
        f"{numba:.3g}" + (f" (error {error})" if error else ""),
        f"{min(theirs.values()) / ours:.2f}",
        f"{numba / ours:.1f}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def launch_cost():
    x, out = normal(1024), normal(1024)
    run = kernels.gelu.compile("triton")
    for name, launch in {"Lanewise": lambda: run(x, out), "torch.add": lambda: torch.add(x, x, out=out)}.items():
        rounds = []
        for _ in range(5):
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(2000):
                launch()
            rounds.append((time.perf_counter() - start) / 2000)
        print(f"warm launch, {name}: {min(rounds) * 1e6:.1f} microseconds")


def main(words):
    torch.manual_seed(0)
    print(f"{torch.cuda.get_device_name()}, Triton {triton.__version__}, PyTorch {torch.__version__}")
    print("Median milliseconds\n")
    print("| Kernel | Lanewise | PyTorch eager | torch.compile | Numba CUDA | x PyTorch's best | x Numba |")
    print("|---" * 7 + "|")
    for case in CASES:
        if not words or any(word in f"{case.kernel} {case.size}" for word in words):
            measure(case)
    print()
    launch_cost()


if __name__ == "__main__":
    main(sys.argv[1:])
