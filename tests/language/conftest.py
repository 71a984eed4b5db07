import pytest
from language.writing import PYTHON, TYPESCRIPT


@pytest.fixture(params=[PYTHON, TYPESCRIPT], ids=lambda language: language.name)
def language(request):
    return request.param
