"""What a call of an op costs on the host, beside a plain launch and a `torch.library.custom_op` written by hand.

python benchmarks/pytorch_op.py [cpu | cuda]

The hand-written ops make the same launches, so the rows differ only in what surrounds those.
"""

import sys
import time

import torch

import lanewise
from lanewise.torch import custom_op

SIZE = 1024
CALLS, ROUNDS = 20, 250
BACKENDS = {"cpu": "simulator", "cuda": "triton"}

SOURCE = """
from lanewise import Index, Tensor, float32, kernel

@kernel
def square[N](x: Tensor[float32, N], y: Tensor[float32, N], i: Index):
    y[i] = x[i] * x[i]

@kernel
def backward[N](dy: Tensor[float32, N], x: Tensor[float32, N], dx: Tensor[float32, N], i: Index):
    dx[i] = 2 * x[i] * dy[i]
"""


def by_hand(forward, backward):
    @torch.library.custom_op("by_hand::square_into", mutates_args=["y"])
    def square_into(x: torch.Tensor, y: torch.Tensor) -> None:
        forward(x, y)

    @torch.library.custom_op("by_hand::square", mutates_args=[])
    def square(x: torch.Tensor) -> torch.Tensor:
        forward(x, y := torch.empty_like(x))
        return y

    @torch.library.custom_op("by_hand::gradient", mutates_args=[])
    def gradient(dy: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        backward(dy, x, dx := torch.empty_like(x))
        return dx

    square.register_autograd(
        lambda ctx, dy: gradient(dy, *ctx.saved_tensors),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    return square_into, square


def cases(square_into, square, device):
    x, y = torch.rand(SIZE, device=device), torch.empty(SIZE, device=device)
    leaf = x.clone().requires_grad_()
    torch.testing.assert_close(torch.autograd.grad(square(leaf), leaf, x)[0], 2 * x * x)
    return {
        "in place": lambda: square_into(x, y),
        "returning its output": lambda: square(x),
        "recording for autograd": lambda: square(leaf),
        "forward and backward": lambda: torch.autograd.grad(square(leaf), leaf, x),
    }


def microseconds(calls):
    """The best round of each. They take turns, so that other load falls on all alike."""
    best = [float("inf")] * len(calls)
    for _ in range(ROUNDS):
        for place, call in enumerate(calls):
            lanewise.synchronize()
            start = time.perf_counter()
            for _ in range(CALLS):
                call()
            best[place] = min(best[place], (time.perf_counter() - start) / CALLS * 1e6)
    return best


def main(device):
    kernels, backend = lanewise.parse(SOURCE, language="python"), BACKENDS[device]
    forward, backward = kernels.square.compile(backend), kernels.backward.compile(backend)
    ops = custom_op(kernels.square, backend), custom_op(kernels.square, backend, outputs="y", backward=kernels.backward)
    ours, theirs = cases(*ops, device), cases(*by_hand(forward, backward), device)
    x, y = torch.rand(SIZE, device=device), torch.empty(SIZE, device=device)

    print(f"PyTorch {torch.__version__}, {backend}, {torch.cuda.get_device_name() if device == 'cuda' else 'a CPU'}")
    print(f"A plain launch takes {microseconds([lambda: forward(x, y)])[0]:.1f} µs\n")
    print("| Call | lanewise.torch, µs | By hand, µs |\n|---|---|---|")
    for name in ours:
        print("| {} | {:.1f} | {:.1f} |".format(name, *microseconds([ours[name], theirs[name]])))


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "cuda" if torch.cuda.is_available() else "cpu")
