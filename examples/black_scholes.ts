// Prices of European options. Shows math functions, and one device function that calls another.
import { device, gpu, kernel, type Index, type Tensor, type float32 } from "lanewise";

const normalCdf = device((x: number) => (1 + gpu.erf(x * Math.SQRT1_2)) / 2);

const prices = device((spot: number, strike: number, years: number, rate: number, volatility: number) => {
  const spread = volatility * Math.sqrt(years);
  const d1 = (Math.log(spot / strike) + rate * years) / spread + spread / 2;
  const discounted = strike * Math.exp(-rate * years);
  const call = spot * normalCdf(d1) - discounted * normalCdf(d1 - spread);
  return [call, call - spot + discounted] as const;
});

export const blackScholes = kernel(function blackScholes<N extends number>(
  spots: Tensor<float32, [N]>, strikes: Tensor<float32, [N]>, years: Tensor<float32, [N]>,
  rate: number, volatility: number, calls: Tensor<float32, [N]>, puts: Tensor<float32, [N]>, i: Index,
) {
  [calls[i], puts[i]] = prices(spots[i], strikes[i], years[i], rate, volatility);
});
