"""Who is timed. To add a peer, add a row that turns a workload into a function to call.

The function takes the workload's arguments and must give NumPy's results. A row imports its library
itself, and raises if that library cannot express the workload.
"""

from collections.abc import Callable
from typing import Any

from bench.suite import Workload

BASELINE = "numpy"


def _accel(workload: Workload) -> Callable[..., Any]:
    from accel import kernel

    return kernel(workload.function, strict=workload.compiles_whole)


CONTENDERS: dict[str, Callable[[Workload], Callable[..., Any]]] = {
    BASELINE: lambda workload: workload.function,
    "accel": _accel,
}
