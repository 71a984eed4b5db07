"""What an op takes, writes and returns, when it is called eagerly."""

import copy
import pickle
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from pytorch.kernels import (  # noqa: E402
    ADD,
    BACKENDS,
    COUNT,
    HEADER,
    PAIR_SUMS,
    SCALE,
    add,
    add_into,
    kernel_of,
    pair_sums,
    plain_scale,
    scale,
)

import lanewise  # noqa: E402
from lanewise import CompileError, Index, LaunchError, PluginError, Tensor, float32  # noqa: E402
from lanewise.core.checked import CheckedKernel  # noqa: E402
from lanewise.torch import custom_op  # noqa: E402
from lanewise.torch.coverage import overwritten  # noqa: E402
from lanewise.torch.template import Template  # noqa: E402

FACTOR = 2


@pytest.fixture
def poisoned():
    """PyTorch then fills `torch.empty` with NaN, so an element that nothing wrote shows."""
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def schema_of(op):
    return "(" + str(op.overload._schema).partition("(")[2].replace(", SymInt[]? grid=None, SymInt[]? blocks=None", "")


def test_the_schema_follows_the_parameters_and_effects():
    kernel = kernel_of(
        "x: Tensor[T, N], n: int32, a: float32, on: bool, t: T, seen: Tensor[int32, N], out: Tensor[T, N], i: Index",
        "gpu.atomic_add(seen, i, n)",
        "out[i] = x[i] * t",
    )
    start = "(Tensor x_, SymInt n_, float a_, bool on_, Scalar t_, Tensor(a5!) seen_"
    assert schema_of(custom_op(kernel, "simulator")) == f"{start}, Tensor(a6!) out_) -> ()"
    assert schema_of(custom_op(kernel, "simulator", outputs="out")) == f"{start}) -> Tensor"


def test_writing_in_place(device):
    x, out = torch.arange(5.0, device=device), torch.zeros(10, device=device)
    for launch in range(1, 5):
        assert add_into(x, out=out[::2], y=x) is None
        assert out._version == 2 * launch and x._version == 0  # the op raises it, and so does its launch
    assert out.tolist() == [0, 0, 2, 0, 4, 0, 6, 0, 8, 0]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64])
def test_outputs_take_the_shape_and_dtype_of_each_call(device, dtype):
    for size in (3, 0, 100, 3):
        x = torch.arange(size, device=device).to(dtype)
        torch.testing.assert_close(add(x, x), x + x, rtol=0, atol=0)


def test_scalars_keep_their_values(device):
    kernel = kernel_of(
        "a: uint64, b: int64, on: bool, t: T, out: Tensor[uint64, 3], ts: Tensor[T, 1]",
        "out[0], out[1], out[2], ts[0] = a, uint64(b), uint64(on), t",
    )
    out = torch.empty(3, dtype=torch.uint64, device=device)
    ts = torch.empty(1, dtype=torch.float64, device=device)
    custom_op(kernel, BACKENDS)(2**64 - 1, 2**63 - 1, True, 0.1, out, ts)
    assert out.tolist() == [2**64 - 1, 2**63 - 1, 1] and ts.item() == 0.1


SCALARS = [2, 1, True, 3.0, -0.5, 2**63, 2**64 - 1, 2**64, -(2**63) - 1, 10**400, "1", 1j, Fraction(1, 2)]
SCALARS += [np.float32(3.5), np.int8(-3), np.True_, np.uint64(2**64 - 1), np.int64(2**60 + 1), np.complex64(1j)]


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint64", "bool", "float32", "T=int64", "T=uint64", "T=float64"])
def test_a_scalar_is_taken_or_refused_as_by_a_plain_launch(dtype):
    declared, dtype = dtype.split("=")[0], dtype.split("=")[-1]
    kernel = kernel_of(f"a: {declared}, out: Tensor[{declared}, 1]", "out[0] = a")

    def stored(call, value):
        try:
            call(value, out := torch.zeros(1, dtype=getattr(torch, dtype)))
        except LaunchError as error:
            return "refused" if "`a`" in str(error) else error
        return out.item()

    op, plain = custom_op(kernel, "simulator"), kernel.compile("simulator")
    assert [stored(op, value) for value in SCALARS] == [stored(plain, value) for value in SCALARS]


