"""What tracing a call yields, and how a later call uses it. This is cheap to import."""

from tracer import on_demand

__getattr__ = on_demand.submodules(__name__, "crowds packing")
