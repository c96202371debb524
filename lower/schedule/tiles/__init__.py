"""Grouping stages, and cutting each group into tiles. Start at `group_and_tile`."""

from tracer import on_demand

__getattr__ = on_demand.submodules(__name__, "stream_draws")
