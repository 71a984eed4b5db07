"""Backward kernels, and the ways of differentiating that are refused rather than got wrong."""

from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

from pytorch.kernels import (  # noqa: E402
    ADD,
    BACKENDS,
    HEADER,
    SCALE,
    SCALE_DX,
    add,
    add_into,
    kernel_of,
    plain_scale,
    scale,
)
from torch.autograd import forward_ad  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

import lanewise  # noqa: E402
from lanewise import LaunchError, PluginError  # noqa: E402
from lanewise.torch import custom_op  # noqa: E402

LAYER_NORM = lanewise.load(Path(__file__).parents[2] / "examples" / "layer_norm.py")
layer_norm = custom_op(LAYER_NORM.forward, BACKENDS, outputs=["y", "means", "scales"], backward=LAYER_NORM.backward)


def leaves(device, *shapes, dtype=torch.float32):
    return [torch.rand(shape, dtype=dtype, device=device, requires_grad=True) for shape in shapes]


def test_gradcheck(device):
    assert torch.autograd.gradcheck(scale, (1.5, *leaves(device, (3, 4), 4, dtype=torch.float64)))


USES = {
    "dense": lambda y: (y * y.detach().cos()).sum(),
    "expanded": lambda y: y.sum(),
    "transposed": lambda y: (y.T * y.detach().T.contiguous().cos()).sum(),
}


@pytest.mark.parametrize("use", USES)
def test_layer_norm_with_each_layout_of_gradient(device, use):
    x, weight, bias = given = leaves(device, (5, 40), 40, 40)
    ours, theirs = layer_norm(x, weight, bias)[0], torch.nn.functional.layer_norm(x, (40,), weight, bias)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(USES[use](y), given) for y in (ours, theirs)), rtol=0, atol=1e-4)


def test_only_the_kernels_that_are_needed_run_and_only_their_inputs_are_saved():
    x, w = torch.rand(2, 3), torch.rand(3, requires_grad=True)
    y = scale(2.0, x, w)
    assert [id(saved) for saved in y.grad_fn.saved_tensors] == [id(x)]
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        y.sum().backward()
    ran = {event.name.rpartition("_")[0] for event in profile.events() if event.name.startswith("lanewise::")}
    assert ran == {"lanewise::scale_dw"}
    torch.testing.assert_close(w.grad, 2 * (x * x).sum(0))


def test_a_gradient_is_made_contiguous_for_a_type_that_demands_it(tmp_path):
    (tmp_path / "lanewise.toml").write_text(
        '[tensors.acme]\nDense = { dtype = "float32", rank = 1, layout = "contiguous" }'
    )
    (tmp_path / "dense.py").write_text(
        f"{HEADER}from acme import Dense\n"
        "@kernel\ndef forward[N](x: Dense[N], y: Dense[N], i: Index): y[i] = 3 * x[i]\n"
        "@kernel\ndef backward[N](dy: Dense[N], dx: Dense[N], i: Index): dx[i] = 3 * dy[i]\n"
    )
    module, (x,) = lanewise.load(tmp_path / "dense.py"), leaves("cpu", 2)
    custom_op(module.forward, "simulator", outputs="y", backward=module.backward)(x).sum().backward()
    assert x.grad.tolist() == [3, 3]


def test_an_unused_output_has_a_gradient_of_zero(device):
    tensors = "x: Tensor[T, N], {0}s: Tensor[T, N], {0}c: Tensor[T, N], i: Index"
    forward = kernel_of(tensors.format(""), "s[i], c[i] = math.sin(x[i]), math.cos(x[i])")
    backward = kernel_of(
        "s: Tensor[T, N], c: Tensor[T, N], ds: Tensor[T, N], dc: Tensor[T, N], dx: Tensor[T, N], i: Index",
        "dx[i] = ds[i] * c[i] - dc[i] * s[i]",
    )
    sincos, (x,) = custom_op(forward, BACKENDS, outputs=["s", "c"], backward=backward), leaves(device, 5)
    sincos(x)[1].sum().backward()
    torch.testing.assert_close(x.grad, -x.detach().sin())


