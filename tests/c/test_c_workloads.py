"""The benchmark's workloads as C, at small sizes."""

import pytest

from bench.suite import WORKLOADS
from lower.c import NoCForm
from tests.c.building import InC

SCALE = 0.012
NEED_BLAS = {"mlp_forward"}
NAMES = [name for name, w in WORKLOADS.items() if w.group in ("fused", "programs")]


@pytest.mark.parametrize("name", [name for name in NAMES if name not in NEED_BLAS])
def test_workload_matches_numpy(name):
    workload = WORKLOADS[name]
    InC(workload.function, *workload.inputs(SCALE)).check(by_norm=True, llvm=False)


@pytest.mark.parametrize("name", NEED_BLAS)
def test_workload_is_refused_by_line(name):
    workload = WORKLOADS[name]
    with pytest.raises(NoCForm, match=r"line \d+: 'matmul' runs in NumPy's own loop"):
        InC(workload.function, *workload.inputs(SCALE))
