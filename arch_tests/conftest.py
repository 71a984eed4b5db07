import pytest


@pytest.fixture
def plant(tmp_path):
    """Writes a file into a scratch checkout, and returns that checkout's root."""

    def write(path, text):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text, encoding="utf-8")
        return tmp_path

    return write
