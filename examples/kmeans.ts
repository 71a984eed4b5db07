// The assignment step of k-means, with the sums that the next centres need. Shows a helper that returns a tuple.
import { device, gpu, kernel, type Index, type Tensor, type float32, type int32 } from "lanewise";

const nearest = device(function nearest<K extends number, D extends number>(
  point: Tensor<float32, [D]>, centres: Tensor<float32, [K, D]>,
): [int32, float32] {
  let best = 0, least = Infinity;
  for (let k = 0; k < centres.length; k++) {
    let distance = 0;
    for (let d = 0; d < point.length; d++) distance += (point[d] - centres[k][d]) ** 2;
    if (distance < least) {
      best = k;
      least = distance;
    }
  }
  return [best, least];
});

export const kmeans = kernel(function kmeans<N extends number, K extends number, D extends number>(
  points: Tensor<float32, [N, D]>, centres: Tensor<float32, [K, D]>, labels: Tensor<int32, [N]>,
  sums: Tensor<float32, [K, D]>, counts: Tensor<int32, [K]>, radii: Tensor<float32, [K]>, i: Index,
) {
  const [label, distance] = nearest(points[i], centres);
  labels[i] = label;
  gpu.atomicAdd(counts, label, 1);
  gpu.atomicMax(radii, label, Math.sqrt(distance));
  for (let d = 0; d < points.shape[1]; d++) gpu.atomicAdd(sums[label], d, points[i][d]);
});
