"""By default these tests run on the host. With ACCEL_TEST_GPU=1, those that can run on a GPU do.

ACCEL_TEST_GPU=stand-in runs those same tests through the stand-in for the driver.
"""

import os

import pytest

from accel import config
from lower.cuda import driver
from tests.support.cuda import fake_driver
from tests.support.cuda.on_host import HostDevice

THROUGH_A_DRIVER = config.is_set("ACCEL_TEST_GPU")
ON_A_GPU = THROUGH_A_DRIVER and os.environ["ACCEL_TEST_GPU"] != "stand-in"


def pytest_collection_modifyitems(config, items):
    def can_use_a_gpu(fixtures):
        return {"device", "gpu"} & fixtures and "libcuda" not in fixtures

    if THROUGH_A_DRIVER:
        items[:] = [item for item in items if can_use_a_gpu({*item.fixturenames})]


@pytest.fixture
def device(request):
    """A Device."""
    if THROUGH_A_DRIVER:
        request.getfixturevalue("gpu")
        with driver.Stream(0) as stream:
            yield stream
    else:
        yield HostDevice()


@pytest.fixture
def gpu(request):
    """Makes sure that `device="cuda"` finds a GPU."""
    if not ON_A_GPU:
        request.getfixturevalue("libcuda")


@pytest.fixture
def libcuda(monkeypatch):
    yield (fake := fake_driver.install(monkeypatch))
    if fake.failures:
        raise fake.failures[0]
    assert not fake.contexts, "a context was left current"
