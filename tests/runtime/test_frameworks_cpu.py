"""PyTorch and JAX tensors on the simulator. Each test is skipped where its library is not installed."""

import numpy as np
import pytest
from runtime.kernels import ADD, DOUBLE, compiled, copy_of

from lanewise import LaunchError
from lanewise.core.dtypes import DType
from lanewise.runtime import dtype_of

COPY = copy_of("float32")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_torch_dtypes(torch):
    for dtype in DType:
        x = torch.tensor([0, 1, 100]).to(getattr(torch, dtype))
        out = torch.zeros_like(x)
        compiled(*copy_of(dtype))(x, out)
        assert out.tolist() == x.tolist() and dtype_of(x) is dtype


def test_torch_strides_beside_numpy(torch):
    run, x = compiled(*DOUBLE), torch.arange(16.0).reshape(4, 4)
    for view in (x, x.T, x[0].expand(4, 4)):
        out = np.zeros((4, 4), np.float32)
        run(view, out)
        assert out.tolist() == (2 * view).tolist()
    with pytest.raises(LaunchError, match="overlaps"):
        run(x.T, x.numpy())


def test_a_tensor_that_requires_grad_is_written_only_where_autograd_is_off(torch):
    run, weight, step = compiled(*ADD), torch.nn.Parameter(torch.ones(2)), torch.ones(2)
    run(weight, step, step)
    with torch.no_grad():
        run(weight, step, weight)
    assert weight.tolist() == [3, 3]
    with pytest.raises(LaunchError, match=r"`out` .* requires grad"):
        run(weight, step, weight)


def test_a_write_invalidates_what_autograd_saved(torch):
    run, weight, saved = compiled(*COPY), torch.ones(2, requires_grad=True), torch.ones(2)
    loss = (weight * saved).sum()
    run(saved, torch.zeros(2))
    loss.backward(retain_graph=True)
    run(torch.zeros(2), saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


ALIASES = {
    "itself": lambda saved: saved,
    "view": lambda saved: saved[:2],
    "detached": lambda saved: saved.detach(),
    "numpy": lambda saved: saved.numpy(),
    "view of numpy": lambda saved: np.asarray(saved)[::-1],
    "strided": lambda saved: np.lib.stride_tricks.as_strided(saved.numpy(), (2,), (4,)),
    "window": lambda saved: np.lib.stride_tricks.sliding_window_view(saved.numpy(), 2, writeable=True)[0],
    "buffer": lambda saved: np.frombuffer(memoryview(saved.numpy()), np.float32),
    "subclass of numpy": lambda saved: saved.numpy().view(np.recarray)[:],
}


@pytest.mark.parametrize("alias", ALIASES)
def test_a_write_through_an_alias_is_noticed_at_every_launch(torch, alias):
    run, weight = compiled(*COPY), torch.ones(2, requires_grad=True)
    for _ in range(5):
        saved = torch.ones(2)
        out = ALIASES[alias](saved)
        loss = (weight * saved).sum()
        run(torch.zeros(2), out)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_a_shortcut_writes_nothing_that_autograd_tracks(torch):
    run, x, leaf = compiled(*COPY), torch.zeros(2), torch.ones(2, requires_grad=True)
    joined = torch.ones(2)
    earlier_view = joined[:]
    joined += leaf
    for out in (leaf, leaf[:], leaf.exp(), earlier_view):
        for _ in range(4):
            run(x, torch.ones(2))
            with torch.no_grad():
                run(x, torch.ones(2, requires_grad=True))
        with pytest.raises(LaunchError, match=r"`out` .* requires grad"):
            run(x, out)
    result = leaf.exp()
    with torch.no_grad():
        run(x, result)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_a_tensor_with_a_tangent_is_only_read(torch):
    run, x, forward_ad = compiled(*COPY), torch.zeros(2), torch.autograd.forward_ad
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(torch.ones(2), torch.ones(2))
        for _ in range(4):
            run(dual, x)
        with pytest.raises(LaunchError, match=r"`out` .* forward-mode tangent"):
            run(x, dual)
    assert x.tolist() == [1, 1]


def test_inference_mode(torch):
    with torch.inference_mode():
        out = torch.zeros(2)
        compiled(*COPY)(torch.ones(2), out)
    assert out.tolist() == [1, 1]


def test_torch_tensors_whose_memory_is_not_their_values(torch):
    run, numbers = compiled(*COPY), torch.tensor([1 + 2j, 3 + 4j])
    freed = torch.ones(2)
    freed.untyped_storage().resize_(0)
    run(numbers.imag, torch.zeros(2))
    run(torch.ones(2), torch.zeros(2))
    for x, message in (
        (numbers.conj().imag, "lazily negated"),
        (numbers.conj(), "complex64"),
        (torch.ones(2).to_sparse(), "not a dense tensor"),
        (torch.ones(2, device="meta"), "on device meta"),
        (freed, "no memory"),
    ):
        with pytest.raises(LaunchError, match=f"`x` .*{message}"):
            run(x, torch.zeros(2))


def test_jax_arrays_are_inputs_only():
    jax = pytest.importorskip("jax")
    for dtype in ("float32", "bfloat16", "bool"):
        run, out = compiled(*copy_of(dtype)), np.zeros(3, dtype)
        x = jax.device_put(np.array([1, 0, 1], dtype), jax.devices("cpu")[0])
        run(x, out)
        assert out.tolist() == [1, 0, 1] and dtype_of(x) == dtype
        with pytest.raises(LaunchError, match=r"`out` .* read-only"):
            run(out, x)
    with pytest.raises(LaunchError, match="`x`"):
        jax.jit(lambda traced: run(traced, out))(x)
