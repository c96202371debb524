"""Paths that part and meet again, and the values that cross their joins."""

from tracer import on_demand

__getattr__ = on_demand.submodules(__name__, "boxing emitting value_objects")
