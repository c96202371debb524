"""The hazards are those of compiled code, so even what NumPy does as fast is compiled."""

from unittest import mock

import pytest


@pytest.fixture(autouse=True)
def compiles_lone_operations():
    with mock.patch("accel.serving.dispatch.may_be_left_to_numpy", return_value=False):
        yield