@pytest.mark.parametrize("size", [2.0, np.float32(1.5), True, torch.tensor(2)])
def test_a_size_is_an_integer(size):
    x = torch.ones(4)
    assert add(x, x, grid=np.int64(1)).tolist() == [2, 0, 0, 0]
    with pytest.raises(LaunchError, match="add: grid= takes integers"):
        add(x, x, grid=size)
    with pytest.raises(LaunchError, match="pair_sums: the shape of `out` takes integers"):
        custom_op(PAIR_SUMS, "simulator", outputs={"out": lambda: size})(x)


def test_one_tensor_passed_twice(device):
    x = torch.ones(2, 2, device=device)
    add_into(x[0], x[0], x[0])
    assert x.tolist() == [[2, 2], [1, 1]]
    add_into(x[0], x[1], x[:, 1])
    assert x.tolist() == [[2, 3], [1, 3]]
    with pytest.raises(LaunchError, match="overlap one another"):
        add_into(x[0], x[0], x[0, :1].expand(2))
    both = kernel_of("a: Tensor[T, N], b: Tensor[T, N], i: Index", "a[i], b[i] = 1, 2")
    with pytest.raises(LaunchError, match="overlaps"):
        custom_op(both, BACKENDS)(x[0], x[:, 0])


def test_given_shapes(device):
    assert pair_sums(torch.arange(7.0, device=device)).tolist() == [1, 5, 9]
    first_two = custom_op(PAIR_SUMS, BACKENDS, outputs={"out": (2,)})
    assert first_two(torch.arange(7.0, device=device)).tolist() == [1, 5]


def test_grid_and_blocks(device):
    x = torch.ones(2, device=device)
    count = custom_op(COUNT, BACKENDS, outputs="out")
    assert [count(x, **grid)[0].item() for grid in ({}, {"grid": 7}, {"grid": (2, 3)})] == [1, 7, 6]
    signature = "out: Tensor[float32, 1], x: Tensor[float32, N]"
    in_blocks = kernel_of(signature, "gpu.atomic_add(out, 0, x[0])", marker="@kernel(block=32)")
    assert custom_op(in_blocks, BACKENDS, outputs="out")(x, blocks=3).item() == 96


def test_elements_that_a_grid_leaves_out_are_zero(poisoned):
    x = torch.ones(4)
    assert add(x, x).tolist() == [2, 2, 2, 2] and add(x, x, grid=2).tolist() == [2, 2, 0, 0]


ROW = "for j in range(x.shape[1]):"


@pytest.mark.parametrize(
    ("lines", "is_whole"),
    [
        (["out[i, gpu.global_id(1)] = 1"], True),
        ([ROW, "    out[i, j] = 1"], True),
        ([ROW, "    out[i, j] += 1"], False),
        ([ROW, "    if j > 0:", "        out[i, j] = 1"], False),
        ([ROW, "    out[i, j] = 1", "    if x[i, j] == 0:", "        break"], False),
        ([ROW, "    for k in range(len(empty)):", "        out[i, j] = 1"], False),
        ([ROW, "    out[i, j] = 1 + empty[gpu.global_id(1)]"], False),
        (["for j in range(1, x.shape[1]):", "    out[i, j] = 1"], False),
        (["for j in range(0, x.shape[1], 2):", "    out[i, j] = 1"], False),
        (["for j in range(x.shape[0]):", "    out[i, j] = 1"], False),
        (["for j in range(2):", "    out[i, j] = 1"], False),
        (["gpu.launch(1)", ROW, "    out[i, j] = 1"], False),
        (["out[i, 0] = 1"], False),
        (["if x[i, 0] == 0:", "    return", ROW, "    out[i, j] = 1"], False),
        ([ROW, "    out[i, j] = 1", "    if j == 0:", "        return"], False),
        ([ROW, "    if j == 1:", "        continue", "    out[i, j] = 1"], False),
    ],
)
def test_an_output_is_left_unfilled_only_if_the_kernel_overwrites_it(poisoned, lines, is_whole):
    signature = "x: Tensor[float32, M, N], empty: Tensor[float32, int], out: Tensor[float32, M, N], i: Index"
    kernel, x, expected = kernel_of(signature, *lines), torch.zeros(2, 3), torch.zeros(2, 3)
    kernel.compile("simulator")(x, torch.zeros(0), expected)
    assert torch.equal(custom_op(kernel, "simulator", outputs="out")(x, torch.zeros(0)), expected)
    assert overwritten(CheckedKernel(kernel.ir)) == ({"out"} if is_whole else set())


