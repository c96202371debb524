"""Notice a value that a function is specialised on anew at every call, such as a growing list."""

from __future__ import annotations

from tracer.traces.guards import Equals, Guards, HasKeys, HasLength, HasType
from tracer.traces.sources import Argument, Attribute, Item, KeptObject, Source, Viewed

_MOST_LENGTHS = 2  # of a list or a dict: a third will hardly be the last
_MOST_MODES = 8  # a few strings, axes or ranks are worth a compilation each


class ChangeWatch:
    def __init__(self) -> None:
        self._seen: dict[tuple[object, ...], set[str]] = {}

    def unstable(self, guards: Guards) -> Source | None:
        """Note a trace's guards. The value that has changed too often, if there is one."""
        tuples = {g.source for g in guards.checks if isinstance(g, HasType) and g.type is tuple}
        for guard in guards.checks:
            match guard:
                case HasLength(source, value) | HasKeys(source, value):
                    most = _MOST_MODES if source in tuples else _MOST_LENGTHS
                case Equals(source, str() | bytes() | int() as value):
                    most = _MOST_MODES
                case _:
                    continue
            values = self._seen.setdefault((type(guard), *steps_to(source)), set())
            values.add(hex(value) if type(value) is int else repr(value))
            if len(values) > most:
                return source
        return None


def steps_to(source: Source) -> list[object]:
    """The attributes and keys that lead to a source, the last first, and where they start."""
    steps: list[object] = []
    while isinstance(source, Attribute | Item | Viewed):
        if not isinstance(source, Viewed):
            steps.append(source.name if isinstance(source, Attribute) else source.key)
        source = source.base
    if isinstance(source, Argument):
        return [*steps, source]
    return [*steps, id(source.value if isinstance(source, KeptObject) else source.cell)]
