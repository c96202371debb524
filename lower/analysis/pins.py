"""Reading the user's pins off the statements that carry them."""

from __future__ import annotations

import linecache
from collections.abc import Iterable, Sequence
from dataclasses import replace

from lower.errors import LayoutError
from tracer.ir.expr import Sym
from tracer.ir.program import Definition, Realize, Statement
from tracer.ir.schedule import Pin
from tracer.ir.walk import find_all


def pins_of(s: Realize) -> list[Pin]:
    return [pin for d in s.definitions for pin in d.pins]


def has_user_schedule(d: Definition) -> bool:
    return bool(d.pins or d.loops)


def has_fixed_loops(statement: Statement) -> bool:
    """Whether the user has chosen tiles or loops anywhere inside."""
    nests = find_all(Realize, (statement,))
    return any(d.loops or any(p.tile for p in d.pins) for s in nests for d in s.definitions)


def pinned_axes(pin: Pin, s: Realize) -> list[Sym | None]:
    """The axis of the domain for each entry of a pin; None for one of length 1, which is gone."""
    return [next((r.var for r in s.domain if r.var in e.free), None) for e in pin.axes]


def pinned_tile(statements: Iterable[Realize]) -> dict[Sym, int]:
    """Of statements whose axes have the same names."""
    sizes: dict[Sym, tuple[int, Pin]] = {}
    for s in statements:
        for pin in pins_of(s):
            for var, size in zip(pinned_axes(pin, s), pin.tile, strict=False):
                if var and size and (other := sizes.setdefault(var, (size, pin)))[0] != size:
                    raise refusal(
                        pin, f"it shares its tiles with {other[1].name}, pinned otherwise"
                    )
    return {var: size for var, (size, _) in sizes.items()}


def with_tiles_cut(s: Realize) -> Realize:
    if not pins_of(s):
        return s
    cut = (replace(d, pins=tuple(replace(p, tile=()) for p in d.pins)) for d in s.definitions)
    return replace(s, definitions=tuple(cut))


def inheriting(kept: Sequence[Definition], all_of: Sequence[Definition]) -> tuple[Definition, ...]:
    """A value that is no longer stored is still computed in this nest, so its pins stay."""
    orphans = [
        replace(pin, shared=None) for d in all_of if d.pins and d not in kept for pin in d.pins
    ]
    if not orphans or not kept:
        return tuple(kept)
    return (*kept[:-1], replace(kept[-1], pins=(*orphans, *kept[-1].pins)))


def refusal(pin: Pin, reason: str, line: int | None = None) -> LayoutError:
    return error_at(line or pin.line, f"cannot pin {pin.name}: {reason}")


def error_at(line: int, message: str) -> LayoutError:
    code = getattr(line, "code", None)
    source = linecache.getline(code.co_filename, line).strip() if code else ""
    return LayoutError(f"line {line}: {message}" + (f"\n    {source}" if source else ""))
