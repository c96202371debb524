"""What the walks of a loop have found out, so that the next time one walk may be enough.

A loop is met again whenever a loop around it, or the whole call, is walked anew. Its variables are
then other objects, so they are known by their paths from the names in scope. A lesson is only a
guess: the loop is still walked until nothing is new.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import field
from typing import Any, TypeAlias

from tracer.ir.records import record
from tracer.python.containers.array_lists import Gain, Grows
from tracer.python.control.joins import Join
from tracer.python.state.scopes import Loop
from tracer.python.state.variables import Variable
from tracer.python.state.walker import Walker

Path: TypeAlias = tuple[object, ...]


@record(eq=False, repr=False)
class Lesson:
    carried: dict[Path, Join] = field(default_factory=dict)
    started: dict[Path, Grows] = field(default_factory=dict)  # lists that it moves into memory
    gains: dict[Path, Gain | None] = field(default_factory=dict)  # of a turn; None if they vary
    unsteady: set[Path] = field(default_factory=set)  # lists that only seemed to gain the same
    large: set[str] = field(default_factory=set)  # ints that are no small counters
    negative: set[str] = field(default_factory=set)  # and those that may fall below zero

    @property
    def is_about_variables(self) -> bool:
        return bool(self.carried or self.started or self.gains)


def paths_to_variables(w: Walker, loop: Loop) -> dict[Variable, Path]:
    """The shortest path to each that the loop can reach, but for those inside Unions."""
    found: dict[Variable, Path] = {}
    pending: list[tuple[Path, Any]] = [((key,), root) for key, root in _roots(w, loop)]
    for path, value in pending:
        if isinstance(value, Variable):
            if value in found:
                continue
            found[value], value = path, value.value
            if isinstance(value, Variable):
                pending.append(((*path, None), value))
        if isinstance(value, tuple | dict):
            parts = value.items() if isinstance(value, dict) else enumerate(value)
            pending += [((*path, k), v) for k, v in parts if isinstance(v, Variable | tuple | dict)]
    return found


def _roots(w: Walker, loop: Loop) -> Iterable[tuple[object, Variable]]:
    yield from enumerate((w.objects_made, *loop.unnamed, *loop.assigned))
    for place, changed in w.changes.fields.items():
        yield from (((place, v.name), v) for v in (changed, changed.is_set, changed.was_deleted))
    yield from ((("outside", key), c.variable) for key, c in w.changes.containers.items())
    yield from ((("version", origin), v) for origin, v in w.versions.items())
    scopes = [w.scope] if w.calls else []
    while scopes and (parent := scopes[-1].parent):
        scopes.append(parent)
    scopes += [call.scope for call in w.calls if call.scope and call.scope not in scopes]
    for depth, scope in enumerate(scopes):
        yield from (((depth, name), v) for name, v in scope.variables.items())
