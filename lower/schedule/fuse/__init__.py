"""Passes that compute a temporary where it is read, or that clear the way for that."""

from tracer import on_demand

__getattr__ = on_demand.submodules(__name__, "carry_by_value split_short_axes")