def test_a_diagonal_is_no_whole_matrix(poisoned):
    kernel = kernel_of("x: Tensor[float32, N], out: Tensor[float32, N, N], i: Index", "out[i, i] = x[i]")
    assert torch.equal(custom_op(kernel, "simulator", outputs="out")(torch.ones(3)), torch.eye(3))


def test_an_atomic_maximum_needs_its_start(device):
    kernel = kernel_of("x: Tensor[float32, N], peak: Tensor[float32, 1], i: Index", "gpu.atomic_max(peak, 0, x[i])")
    with pytest.raises(PluginError, match=r'atomic max of `peak` .* fill=\{"peak": value\}'):
        custom_op(kernel, BACKENDS, outputs="peak")
    peak = custom_op(kernel, BACKENDS, outputs="peak", fill={"peak": -torch.inf})
    assert peak(torch.tensor([-3.0, -2.0], device=device)).item() == -2


def test_a_fill_must_fit_the_dtype_of_each_call():
    kernel = kernel_of("x: Tensor[T, N], peak: Tensor[T, 1], i: Index", "gpu.atomic_max(peak, 0, x[i])")

    def peak(start):
        return custom_op(kernel, "simulator", outputs="peak", fill={"peak": start})(torch.tensor([-7]).int()).item()

    assert [peak(start) for start in (-torch.inf, torch.inf, 2.0, np.float32(-3))] == [-7, 2**31 - 1, 2, -3]
    for start in (0.5, 2**31, torch.nan):
        with pytest.raises(LaunchError, match="f: in fill=, `peak`"):
            peak(start)


def test_meta_dtypes_and_options():
    kernel = kernel_of("x: Tensor[T, N], out: Tensor[U, N], i: Index", 'out[i] = U(x[i] << gpu.meta("BITS"))')
    settings = {"meta": {"BITS": 3}, "dtypes": {"U": torch.float16}, "options": {"simulator": {"reference": True}}}
    out = custom_op(kernel, "simulator", outputs="out", **settings)(torch.tensor([1, 2]))
    assert out.tolist() == [8, 16] and out.dtype is torch.float16
    with pytest.raises(CompileError, match="BITS"):
        custom_op(kernel, "simulator")


def test_a_dtype_that_only_a_scalar_has_must_be_given():
    kernel, out = kernel_of("a: U, out: Tensor[float64, 1]", "out[0] = float64(a)"), torch.zeros(1, dtype=torch.float64)
    with pytest.raises(PluginError, match="no input tensor chooses U, the dtype of `a`"):
        custom_op(kernel, "simulator")
    custom_op(kernel, "simulator", dtypes={"U": torch.float64})(0.1, out)
    assert out.item() == 0.1


def test_a_typescript_kernel_with_names_that_a_schema_cannot_hold():
    source = """import { kernel, type Index, type Tensor, type float32 } from "lanewise";
    export const größe = kernel(function größe<N extends number>(
      lambda: float32, $x: Tensor<float32, [N]>, self: Tensor<float32, [N]>, ñ: Tensor<float32, [N]>, i: Index,
    ) { ñ[i] = lambda * $x[i] + self[i]; });"""
    op, x, out = (
        custom_op(lanewise.parse(source, language="typescript").größe, "simulator"),
        torch.ones(1),
        torch.ones(1),
    )
    torch.compile(lambda: op(2.0, x, self=x, ñ=out), fullgraph=True, backend="aot_eager")()
    assert out.item() == 3


@pytest.mark.parametrize("name", ["mode", "dispatch_key", "shape0", "argument1"])
def test_a_parameter_may_have_a_name_that_pytorch_uses(name):
    signature = f"{name}: int32, ñ: Tensor[int32, 1], out: Tensor[int32, int]"
    op = custom_op(kernel_of(signature, f"ñ[0] = out[0] = {name}"), "simulator", outputs={"out": 1})
    written = torch.zeros(1, dtype=torch.int32)
    returned = torch.compile(lambda: op(3, written), fullgraph=True, backend="aot_eager")()
    assert written.item() == returned.item() == 3


