"""By default these tests run on the host. With ACCEL_TEST_GPU=1, those that can run on a GPU do."""

import pytest

from accel import config
from lower.cuda import driver, toolchain
from tests.support.cuda import fake_driver
from tests.support.cuda.on_host import HostDevice

ON_A_GPU = config.is_set("ACCEL_TEST_GPU")


def pytest_collection_modifyitems(config, items):
    if ON_A_GPU:
        items[:] = [item for item in items if {"device", "gpu"} & {*item.fixturenames}]


@pytest.fixture
def device():
    """A Device."""
    if ON_A_GPU:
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
    """A FakeDriver in place of NVIDIA's. Kernels are really compiled, and run on the host."""
    fake, compile_it = fake_driver.FakeDriver(), toolchain.binary

    def binary(kernel, *options):
        result = compile_it(kernel, *options)
        fake_driver.KERNELS[result.cubin] = kernel
        return result

    def open_library():
        return fake

    def release_if_current(gpu, address, stream, release=driver.Gpu.release):
        if driver._open_library is open_library:  # the collector may come after the test
            release(gpu, address, stream)

    def forget():
        driver._functions.cache_clear()
        driver.gpu.cache_clear()

    monkeypatch.setattr(toolchain, "binary", binary)
    monkeypatch.setattr(driver, "_open_library", open_library)
    monkeypatch.setattr(driver.Gpu, "release", release_if_current)
    forget()
    yield fake
    forget()
    if fake.failures:
        raise fake.failures[0]
    assert not fake.contexts, "a context was left current"
