"""Loops, and the iterables that they run over."""

from tracer import on_demand

__getattr__ = on_demand.submodules(__name__, "counting repeating")