WRONG_CALLS = {
    "scale: dimension N is 4 in `w`, but 3 in `x`": lambda x, w: (1.0, x, w.repeat(2)[:4]),
    "scale: `x` has rank 1, but must have rank 2": lambda x, w: (1.0, w, w),
    "scale: `w` has dtype float64, but must have dtype float32, as `x` has": lambda x, w: (1.0, x, w.double()),
    "scale: `x` has dtype torch.complex64, which no kernel can use": lambda x, w: (1.0, x.cfloat(), w),
    r"scale: `a` must be a number \(float64\), not Tensor": lambda x, w: (w[0], x, w),
    r"scale: `a` must be a number \(float64\), not NoneType": lambda x, w: (None, x, w),
    "scale: `w` must be a PyTorch tensor, not list": lambda x, w: (1.0, x, [1.0]),
    r"scale: missing `w`; the parameters are \(a, x, w\)": lambda x, w: (1.0, x),
}


@pytest.mark.parametrize("place", ["cpu", "meta"])
@pytest.mark.parametrize("message", WRONG_CALLS)
def test_real_and_fake_calls_are_checked_alike(place, message):
    x, w = torch.ones(2, 3, device=place), torch.ones(3, device=place)
    assert scale(1.0, x, w).shape == (2, 3)
    with pytest.raises(LaunchError, match=message):
        scale(*WRONG_CALLS[message](x, w))


def test_a_device_may_be_named_by_its_object():
    assert custom_op(ADD, {torch.device("cpu"): "simulator"}, outputs="out")(*torch.ones(2, 1)).item() == 2


def test_no_backend_stands_in_for_another():
    with pytest.raises(LaunchError, match="tensors are on cpu, but the op has a backend only for cuda"):
        custom_op(ADD, "triton", outputs="out")(torch.ones(1), torch.ones(1))
    with pytest.raises(LaunchError, match="`y` is on device meta, but `x` is on cpu"):
        add(torch.ones(1), torch.ones(1, device="meta"))


@pytest.mark.parametrize(
    ("kernel", "settings", "message"),
    [
        (ADD, {"backend": {"cuda": "simulator"}}, "`simulator` takes tensors on cpu, not on cuda"),
        (ADD, {"backend": ["simulator"]}, "one for each type of device"),
        (ADD, {"outputs": {"out"}}, "outputs= takes a name, a list"),
        (ADD, {"outputs": "otu"}, "Did you mean `out`"),
        (ADD, {"outputs": "x"}, "`x`, which is no tensor that add writes"),
        (ADD, {"outputs": ["out", "out"]}, "`out` twice"),
        (ADD, {"outputs": {"out": lambda z: 1}}, "names `z`"),
        (ADD, {"outputs": "out", "fill": {"x": 1}}, "fill= names `x`"),
        (ADD, {"outputs": "out", "fill": {"out": "1"}}, "takes a number"),
        (ADD, {"fill": 0}, "fill= takes names with their values"),
        (ADD, {"meta": {"TILE": 1}}, "meta= names `TILE`"),
        (ADD, {"dtypes": {"U": torch.int8}}, "dtypes= names `U`"),
        (ADD, {"options": {"triton": {}}}, "options= names `triton`"),
        (ADD, {"options": {"simulator": {"tune": True}}}, "tune"),
        (PAIR_SUMS, {"outputs": "out"}, "no input has dimension 0 of `out`"),
        (kernel_of("x: Tensor[T, N], o: Tensor[U, N], i: Index", "o[i] = U(x[i])"), {"outputs": "o"}, "chooses U"),
        (kernel_of("o: Tensor[T, 3], i: Index", "o[i] = 0"), {"outputs": "o"}, "no tensor to tell the device"),
        (kernel_of("x: Tensor[float32, N], i: Index", "print(x[i])"), {}, "writes no tensor"),
        (SCALE.compile("simulator"), {}, "not yet compiled"),
    ],
)
def test_a_wrong_definition_is_refused(kernel, settings, message):
    with pytest.raises(PluginError, match=message):
        custom_op(kernel, **{"backend": "simulator", **settings})


