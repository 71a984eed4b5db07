import pytest
from support.simulating import parsed


@pytest.fixture(params=["lifted", "reference"])
def engine(request):
    return request.param


@pytest.fixture
def compiled(engine):
    """Compiles the text of one function, for each engine in turn."""
    return lambda source, **options: parsed(source).compile("simulator", reference=engine == "reference", **options)
