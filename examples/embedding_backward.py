"""Gradients of token and position embeddings, as in llm.c. Shows a 3-D grid, and atomics at a loaded index."""

from typing import TypeVar

from lanewise import Tensor, float32, gpu, int32, kernel

Batch = TypeVar("Batch")
Time = TypeVar("Time")
Channels = TypeVar("Channels")


@kernel
def embedding_backward(
    dy: Tensor[float32, Batch, Time, Channels],
    tokens: Tensor[int32, Batch, Time],
    dtokens: Tensor[float32, int, Channels],
    dpositions: Tensor[float32, Time, Channels],
) -> None:
    b, t, c = gpu.global_id(0), gpu.global_id(1), gpu.global_id(2)
    gpu.atomic_add(dtokens, (tokens[b, t], c), dy[b, t, c])
    gpu.atomic_add(dpositions, (t, c), dy[b, t, c])
