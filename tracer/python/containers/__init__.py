"""What tuples, lists and dicts hold, while tracing or in memory at run time."""

from tracer import on_demand

__getattr__ = on_demand.submodules(
    __name__,
    "array_lists codecs list_stacking list_starting mixed_lists nested_lists record_lists "
    "rows splicing stored",
)
