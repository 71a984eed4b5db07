"""A launch that repeats an earlier one takes a shortcut, which must notice every difference that matters."""

import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from runtime.kernels import ADD, DOUBLE, compiled, copy_of
from runtime.producers import floats

import lanewise
from lanewise import KernelFault, LaunchError
from lanewise.runtime import CompiledKernel

SCALE = "by: float32, x: Tensor[float32, int], n: int32, out: Tensor[float32, int]"
SCALE = SCALE, "gpu.launch(n)", "i = gpu.global_id(0)", "out[i] = by * x[i]"
GENERIC = """
from lanewise import *
@kernel
def size[T](value: T, out: Tensor[float64, 1]):
    out[0] = float64(value + value)
"""


@pytest.fixture
def long_ways(monkeypatch):
    """Grows by one for each launch that takes no shortcut."""
    calls, launch = [], CompiledKernel.launch
    monkeypatch.setattr(CompiledKernel, "launch", lambda *arguments: (calls.append(1), launch(*arguments))[1])
    return calls


@pytest.fixture(params=["numpy", "torch"])
def tensor(request):
    """Makes a library's tensor over an array's memory."""
    return pytest.importorskip("torch").from_numpy if request.param == "torch" else lambda array: array


def warmed(run, *arguments, **named):
    for _ in range(3):
        run(*arguments, **named)
    return run


