// The tanh form of GELU. Shows arrow functions, a device function, `Index`, and a dtype that each call chooses.
import { device, kernel, type Index, type Tensor } from "lanewise";

const SCALE = Math.sqrt(2 / Math.PI);

export const activate = device(<T extends number>(x: T) => 0.5 * x * (1 + Math.tanh(SCALE * (x + 0.044715 * x ** 3))));

export const gelu = kernel(<T extends number, N extends number>(x: Tensor<T, [N]>, y: Tensor<T, [N]>, i: Index) => {
  y[i] = activate(x[i]);
});
