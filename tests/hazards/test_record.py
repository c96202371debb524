"""The record of what compiles can fail, and names only cases that exist."""

import importlib

import numpy as np
import pytest

from tests.support.hazards import record
from tests.support.hazards.calls import right_for
from tests.support.hazards.cases import may_fall_back


def test_every_recorded_case_exists():
    assert record.RECORDED
    for name in record.RECORDED:
        module, case = name.split(".")
        assert hasattr(importlib.import_module(f"tests.hazards.{module}"), case), name


def printing(x):
    print(x)


def calling(wrap):
    return wrap(printing)(np.ones(3))


@pytest.mark.parametrize("level", ["part", "whole"])
@pytest.mark.parametrize(("as_test", "case"), [(right_for(1), printing), (may_fall_back, calling)])
def test_a_case_that_compiles_less_than_recorded_fails(as_test, case, level, monkeypatch):
    as_test(case)()
    monkeypatch.setitem(record.RECORDED, record.name_of(case), level)
    with pytest.raises(AssertionError, match="compiled: nothing"):
        as_test(case)()
