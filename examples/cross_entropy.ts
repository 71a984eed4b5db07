// Cross-entropy loss from float16 logits. Shows an early return, an assertion and a 64-bit index.
import { gpu, kernel, type Index, type Tensor, type float16, type float32, type int64 } from "lanewise";

const IGNORED = -100;

export const crossEntropy = kernel(function crossEntropy<Tokens extends number, Classes extends number>(
  logits: Tensor<float16, [Tokens, Classes]>, targets: Tensor<int64, [Tokens]>, losses: Tensor<float32, [Tokens]>,
  i: Index,
) {
  const row = logits[i], target = targets[i];
  if (target === IGNORED) {
    losses[i] = 0;
    return;
  }
  gpu.assert(target >= 0 && target < row.length, "the target is not a class");
  let peak = -Infinity;
  for (let j = 0; j < row.length; j++) peak = Math.max(peak, row[j]);
  let total = 0;
  for (let j = 0; j < row.length; j++) total += Math.exp(row[j] - peak);
  losses[i] = Math.log(total) + peak - row[target];
});
