import math
import os
import pathlib
import subprocess
import sys
import textwrap

import pytest

import accel
from accel.serving import native


@pytest.fixture(params=["native", "portable"])
def either_entry(request, monkeypatch):
    """Runs a test once with hits served by the native entry, and once through ctypes."""
    monkeypatch.setattr(native, "SHORT_SECONDS", math.inf)
    monkeypatch.setattr(native, "SHORT_CALLS", (0, 0))
    monkeypatch.setattr(native, "_usable", request.param == "native")


@pytest.fixture
def run_script(tmp_path):
    """Runs source as a script in a new process, which must end well. Gives what it printed."""

    def run(source, **environment):
        path = tmp_path / "script.py"
        path.write_text(
            "import sys\nimport numpy as np\nimport accel\nfrom accel import kernel\n"
            + textwrap.dedent(source)
        )
        root = str(pathlib.Path(accel.__file__).parents[1])
        environment = {**os.environ, "PYTHONPATH": root, **environment}
        command = [sys.executable, "-W", "ignore::DeprecationWarning", path]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.split()

    return run
