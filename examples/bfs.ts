// One level of a breadth-first search. Compare-and-swap claims a node, and an atomic counter gives it a queue slot.
import { gpu, kernel, type Tensor, type int32 } from "lanewise";

type List = Tensor<int32, [number]>;

const UNSEEN = -1;

export const bfs = kernel(function bfs(
  starts: List, edges: List, frontier: List, level: int32, levels: List, queue: List, queued: Tensor<int32, [1]>,
) {
  const node = frontier[gpu.globalId(0)];
  for (let edge = starts[node]; edge < starts[node + 1]; edge++) {
    const neighbour = edges[edge];
    if (gpu.atomicCas(levels, neighbour, UNSEEN, level) === UNSEEN) queue[gpu.atomicAdd(queued, 0, 1)] = neighbour;
  }
});
