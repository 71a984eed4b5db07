"""Prices of European options. Shows math functions, and one device function that calls another."""

from math import erf, exp, log, sqrt
from typing import TypeVar

from lanewise import Index, Tensor, device, float32, kernel

N = TypeVar("N")


@device
def normal_cdf(x: float) -> float:
    return (1 + erf(x / sqrt(2))) / 2


@device
def prices(spot: float, strike: float, years: float, rate: float, volatility: float) -> tuple[float, float]:
    spread = volatility * sqrt(years)
    d1 = (log(spot / strike) + rate * years) / spread + spread / 2
    discounted = strike * exp(-rate * years)
    call = spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
    return call, call - spot + discounted


@kernel
def black_scholes(
    spots: Tensor[float32, N],
    strikes: Tensor[float32, N],
    years: Tensor[float32, N],
    rate: float,
    volatility: float,
    calls: Tensor[float32, N],
    puts: Tensor[float32, N],
    i: Index,
) -> None:
    calls[i], puts[i] = prices(spots[i], strikes[i], years[i], rate=rate, volatility=volatility)
