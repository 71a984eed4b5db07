"""One level of a breadth-first search. Compare-and-swap claims a node, and an atomic counter gives it a queue slot."""

from typing import Literal

from lanewise import Tensor, gpu, int32, kernel

UNSEEN = -1


@kernel
def bfs(
    starts: Tensor[int32, int],
    edges: Tensor[int32, int],
    frontier: Tensor[int32, int],
    level: int,
    levels: Tensor[int32, int],
    queue: Tensor[int32, int],
    queued: Tensor[int32, Literal[1]],
) -> None:
    node = frontier[gpu.global_id(0)]
    for edge in range(starts[node], starts[node + 1]):
        neighbour = edges[edge]
        if gpu.atomic_cas(levels, neighbour, UNSEEN, level) == UNSEEN:
            queue[gpu.atomic_add(queued, 0, 1)] = neighbour
