"""Trains a classifier of spirals whose layers are Lanewise kernels, beside the same model in plain PyTorch.

python examples/pytorch/train.py                  # on the simulator
python examples/pytorch/train.py --device cuda    # on a GPU: eager, compiled, and compiled with CUDA graphs
"""

import argparse
import math
import statistics
import time
from collections.abc import Callable, Sequence
from itertools import pairwise

import layers
import torch
from torch.nn import functional

import lanewise

CLASSES = 4
WARM_UP = 5

Loss = Callable[[Sequence[torch.Tensor], torch.Tensor, torch.Tensor], torch.Tensor]

MODES: dict[str, Callable[[Loss], Loss]] = {
    "eager": lambda loss: loss,
    "compiled": lambda loss: torch.compile(loss, fullgraph=True),
    "graphs": lambda loss: torch.compile(loss, fullgraph=True, mode="reduce-overhead"),
}


def lanewise_loss(parameters: Sequence[torch.Tensor], x: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    for start in range(0, len(parameters) - 2, 3):
        weight, bias, gain = parameters[start : start + 3]
        x, _ = layers.norm_silu(layers.linear(x, weight, bias), gain)
    losses, _ = layers.cross_entropy(layers.linear(x, *parameters[-2:]), targets)
    return losses.mean()


def plain_loss(parameters: Sequence[torch.Tensor], x: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    for start in range(0, len(parameters) - 2, 3):
        weight, bias, gain = parameters[start : start + 3]
        x = functional.silu(functional.rms_norm(functional.linear(x, weight, bias), gain.shape, gain, layers.EPSILON))
    return functional.cross_entropy(functional.linear(x, *parameters[-2:]), targets)


def spirals(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    radii, targets = torch.rand(count) * 0.9 + 0.1, torch.arange(count) % CLASSES
    angles = 2 * math.pi * targets / CLASSES + 4 * radii + 0.15 * torch.randn(count)
    return torch.stack([radii * angles.cos(), radii * angles.sin()], dim=1), targets


def initial_parameters(width: int) -> list[torch.Tensor]:
    """A weight, a bias and a gain for each layer, but no gain for the last."""
    parameters = []
    for inputs, outputs in pairwise([2, width, width, CLASSES]):
        parameters += [torch.randn(outputs, inputs) / math.sqrt(inputs), torch.randn(outputs) / 2, torch.ones(outputs)]
    return parameters[:-1]


def train(loss_of: Loss, device: str, steps: int, batch: int, width: int) -> tuple[list[float], list[float]]:
    """The loss at each step, and the seconds that the step took. Every run has the same start and the same data."""
    torch.manual_seed(0)
    x, targets = (tensor.to(device) for tensor in spirals(batch))
    parameters = [torch.nn.Parameter(tensor.to(device)) for tensor in initial_parameters(width)]
    optimiser = torch.optim.SGD(parameters, lr=0.05, momentum=0.9)
    losses, seconds = [], []
    for _ in range(steps):
        start = time.perf_counter()
        optimiser.zero_grad()
        loss = loss_of(parameters, x, targets)
        loss.backward()
        optimiser.step()
        losses.append(loss.item())  # waits for the GPU
        seconds.append(time.perf_counter() - start)
    lanewise.synchronize()  # raises any fault that a kernel recorded
    return losses, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=list(layers.BACKENDS), default="cpu")
    parser.add_argument("--steps", type=int, default=200)
    options = parser.parse_args()
    if options.steps <= WARM_UP:
        parser.error(f"--steps must be more than {WARM_UP}, since the first steps are not timed")
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device cuda needs a GPU, and a build of PyTorch for CUDA")
    modes, batch, width = (list(MODES), 4096, 512) if options.device == "cuda" else (["eager"], 256, 32)

    print(f"{options.steps} steps on {options.device}, with {batch} points and layers of width {width}")
    print(f"{'mode':10}{'layers':10}{'first loss':>12}{'last loss':>12}{'ms a step':>12}")
    for mode in modes:
        for name, loss_of in (("Lanewise", lanewise_loss), ("PyTorch", plain_loss)):
            losses, seconds = train(MODES[mode](loss_of), options.device, options.steps, batch, width)
            milliseconds = 1000 * statistics.median(seconds[WARM_UP:])
            print(f"{mode:10}{name:10}{losses[0]:12.5f}{losses[-1]:12.5f}{milliseconds:12.3f}", flush=True)


if __name__ == "__main__":
    main()
