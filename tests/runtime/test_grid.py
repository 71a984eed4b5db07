import msgspec
import numpy as np
import pytest
from runtime.kernels import ADD, MATRICES, VECTORS, checked, compiled
from runtime.producers import Interface

from lanewise import LaunchError
from lanewise.core.launch.plan import Plan

ID = "i = gpu.global_id(0)"
IDS = "i, j = gpu.global_id(0), gpu.global_id(1)"


@pytest.fixture
def grid_of(mock):
    def launch(signature, lines, *arguments, **options):
        """Each tuple is the shape of a tensor."""
        given = [Interface(np.zeros(each, np.float32)) if isinstance(each, tuple) else each for each in arguments]
        compiled(signature, *lines, backend="mock")(*given, **options)
        return mock.geometries.pop().grid

    return launch


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ((ID, "out[i] = x[i] + y[i]"), (7, 1, 1)),
        (("out[gpu.global_id(0)] = 1.0",), (7, 1, 1)),
        ((ID, "j = i", "out[j] = x[i + 1]"), (7, 1, 1)),
        ((ID, "gpu.atomic_add(out, i, x[i])"), (7, 1, 1)),
        ((ID, "gpu.atomic_add(out, 0, x[i])"), (3, 1, 1)),
        ((ID, "out[i + 1] = y[i]"), (5, 1, 1)),
        ((ID, "print(y[i])"), (5, 1, 1)),
        ((ID, "own = gpu.local(float32, 9)", "own[0] = x[i]", "own[i] = 1.0", "out[i] = own[1]"), (7, 1, 1)),
        (("out[gpu.global_id(2)] = 1.0",), (1, 1, 7)),
        (("out[0] = x[0]",), (1, 1, 1)),
        ((ID, "gpu.launch(len(x) * len(y), 2)", "out[i] = 1.0"), (15, 2, 1)),
    ],
)
def test_default_grid(grid_of, lines, expected):
    assert grid_of(VECTORS, lines, (3,), (5,), (7,)) == expected


def test_each_axis_has_its_own_candidates(grid_of):
    assert grid_of(MATRICES, (IDS, "out[j, i] = x[i, j]"), (9, 9), (2, 3)) == (3, 2, 1)
    assert grid_of(MATRICES, (IDS, "gpu.atomic_add(out, (i, 0), x[i, j])"), (9, 8), (2, 3)) == (2, 8, 1)
    assert grid_of(f"i: Index, j: Index, {MATRICES}", ("out[i, j] = 1.0",), (9, 9), (2, 3)) == (2, 3, 1)


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ((ID, "out[i] = 1.0", "y[i] = 1.0"), r"disagree \(out.shape\[0\] is 7, y.shape\[0\] is 5\)"),
        ((ID, "out[i] = 1.0", "gpu.atomic_add(y, 0, x[i])"), r"disagree \(out.shape\[0\] is 7, x.shape\[0\] is 3\)"),
        ((ID, "out[2 * i] = 1.0"), r"no tensor dimension is indexed by exactly global_id\(0\)"),
        ((ID, "i += 1", "out[i] = 1.0"), r"exactly global_id\(0\)"),
        ((ID, "out[i] = float32(gpu.grid_size(1))"), r"axis 1 .* exactly global_id\(1\)"),
    ],
)
def test_work_is_never_dropped_silently(grid_of, lines, reason):
    with pytest.raises(LaunchError, match=f"{reason}.*pass grid="):
        grid_of(VECTORS, lines, (3,), (5,), (7,))
    assert grid_of(VECTORS, lines, (3,), (5,), (7,), grid=2) == (2, 1, 1)


@pytest.mark.parametrize(("grid", "count"), [(5, 5), ((5,), 5), ([5, 3], 15), ((np.int64(2), 3, 4), 24), ((4, 0), 0)])
def test_a_given_grid_runs_that_many_threads_on_unused_axes_too(grid, count):
    total = np.zeros(1, np.int32)
    compiled("total: Tensor[int32, 1]", "gpu.atomic_add(total, 0, 1)")(total, grid=grid)
    assert total[0] == count


