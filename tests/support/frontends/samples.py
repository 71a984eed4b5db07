"""One program in each language that uses most of the syntax, for snapshots and as the seed of the fuzzer."""

PYTHON = '''\
"""Kernels, with host code among them."""
from __future__ import annotations
import math as m
from typing import Final, Literal, TypeVar
import lanewise as lw
from lanewise import Tensor, float32, gpu, int32

N = TypeVar("N")
SCALE: Final = 2 ** -3
WEIGHTS = (0.25, 0.5, 0.25)
STEPS: list[tuple[int32, ...]] = [(-1, 2), (1, 3)]
__all__ = ["smooth"]
Vector = Tensor[float32, N]
g = gpu

@lw.device
def split(x: float, limit: float = 1.0) -> tuple[float, int]:
    return min(x, limit), m.floor(x) % 3

@lw.kernel()
def smooth(x: Vector, counts: "Tensor[int32, Literal[3]]", out: Tensor[float32, N], n: int) -> None:
    i = g.global_id(0)  # one element each
    if not 0 < i < len(x) - 1 or n & 1 ^ 0x1:
        return
    elif i == n:
        print(f"at {i}:", x[i])
    window = gpu.local(float32, [3])
    total: float32 = 0
    for k in range(2, -1, -1):
        window[k] = (x[i + k - 1] *
  SCALE)
        total += window[k] * WEIGHTS[k]
    for a, b in STEPS:
        if i + a not in (0, x.size): total += m.hypot(b, m.log(n, 2))
    while total > 1e3:
        total /= 2
        if total != total: break
    value, bucket = split(total, limit=float("inf"))
    assert bucket >= 0, "negative"
    gpu.atomic_add(counts, bucket, 1)
    out[i] = value if x.shape[0] > 1 else -m.pi

def main():
    with open("log") as file:
        file.write(f"{[x for x in range(3)]!r:>{4}}")
'''

TYPESCRIPT = """\
import * as lw from "lanewise";
import { gpu, float32, type int32, type Tensor } from "lanewise";

const SCALE = 2 ** -3;
const WEIGHTS = [0.25, 0.5, 0.25] as const;
type Vector<N extends number> = Tensor<float32, [N]>;
const { globalId } = gpu;

const split = lw.device((x: number, limit: number = 1.0): [number, int32] => [Math.min(x, limit), (x | 0) % 3]);

export const smooth = lw.kernel(function <N extends number>(
  x: Vector<N>, counts: Tensor<int32, [3]>, out: Vector<N>, n: int32,
): void {
  const i = globalId(0); // one element each
  if (!(0 < i && i < x.length - 1) || (n & 1) ^ 0x1) return;
  else if (i === n) console.log(`at ${i}:`, x[i]);
  const window = gpu.local(float32, [3]);
  let total: float32 = 0
  for (let k = 2, seen = 0; k >= 0; k--, seen++) {
    window.set(k, x.at(i + k - 1) * SCALE);
    total += 0 + window[k]! * WEIGHTS[k]!;
  }
  let used = 0;
  for (const w of WEIGHTS) switch (used++) { case 0: case 1: total += w as float32; break; default: continue; }
  do { const i = total as number; total = i / 2; } while (total > 1e3);
  const [value, bucket] = split(total, Infinity);
  gpu.assert(bucket >= 0, "negative");
  gpu.atomicAdd(counts, bucket, 1);
  out[i] = x.shape[0] > 1 ? value : -Math.PI;
});

export * from "./more.js";
export async function main() {
  for (const each of [1, 2]) await fetch(`${each}`, { body: null });
}
"""

SAMPLES = {"python": PYTHON, "typescript": TYPESCRIPT}
