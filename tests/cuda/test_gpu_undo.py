"""A call on a GPU leaves no write behind when only Python can go on."""

import numpy as np
import pytest

from accel import kernel
from accel.serving.variants import NEEDS_PYTHON
from tests.support.cuda import mock_arrays
from tracer.traces import replay

X = np.arange(1000, dtype=np.float32)


def root_after_write(x, y):
    x += 1
    return (y * float(x[3])) ** 0.5


def test_host_arrays_are_left_unwritten(gpu):
    fast, x = kernel(root_after_write, device="cuda", strict=True), X.copy()
    assert fast(x, -4.0) == (-16.0) ** 0.5
    np.testing.assert_array_equal(x, X + 1)


@pytest.mark.parametrize("name", ["cupy", "torch"])
def test_writes_on_the_device_are_undone(name, libcuda, monkeypatch):
    library = mock_arrays.MOCKS[name](monkeypatch)
    x, fast = library.put(X), kernel(root_after_write, strict=True)
    assert fast(x, 4.0) == 4
    (variant,) = fast.dispatcher.variants
    assert variant.run(replay.bind(variant.guards, (x, -4.0), {}), 0) is NEEDS_PYTHON
    np.testing.assert_array_equal(library.get(x), X + 1)