def test_a_gradient_is_never_dropped():
    x, weight, bias = leaves("cpu", (2, 3), 3, 3)
    y, means, _ = layer_norm(x, weight, bias)
    with pytest.raises(lanewise.Error, match="a gradient reached `means`, but no backward kernel reads `dmeans`"):
        (y.sum() + means.sum()).backward()
    without_dw = custom_op(SCALE, "simulator", outputs="y", backward=SCALE_DX)
    without_dw(1.0, x, weight.detach()).sum().backward()
    with pytest.raises(lanewise.Error, match="`w` requires grad, but no backward kernel writes `dw`"):
        without_dw(1.0, x, weight).sum().backward()
    with pytest.raises(lanewise.Error, match="add has no backward kernel"):
        add(weight, bias).sum().backward()


def test_a_second_derivative_is_refused():
    x, w = leaves("cpu", (2, 3), 3)
    (dx,) = torch.autograd.grad(scale(1.0, x, w).sum(), x, create_graph=True)
    with pytest.raises(lanewise.Error, match=r"scale_dx has no backward kernel.* first derivatives only"):
        dx.sum().backward()


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_forward_mode_is_refused():
    x, w = torch.ones(2, 3), torch.ones(3)
    with forward_ad.dual_level():
        assert scale(2.0, x, w).sum() == 12
        dual = forward_ad.make_dual(w, w)
        for call in (lambda: scale(1.0, x, dual), lambda: add_into(w, w, dual), lambda: add_into(dual, w, x[0])):
            with pytest.raises(LaunchError, match="no forward-mode rule"):
                call()
    with pytest.raises(LaunchError, match="no forward-mode rule"):
        torch.func.jvp(lambda w: scale(1.0, x, w), (w,), (w,))


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_the_transforms_of_torch_func(device):
    xs, w = (each.detach() for each in leaves(device, (4, 2, 3), 3))

    def results(function):
        gradient = torch.func.grad(lambda w, x: function(2.0, x, w).sum())
        return [
            torch.vmap(lambda x: function(2.0, x, w))(xs),
            gradient(w, xs[0]),
            torch.vmap(gradient, (None, 0))(w, xs),
            torch.func.grad(lambda xs: torch.vmap(lambda x: function(2.0, x, w))(xs).sum())(xs),
            torch.func.jacrev(lambda x: function(2.0, x, w))(xs[0]),
        ]

    torch.testing.assert_close(results(scale), results(plain_scale))
    with pytest.raises(RuntimeError, match="Batching rule not implemented for lanewise::add"):
        torch.vmap(lambda x: add_into(w, w, x[0]) or x)(xs)


def test_autocast_inside_a_transform():
    x = torch.rand(2, 3).bfloat16()

    def loss(w):
        with torch.autocast("cpu"):
            return scale(2.0, x, w).sum()

    torch.testing.assert_close(torch.func.grad(loss)(torch.ones(3)), 2 * (x.float() ** 2).sum(0))


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_transforms_of_an_op_with_a_shape_and_a_grid_under_plain_autograd():
    parameters = "x: Tensor[T, N], w: Tensor[T, N], {}, i: Index"
    forward = kernel_of(parameters.format("y: Tensor[T, int]"), "y[i] = x[i] * w[i]")
    gradients = parameters.format("dy: Tensor[T, int], dx: Tensor[T, N], dw: Tensor[T, N]")
    backward = kernel_of(gradients, "dx[i], dw[i] = dy[i] * w[i], dy[i] * x[i]")
    op = custom_op(forward, "simulator", outputs={"y": lambda x: x.shape}, backward=backward)
    xs, w = leaves("cpu", (2, 3), 3)

    def results(function):
        dx, value = torch.func.grad_and_value(lambda x: function(x, w).sum())(xs[0].detach())
        mapped = torch.vmap(function, (0, None))(xs, w)
        nested = torch.func.grad(lambda w: torch.vmap(function, (0, None))(xs.detach(), w).sum())(w)
        return dx, nested, torch.autograd.grad(value, w), torch.autograd.grad(mapped.sum(), (xs, w))

    torch.testing.assert_close(results(lambda x, w: op(x, w, grid=(3, 1))), results(torch.mul))


