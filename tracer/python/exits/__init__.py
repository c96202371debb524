"""How values and errors leave the program."""

from tracer import on_demand

__getattr__ = on_demand.submodules(__name__, "exceptions formats")
