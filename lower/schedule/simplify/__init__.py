"""Passes that leave less to compute."""

from tracer import on_demand

__getattr__ = on_demand.submodules(__name__, "fold_tables trim_sorts")
