"""Kernels on a Dask cluster, whose processes listen on 127.0.0.1 alone."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from driver.samples import python_map
from numpy.lib.stride_tricks import sliding_window_view

import lanewise
from lanewise import CompileError, KernelFault

distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")

EXAMPLE = Path(__file__).parents[2] / "examples" / "dask" / "blur.py"


@pytest.fixture(scope="module")
def example():
    """Its kernel and functions are in no module that a worker could import."""
    return runpy.run_path(str(EXAMPLE))


@pytest.fixture(scope="module")
def client(example):
    with example["local_cluster"]() as cluster, distributed.Client(cluster) as client:
        yield client


def mapping(expression, before=""):
    return lanewise.parse(python_map(expression, before), "python", file="sent.py").f


def test_the_example_as_a_program():
    printed = subprocess.run([sys.executable, EXAMPLE], stdout=subprocess.PIPE, text=True, check=True).stdout
    before, after = map(float, re.fullmatch(r"Blurred 16 chunks on simulator.* (\S+) to (\S+)\.\n", printed).groups())
    # The mean of 25 uniform numbers has a fifth of their deviation.
    assert (before, after) == pytest.approx((12**-0.5, 12**-0.5 / 5), abs=0.002)


def test_the_chunks_join_without_a_seam(example, client):
    image = np.random.default_rng(1).random((70, 45), np.float32)
    expected = sliding_window_view(np.pad(image, 2, "edge"), (5, 5)).mean((2, 3))
    blurred = example["blurred"](da.from_array(image, chunks=(16, 20)), "simulator")
    np.testing.assert_allclose(blurred.compute(), expected, rtol=1e-5)


def test_a_chunk_may_lie_at_any_byte_of_a_message(example):
    chunk = np.frombuffer(b"?" + np.arange(4, dtype=np.float32).tobytes(), np.float32, offset=1)
    assert example["apply"](chunk, mapping("x[i] * 2"), "simulator").tolist() == [0, 2, 4, 6]


def test_the_cluster_is_closed_to_other_machines(client):
    def listening():
        import psutil

        return {each.laddr.ip for each in psutil.Process().net_connections() if each.status == psutil.CONN_LISTEN}

    assert [listening(), *client.run(listening).values()] == [{"127.0.0.1"}] * 3


def test_kernels_share_results_only_if_they_are_equal(example, client):
    ones = da.ones(8, dtype=np.float32, chunks=4)
    kernels = [mapping("x[i] * SCALE", f"SCALE = {scale}") for scale in (2, 3, 2)]
    arrays = [ones.map_blocks(example["apply"], each, "simulator", meta=ones._meta) for each in kernels]
    assert arrays[0].name == arrays[2].name != arrays[1].name
    assert [each[0] for each in da.compute(*arrays)] == [2, 3, 2]


def test_each_worker_compiles_once(client):
    def task(number, kernel):
        run = kernel.compile("simulator")
        worker = distributed.get_worker()
        vars(worker).setdefault("compiled", []).append(run)  # so that no other can take its id
        return worker.address, id(run)

    seen = client.gather([client.submit(task, number, mapping("x[i] + 5")) for number in range(24)])
    assert len(set(seen)) == len(dict(seen)) <= 2


def test_a_workers_error_reaches_the_client(client):
    def launch(run):
        run(np.zeros(4, np.float32), np.zeros(4, np.float32))

    with pytest.raises(KernelFault, match=r"reads x\[4\]") as raised:
        client.submit(launch, mapping("x[i + 1]").compile("simulator")).result()
    assert (raised.value.kind, str(raised.value.span)) == ("out-of-bounds", "sent.py:8:12")
    with pytest.raises(CompileError) as raised:
        client.submit(lambda kernel: kernel.compile("simulator"), mapping("gpu.meta('TILE')")).result()
    assert raised.value.diagnostics[0].source_line == "    y[i] = gpu.meta('TILE')"
