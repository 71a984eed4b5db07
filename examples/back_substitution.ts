// Solves an upper triangular system, one column to a thread. Shows a falling loop that reads its own earlier writes.
import { kernel, type Index, type Tensor, type float64 } from "lanewise";

export const backSubstitution = kernel(function backSubstitution<N extends number, K extends number>(
  u: Tensor<float64, [N, N]>, b: Tensor<float64, [N, K]>, x: Tensor<float64, [N, K]>, col: Index,
) {
  for (let i = u.length - 1; i >= 0; i--) {
    let rest = b[i][col];
    for (let j = i + 1; j < u.length; j++) rest -= u[i][j] * x[j][col];
    x[i][col] = rest / u[i][i];
  }
});
