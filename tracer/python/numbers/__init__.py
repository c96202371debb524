"""Python's unbounded ints and exactly rounded floats, in machine words."""

from tracer import on_demand

__getattr__ = on_demand.submodules(__name__, "norms rounding")
