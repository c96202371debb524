"""The benchmark's workloads: they match NumPy on the device, and assemble without spills."""

import pytest

from bench.suite import WORKLOADS
from lower.cuda import toolchain
from tests.support.cuda.running import OnCuda, Recording

SCALE = 0.012
ACCEPTED = [name for name, w in WORKLOADS.items() if w.group in ("fused", "programs")]


@pytest.mark.parametrize("name", ACCEPTED)
def test_workload_matches_numpy_and_assembles_without_spills(name, device):
    workload, device = WORKLOADS[name], Recording(device)
    OnCuda(workload.function, *workload.inputs(SCALE)).check(device, by_norm=True)
    assert device.kernels
    for kernel in dict.fromkeys(device.kernels):
        for capability in (8, 0), (9, 0):
            assert toolchain.binary(kernel, capability).spilled_bytes == 0
