// One step of Rodinia's thermal stencil, with insulated edges. Shows conditional expressions that guard loads, and
// `at` and `set`, which suit `noUncheckedIndexedAccess`.
import { kernel, type Index, type Tensor, type float32 } from "lanewise";

const AMBIENT = 80;

export const hotspot = kernel(function hotspot<M extends number, N extends number>(
  heat: Tensor<float32, [M, N]>, power: Tensor<float32, [M, N]>, out: Tensor<float32, [M, N]>,
  conduction: number, cooling: number, i: Index, j: Index,
) {
  const [rows, cols] = heat.shape;
  const here = heat.at(i, j);
  const north = i > 0 ? heat.at(i - 1, j) : here;
  const south = i < rows - 1 ? heat.at(i + 1, j) : here;
  const west = j > 0 ? heat.at(i, j - 1) : here;
  const east = j < cols - 1 ? heat.at(i, j + 1) : here;
  const flow = conduction * (north + south + west + east - 4 * here);
  out.set(i, j, here + power.at(i, j) + flow + cooling * (AMBIENT - here));
});
