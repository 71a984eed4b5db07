// A dense layer in bfloat16, summed in float32. Its activation is a device function written in Python.
import { kernel, type Index, type Tensor, type bfloat16 } from "lanewise";
import { activate } from "./gelu.py";

export const linear = kernel(function linear<M extends number, K extends number, N extends number>(
  x: Tensor<bfloat16, [M, K]>, weight: Tensor<bfloat16, [N, K]>, bias: Tensor<bfloat16, [N]>,
  y: Tensor<bfloat16, [M, N]>, row: Index, unit: Index,
) {
  let acc = bias[unit];
  for (let k = 0; k < x.shape[1]; k++) acc += x[row][k] * weight[unit][k];
  y[row][unit] = activate(acc);
});
