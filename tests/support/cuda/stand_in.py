"""The stand-in driver and the mock arrays for a whole process, as `bench.gpu_check` needs them."""

import atexit
import shutil
import tempfile
from functools import cache
from importlib.util import find_spec

import pytest

from bench import gpu
from bench.gpu_check import array_cases
from tests.support.cuda import fake_driver, mock_arrays


def install():
    patches = pytest.MonkeyPatch()

    @cache
    def arrays_of(library):
        if library == "torch" and not find_spec("torch"):
            return None
        mock = mock_arrays.MOCKS[library](patches)
        return array_cases.Arrays(mock.put, mock.get)

    fake_driver.install(patches)
    # The stand-in can run only those cubins that it has seen compiled.
    patches.setenv("ACCEL_CACHE_DIR", folder := tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    patches.setattr(array_cases, "arrays_of", arrays_of)
    patches.setattr(gpu, "COPY_BYTES", 4096)
    for peer in "jax", "torch":
        patches.delitem(gpu.CONTENDERS, peer)
