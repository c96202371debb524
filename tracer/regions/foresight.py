"""Where a survey has seen breaks, so that no further trace has to fail on them."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import FunctionType
from typing import NamedTuple, TypeAlias

from tracer.python import survey
from tracer.regions import calls
from tracer.regions.breaks import Break, break_at
from tracer.syntax import surgery
from tracer.syntax.trees import Position, position_of
from tracer.traces.refusals import Unsupported, Why


class _Seen(NamedTuple):
    rank: int
    found: Break
    doubted: frozenset[Position]


Table: TypeAlias = dict[tuple[str, Position], _Seen]  # by file


class Foresight:
    """For the functions of one kernel."""

    def __init__(self) -> None:
        self._in_helpers: Table = {}
        self._here: Table = {}  # another call may have other flags, and is divided anew

    @contextmanager
    def beyond(
        self,
        error: Unsupported,
        function: FunctionType,
        args: Sequence[object],
        kwargs: Mapping[str, object],
    ) -> Iterator[None]:
        """Around the dividing of a function whose trace has failed."""
        for rank, sighting in enumerate(survey(function, args, kwargs, error.verdicts)):
            why = Why.ERRSTATE if isinstance(sighting.frames[-1][1], ast.With) else Why.CALL
            found = break_at(sighting.reason, why, sighting.frames, is_foreseen=True)
            seen = _Seen(rank, found, frozenset(map(position_of, sighting.doubted)))
            for depth, (owner, node) in enumerate(sighting.frames):
                table = self._in_helpers if depth else self._here
                key = owner.__code__.co_filename, position_of(node)
                if key not in table or len(seen.doubted) < len(table[key].doubted):
                    table[key] = seen
        try:
            yield
        finally:
            self._here = {}

    def first_break(self, statement: ast.stmt, file: str) -> tuple[list[ast.AST], Break] | None:
        """One that is worth taking the statement apart for, and the path to it."""
        found = []
        for node in calls.evaluated([statement]) if self._here or self._in_helpers else ():
            if isinstance(node, ast.Call | ast.Attribute | ast.With):
                key = file, position_of(node)
                if seen := self._here.get(key) or self._in_helpers.get(key):
                    found.append((seen, node))
        for seen, node in sorted(found, key=lambda pair: pair[0].rank):
            path = surgery.path_to(node, [statement])
            if seen.doubted.isdisjoint(map(position_of, path[:-1])):
                return path, seen.found
        return None
