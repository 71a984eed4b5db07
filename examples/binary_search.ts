// Finds where each query belongs among sorted keys of any dtype. Shows a namespace import and a boolean output.
import * as lw from "lanewise";

export const binarySearch = lw.kernel(function binarySearch<T extends number, N extends number>(
  keys: lw.Tensor<T, [number]>, queries: lw.Tensor<T, [N]>,
  places: lw.Tensor<lw.int32, [N]>, found: lw.Tensor<boolean, [N]>,
) {
  const i = lw.gpu.globalId(0);
  let low = 0, high = keys.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (keys[middle] < queries[i]) low = middle + 1;
    else high = middle;
  }
  places[i] = low;
  found[i] = low < keys.length && keys[low] === queries[i];
});
