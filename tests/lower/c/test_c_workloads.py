"""The benchmark's workloads as C, at small sizes.

`python -m tests.lower.c.test_c_workloads` runs all that compile whole, against LLVM's code too.
"""

import pytest

from bench.suite import WORKLOADS
from lower.c import NoCForm
from tests.support.c_builds import InC

SCALE = 0.012
NEED_BLAS = {"mlp_forward"}
# These take the longest to lower and build.
LONG = {"lattice_boltzmann", "ocean_step", "nbody_leapfrog", "ema_drawdown", "conjugate_gradient"}
NAMES = [name for name, w in WORKLOADS.items() if w.group in ("fused", "programs")]


@pytest.mark.parametrize("name", [name for name in NAMES if name not in NEED_BLAS | LONG])
def test_workload_matches_numpy(name):
    workload = WORKLOADS[name]
    InC(workload.function, *workload.inputs(SCALE)).check(by_norm=True, llvm=False)


@pytest.mark.parametrize("name", NEED_BLAS)
def test_workload_is_refused_by_line(name):
    workload = WORKLOADS[name]
    with pytest.raises(NoCForm, match=r"line \d+: 'matmul' runs in NumPy's own loop"):
        InC(workload.function, *workload.inputs(SCALE))


if __name__ == "__main__":
    for name, workload in WORKLOADS.items():
        if workload.compiles_whole:
            try:
                InC(workload.function, *workload.inputs(2 * SCALE)).check(by_norm=True)
                print(name, "matches")
            except NoCForm as refusal:
                print(name, "is refused:", refusal)
