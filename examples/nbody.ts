// The gravity of all pairs of bodies, in float64. Shows a fixed extent, and variables that widen to what they hold.
import { gpu, kernel, type Index, type Tensor, type float64 } from "lanewise";

export const nbody = kernel(function nbody<N extends number>(
  positions: Tensor<float64, [N, 3]>, masses: Tensor<float64, [N]>, accelerations: Tensor<float64, [N, 3]>,
  softening: float64, i: Index,
) {
  const here = positions[i];
  let ax = 0, ay = 0, az = 0;
  for (let j = 0; j < positions.length; j++) {
    if (j === i) continue;
    const dx = positions[j][0] - here[0], dy = positions[j][1] - here[1], dz = positions[j][2] - here[2];
    const pull = masses[j] * gpu.rsqrt(dx * dx + dy * dy + dz * dz + softening ** 2) ** 3;
    ax += pull * dx;
    ay += pull * dy;
    az += pull * dz;
  }
  const out = accelerations[i];
  [out[0], out[1], out[2]] = [ax, ay, az];
});
