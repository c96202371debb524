"""Compiling once what a program has several times: like layers, and the calls of one helper."""

from tracer import on_demand

__getattr__ = on_demand.submodules(__name__, "outline_repeats")
