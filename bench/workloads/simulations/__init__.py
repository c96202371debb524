"""Whole programs with classes, written with no thought for what a compiler supports.

The format is that of `applications`: what a program does to its arguments is part of its result.
"""

from . import agents, estimation, learning, physical, pipelines

_MODULES = (physical, estimation, learning, agents, pipelines)
WORKLOADS = [workload for module in _MODULES for workload in module.WORKLOADS]