def test_inference_mode(device):
    w = torch.full((2,), 3.0, device=device, requires_grad=True)
    with torch.inference_mode():
        y = scale(2.0, torch.ones(1, 2, device=device), w)
        add_into(w, w, y[0])
    assert y.tolist() == [[6, 6]] and y.is_inference()


def test_autocast_gives_each_input_its_parameters_dtype(device):
    x, w = torch.rand(4, 4, device=device, requires_grad=True), torch.rand(4, device=device)
    with torch.autocast(device, dtype=torch.bfloat16):
        narrow = x @ x
        assert narrow.dtype is torch.bfloat16 and add(narrow[0], narrow[0]).dtype is torch.bfloat16
        torch.testing.assert_close(pair_sums(narrow[0]), narrow[0].float().view(2, 2).sum(1))
        ours, theirs = scale(2.0, narrow, w), plain_scale(2.0, narrow.float(), w)
    torch.testing.assert_close(ours, theirs)
    gradients = [torch.autograd.grad(y.sum(), x, retain_graph=True) for y in (ours, theirs)]
    torch.testing.assert_close(*gradients, rtol=0.02, atol=0.02)


@lanewise.kernel
def times(x: Tensor[float32, int], out: Tensor[float32, int], i: Index) -> None:
    out[i] = FACTOR * x[i]


def test_a_redefinition_is_a_new_op_and_the_old_one_keeps_its_meaning(monkeypatch):
    old, again = (custom_op(times, "simulator", outputs={"out": 1}) for _ in range(2))
    monkeypatch.setitem(globals(), "FACTOR", 3)
    new = custom_op(times, "simulator", outputs={"out": 1})
    assert old.overload is again.overload is not new.overload
    assert [op(torch.ones(1)).item() for op in (old, new, pickle.loads(pickle.dumps(old)))] == [2, 3, 2]


def summing(directory, accumulator, heading=""):
    """Where `T` is float64, it makes no difference whether the helper's accumulator is `T` or `float64`."""
    directory.mkdir()
    (directory / "helper.py").write_text(
        f"{heading}{HEADER}@device\n"
        f"def span[T](a: T, b: T) -> T: return T({accumulator}(a) + {accumulator}(b) - {accumulator}(a))\n"
    )
    (directory / "main.py").write_text(
        f"{heading}{HEADER}from helper import span\n"
        "@kernel\ndef f[T](x: Tensor[T, int], out: Tensor[T, 1]): out[0] = span(x[0], x[1])\n"
    )
    return custom_op(lanewise.load(directory / "main.py").f, "simulator", outputs="out")


def test_kernels_that_differ_only_for_some_dtypes_are_different_ops(tmp_path):
    narrow, wide = summing(tmp_path / "narrow", "T"), summing(tmp_path / "wide", "float64")
    assert [op(torch.tensor([1e8, 1])).item() for op in (narrow, wide)] == [0, 1]


def test_a_kernel_that_has_moved_is_the_same_op_and_its_faults_name_the_new_place(tmp_path):
    first = summing(tmp_path / "first", "T")
    first(torch.ones(2))
    moved = summing(tmp_path / "moved", "T", heading="UNUSED = 1\n")
    assert moved.overload is first.overload
    with pytest.raises(lanewise.Error, match=r"moved.main\.py:5"):
        moved(torch.ones(1))


def test_making_an_op_again_keeps_what_was_compiled(monkeypatch):
    x = torch.ones(2)
    custom_op(ADD, BACKENDS, outputs="out")(x, x)
    monkeypatch.delattr(Template, "compile")
    assert pickle.loads(pickle.dumps(add))(x, x).tolist() == [2, 2]


def test_a_module_that_holds_an_op_is_copied_and_pickled(tmp_path):
    module = torch.nn.Linear(2, 2)
    module.op = scale
    assert copy.deepcopy(module).op is scale
    torch.save(module, tmp_path / "module.pt")
    program = """if True:
        import torch
        op, x = torch.load("module.pt", weights_only=False).op, torch.ones(1, 1, requires_grad=True)
        op(3.0, x, torch.ones(1)).backward()
        print(op.overload, x.grad.item())"""
    root = str(Path(lanewise.__file__).parents[1])
    command = [sys.executable, "-c", f"import sys; sys.path.append({root!r})\n{program}"]
    printed = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert printed == f"{scale.overload} 6.0\n"