def test_a_parameter_of_the_forward_kernel_is_no_gradient():
    forward = kernel_of("x: Tensor[T, N], dx: Tensor[T, N], y: Tensor[T, N], i: Index", "y[i] = x[i] / dx[i]")
    parameters = "dy: Tensor[T, N], dx: Tensor[T, N], {}: Tensor[T, N], i: Index"
    (x,), steps = leaves("cpu", 2), torch.tensor([2.0, 4.0])

    def slopes(gradient):
        backward = kernel_of(parameters.format(gradient), f"{gradient}[i] = dy[i] / dx[i]")
        return custom_op(forward, "simulator", outputs="y", backward=backward)(x, steps).sum()

    assert torch.autograd.grad(slopes("grad_x"), x)[0].tolist() == [0.5, 0.25]
    with pytest.raises(lanewise.Error, match="no backward kernel writes `grad_x`"):
        slopes("ddx").backward()


def test_checkpointing():
    given = leaves("cpu", (2, 3), 3)
    ours = checkpoint(lambda x, w: scale(2.0, x.sin(), w), *given, use_reentrant=False)
    theirs = plain_scale(2.0, given[0].sin(), given[1])
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), given) for y in (ours, theirs)))


@pytest.mark.parametrize("op", [add_into, add_into.overload], ids=["op", "overload"])
def test_writing_in_place_needs_grad_mode_off(device, op):
    (weight,), plain = leaves(device, 3), torch.zeros(3, device=device)
    for arguments, blamed in (
        ((plain, plain, weight), "out"),
        ((plain, plain, 2 * weight), "out"),
        ((weight, plain, plain), "x"),
    ):
        with pytest.raises(LaunchError, match=f"`{blamed}` requires grad, but the op writes `out` in place"):
            op(*arguments)
    loss = (weight * weight).sum()
    with torch.no_grad():
        op(weight, weight, weight)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_integers_may_be_written_from_a_tensor_that_requires_grad():
    signs = kernel_of("x: Tensor[float32, N], out: Tensor[int32, N], i: Index", "out[i] = 1 if x[i] > 0 else -1")
    x, out = torch.tensor([2.0, -2.0], requires_grad=True), torch.zeros(2, dtype=torch.int32)
    custom_op(signs, "simulator")(x, out)
    assert out.tolist() == custom_op(signs, "simulator", outputs="out")(x).tolist() == [1, -1]


def test_a_saved_tensor_that_changes_is_noticed():
    x, w = torch.ones(2, 3), torch.ones(3, requires_grad=True)
    y = scale(1.0, x, w)
    add_into(x[0], x[0], x[0])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def spoilt(weight, factor):
    loss = (weight * factor).sum()
    add_into(factor, factor, factor)
    return loss


@pytest.mark.parametrize("transform", [torch.func.grad, torch.func.jacrev])
def test_a_transform_notices_a_saved_tensor_that_changes(device, transform):
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        transform(lambda weight: spoilt(weight, torch.ones(3, device=device)))(torch.ones(3, device=device))


def test_a_compiled_function_notices_a_saved_tensor_that_changes(device, compile_whole):
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        compile_whole(spoilt)(*leaves(device, 3), torch.ones(3, device=device)).backward()


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_transform_may_write_a_tensor_before_saving_it(device, compile_whole, is_compiled):
    def loss(weight):
        factor = torch.ones(3, device=device)
        add_into(factor, factor, factor)
        return (weight * factor).sum()

    gradient = compile_whole(torch.func.grad(loss)) if is_compiled else torch.func.grad(loss)
    assert gradient(torch.ones(3, device=device)).tolist() == [2, 2, 2]


