"""What a program that defines kernels again and again holds on to."""

import gc
import weakref

import numpy as np
import pytest
from driver.samples import X, mapped, python_map
from support import backends

import lanewise
from lanewise import Index, KernelFault, Tensor, float32, kernel
from lanewise.backends.device_log import Log
from lanewise.core import ir


def adding(amount):
    @kernel
    def f(x: Tensor[float32, int], y: Tensor[float32, int], i: Index):
        # Unlike the previous one
        for k in range(2):
            y[i] += amount * k

    return f


@pytest.mark.parametrize("name", ["k", "previous"])
def test_a_kernel_does_not_keep_another_whose_name_it_only_spells(name):
    made = []
    for amount in range(3):
        globals()[name] = adding(amount)
        assert mapped(globals()[name]) == [amount] * 4
        made.append(weakref.ref(globals()[name]))
    gc.collect()
    del globals()[name]
    assert [each() for each in made[:2]] == [None, None]


def enrolled_from(file):
    logs = [each for each in gc.get_objects() if type(each) is Log]
    sites = [site for log in logs for sites, _ in log._kernels.values() for site in sites]
    return any(isinstance(site, ir.Load) and site.span.file == file for site in sites)


@pytest.mark.parametrize("name", backends.params("opencl", "wgsl", "mlir", "cuda", "ptx", "triton"))
def test_a_dropped_kernel_is_forgotten_but_not_before_its_fault(name):
    def launch(expression, file):
        run = lanewise.parse(python_map(expression), "python", file=file).f.compile(name)
        run(*(lanewise.to_device(each, name) for each in (X, np.zeros_like(X))))
        return run

    with pytest.raises(KernelFault, match=rf"{name}-late.py:8:12: out-of-bounds: thread \(3,\) reads x\[4\]"):
        launch("x[int32(x[i])]", f"{name}-late.py")
        gc.collect()
        lanewise.synchronize()
    gc.collect()
    held = launch("x[int32(x[i]) - 1]", f"{name}-held.py")
    lanewise.synchronize()
    assert held and enrolled_from(f"{name}-held.py") and not enrolled_from(f"{name}-late.py")
