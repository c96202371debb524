"""Python's operators, subscripts, attributes and methods, on every kind of traced value."""

from tracer import on_demand

__getattr__ = on_demand.submodules(__name__, "boxed crowds keys methods storing")
