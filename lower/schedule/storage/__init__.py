"""Passes that choose where values are stored, and in which order."""

from tracer import on_demand

__getattr__ = on_demand.submodules(
    __name__,
    "choose_storage_orders pack_operands pack_panels rotate_buffers save_before_writes zero_lazily",
)