@pytest.mark.parametrize(
    "grid", [(), (1, 1, 1, 1), -1, 2**31, (1, 10**5000), 4.0, (4.0,), True, "4", (None,), {4}], ids=type
)
def test_a_bad_grid(grid):
    run, (x, y, out) = compiled(*ADD), np.ones((3, 4), np.float32)
    run(x, y, out, grid=4)
    run(x, y, out, grid=1)
    with pytest.raises(LaunchError, match="grid="):
        run(x, y, out, grid=grid)


def test_blocks_are_not_for_free_kernels():
    with pytest.raises(LaunchError, match=r"blocks=.*grid="):
        compiled(*ADD)(*np.ones((3, 4), np.float32), blocks=1)


def test_an_empty_grid_reaches_no_backend_but_is_still_checked(mock):
    run = compiled(*ADD, backend="mock")
    empty = Interface(np.zeros(0, np.float32), data=(0, False))
    run(empty, empty, empty)
    assert not mock.lowered and not mock.gpus[0].launched_on
    with pytest.raises(LaunchError, match="`y` has dtype int32"):
        run(empty, Interface(np.zeros(0, np.int32)), empty)


SCALARS = "out: Tensor[float32, int], n: int32, m: int32, f: float32"


@pytest.mark.parametrize(
    ("formula", "n", "m", "f", "expected"),
    [
        ("(len(out) + n - 1) // n", 4, 0, 0, 3),
        ("n * m // m", 2**30, 2**30, 0, 2**30),
        ("math.ceil(n / m)", 50_331_651, 3, 0, 16_777_217),
        ("n % m", -7, 2, 0, 1),
        ("int32(f * 10.0)", 0, 0, 0.7, 7),
        ("int32(math.sqrt(f))", 0, 0, 50, 7),
        ("int64(n) << m", 3, 66, 0, 12),
        ("max(n, m) if m > 0 else 2", 3, 0, 0, 2),
        ("n // m if m != 0 else 9", 3, 0, 0, 9),
        ("gpu.popcount(n) + gpu.clz(m)", -1, 1, 0, 63),
        ("gpu.bitcast(f, int32) >> 23", 0, 0, 1.0, 127),
    ],
)
def test_launch_formulas(grid_of, formula, n, m, f, expected):
    assert grid_of(SCALARS, (f"gpu.launch({formula})", "out[0] = 1.0"), (10,), n, m, f) == (expected, 1, 1)


@pytest.mark.parametrize(
    ("formula", "n", "m", "message"),
    [
        ("n * m", 2**16, 2**16, r"n \* m.*n is 65536, m is 65536.* 4294967296 threads"),
        ("n - m", 1, 2, "-1 threads"),
        ("n // m", 1, 0, "n // m.*division by zero"),
        ("int32(math.sqrt(float32(n)))", -1, 0, "`sqrt`"),
    ],
)
def test_a_launch_formula_that_gives_no_grid(grid_of, formula, n, m, message):
    with pytest.raises(LaunchError, match=message):
        grid_of(SCALARS, (f"gpu.launch({formula})", "out[0] = 1.0"), (10,), n, m, 0)


def test_requirements_are_checked_at_every_launch():
    run = compiled(SCALARS, "gpu.require(n == 0 or len(out) % n == 0)", "gpu.require(f <= 0.1)", "out[0] = f")
    out = np.zeros(6, np.float32)
    run(out, 0, 0, 0.0)
    run(out, 3, 0, 0.1)
    with pytest.raises(LaunchError, match=r"n == 0 or len\(out\) % n == 0.*:4:.*out.shape\[0\] is 6, n is 4\)"):
        run(out, 4, 0, 0.0)
    with pytest.raises(LaunchError, match=r"f <= 0.1.*f is 0.25"):
        run(out, 3, 0, 0.25)
    assert out[0] == np.float32(0.1)


def test_the_plan_is_plain_data():
    plan = checked(f"{VECTORS}, n: int32", ID, "gpu.require(n < len(x))", "out[i] = x[i]").plan
    assert msgspec.json.decode(msgspec.json.encode(plan), type=Plan) == plan
