"""Passes that leave less to compute."""

from tracer import on_demand

__getattr__ = on_demand.submodules(__name__, "trim_sorts")
