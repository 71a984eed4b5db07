"""Ops under `torch.compile` and `torch.export`."""

import io
from operator import add as plus
from operator import mul

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from pytorch.kernels import (  # noqa: E402
    ADD,
    BACKENDS,
    COUNT,
    add,
    add_into,
    kernel_of,
    pair_sums,
    plain_scale,
    scale,
)

from lanewise import LaunchError  # noqa: E402
from lanewise.torch import custom_op  # noqa: E402

count = custom_op(COUNT, BACKENDS, outputs="out")
tally = custom_op(
    kernel_of(
        "x: Tensor[float32, N], total: Tensor[float32, 1], y: Tensor[float32, N], i: Index",
        "gpu.atomic_add(total, 0, x[i])",
        "y[i] = -x[i]",
    ),
    BACKENDS,
    outputs="y",
)
reverse_into = custom_op(
    kernel_of("kernel: Tensor[T, N], out: Tensor[T, N], i: Index", "out[i] = kernel[len(out) - 1 - i]"), BACKENDS
)


def test_opcheck(device):
    x, w = torch.rand(3, 4, device=device, requires_grad=True), torch.rand(4, device=device, requires_grad=True)
    ones = torch.ones(6, device=device)
    for op, arguments in (
        (scale, (2.0, x, w)),
        (add_into, (ones, ones, ones.clone())),
        (pair_sums, (ones, [3])),
        (tally, (ones, ones[:1].clone())),
    ):
        assert set(torch.library.opcheck(op.overload, arguments).values()) == {"SUCCESS"}


def check_training(compiled, device):
    for rows, columns in ((3, 4), (5, 7)):
        x = torch.rand(columns, rows, device=device, requires_grad=True)
        given = x, torch.rand(columns, device=device, requires_grad=True)
        ours, theirs = compiled(scale, *given), loss(plain_scale, *given)
        torch.testing.assert_close(ours, theirs)
        torch.testing.assert_close(torch.autograd.grad(ours, given), torch.autograd.grad(theirs, given))


def loss(function, x, w):
    return function(0.5, function(2.0, x.T, w).sin(), w=w).sum()


def test_one_graph_trains_on_every_shape(device, compile_whole):
    with torch._dynamo.config.patch(error_on_recompile=True):
        check_training(compile_whole(loss, dynamic=True), device)


def in_place(x, y):
    before = y * 1
    add_into(x, y, y)
    rows = torch.zeros(2, len(x), device=x.device)
    add_into(before, y, rows[1])
    reverse_into(before.clone(), before)
    return before, rows, tally(y, x[:1])


def check_in_place(compiled, device):
    x, y = torch.tensor([1.0, 2.0], device=device), torch.tensor([10.0, 20.0], device=device)
    assert [each.tolist() for each in compiled(x, y)] == [[20, 10], [[0, 0], [21, 42]], [-11, -22]]
    assert x.tolist() == [34, 2] and y.tolist() == [11, 22]


def test_writes_keep_their_order(device, compile_whole):
    check_in_place(compile_whole(in_place), device)


@pytest.mark.needs("g++")
def test_inductor_on_a_cpu():
    quick = {"cpp.vec_isa_ok": False, "cpp_cache_precompile_headers": False}
    check_in_place(torch.compile(in_place, fullgraph=True, options=quick), "cpu")


def test_a_compiled_update_of_a_parameter_is_noticed_by_autograd(device, compile_whole):
    @compile_whole
    def update(weight):
        with torch.no_grad():
            add_into(weight, weight, weight)

    weight = torch.ones(2, device=device, requires_grad=True)
    stale = (weight * weight).sum()
    update(weight)
    assert weight.tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        stale.backward()


def test_shapes_and_grids_may_be_symbolic(device, compile_whole):
    compiled = compile_whole(lambda x: (pair_sums(x) + 1, count(x, grid=2 * len(x))[0]), dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for size in (6, 10):
            sums, threads = compiled(torch.ones(size, device=device))
            assert sums.tolist() == [3] * (size // 2) and threads.item() == 2 * size


def test_a_size_that_depends_on_data(device, compile_whole):
    compiled = compile_whole(lambda x, y: add(x[x > 0], y[y > 0]))
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        x = torch.tensor([1.0, -1.0, 2.0], device=device)
        assert compiled(x, x.flip(0)).tolist() == [3, 3]


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_transforms_inside_a_graph():
    def per_sample(function, w, xs):
        return torch.vmap(torch.func.grad(lambda w, x: function(2.0, x, w).sum()), (None, 0))(w, xs)

    given, compiled = (
        (torch.rand(3), torch.rand(4, 2, 3)),
        torch.compile(per_sample, fullgraph=True, backend="aot_eager"),
    )
    torch.testing.assert_close(compiled(scale, *given), per_sample(plain_scale, *given))


def test_mistakes_are_found_while_tracing():
    x, weight = torch.ones(3), torch.ones(3, requires_grad=True)
    for function, message in (
        (lambda: add(x, x[:2]), "dimension N is 2 in `y`, but 3 in `x`"),
        (lambda: add_into(x, x, weight), "`out` requires grad"),
    ):
        with pytest.raises(torch._dynamo.exc.TorchRuntimeError, match=message):
            torch.compile(function, fullgraph=True, backend="aot_eager")()


def test_a_scalar_that_cannot_be_traced_breaks_the_graph():
    compiled, x = torch.compile(lambda a, x: scale(a, x, x[0]), backend="aot_eager"), torch.ones(1, 1)
    assert compiled(np.float32(3), x).item() == 3
    with pytest.raises(LaunchError, match="scale: `a` must be a number"):
        compiled(None, x)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.w = torch.nn.Parameter(torch.rand(3))
        self.register_buffer("total", torch.zeros(3))
        self.scale = scale

    def forward(self, x):
        add_into(self.total, x[0], self.total)
        return self.scale(2.0, x, self.w)


@pytest.mark.parametrize("strict", [False, True])
def test_export(device, strict):
    model, file, rows = Model().to(device), io.BytesIO(), {"x": {0: torch.export.Dim("rows")}}
    exported = torch.export.export(model, (torch.rand(2, 3, device=device),), dynamic_shapes=rows, strict=strict)
    torch.export.save(exported, file)
    loaded, x = torch.export.load(io.BytesIO(file.getvalue())).module(), torch.rand(5, 3, device=device)
    y = loaded(x)
    y.sum().backward()
    torch.testing.assert_close([y, loaded.total, loaded.w.grad], [plain_scale(2, x, model.w), x[0], 2 * (x * x).sum(0)])


def test_a_plain_launch_breaks_the_graph_and_runs_as_it_is(device):
    torch.compiler.reset()
    run, graphs = ADD.compile(BACKENDS[device]), []

    def function(x):
        out = x * 0
        ADD.compile(BACKENDS[device], exact=True)(x + 1, x, out)
        return out * 2

    compiled = torch.compile(function, backend=lambda graph, _: graphs.append(graph) or graph)
    for value in range(5):
        assert compiled(torch.full((2,), float(value), device=device)).tolist() == [4 * value + 2] * 2
    assert [node.target for graph in graphs for node in graph.graph.nodes if node.op == "call_function"] == [
        mul,
        plus,
        mul,
    ]
    with pytest.raises(torch._dynamo.exc.Unsupported, match=r"lanewise\.torch\.custom_op"):
        torch.compile(lambda x: run(x, x, x), fullgraph=True, backend="eager")(torch.ones(2, device=device))
