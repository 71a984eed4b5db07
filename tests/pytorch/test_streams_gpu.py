"""Ops on side streams and in CUDA graphs."""

import weakref

import pytest

torch = pytest.importorskip("torch")

from pytorch.kernels import ADD, add, add_into, plain_scale, scale  # noqa: E402

from lanewise.torch import custom_op  # noqa: E402

pytestmark = [pytest.mark.gpu, pytest.mark.needs("triton")]

DELAY_CYCLES = 200_000_000


def test_an_op_runs_on_the_current_stream_and_holds_no_tensor():
    x = torch.zeros(1 << 20, device="cuda")
    add(x, x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for value in range(1, 5):
            torch.cuda._sleep(DELAY_CYCLES)
            x.fill_(value)
            out = add(x, x)
            assert (out == 2 * value).all()
            watched = weakref.ref(out)
            del out
            assert watched() is None


@pytest.mark.parametrize("backend", [pytest.param(name, marks=pytest.mark.needs(name)) for name in ("cuda", "ptx")])
def test_the_other_backends_for_cuda(backend):
    x = torch.arange(100.0, device="cuda")
    assert torch.equal(custom_op(ADD, backend, outputs="out")(x, x), 2 * x)


def test_a_captured_graph_replays_both_passes():
    x, w = torch.rand(64, 32, device="cuda"), torch.rand(32, device="cuda", requires_grad=True)
    total, graph, side = torch.zeros(32, device="cuda"), torch.cuda.CUDAGraph(), torch.cuda.Stream()

    def step():
        (gradient,) = torch.autograd.grad(scale(2.0, x, w).sum(), w)
        add_into(total, gradient, total)

    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        step()
    total.zero_()
    x.fill_(3)
    graph.replay()
    graph.replay()
    assert (total == 2 * 2 * 9 * 64).all()


def test_reduce_overhead_records_both_passes():
    from torch._inductor.cudagraph_trees import get_manager

    def loss(function, x, w):
        return function(0.5, function(2.0, x.cos(), w).sin(), w).sum()

    torch.compiler.reset()
    torch._dynamo.utils.counters.clear()
    compiled = torch.compile(loss, fullgraph=True, mode="reduce-overhead")
    w = torch.nn.Parameter(torch.rand(32, device="cuda"))
    for _ in range(5):
        x = torch.rand(64, 32, device="cuda", requires_grad=True)
        ours, theirs = (torch.autograd.grad(y, (x, w)) for y in (compiled(scale, x, w), loss(plain_scale, x, w)))
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
        del ours
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]
    assert any(any(forward.children.values()) for forward in get_manager(0).get_roots())
