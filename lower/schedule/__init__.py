"""Passes from IR to IR, which decide what is computed where. `lower/pipeline.py` has their order.

A pass's file has the name of the pass. The other files hold steps of the passes beside them.
"""

from tracer import on_demand

__getattr__ = on_demand.submodules(__name__, "follow_schedules")
