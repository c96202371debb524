"""Operations that pick or rearrange elements: views, subscripts and assignments."""

from tracer import on_demand

__getattr__ = on_demand.submodules(__name__, "flats")
