import textwrap
from functools import cache

import pytest

import lanewise

HEADER = """\
import math
from lanewise import Tensor, gpu, kernel, bfloat16, float16, float32, float64, int8, int32, int64, uint8, uint32
@kernel
"""


@cache
def parsed(source):
    (kernel,) = lanewise.parse(HEADER + textwrap.dedent(source).lstrip("\n"), language="python").kernels.values()
    return kernel


@pytest.fixture(params=["lifted", "reference"])
def engine(request):
    return request.param


@pytest.fixture
def compiled(engine):
    """Compiles the text of one function, for each engine in turn."""
    return lambda source, **options: parsed(source).compile("simulator", reference=engine == "reference", **options)
