"""Runs one launch on several backends, and compares what each leaves in the arrays."""

from collections.abc import Iterable, Iterator, Mapping
from numbers import Number
from typing import Any

import numpy as np

from lanewise.core.dtypes import DType
from lanewise.core.errors import Error
from lanewise.driver.kernels import Kernel
from lanewise.runtime.tensors.numpy_arrays import from_numpy
from lanewise.runtime.transfer import copies_of
from lanewise.testing.conformance.comparing import differences, same
from lanewise.testing.conformance.trials import Array
from lanewise.testing.conformance.values import float_info
from lanewise.testing.launching import Backend, as_kernel

# A half is computed in float32 and rounded once, so it gets two steps. The others leave room for a reordered sum.
_RTOL = {DType.BFLOAT16: 2**-6, DType.FLOAT16: 2**-9, DType.FLOAT32: 1e-4, DType.FLOAT64: 1e-10}


def assert_backends_agree(
    kernel: Kernel,
    /,
    *arguments: object,
    backends: str | Iterable[str],
    reference: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = True,
    meta: Mapping[str, int] | None = None,
    exact: bool = False,
    grid: object = None,
    blocks: object = None,
    **named: object,
) -> None:
    """Fails unless each backend leaves what `reference` does, which by default is the simulator's reference engine.

    Each runs on its own copies of the arguments. Only floats have a tolerance: `atol + rtol * abs(expected)`.
    """
    __tracebackhide__ = True
    tested = [Backend(each) for each in ([backends] if isinstance(backends, str) else backends)]
    if not tested:
        raise ValueError("backends= names no backend, so nothing would be compared")
    names, values = (
        [*as_kernel(kernel).origin.resolve().survey.parameters[: len(arguments)], *named],
        [*arguments, *named.values()],
    )
    for name, value in zip(names, values, strict=False):
        if not isinstance(value, np.ndarray | np.generic | Number):
            raise TypeError(f"`{name}` must be a NumPy array or a number, to be copied, not {type(value).__name__}")

    def results_on(backend: Backend, label: str, **options: Any) -> dict[str, Array]:
        copies = copies_of(values)
        positional, by_name = copies[: len(arguments)], dict(zip(named, copies[len(arguments) :], strict=True))
        try:
            backend.compile(kernel, meta=meta, exact=exact, **options)(*positional, grid=grid, blocks=blocks, **by_name)
        except Error as error:
            error.add_note(f"on {label}")
            raise
        return {name: each for name, each in zip(names, copies, strict=True) if isinstance(each, np.ndarray)}

    if reference is None:
        expected = results_on(Backend("simulator"), baseline := "the reference engine", reference=True)
    else:
        expected = results_on(Backend(reference), baseline := reference)
    failures = [
        f"{kernel.name} on {backend} disagrees with {baseline} at {difference}"
        for backend in tested
        for name, found in results_on(backend, backend).items()
        for difference in _differences(name, found, expected[name], rtol, atol, equal_nan)
    ]
    if failures:
        raise AssertionError("\n\n".join(failures))


def _differences(
    name: str, found: Array, expected: Array, rtol: float | None, atol: float | None, equal_nan: bool
) -> Iterator[str]:
    dtype, allowed = from_numpy(expected.dtype), ""
    if dtype.is_float:
        with np.errstate(all="ignore"):
            wide = expected.astype(np.float64)
            rtol = _RTOL[dtype] if rtol is None else rtol
            atol = rtol * _typical_size(wide, dtype) if atol is None else atol
            good = np.isclose(found.astype(np.float64), wide, rtol, atol, equal_nan)
        allowed = f", with rtol={rtol:.3g} and atol={atol:.3g}"
    else:
        good = same(found, expected)
    for difference in differences(good, found, expected, lambda index: f"{name}[{', '.join(map(str, index))}]"):
        yield difference + allowed


def _typical_size(values: Array, dtype: DType) -> float:
    """A sum that cancels keeps the error of its terms, which the other results hint at.

    A fixed size would let any small results pass. It is at most 1, since large values may be mere sentinels.
    """
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(np.clip(np.median(sizes) if sizes.size else 0, float(float_info(dtype).smallest_normal), 1))
