"""Splitting code that is installed, or that takes its arrays out of a frame."""

import importlib

import numpy as np
import pandas as pd
import pytest

from accel import kernel

FILTER = """
import sys


def opaque(x):
    sys._getframe()
    return x


class Filter:
    def step(self, x):
        self.state = opaque(x * x + 2 * x)
        return self.state * 3 + x
"""


@pytest.mark.parametrize("folder", ["checkout", "site-packages"])
def test_a_package_is_split_wherever_it_lies(folder, tmp_path, monkeypatch):
    name = f"filters_in_{folder[:4]}"
    (tmp_path / folder).mkdir()
    (tmp_path / folder / f"{name}.py").write_text(FILTER)
    monkeypatch.syspath_prepend(tmp_path / folder)
    f, x = kernel(lambda model, x: model.step(x)), np.arange(5.0)
    model = importlib.import_module(name).Filter()
    assert f(model, x).tolist() == model.step(x).tolist()
    assert f.cache_info().compiles + f.cache_info().disk_hits == 2


def cubic(x):
    return x * x * x + x


def test_work_on_the_arrays_of_a_frame_is_compiled():
    def f(frame):
        frame["b"] = cubic(frame["a"].to_numpy())
        return {"c": frame["b"].sum() + (frame["a"].values * 2 + 1).sum()}

    fast, frames = kernel(f), [pd.DataFrame({"a": np.arange(5.0)}) for _ in range(2)]
    assert fast(frames[0]) == f(frames[1]) and frames[0].equals(frames[1])
    assert fast.cache_info().compiles + fast.cache_info().disk_hits == 2
