"""The two functions that NumPy lacks: a fused multiply-add and the error function."""

import math
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np


def fma(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once."""
    if a.dtype == np.float32:
        product = np.multiply(a, b, dtype=np.float64)  # exact
        return _add_to_odd(product, c.astype(np.float64)).astype(np.float32)
    return _fma_float64(*np.broadcast_arrays(a, b, c))


def _two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """The rounded sum, and exactly what the rounding lost."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _two_product(a: Any, b: Any) -> tuple[Any, Any]:
    """The rounded product, and exactly what the rounding lost, if nothing overflows or underflows."""
    product = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _halves(x: Any) -> tuple[Any, Any]:
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def _add_to_odd(a: Any, b: Any) -> Any:
    """An inexact float64 sum goes to its odd neighbour, so that a second rounding sees no false tie."""
    total, lost = _two_sum(a, b)
    inexact = np.abs(lost) > 0  # false for the NaN that an infinite sum leaves
    rounded_outwards = inexact & ((lost < 0) != (total < 0))
    return ((total.view(np.int64) - rounded_outwards) | inexact).view(np.float64)


def _fma_float64(a: Any, b: Any, c: Any) -> Any:
    """Boldo and Melquiond's emulation by rounding to odd, with fractions for the lanes that are out of its range."""
    product, product_lost = _two_product(a, b)
    total, total_lost = _two_sum(c, product)
    finite_factors = np.isfinite(a) & np.isfinite(b)
    regular = finite_factors & np.isfinite(c) & (a != 0) & (b != 0)
    irregular_result = np.where(finite_factors & np.isinf(c), c, total)
    result = np.where(regular, total + _add_to_odd(total_lost, product_lost), irregular_result)
    extreme = regular & ~(np.isfinite(result) & (np.abs(product) > 2.0**-900))
    result[extreme] = list(map(_fma_of_fractions, a[extreme], b[extreme], c[extreme]))
    return result


def _fma_of_fractions(a: float, b: float, c: float) -> float:
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


_ERF_IS_ONE = 6
_ERF_NODES_PER_UNIT = 256
_ERF_DEGREE = {4: 3, 8: 7}  # by the bytes in the operand


@cache
def _erf_series() -> list[Any]:
    """For each power, its coefficient in the Taylor series about each node."""
    nodes = np.arange(_ERF_IS_ONE * _ERF_NODES_PER_UNIT + 1) / _ERF_NODES_PER_UNIT
    series = [np.array([math.erf(node) for node in nodes]), 2 / math.sqrt(math.pi) * np.exp(-nodes * nodes)]
    for n in range(max(_ERF_DEGREE.values()) - 1):  # from y'' = -2xy'
        series.append(-2 * ((n + 1) * nodes * series[n + 1] + n * series[n]) / ((n + 1) * (n + 2)))
    return series


def erf(x: Any) -> Any:
    magnitude = np.minimum(np.abs(x), _ERF_IS_ONE)
    # The node below, not the nearest: its value, and so its error, is then no greater than the result's.
    below = np.floor(magnitude * _ERF_NODES_PER_UNIT)
    offset = (magnitude - below / _ERF_NODES_PER_UNIT).astype(np.float64, copy=False)
    node = below.astype(np.intp)
    highest, *lower = _erf_series()[_ERF_DEGREE[x.itemsize] :: -1]
    total = highest.take(node, mode="clip")
    for coefficients in lower:
        total *= offset
        total += coefficients.take(node, mode="clip")
    return np.copysign(total.astype(x.dtype, copy=False), x)
