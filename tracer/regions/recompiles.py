"""Notice a value that a region is specialised on anew at every call, such as a growing list."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.traces.guards import Equals, Guards, HasKeys, HasLength
from tracer.traces.sources import Argument, Attribute, Item, KeptObject, Source, Viewed


class RecompileWatch:
    def __init__(self, parameters: Sequence[str]) -> None:
        self._parameters = parameters
        self._seen: dict[tuple[object, ...], set[str]] = {}

    def unstable_names(self, guards: Guards) -> list[str] | None:
        """Note a trace's guards. If a value has changed too often, the names that lead to it."""
        for guard in guards.checks:
            match guard:
                case HasLength(source, value) | HasKeys(source, value):
                    most = 3
                case Equals(source, str() | bytes() | int() as value):
                    most = 8  # a few modes or axes are worth a compilation each
                case _:
                    continue
            steps = self._steps(source)
            values = self._seen.setdefault((type(guard), *steps), set())
            values.add(repr(value))
            if len(values) > most:
                return [step for step in steps if isinstance(step, str)]
        return None

    def _steps(self, source: Source) -> list[object]:
        """The attributes and keys that lead to a source, the last first."""
        steps: list[object] = []
        while isinstance(source, Attribute | Item | Viewed):
            if not isinstance(source, Viewed):
                steps.append(source.name if isinstance(source, Attribute) else source.key)
            source = source.base
        if isinstance(source, Argument):
            return [*steps, self._parameters[source.position]]
        return [*steps, id(source.value if isinstance(source, KeptObject) else source.cell)]
