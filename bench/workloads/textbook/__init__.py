"""Classic algorithms as scientists write them, with no thought for what a compiler supports.

The format is that of `programs`. All of them compile whole.
"""

from . import (
    applied,
    circulation,
    dense,
    discrete,
    factorisations,
    flows,
    layers,
    ocean,
    radio,
    relaxations,
    signals,
    sweeps,
    tables,
)

_MODULES = (
    *(dense, factorisations, sweeps, relaxations, flows, discrete, tables),
    *(signals, radio, layers, ocean, circulation, applied),
)
WORKLOADS = [workload for module in _MODULES for workload in module.WORKLOADS]
