// Causal attention in one pass over the keys. Shows a private array sized by `gpu.meta`, and views as arguments.
import { device, float32, gpu, kernel, type Index, type Tensor } from "lanewise";

const dot = device(function dot<Depth extends number>(a: Tensor<float32, [Depth]>, b: Tensor<float32, [Depth]>) {
  let total = 0;
  for (let d = 0; d < a.length; d++) total += a[d] * b[d];
  return total;
});

export const attention = kernel(function attention<Heads extends number, Time extends number, Depth extends number>(
  q: Tensor<float32, [Heads, Time, Depth]>, k: Tensor<float32, [Heads, Time, Depth]>,
  v: Tensor<float32, [Heads, Time, Depth]>, out: Tensor<float32, [Heads, Time, Depth]>, head: Index, now: Index,
) {
  const depth = gpu.meta("DEPTH", 32);
  gpu.require(q.shape[2] === depth);
  const mixed = gpu.local(float32, depth);
  for (let d = 0; d < depth; d++) mixed[d] = 0;
  let peak = -Infinity, total = 0;
  for (let past = 0; past <= now; past++) {
    const score = dot(q[head][now], k[head][past]) / Math.sqrt(depth);
    const newPeak = Math.max(peak, score);
    const fade = Math.exp(peak - newPeak), weight = Math.exp(score - newPeak);
    for (let d = 0; d < depth; d++) mixed[d] = mixed[d] * fade + weight * v[head][past][d];
    [peak, total] = [newPeak, total * fade + weight];
  }
  for (let d = 0; d < depth; d++) out[head][now][d] = mixed[d] / total;
});
