"""numba, serial and parallel. Both compile the same source, in which `prange` marks the loops."""

import inspect
from typing import Any

import numba

from bench.contenders import PORTED_SETS, Entry
from bench.peers import numba_fused, numba_programs
from bench.peers.porting import copied, with_helpers
from bench.suite import Workload

PORTS = {**numba_fused.port, **numba_programs.port}

# Without these its sums and maxima stay scalar. "ninf" is left out: one workload holds infinities.
_FAST_MATH = {"nnan", "nsz", "arcp", "contract", "afn", "reassoc"}

# Arguments that numba has no quick type for, as the ports take them.
_ARGUMENTS = {
    "mlp_forward": lambda x, y, params, _, batch_size: (x, y, *params.values(), batch_size),
    "rk4": lambda _, y0, t_end, nsteps, args: (tuple(y0), t_end, nsteps, args),
}


def prepare(workload: Workload, args: tuple[Any, ...], parallel: bool = False) -> Entry:
    if workload.group not in PORTED_SETS:
        return Entry(numba.njit(with_helpers(workload.function, numba.njit)))
    source = PORTS.get(workload.name, workload.function)
    function = copied(source, source.__globals__)
    function.__qualname__ += "_parallel" * parallel  # its disk cache goes by name, not by options
    jit = numba.njit(parallel=parallel, fastmath=_FAST_MATH, error_model="numpy", cache=True)
    signature = inspect.signature(workload.function)

    def convert(args):
        bound = signature.bind(*args)
        bound.apply_defaults()  # an omitted argument takes numba's slow dispatch
        return _ARGUMENTS.get(workload.name, lambda *same: same)(*bound.args)

    return Entry(jit(function), convert, port=workload.name in PORTS)
