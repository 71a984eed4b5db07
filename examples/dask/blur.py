"""Blurs an image that is split among the workers of a Dask cluster.

python examples/dask/blur.py [BACKEND]
"""

# Dask has few annotations.
# mypy: allow-untyped-calls

import sys
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from numpy.typing import NDArray

import lanewise
from lanewise import Kernel, Tensor, float32, gpu, kernel

RADIUS = 2


@kernel
def blur(image: Tensor[float32, int, int], out: Tensor[float32, int, int]) -> None:
    row, col = gpu.global_id(0), gpu.global_id(1)
    total = 0.0
    for down in range(-RADIUS, RADIUS + 1):
        for across in range(-RADIUS, RADIUS + 1):
            near_row = min(max(row + down, 0), image.shape[0] - 1)
            near_col = min(max(col + across, 0), image.shape[1] - 1)
            total += image[near_row, near_col]
    out[row, col] = total / (2 * RADIUS + 1) ** 2


def apply(chunk: NDArray[np.float32], stencil: Kernel, backend: str) -> NDArray[np.float32]:
    """Runs on a worker, which compiles the kernel for its first chunk. Only workers need the backend."""
    out = lanewise.to_device(np.zeros_like(chunk), backend)
    stencil.compile(backend)(lanewise.to_device(chunk, backend), out)
    return out.numpy()


def blurred(image: Any, backend: str) -> Any:
    """Each chunk is given a rim of its neighbours' pixels."""
    like = np.empty((0, 0), np.float32)  # or Dask would try the kernel here, to see what it gives
    return image.map_overlap(apply, depth=RADIUS, boundary="none", meta=like, stencil=blur, backend=backend)


def local_cluster() -> LocalCluster:
    """Two processes of two threads, which only this machine can reach."""
    return LocalCluster(host="127.0.0.1", dashboard_address=None, n_workers=2, threads_per_worker=2, processes=True)


def main(backend: str = "simulator") -> None:
    image = da.random.default_rng(0).random((1024, 1024), np.float32, chunks=256)
    with local_cluster() as cluster, Client(cluster):
        before, after = image.std().compute(), blurred(image, backend).std().compute()
    print(f"Blurred {image.npartitions} chunks on {backend}: the noise fell from {before:.3f} to {after:.3f}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
