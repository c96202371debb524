"""What a user sees who asks for a GPU and has not installed the `cuda` extra."""

from importlib import metadata

import numpy as np
import pytest

from accel import GpuUnavailableError, kernel
from accel.serving import gpu


def double(x):
    return 2 * x


@pytest.fixture(params=[None, "0.29.0"], ids=["missing", "another version"])
def no_toolchain(request, monkeypatch):
    def version(package):
        if request.param is None:
            raise metadata.PackageNotFoundError(package)
        return request.param

    monkeypatch.setattr(metadata, "version", version)
    gpu.require_toolchain.cache_clear()


def test_a_call_says_what_to_install(no_toolchain):
    fast = kernel(double, device="cuda")
    for _ in range(2):
        with pytest.raises(GpuUnavailableError, match=r"pip install \"\.\[cuda13\]\" in a clone"):
            fast(np.ones(3))
    assert kernel(double, strict=True)(np.ones(3)).sum() == 6


def test_explain_needs_the_toolchain_only_for_ptx(no_toolchain):
    report = kernel(double, device="cuda").explain(np.ones(3))
    assert "numba" in report.code("cuda")
    with pytest.raises(GpuUnavailableError, match="pip install"):
        report.code("ptx")
