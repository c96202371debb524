"""Walking the syntax. An interpreter is recursive, so these modules import each other.

The folders below this one reach it only through the Walker's callbacks.
"""

from tracer import on_demand

__getattr__ = on_demand.submodules(__name__, "handlers patterns")
