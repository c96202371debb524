"""Type checkers see a kernel's own signature."""

import os
import pathlib
import re
import subprocess
import sys

import pytest

import accel

SOURCE = """\
from typing import assert_type

from accel import CacheInfo, kernel

@kernel
def bare(x: list[float], *, steps: int = 1) -> float: return x[steps]

@kernel(strict=True)
def with_options(x: int) -> str: return str(x)

class Model:
    @kernel
    def step(self, dt: float) -> int: return int(dt)

    @staticmethod
    @kernel
    def rate(dt: float) -> bool: return dt > 0

assert_type(bare([1.0], steps=0), float)
assert_type(bare.__wrapped__([1.0]), float)
assert_type(bare.cache_info(), CacheInfo)
assert_type(with_options(1), str)
assert_type(Model().step(0.1), int)
assert_type(Model.step(Model(), 0.1), int)
assert_type(Model.rate(0.1), bool)
bare("text")  # wrong
bare([1.0], 2)  # wrong
bare([1.0], stepz=2)  # wrong
with_options()  # wrong
Model().step("text")  # wrong
number: int = with_options(1)  # wrong
"""
COMMANDS = {
    # Following accel's imports into its compiler would take a minute, and change nothing.
    "mypy": ["--config-file", "mypy.ini", "--cache-dir", os.devnull],
    "pyright": ["--pythonpath", sys.executable],
}
MYPY_INI = """\
[mypy]
follow_imports = skip
follow_imports_for_stubs = True
[mypy-accel,accel.kernel,accel.calling.redirect,accel.config,typing,typing_extensions,collections.*]
follow_imports = silent
"""


@pytest.mark.parametrize("checker", COMMANDS)
def test_only_the_wrong_calls_are_errors(checker, tmp_path):
    (tmp_path / "user.py").write_text(SOURCE)
    (tmp_path / "mypy.ini").write_text(MYPY_INI)
    root = str(pathlib.Path(accel.__file__).parents[1])
    # pyright and Node come from their wheels. This stops it asking PyPI for a newer release.
    environment = {**os.environ, "MYPYPATH": root, "PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}
    command = [sys.executable, "-m", checker, *COMMANDS[checker], "user.py"]
    done = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
    )
    found = {int(line) for line in re.findall(r"user\.py:(\d+)\S* (?:- )?error", done.stdout)}
    wrong = {k for k, line in enumerate(SOURCE.splitlines(), 1) if line.endswith("# wrong")}
    assert found == wrong, done.stdout + done.stderr
