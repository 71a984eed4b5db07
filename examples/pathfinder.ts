// One row of Rodinia's cheapest path down a wall. The host launches it for each row, and swaps the two buffers.
import { kernel, type Index, type Tensor, type int16, type int32 } from "lanewise";

export const pathfinder = kernel(function pathfinder<M extends number, N extends number>(
  wall: Tensor<int16, [M, N]>, row: int32, above: Tensor<int32, [N]>, costs: Tensor<int32, [N]>, j: Index,
) {
  const left = Math.max(j - 1, 0), right = Math.min(j + 1, above.length - 1);
  costs[j] = wall[row][j] + Math.min(above[left], above[j], above[right]);
});