def aligned(count):
    memory = np.zeros(count + 4, np.float32)
    return memory[-memory.ctypes.data % 16 // 4 :][:count]


def test_repeated_launches_take_shortcuts_whatever_their_order(tensor, long_ways):
    run, x, out = compiled(*SCALE), np.arange(40, dtype=np.float32), np.zeros(40, np.float32)
    for step in range(5):
        for size, n in [(each, n) for each in range(20, 40) for n in (3, each)]:
            out[:] = 0
            run(step + 0.1, tensor(x[:size]), out=tensor(out[:size]), n=n)
            assert out.tolist() == [*(np.float32(step + 0.1) * x[:n]), *[0] * (40 - n)]
    assert len(long_ways) == 2 * 40


def test_a_shortcut_notices_another_layout_or_dtype(tensor):
    x, out = aligned(16).reshape(4, 4), aligned(16).reshape(4, 4)
    x.flat = range(16)
    run = warmed(compiled(*DOUBLE), tensor(x), tensor(out))
    run(tensor(x.T), tensor(out))
    assert (out == 2 * x.T).all()
    for bad, message in ((tensor(x.view(np.int32)), "dtype"), (tensor(x.ravel()), "rank"), (None, "must be a tensor")):
        with pytest.raises(LaunchError, match=message):
            run(bad, tensor(out))
    with pytest.raises(KernelFault):
        run(tensor(x[:3]), tensor(out))
    with pytest.raises(LaunchError, match="missing `out`"):
        run(tensor(x))


def test_a_shortcut_notices_alignment_and_overlap(tensor, long_ways):
    memory = aligned(64)
    run = warmed(compiled(*copy_of("float32")), tensor(memory[:8]), tensor(memory[8:16]))
    run(tensor(memory[32:40]), tensor(memory[24:32]))
    assert len(long_ways) == 2
    run(tensor(memory[33:41]), tensor(memory[24:32]))
    assert len(long_ways) == 3
    warmed(run, tensor(memory[:8]), tensor(memory[:8]))
    for start in (4, 12):
        with pytest.raises(LaunchError, match="overlaps"):
            run(tensor(memory[start : start + 8]), tensor(memory[8:16]))


def test_a_shortcut_for_one_tensor_passed_twice_serves_no_two(tensor):
    x, y, out = floats(1, 2), floats(10, 20), floats(0, 0)
    both = tensor(x)
    warmed(compiled(*ADD), both, both, tensor(out))(both, tensor(y), tensor(out))
    assert out.tolist() == [11, 22]


def test_a_shortcut_notices_a_read_only_output():
    out = floats(0)
    run = warmed(compiled(*copy_of("float32")), floats(1), out)
    out.flags.writeable = False
    with pytest.raises(LaunchError, match="read-only"):
        run(floats(1), out)


@pytest.mark.parametrize(
    ("good", "bad"), [(1, True), (2, 2.0), ((2,), (2.0,)), ((2, 1), (2, True)), (2, np.array([2, 2])), ([2], [2.0])]
)
def test_a_shortcut_notices_a_grid_that_only_looks_the_same(good, bad):
    x, out = floats(1, 2, 3), floats(0, 0, 0)
    run = warmed(compiled(*copy_of("float32")), x, out, grid=good)
    for name, value in {"grid": bad, "blocks": 1, "stream": "s", "y": 1}.items():
        with pytest.raises(LaunchError, match=f"{name}=|`{name}`"):
            run(x, out, **{"grid": good, name: value})
    run(x, out)
    assert out.tolist() == [1, 2, 3]


@pytest.mark.parametrize(("by", "n"), [(1e39, 2), ("1", 2), (1.0, 2.0), (1.0, 2**32 + 2), (1.0, -2)])
def test_a_shortcut_notices_a_bad_scalar(by, n):
    x, out = floats(1, 2), floats(0, 0)
    run = warmed(compiled(*SCALE), 1.0, x, 2, out)
    with pytest.raises(LaunchError, match=r"\bn\b" if by == 1.0 else "`by`"):
        run(by, x, n, out)


def test_a_generic_kernel_takes_the_shortcut_of_its_scalars_type(long_ways):
    run, out = lanewise.parse(GENERIC, language="python").size.compile("simulator"), np.zeros(1)
    cases = [(2**30, -(2**31)), (np.int64(2**30), 2**31), (0.1, 2 * float(np.float32(0.1))), (np.float64(0.1), 0.2)]
    for value, doubled in cases * 4:
        run(value, out)
        assert out[0] == doubled
    assert len(long_ways) == 2 * 4


def test_a_shortcut_holds_no_tensor(tensor):
    x = tensor(floats(1))
    run, watched = warmed(compiled(*copy_of("float32")), x, x), weakref.ref(x)
    del x
    assert watched() is None and run


def test_a_fault_in_a_shortcut_is_not_tried_again():
    run = compiled("to: Tensor[int32, 1], out: Tensor[float32, 2]", "out[0] += 1", "out[to[0]] = 7")
    to, out = np.ones(1, np.int32), floats(0, 0)
    warmed(run, to, out)
    to[0] = 5
    with pytest.raises(KernelFault):
        run(to, out)
    assert out[0] == 4


def test_threads_share_shortcuts(tensor):
    run = compiled(*SCALE)

    def scaled(number):
        out = np.zeros(3 + number % 5, np.float32)
        run(number, tensor(np.ones_like(out)), len(out), tensor(out))
        return out.tolist()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(scaled, range(300))) == [[number] * (3 + number % 5) for number in range(300)]


@pytest.mark.parametrize("has_guard", [True, False])
def test_a_shortcut_notices_what_torch_hides(monkeypatch, long_ways, has_guard):
    torch = pytest.importorskip("torch")
    if not has_guard:
        monkeypatch.delattr(torch._C._dynamo.guards, "TensorGuards")
    numbers, out = torch.tensor([1 + 2j, 3 + 4j]), torch.zeros(2)
    run = warmed(compiled(*copy_of("float32")), numbers.imag, out)
    assert (len(long_ways), out._version) == (2, 3)
    warmed(run, torch.ones(2), out)
    freed, weight = torch.ones(2), torch.nn.Parameter(torch.ones(2))
    freed.untyped_storage().resize_(0)
    for x in (numbers.conj().imag, torch.ones(2).to_sparse(), torch.ones(2, device="meta"), freed):
        with pytest.raises(LaunchError, match="`x`"):
            run(x, out)
    with torch.no_grad():
        warmed(run, out, weight)
    for tracked in (weight, torch.zeros(2, requires_grad=True)):
        with pytest.raises(LaunchError, match="requires grad"):
            run(out, tracked)
