// A sparse matrix in CSR form, times a vector. Shows a loop whose bounds are loaded, and a type alias.
import { gpu, kernel, type Index, type Tensor, type float32, type int32, type int64 } from "lanewise";

type Vector = Tensor<float32, [number]>;

export const spmv = kernel(function spmv<Entries extends number>(
  starts: Tensor<int64, [number]>, columns: Tensor<int32, [Entries]>, values: Tensor<float32, [Entries]>,
  x: Vector, y: Vector, row: Index,
) {
  gpu.require(starts.length === y.length + 1);
  let total = 0;
  for (let entry = starts[row]; entry < starts[row + 1]; entry++) total += values[entry] * x[columns[entry]];
  y[row] = total;
});
