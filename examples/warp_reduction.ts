// Adds a dot product to a total. Shows shuffles in a device function, which one warp alone may call.
import { device, float32, gpu, kernel, type Tensor } from "lanewise";

const WARPS = 8;

// What `gpu.warpReduceSum` does.
const warpSum = device((value: number): number => {
  for (let distance = 16; distance > 0; distance >>= 1) value += gpu.shuffleXor(value, distance);
  return value;
});

export const warpReduction = kernel(function warpReduction<N extends number>(
  x: Tensor<float32, [N]>, y: Tensor<float32, [N]>, total: Tensor<float32, [1]>,
) {
  const i = gpu.globalId(0), lane = gpu.laneId(), warp = gpu.localId(0) >> 5;
  const sums = gpu.shared(float32, WARPS);
  const own = warpSum(i < x.length ? x[i] * y[i] : 0);
  if (lane === 0) sums[warp] = own;
  gpu.barrier();
  if (warp === 0) {
    const whole = warpSum(lane < WARPS ? sums[lane] : 0);
    if (lane === 0) gpu.atomicAdd(total, 0, whole);
  }
}, { block: 32 * WARPS });
