"""Telling random draws from other statements, without importing `numpy.random`."""

from __future__ import annotations

from typing import TypeGuard

from tracer.ir.program import Extern, Statement
from tracer.ir.routines.table import Convention


def is_draw(s: Statement) -> TypeGuard[Extern]:
    """Seeding and moving a generator count too."""
    return isinstance(s, Extern) and s.routine.convention is Convention.DRAW
