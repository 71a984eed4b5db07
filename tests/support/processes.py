"""Python in a new process."""

import os
import subprocess
import sys


def python(*words, cwd=None, **environment):
    """What it prints. It can import all that the tests can, the stand-in for Metal included."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), **environment}
    done = subprocess.run([sys.executable, *map(str, words)], cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
