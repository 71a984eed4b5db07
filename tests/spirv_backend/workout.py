"""Uses every path through the connection. Run with "discrete", it takes the device's memory to be a GPU's own."""

import sys
from unittest import mock

import numpy as np

import lanewise
from lanewise.backends.spirv import connection, memory, transfers

SOURCE = f"""
from lanewise import *

@kernel
def scale[N](x: Tensor[float64, N], by: float64, out: Tensor[float64, N], i: Index):
    out[i] = x[i] * by + 1

@kernel
def total(out: Tensor[int64, 1], {", ".join(f"s{n}: int64" for n in range(20))}):
    gpu.atomic_add(out, 0, {" + ".join(f"s{n}" for n in range(20))})

@kernel(block=64)
def gather(x: Tensor[uint8, int], at: Tensor[int16, 64], out: Tensor[uint8, 64], i: Index):
    cells = gpu.shared(uint8, 64)
    cells[i] = x[at[i]]
    gpu.barrier()
    out[i] = cells[63 - i]
"""


def main():
    kernels = lanewise.parse(SOURCE, language="python").kernels
    scale, total, gather = (each.compile("spirv") for each in kernels.values())
    for size in (1, 1000, 100_000, 1_500_001):
        scale(x := np.arange(float(size)), 2, out := np.zeros(size))
        assert (out == 2 * x + 1).all()
        # Each launch reads what the one before wrote, and its input is dropped while it waits in the queue.
        resident = lanewise.to_device(x, "spirv")
        for _ in range(3):
            scale(resident, 1, resident := lanewise.to_device(x, "spirv"))
        assert (resident.numpy() == x + 3).all()

    sums = lanewise.to_device(np.zeros(1, np.int64), "spirv")
    for turn in range(200):
        total(sums, *range(turn % 100, turn % 100 + 20))
    assert sums.numpy()[0] == 2 * sum(20 * turn + 190 for turn in range(100))

    x, at, out = np.arange(65, dtype=np.uint8), np.arange(64, dtype=np.int16), np.zeros(64, np.uint8)
    try:
        gather(x, at + 2, out)
    except lanewise.KernelFault as fault:
        print(fault.kind)
    gather(x, at, out)
    assert (out == at[::-1]).all()


def local_heap(device):
    return memory.Heap(device, (memory._LOCAL,), memory._MOST_SHARED_BYTES)


if __name__ == "__main__":
    if sys.argv[1] == "discrete":
        mock.patch.object(connection, "device_heap", local_heap).start()
        mock.patch.object(transfers, "_MOST_STAGED_BYTES", 2 * memory.SLAB_BYTES).start()
    main()
