"""Classic algorithms as scientists write them, with no thought for what a compiler supports.

The format is that of `programs`. All of them compile whole.
"""

from . import applied, dense, discrete, ocean, signals, sweeps

WORKLOADS = [w for m in (dense, sweeps, discrete, signals, ocean, applied) for w in m.WORKLOADS]
