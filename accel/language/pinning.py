"""`kernel(schedule=...)`: tiles and layouts, pinned by the names of the function's variables."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from types import CodeType
from typing import Any

from lower.analysis.pins import refusal
from lower.errors import LayoutError
from lower.layout.register import Mode, RegisterLayout
from lower.layout.shared import SharedLayout
from tracer.ir.program import Block, Realize, Statement
from tracer.ir.schedule import Pin
from tracer.ir.walk import find_all, map_blocks
from tracer.traces.trace import Trace

_KEYS = ("tile", "layout", "shared")
_MAX_TILE = 2**30
_MAX_SLOTS = 256  # each is a copy of the loop's body


def make_pin(name: str, layout: Any = None, tile: Any = None, shared: Any = None) -> Pin:
    if isinstance(layout, SharedLayout) and shared is None:
        layout, shared = None, layout
    for given, kind in ((layout, RegisterLayout), (shared, SharedLayout)):
        if given is not None and not isinstance(given, kind):
            raise TypeError(f"{name}: expected a {kind.__name__}, not {type(given).__name__}")
    if tile is not None and not isinstance(tile, tuple | list):
        raise TypeError(f"{name}: a tile is a tuple of extents, not {type(tile).__name__}")
    sizes = tuple(None if n is None else operator.index(n) for n in tile or ())
    if not all(n is None or 1 <= n <= _MAX_TILE for n in sizes):
        raise ValueError(f"{name}: a tile's extents must be from 1 to {_MAX_TILE}, not {sizes}")
    if layout and layout.slots > _MAX_SLOTS:
        raise LayoutError(f"cannot pin {name}: a lane has at most {_MAX_SLOTS} slots")
    if layout and sizes and len(sizes) != len(layout.shape):
        raise LayoutError(f"cannot pin {name}: its tile and its layout differ in rank")
    return Pin(name, 0, tile=sizes, layout=layout, shared=shared)


def parse(schedule: Any) -> tuple[Pin, ...]:
    if not isinstance(schedule, Mapping) or not all(isinstance(name, str) for name in schedule):
        raise TypeError("a schedule is a dict whose keys are names of variables")
    pins = []
    for name, entry in schedule.items():
        parts = entry if isinstance(entry, Mapping) else {"layout": entry}
        if unknown := [key for key in parts if key not in _KEYS]:
            raise ValueError(f"{name}: {unknown[0]!r} is not one of {', '.join(map(repr, _KEYS))}")
        pins.append(make_pin(name, **parts))
    return tuple(pins)


def to_data(pin: Pin) -> tuple[Any, ...]:
    """A pin as strings, numbers and tuples, so that its pickle names no internal class."""
    layouts = [layout and astuple(layout) for layout in (pin.layout, pin.shared)]
    return pin.name, pin.tile, *layouts


def from_data(name: str, tile: tuple[int | None, ...], layout: Any, shared: Any) -> Pin:
    if layout:
        shape, *digits = layout
        layout = RegisterLayout(shape, *(tuple(Mode(*mode) for mode in modes) for modes in digits))
    return make_pin(name, layout, tile, shared and SharedLayout(*shared))


def with_pins(trace: Trace, pins: Sequence[Pin], whole: bool = True) -> Trace:
    """The pins go into the IR, and so into its digest. A region need not have each variable."""
    program = trace.program
    nests = [s for s in find_all(Realize, program.body) if s.domain]
    pinned: dict[Statement, Realize] = {}
    for pin in pins:
        own = [s for s in nests if s.definitions[0].func.name == pin.name]
        if not own and whole:
            names = ", ".join(dict.fromkeys(s.definitions[0].func.name for s in nests))
            raise LayoutError(
                f"cannot pin {pin.name}: no loop computes an array of that name. "
                f"Loops compute {names or 'nothing'}"
            )
        pinned |= _pin_each(own, pin)

    def change(block: Block) -> Block:
        return tuple(pinned.get(s) or map_blocks(s, change) for s in block)

    return replace(trace, program=replace(program, body=change(program.body)))


def check_names(code: CodeType, pins: Sequence[Pin]) -> None:
    """For a function that is split into regions, of which none sees all of its variables."""
    for pin in pins:
        if pin.name not in (*code.co_varnames, *code.co_cellvars):
            raise LayoutError(
                f"cannot pin {pin.name}: {code.co_qualname} is split into regions, "
                "so only its own variables can be pinned"
            )


def _pin_each(nests: list[Realize], pin: Pin) -> dict[Statement, Realize]:
    """A tile or a register layout is for the statements that have as many axes as it has."""
    rank = len(pin.layout.shape) if pin.layout else len(pin.tile)
    if rank and nests and not any(len(s.domain) == rank for s in nests):
        widest = max(nests, key=lambda s: len(s.domain))
        raise refusal(pin, f"its store has {len(widest.domain)} axes, not {rank}", widest.line)
    pinned: dict[Statement, Realize] = {}
    for s in nests:
        (d,) = s.definitions
        if pin.shared and len(pin.shared.order) != d.func.ndim:
            reason = f"it has {d.func.ndim} dimensions, not {len(pin.shared.order)}"
            raise refusal(pin, reason, s.line)
        own = Pin(pin.name, s.line, shared=pin.shared)
        if len(s.domain) == rank:
            own = replace(pin, line=s.line, axes=tuple(r.var for r in s.domain))
        if own.axes or own.shared:
            pinned[s] = replace(s, definitions=(replace(d, pins=(own,)),))
    return pinned
