"""Guards, atomics, private arrays, prints and the order of a thread's own accesses."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.drawing import RNG
from support.sources import python_kernel

import lanewise


def fault_of(backend, kernel, *arguments, **launch):
    with pytest.raises(lanewise.KernelFault) as caught:
        backend.run(kernel, *arguments, **launch)
    return caught.value


@pytest.mark.parametrize("bad", [-1, 7, 2**31 - 1])
def test_a_bad_store_is_reported_and_writes_nothing(backend, bad):
    kernel = python_kernel("to: Tensor[int32, N], out: Tensor[int32, M]", "i = gpu.global_id(0)\nout[to[i]] = 1")
    memory = np.zeros(21, np.int32)
    fault = fault_of(backend, kernel, np.array([0, 1, bad, 3], np.int32), memory[7:14])
    assert (fault.kind, fault.span.line) == ("out-of-bounds", 8)
    assert fault.message == f"thread (2,) writes out[{bad}], but out has shape (7,)"
    assert not memory[:7].any() and not memory[14:].any()
    backend.run(kernel, np.arange(4, dtype=np.int32), memory[7:14])
    assert memory.sum() == 4


def test_a_shared_load_names_a_thread_that_really_makes_it(backend):
    kernel = python_kernel(
        "x: Tensor[int32, M, K], out: Tensor[int32, M, N], chosen: int32",
        """
        i, j = gpu.global_id(0), gpu.global_id(1)
        if j * j == chosen:
            out[i, j] = x[i + 1, 2]
        """,
    )
    x, out = np.ones((5, 3), np.int32), np.zeros((5, 40), np.int32)
    assert fault_of(backend, kernel, x, out, 36).message == "thread (4, 6) reads x[5, 2], but x has shape (5, 3)"
    backend.run(kernel, x, out, 35)


def test_a_fault_ends_a_loop_that_zeros_would_keep_going(backend):
    kernel = python_kernel(
        "x: Tensor[int32, N], out: Tensor[int32, M]",
        """
        k = gpu.global_id(0)
        while x[k] == 0:
            k += 1
        out[gpu.global_id(0)] = k
        """,
    )
    assert "reads x[9]" in fault_of(backend, kernel, np.zeros(9, np.int32), np.zeros(3, np.int32)).message


@pytest.mark.parametrize(
    ("line", "kind"), [("assert x[i] != 0", "assertion"), ("x[i] = 5 // x[i]", "division-by-zero")]
)
def test_checks(backend, line, kind):
    kernel = python_kernel("x: Tensor[int32, N]", f"i = gpu.global_id(0)\n{line}\nx[i] += 1")
    fault = fault_of(backend, kernel, np.arange(-70, 30, dtype=np.int32))
    assert (fault.kind, fault.span.line) == (kind, 8)
    assert "thread (70,)" in fault.message


def test_prints_come_in_thread_order(backend, capsys):
    kernel = python_kernel(
        "x: Tensor[float32, M, N], big: uint64",
        """
        i, j = gpu.global_id(0), gpu.global_id(1)
        if j != 1:
            print("at", i, j, x[i, j])
            print(x[i, j] > 0.2, big)
        """,
    )
    backend.run(kernel, np.array([[0.1, 9, -np.inf], [2.5, 9, 1e-40]], np.float32), 2**64 - 1)
    lines = capsys.readouterr().out.splitlines()
    assert lines[::2] == ["at 0 0 0.1", "at 0 2 -inf", "at 1 0 2.5", "at 1 2 1e-40"]
    assert lines[1::2] == [f"{word} {2**64 - 1}" for word in ("false", "false", "true", "false")]


@pytest.mark.parametrize("index", ["0", "i % 3"])
@pytest.mark.parametrize(
    ("op", "dtype"),
    [(op, dtype) for op in ("add", "min", "max") for dtype in ("int32", "uint64", "float32", "float64")]
    + [("add", "float16"), ("and", "uint32"), ("or", "int64"), ("xor", "int32")],
)
def test_atomics_combine(backend, op, dtype, index):
    kernel = python_kernel(
        f"x: Tensor[{dtype}, N], out: Tensor[{dtype}, 3]",
        f"i = gpu.global_id(0)\nif i != 4:\n    gpu.atomic_{op}(out, {index}, x[i])",
    )
    x, out = RNG.integers(-9, 9, 75).astype(dtype), np.full(3, 3, dtype)
    expected, ufunc = out.copy(), {"min": np.minimum, "max": np.maximum, "add": np.add}.get(op)
    threads = np.delete(np.arange(75), 4)
    (ufunc or getattr(np, f"bitwise_{op}")).at(expected, threads % 3 * (index != "0"), x[threads])
    backend.run(kernel, x, out)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("op", ["min", "max"])
def test_float_atomics_propagate_nan_of_either_sign(backend, op):
    kernel = python_kernel(
        "x: Tensor[float32, N], out: Tensor[float32, N]", f"i = gpu.global_id(0)\ngpu.atomic_{op}(out, i, x[i])"
    )
    values = np.array([np.nan, -np.nan, 1, -1], np.float32)
    x, out = np.repeat(values, 4), np.tile(values, 4)
    expected = getattr(np, f"{op}imum")(x, out)
    backend.run(kernel, x, out)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("threads", [1, 5, 300])
def test_each_thread_gets_its_own_ticket(backend, threads):
    kernel = python_kernel(
        "counter: Tensor[int32, 1], out: Tensor[int32, N]", "out[gpu.global_id(0)] = gpu.atomic_add(counter, 0, 1)"
    )
    counter, out = np.zeros(1, np.int32), np.zeros(threads, np.int32)
    backend.run(kernel, counter, out, grid=threads)
    assert (counter[0], sorted(out)) == (threads, list(range(threads)))


@pytest.mark.parametrize("dtype", ["int32", "float32", "uint64", "float64"])
@pytest.mark.parametrize("threads", [3, 70])
def test_exchange_and_compare_and_swap(backend, dtype, threads):
    kernel = python_kernel(
        f"cells: Tensor[{dtype}, 2], seen: Tensor[{dtype}, N, 2]",
        f"""
        i = gpu.global_id(0)
        if i > 0:
            seen[i, 0] = gpu.atomic_cas(cells, 0, 0, {dtype}(i))
        seen[i, 1] = gpu.atomic_exchange(cells, 1, {dtype}(i + 1))
        """,
    )
    cells, seen = np.zeros(2, dtype), np.zeros((threads, 2), dtype)
    backend.run(kernel, cells, seen, grid=threads)
    assert [i if i == cells[0] else seen[i, 0] for i in range(1, threads)] == [cells[0]] * (threads - 1)
    assert seen[int(cells[0]), 0] == 0
    assert sorted([*seen[:, 1], cells[1]]) == list(range(threads + 1))


def test_a_thread_sees_its_own_writes(backend):
    kernel = python_kernel(
        "x: Tensor[int32, M, N]",
        """
        i, n = gpu.global_id(0), x.shape[1]
        for k in range(n):
            x[i, k] += 1
        for k in range(1, n):
            x[i, k] += x[i, k - 1]
        for k in range(n // 2):
            x[i, k], x[i, n - 1 - k] = x[i, n - 1 - k], x[i, k]
        """,
    )
    x = RNG.integers(0, 9, (7, 50), dtype=np.int32)
    expected = np.cumsum(x + 1, axis=1)[:, ::-1]
    backend.run(kernel, x)
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64", "uint8"])
def test_private_arrays_sort(backend, dtype):
    kernel = python_kernel(
        f"x: Tensor[{dtype}, M, 6]",
        f"""
        i = gpu.global_id(0)
        row = gpu.local({dtype}, (2, 6))
        for k in range(6):
            place = k
            while place > 0 and row[1, place - 1] > x[i, k]:
                row[1, place] = row[1, place - 1]
                place -= 1
            row[1, place] = x[i, k]
        for k in range(6):
            x[i, k] = row[1, k]
        """,
    )
    x = RNG.integers(-99, 99, (11, 6)).astype(dtype)
    expected = np.sort(x)
    backend.run(kernel, x)
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint32", "uint64"])
def test_ranges_at_the_ends_of_their_type(backend, dtype):
    signed = dtype.removeprefix("u")
    kernel = python_kernel(
        f"ends: Tensor[{dtype}, N, 2], steps: Tensor[{signed}, N], out: Tensor[{dtype}, N, 2]",
        f"""
        i = gpu.global_id(0)
        count, last = {dtype}(0), {dtype}(0)
        for k in range(ends[i, 0], ends[i, 1], steps[i]):
            count, last = count + 1, k
        out[i, 0], out[i, 1] = count, last
        """,
    )
    low, high, stride = np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(signed).max
    cases = [
        (low, high, stride),
        (high, low, -stride - 1),
        (high - 3, high, 2),
        (low + 3, low, -1),
        (high, low, 1),
        (5, 5, -2),
    ]
    out = np.zeros((len(cases), 2), dtype)
    backend.run(
        kernel, np.array([case[:2] for case in cases], dtype), np.array([case[2] for case in cases], signed), out
    )
    assert out.tolist() == [[len(range(*case)), [0, *range(*case)][-1]] for case in cases]


def test_a_later_iteration_overwrites_an_earlier_one(backend):
    kernel = python_kernel(
        "v: Tensor[int32, K], out: Tensor[int32, M, N], width: int32",
        """
        i = gpu.global_id(0)
        for t in range(v.shape[0]):
            for k in range(width):
                out[i, t + k] = v[t]
        """,
    )
    out = np.zeros((2, 1063), np.int32)
    backend.run(kernel, np.arange(40, dtype=np.int32), out, 1024)
    np.testing.assert_array_equal(out, [np.minimum(np.arange(1063), 39)] * 2)


def test_a_fault_in_the_longer_of_two_like_loops(backend):
    kernel = python_kernel(
        "x: Tensor[int32, K], out: Tensor[int32, N], place: int32, first: int32",
        """
        total = 0
        for k in range(10):
            if k >= first: total += x[place]
        for k in range(14):
            if k >= first: total += x[place]
        out[gpu.global_id(0)] = total
        """,
    )
    assert fault_of(backend, kernel, np.zeros(4, np.int32), np.zeros(3, np.int32), 100, 12).span.line == 11


def test_deeply_nested_conditions(backend):
    tests = (" and ".join(f"v != {8 * level + term}" for term in range(8)) for level in range(28))
    nest = "".join(f"{' ' * level}if {test}:\n" for level, test in enumerate(tests))
    kernel = python_kernel("x: Tensor[int32, N]", f"i = gpu.global_id(0)\nv = x[i]\n{nest}{' ' * 28}x[i] = -1")
    x = np.array([0, 100, 223, 224, 500], np.int32)
    backend.run(kernel, x)
    assert x.tolist() == [0, 100, 223, -1, -1]


@pytest.mark.gpu
def test_faults_from_many_threads_at_once_are_told_apart():
    torch = pytest.importorskip("torch")
    names = [f"x{number}" for number in range(4)]
    kernels = [
        python_kernel(f"{x}: Tensor[int32, N]", f"{x}[{x}[gpu.global_id(0)]] = 9").compile("triton") for x in names
    ]

    def faults(number):
        seen = set()
        for _ in range(50):
            kernels[number](torch.full((1,), 10 + number, dtype=torch.int32, device="cuda"))
            try:
                lanewise.synchronize()
            except lanewise.KernelFault as fault:
                seen.add(fault.message)
        return seen

    with ThreadPoolExecutor(4) as pool:
        messages = set().union(*pool.map(faults, range(4)))
    assert messages
    assert messages <= {f"thread (0,) writes x{n}[{10 + n}], but x{n} has shape (1,)" for n in range(4)}
