"""Times cooperative kernels on the `triton` backend, beside the same source in CUDA C.

    python benchmarks/cooperative.py [WORD ...]

Words choose the cases whose names contain one. The two results are compared first. It needs CuPy.
"""

import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cupy
import triton

import lanewise

HERE = Path(__file__).parent


class Case(NamedTuple):
    """`tensors` makes the arguments, of which the last is written. `threads` is the grid, before it is rounded up."""

    kernel: str
    tensors: Callable
    threads: tuple


def uniform(*shape):
    return cupy.random.random(shape, cupy.float32)


def integers(dtype, *shape):
    return cupy.random.randint(0, 256, shape).astype(dtype)


def cases(side, count):
    """For matrices of this side, and vectors of this many elements."""
    small, rows = side // 4, count // 256

    def square():
        return [uniform(side, side), uniform(side, side)]

    return [
        Case("tiled_matmul", lambda: [uniform(small, small) for _ in "abc"], (small, small)),
        Case("tree_reduction", lambda: [uniform(count), uniform(-(-count // 256))], (count,)),
        Case("scan", lambda: [integers(cupy.int32, side, side) for _ in "xy"], (128 * side,)),
        Case("bitonic_sort", lambda: [uniform(rows, 256 - count % 256)], (256 * rows,)),
        Case("halo_stencil", square, (side, side)),
        Case("warp_reduction", lambda: [uniform(count), uniform(count), uniform(1)], (count,)),
        Case("shared_histogram", lambda: [integers(cupy.uint8, count), integers(cupy.uint32, 256)], (-(-count // 64),)),
        Case("block_softmax", square, (256 * side,)),
        Case("warp_matvec", lambda: [uniform(side, side), uniform(side), uniform(side)], (32 * side,)),
        Case("tiled_transpose", square, (side, -(-side // 32) * 8)),
    ]


def milliseconds(launch):
    return triton.testing.do_bench(launch, warmup=5, rep=25, return_mode="median")


def measure(case, peers):
    example = HERE.parent / "examples" / f"{case.kernel}.py"
    kernel = lanewise.load(example if example.exists() else HERE / "block_kernels.py")[case.kernel]
    run, block, tensors = kernel.compile("triton"), kernel.ir.block, case.tensors()
    copies = [*tensors[:-1], tensors[-1].copy()]
    blocks = tuple(-(-threads // size) for threads, size in zip(case.threads, block, strict=False))
    peer, arguments = peers.get_function(case.kernel), (*copies, *map(cupy.int32, tensors[0].shape))
    run(*tensors)
    peer(blocks, block, arguments)
    lanewise.synchronize()
    cupy.testing.assert_allclose(tensors[-1], copies[-1], rtol=1e-3 * (tensors[-1].dtype.kind == "f"))
    ours, theirs = milliseconds(lambda: run(*tensors)), milliseconds(lambda: peer(blocks, block, arguments))
    size = " x ".join(map(str, tensors[0].shape))
    print(f"| {case.kernel} {size} | {ours:.3g} | {theirs:.3g} | {theirs / ours:.2f} |", flush=True)
    return theirs / ours


def main(words):
    peers = cupy.RawModule(code=(HERE / "cooperative.cu").read_text())
    print(f"{cupy.cuda.runtime.getDeviceProperties(0)['name'].decode()}, Triton {triton.__version__}")
    print("Median milliseconds\n\n| Kernel | Lanewise | CUDA C | x CUDA C |\n|---|---|---|---|")
    chosen = [*cases(8192, 1 << 26), *cases(4001, 10_000_019)]
    ratios = [measure(case, peers) for case in chosen if not words or any(word in case.kernel for word in words)]
    print(f"\ngeometric mean: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main(sys.argv[1:])
