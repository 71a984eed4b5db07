import re
import shlex

import pytest
from click.testing import CliRunner

from lanewise.cli import cli


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs a command line in an empty folder, checks its exit status, and gives its output."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        result = CliRunner().invoke(cli, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


@pytest.fixture
def listed(command):
    """What `lanewise backends` says of each backend, by its id."""
    return lambda options="": dict(re.findall(r"(?m)^([\w-]+).*\n((?: .*\n)*)", command(f"backends {options}")))