@pytest.mark.parametrize("way", ["op", "op on a view", "compiled op", "plain launch"])
def test_a_transform_writes_no_tensor_from_outside(device, compile_whole, way):
    outer, plain = torch.ones(3, device=device), ADD.compile(BACKENDS[device])
    write = plain if way == "plain launch" else add_into
    for _ in range(4):  # for a shortcut
        write(outer, outer, outer)

    @torch.func.grad
    def gradient(weight):
        loss = (weight * outer).sum()
        write(*[outer[:] if way == "op on a view" else outer] * 3)
        return loss

    with pytest.raises((LaunchError, RuntimeError), match=r"`out` .* comes from outside the function"):
        (compile_whole(gradient) if way == "compiled op" else gradient)(torch.ones(3, device=device))
    assert outer.tolist() == [16] * 3


def test_a_transform_writes_no_array_of_a_tensor_from_outside():
    outer, run = torch.ones(3), ADD.compile("simulator")
    arrays = [outer.numpy()] * 3
    with pytest.raises(LaunchError, match="comes from outside the function"):
        torch.func.grad(lambda weight: ((weight * outer).sum(), run(*arrays))[0])(torch.ones(3))
    assert outer.tolist() == [1] * 3


def test_a_lazily_negated_tensor_is_read_but_not_written():
    negated, out = torch.tensor([1j, 2j]).conj().imag, torch.zeros(2)
    add_into(negated, negated, out)
    assert out.tolist() == [-2, -4]
    with pytest.raises(LaunchError, match="`out` is lazily negated"):
        add_into(out, out, negated)


MATRIX, ELEMENT = "Tensor[T, M, N]", "i: Index, j: Index"


@pytest.mark.parametrize(
    ("signature", "line", "message"),
    [
        (f"dyy: {MATRIX}, dx: {MATRIX}, {ELEMENT}", "dx[i, j] = dyy[i, j]", "reads `dyy`.* Did you mean `dy`"),
        (f"dy: {MATRIX}, dxx: {MATRIX}, {ELEMENT}", "dxx[i, j] = dy[i, j]", "writes `dxx`.* Did you mean `dx`"),
        (f"dy: {MATRIX}, x: {MATRIX}, {ELEMENT}", "x[i, j] = dy[i, j]", "writes `x`, which it may only read"),
        (f"dy: {MATRIX}, x: {MATRIX}, {ELEMENT}", "dy[i, j] = x[i, j]", "writes `dy`, which it may only read"),
        (f"x: {MATRIX}, dx: {MATRIX}, grad_x: {MATRIX}", "dx[0, 0] = grad_x[0, 0] = 1", "two names for the gradient"),
        (f"dy: {MATRIX}, dw: {MATRIX}, {ELEMENT}", "dw[i, j] = 0", "rank 2, but `w` is a tensor of rank 1"),
        (f"dy: {MATRIX}, w: T, dx: {MATRIX}, {ELEMENT}", "dx[i, j] = w", "takes `w` as a scalar"),
        (f"dy: {MATRIX}, dx: {MATRIX}, i: Index", "dx[i // 2, 0] = 0", "no default size on axis 0"),
    ],
)
def test_wrong_wiring_is_refused_when_the_op_is_made(signature, line, message):
    with pytest.raises(PluginError, match=f"f, a backward kernel of scale, .*{message}"):
        custom_op(SCALE, "simulator", outputs="y", backward=kernel_of(signature, line))


def test_a_gradient_has_one_kernel_and_the_op_returns_all_it_writes():
    with pytest.raises(PluginError, match="writes `dx`, which it may only read"):
        custom_op(SCALE, "simulator", outputs="y", backward=[SCALE_DX, SCALE_DX])
    with pytest.raises(PluginError, match=r"writes `y` in place.* outputs=\['y'\]"):
        custom_op(SCALE, "simulator", backward=SCALE_DX)
