import io
import os
import pickle
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from driver.samples import PYTHON, write

KERNELS = f"""{PYTHON}
@kernel
def matmul[M, K, N](a: Tensor[float32, M, K], b: Tensor[float32, K, N], c: Tensor[float32, M, N], i: Index, j: Index):
    acc = 0.0
    for k in range(a.shape[1]):
        acc += a[i, k] * b[k, j]
    c[i, j] = acc

@kernel
def main[T](x: Tensor[T, int], n: T, y: Tensor[T, int], i: Index):
    y[i] = x[i] * n + gpu.meta("BIAS", 0)

@kernel
def histogram[N, B](x: Tensor[int32, N], counts: Tensor[int32, B], i: Index):
    gpu.atomic_add(counts, x[i], 1)
"""
BLOCKS = f"""{PYTHON}
@kernel(block=3)
def scan(y: Tensor[int32, 8], last: Tensor[int32, 1], i: Index):
    total = gpu.block_scan_sum(10)
    y[i] = total
    if total == 30:
        last[0] = 1
"""
RUN = "run k.py --backend simulator"


@pytest.fixture(autouse=True)
def files(command):
    write(Path("k.py"), KERNELS)
    np.save("x.npy", np.array([1, 2, 3], np.float32))


def test_missing_inputs_are_seeded_and_announced(command):
    line = f"{RUN} --kernel matmul --size M=3 K=5 --save a=a.npy --save b=b.npy --save c=c.npy"
    output = command(line)
    a, b, c = (np.load(f"{name}.npy") for name in "abc")
    assert c.shape == (3, 64) and a.std() > 0.1
    np.testing.assert_allclose(c, a @ b, rtol=1e-5)
    assert "N: not given, so 64" in output
    assert "a: not given, so random float32[3, 5] (seed 0)" in output
    assert "c: not given, so zeros float32[3, 64]" in output
    assert command(line) == output
    command(f"{line} --seed 1")
    assert not np.array_equal(np.load("a.npy"), a)


def test_given_arguments_decide_sizes_and_dtypes(command):
    output = command(f"{RUN} x=x.npy n=-2.5 --meta BIAS=1")
    assert output.endswith("y: float32[3], min -6.5, max -1.5, mean -4\n  [-1.5, -4, -6.5]\n")
    assert "y: int64[5]" in command(f"{RUN} --dtype T=int64 --size x=5")
    assert "T: not given, so float32" in command(f"{RUN} n=2")


def test_a_size_may_follow_another_and_a_scalar_stays_a_scalar(command):
    made_up = command(f"{RUN} --size x=5 n=2 y=3 --grid 3")
    assert "random float32[5]" in made_up and "zeros float32[3]" in made_up and "n: not given" not in made_up
    assert "zeros float32[0, 8]" in command(f"{RUN} --kernel matmul --size a=0x2 b=2x8 c=0x8")
    assert "x is given twice" in command(f"{RUN} --size x=5 x=3", 2)


def test_blocks_and_the_simulators_checks(command):
    run = f"run {write(Path('blocks.py'), BLOCKS)} --backend simulator"
    assert "[10, 20, 30, 0, 0, 0, 0, 0]" in command(f"{run} --blocks 1")
    assert "race" in command(f"{run} --blocks 2", 1)
    assert "[10, 20, 30, 10, 20, 30, 0, 0]" in command(f"{run} --blocks 2 --option check=false")


def test_a_trace_shows_one_thread(command):
    run = f"run {write(Path('blocks.py'), BLOCKS)} --backend simulator --blocks 1"
    assert re.findall(r"total = (\d+)", command(f"{run} --trace 1,0,0")) == ["20"]
    assert "outside the grid" in command(f"{run} --trace 3", 2)


def test_a_grid_limits_the_threads_and_a_given_output_is_only_a_start(command):
    assert "[2, 4, 3]" in command(f"{RUN} x=x.npy y=x.npy n=2 --grid 2")
    assert np.load("x.npy").tolist() == [1, 2, 3]


def test_an_accumulator_starts_from_zero_and_random_integers_are_good_indices(command):
    command(f"{RUN} --kernel histogram --size N=500 --size B=7 --save x=x.npy --save counts=c.npy")
    assert np.load("c.npy").tolist() == np.bincount(np.load("x.npy"), minlength=7).tolist()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.array([np.nan, np.inf, 1, 3], "f"), "min 1, max 3, mean 2, 1 NaN, 1 infinite"),
        (np.array([1e308, 1e308]), "mean 1e+308"),
        (np.array([2**63 - 1]), "max 9223372036854775807"),
        (np.array([1, 2], ">f4"), "[1, 2]"),
        (np.zeros(0, "f"), "float32[0], empty"),
    ],
)
def test_summaries(command, values, expected):
    np.save("x.npy", values)
    assert expected in command(f"{RUN} x=x.npy n=1")


def test_bfloat16_survives_saving_and_loading(command):
    np.save("x.npy", np.array([1.5, 256], ml_dtypes.bfloat16))
    command(f"{RUN} x=x.npy n=2 --save y=y.npy")
    assert "y: bfloat16[2], min 6, max 1024" in command(f"{RUN} x=y.npy n=2")


