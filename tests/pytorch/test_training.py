"""The example's model learns as the same model in plain PyTorch does."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")

FOLDER = Path(__file__).parents[2] / "examples" / "pytorch"
ON_A_GPU = [pytest.mark.gpu, pytest.mark.needs("triton")]


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    yield SimpleNamespace(**runpy.run_path(str(FOLDER / "train.py")))
    del sys.modules["layers"]


def test_every_gradient(example, device):
    torch.manual_seed(1)
    data = [tensor.to(device) for tensor in example.spirals(50)]
    parameters = [(each + torch.rand_like(each)).to(device).requires_grad_() for each in example.initial_parameters(24)]
    losses = example.lanewise_loss(parameters, *data), example.plain_loss(parameters, *data)
    torch.testing.assert_close(
        *((loss, torch.autograd.grad(loss, parameters)) for loss in losses), rtol=1e-4, atol=1e-4
    )


@pytest.mark.parametrize(
    ("place", "mode"),
    [("cpu", "eager"), *(pytest.param("cuda", mode, marks=ON_A_GPU) for mode in ("eager", "compiled", "graphs"))],
)
def test_training(example, place, mode):
    torch.compiler.reset()
    ours, _ = example.train(example.MODES[mode](example.lanewise_loss), place, steps=100, batch=256, width=32)
    theirs, _ = example.train(example.plain_loss, place, steps=100, batch=256, width=32)
    assert ours == pytest.approx(theirs, rel=0.01) and ours[-1] < ours[0] / 10


def test_what_it_prints(example, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["train.py", "--steps", "6"])
    example.main()
    ours, theirs = (line.split() for line in capsys.readouterr().out.splitlines()[2:])
    assert ours[:2] == ["eager", "Lanewise"] and theirs[:2] == ["eager", "PyTorch"]
    assert [*map(float, ours[2:4])] == pytest.approx([*map(float, theirs[2:4])], abs=1e-4)
