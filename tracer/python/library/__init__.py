"""Python's builtins and standard library. `builtins` has the table of them."""

from tracer import on_demand

__getattr__ = on_demand.submodules(__name__, "caches maths sums")