def npy(array=None, shape=None):
    stream = io.BytesIO()
    if shape:
        np.lib.format.write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": shape})
    else:
        np.save(stream, array)
    return stream.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"1,2,3\n",
        pickle.dumps([1.0]),
        npy(np.array([{}])),
        npy(np.array(["a"])),
        npy(np.zeros(2, complex)),
        npy(np.zeros(100, "f"))[:-8],
        npy(np.zeros(1, "f")).replace(b"(1,)", b"(1,,"),
        npy(shape=(2**40,)),
        npy(shape=(2**62, 2**62)),
        npy(shape=(-1,)),
    ],
    ids=range(11),
)
def test_a_bad_array_file_is_misuse(command, content):
    write(Path("bad.npy"), content)
    assert "x: bad.npy" in command(f"{RUN} x=bad.npy", 2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--kernel matmull", "Did you mean `matmul`?"),
        ("q=1", "q is not a parameter"),
        ("x", "expected NAME=VALUE"),
        ("n=1 n=2", "given twice"),
        ("x=3", "x is a tensor"),
        ("n=x.npy", "n is a scalar"),
        ("x=missing.npy", "missing.npy is neither a number nor a .npy file"),
        ("n=2.5 --dtype T=int32", "`n` must be an integer"),
        ("x=x.npy --dtype T=int32", "`x` has dtype float32, but must have dtype int32"),
        ("--dtype T=float", "expected --dtype T=DTYPE with one of bool, int8"),
        ("--dtype U=int8", "U is not a dtype variable"),
        ("--meta BIAS=1.5", "NAME=INTEGER"),
        ("--meta TILE=1", "TILE is not a gpu.meta"),
        ("--option chek=false", "chek"),
        ("--grid 1,x", "--grid"),
        ("--grid 1,1,1,1", "grid"),
        ("--blocks -1", "--blocks"),
        ("--blocks 1", "this one is free"),
        ("--blocks 1 --grid 1", "not both"),
        ("--trace 1,x", "--trace"),
        ("--size Q=1", "Q is not a dimension"),
        ("--size x=-1", "from 0 to"),
        ("--size x=2147483648", "from 0 to"),
        ("--size x=2x2", "needs 1 extent"),
        ("x=x.npy --size x=4", "disagrees"),
        ("--kernel matmul --size M=2000000000 K=2000000000", "this machine has"),
        ("--kernel matmul a=x.npy", "`a` has rank 1"),
        ("--save n=n.npy", "n is not a tensor"),
        ("--kernel matmul --size N=2 N=3", "N is given twice"),
        ("--save y=.", "not a writable file"),
        ("--save y=no/y.npy", "No such file"),
        ("--save y=y.npy --save x=./y.npy", "a file of its own"),
    ],
)
def test_misuse(command, words, message):
    assert message in command(f"{RUN} {words}", 2)
    assert sorted(os.listdir()) == ["k.py", "x.npy"]


def test_several_kernels_need_a_choice(command):
    write(Path("k.py"), KERNELS.replace("main", "scale"))
    assert "matmul, scale, histogram" in command(RUN, 2)


def test_save_is_checked_before_the_run_and_a_fault_saves_nothing(command):
    before = Path("x.npy").read_bytes()
    assert "out-of-bounds" in command(f"{RUN} x=x.npy --grid 4 --save y=x.npy --save x=new.npy", 1)
    assert "out-of-bounds" not in command(f"{RUN} x=x.npy --grid 4 --save y=no/y.npy", 2)
    assert sorted(os.listdir()) == ["k.py", "x.npy"] and Path("x.npy").read_bytes() == before


def test_an_interrupted_save_leaves_nothing(command, monkeypatch):
    def interrupted(array, stream):
        stream.write(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr("lanewise.cli.launch.save_array", interrupted)
    assert command(f"{RUN} --save y=y.npy", 130).endswith("interrupted\n")
    assert sorted(os.listdir()) == ["k.py", "x.npy"]


def test_save_replaces_arrays_and_nothing_else(command):
    notes, scratch = write(Path("notes.txt"), "mine"), write(Path("scratch"), "")
    assert "not a .npy file" in command(f"{RUN} --save y=notes.txt", 2)
    assert notes.read_text() == "mine"
    for size in (2, 3):
        command(f"{RUN} --size x={size} --save y=scratch")
        assert np.load(scratch).shape == (size,)


def test_a_name_may_be_typed_as_the_source_spells_it(command):
    """Python reads the micro sign as a Greek mu."""
    source = "@kernel\ndef fµ[Tµ, Nµ](µ: Tµ, yµ: Tensor[Tµ, Nµ], i: Index):\n    yµ[i] = µ\n"
    write(Path("micro.py"), PYTHON + source)
    command("run micro.py --backend simulator --kernel fµ µ=2.5 --size Nµ=3 --dtype Tµ=float64 --save yµ=y.npy")
    assert np.load("y.npy").tolist() == [2.5] * 3
    assert "float16" in command("ir micro.py --dtype Tµ=float16")
