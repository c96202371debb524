"""The layouts that the user has pinned, in terms of a loop nest's own axes."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from lower.analysis.effects import effects
from lower.analysis.pins import pinned_axes, pins_of, refusal
from lower.layout.register import RegisterLayout, local, spatial
from lower.layout.shared import SharedLayout
from lower.layout.tensors import Nest
from tracer.ir.expr import Const, Func
from tracer.ir.program import Allocate, Program, Realize
from tracer.ir.schedule import Pin
from tracer.ir.walk import statements_in


def register_pin(nest: Nest) -> Pin | None:
    return next((pin for pin in pins_of(nest.statement) if pin.layout or pin.unroll), None)


def _along(pin: Pin, sizes: Sequence[int], nest: Nest) -> list[int]:
    found = dict(zip(pinned_axes(pin, nest.statement), sizes, strict=True))
    return [found.get(var) or 1 for var in nest.axes]


def pinned_layout(nest: Nest) -> RegisterLayout | None:
    for uncut in pins_of(nest.statement):
        if uncut.tile:
            raise refusal(uncut, "its store cannot be cut into tiles, since it must run in order")
    if (pin := register_pin(nest)) is None:
        return None
    if pin.layout is None:
        slots, lanes = (_along(pin, sizes, nest) for sizes in (pin.unroll, pin.lanes))
        return local(*slots) * spatial(*lanes) if any(pin.lanes) else None
    layout: RegisterLayout = pin.layout
    axes = pinned_axes(pin, nest.statement)
    for k, (var, e) in enumerate(zip(axes, pin.axes, strict=True)):
        if var is None and layout.shape[k] > 1 and not isinstance(e, Const):
            raise refusal(pin, f"axis {k} of the layout is an outer loop of its store")
    places = [None if var is None else nest.axes.index(var) for var in axes]
    return layout.moved(places, len(nest.axes))


def unrolled_as_asked(nest: Nest, seed: RegisterLayout) -> RegisterLayout:
    """The seed's lanes, with the user's slots."""
    if (pin := register_pin(nest)) is None:
        return seed
    slots = _along(pin, pin.unroll, nest)
    lanes = [
        1 if nest.facts.at_least(n, nest.extents[var]) else seed.width(k)
        for k, (var, n) in enumerate(zip(nest.axes, slots, strict=True))
    ]
    return local(*slots) * spatial(*lanes)


def pinned_storage(program: Program, results: Collection[Func]) -> dict[Func, SharedLayout]:
    """The shared layouts. Only storage that nothing but our own loops can see may have one."""
    statements = list(statements_in(program.body))
    nests = (s for s in statements if isinstance(s, Realize))
    pins = {d.func: pin for s in nests for d in s.definitions for pin in d.pins if pin.shared}
    if not pins:
        return {}
    hidden = {s.func for s in statements if isinstance(s, Allocate)}
    hidden = hidden.difference(results, *[effects(s).exposes for s in program.body])
    for func, pin in pins.items():
        if func not in hidden:
            raise refusal(
                pin, "its store is to an array that NumPy sees, which keeps NumPy's order"
            )
    return {func: pin.shared for func, pin in pins.items()}
