// Random numbers from a counter: the n-th output of SplitMix64. Shows 64-bit arithmetic that wraps.
import { device, float32, kernel, uint64, type Index, type Tensor, type int32 } from "lanewise";

const randomBits = device((seed: uint64, n: int32): uint64 => {
  let z = seed + uint64(n + 1) * 0x9e3779b97f4a7c15;
  z = (z ^ (z >>> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >>> 27)) * 0x94d049bb133111eb;
  return z ^ (z >>> 31);
});

/** At least 0 and below 1. */
export const uniform = device((seed: uint64, n: int32): float32 => float32(randomBits(seed, n) >>> 40) / 2 ** 24);

export const splitmix = kernel((seed: uint64, out: Tensor<uint64, [number]>, i: Index) => {
  out[i] = randomBits(seed, i);
});
