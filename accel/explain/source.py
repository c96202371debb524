"""The user's source, as a report quotes it and refers to it."""

from __future__ import annotations

import ast
import contextlib
import linecache
import warnings
from collections.abc import Iterable
from functools import cache, cached_property
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from accel import config
from tracer.ir.lines import Line
from tracer.syntax.surgery import COMPREHENSIONS, LOOPS


class Spot(NamedTuple):
    file: str
    line: int


def is_users(file: str) -> bool:
    return not file.startswith(config.FOLDERS)


class _File:
    def __init__(self, name: str) -> None:
        self.lines = linecache.getlines(name)

    @cached_property
    def nodes(self) -> list[ast.AST]:
        """Outer ones first. There are none if the text is lost, or is no longer Python."""
        with (
            contextlib.suppress(SyntaxError, ValueError, RecursionError),
            warnings.catch_warnings(action="ignore"),
        ):
            return list(ast.walk(ast.parse("".join(self.lines))))
        return []

    @cached_property
    def statements(self) -> dict[int, range]:
        """For each line, the lines of its statement; of a compound one, only the header."""
        found: dict[int, range] = {}
        for node in self.nodes:
            if isinstance(node, ast.stmt):
                body = getattr(node, "body", None)
                stop = body[0].lineno if body else (node.end_lineno or node.lineno) + 1
                lines = range(node.lineno, max(stop, node.lineno + 1))
                found |= dict.fromkeys(lines, lines)
        return found

    @cached_property
    def loops(self) -> set[int]:
        return {node.lineno for node in self.nodes if isinstance(node, LOOPS + COMPREHENSIONS)}

    @cached_property
    def functions(self) -> list[range]:
        nodes = [node for node in self.nodes if isinstance(node, ast.FunctionDef)]
        return [range(node.lineno, (node.end_lineno or node.lineno) + 1) for node in nodes]


class Source:
    """Lines of the `home` file go by their number alone."""

    def __init__(self, home: str) -> None:
        self.home = home
        self._file = cache(_File)

    def text(self, spot: Spot) -> str:
        lines = self._file(spot.file).lines
        return lines[spot.line - 1].rstrip().expandtabs(4) if 0 < spot.line <= len(lines) else ""

    def statement(self, spot: Spot) -> list[Spot]:
        lines = self._file(spot.file).statements.get(spot.line, [spot.line])
        return [Spot(spot.file, line) for line in lines]

    def function(self, spot: Spot) -> list[Spot]:
        """All lines of the outermost `def` around a line."""
        around = (lines for lines in self._file(spot.file).functions if spot.line in lines)
        return [Spot(spot.file, line) for line in next(around, ())] or self.statement(spot)

    def is_loop(self, spot: Spot) -> bool:
        """Whether the user wrote a loop here. Without the text, any loop is taken for theirs."""
        file = self._file(spot.file)
        return not file.nodes or spot.line in file.loops

    def spots(self, line: int, caller: str) -> list[Spot]:
        """Where a statement was written, then where the file `caller` called that helper."""
        if not isinstance(line, Line):
            return []
        found = Spot(line.code.co_filename, int(line)), Spot(caller, line.entry)
        return [spot for spot in dict.fromkeys(found) if is_users(spot.file) and spot.line]

    def name(self, spot: Spot) -> str:
        return self.ranges([spot], whole_statements=False)

    def ranges(
        self, spots: Iterable[Spot], others: Iterable[Spot] = (), whole_statements: bool = True
    ) -> str:
        """`lines 3-7, 12`. A range reaches across lines that are none of the `others`."""
        own = {s for spot in spots for s in (self.statement(spot) if whole_statements else [spot])}
        taken = set(others) - own
        parts = []
        in_order = sorted(own, key=lambda spot: (spot.file != self.home, spot))
        for file, members in groupby(in_order, lambda spot: spot.file):
            stops = {spot.line for spot in taken if spot.file == file}
            stops |= {lines.start for lines in self._file(file).functions}
            runs: list[list[int]] = []
            for _, line in members:
                if runs and stops.isdisjoint(range(runs[-1][-1] + 1, line)):
                    runs[-1].append(line)
                else:
                    runs.append([line])
            numbers = ", ".join(f"{r[0]}-{r[-1]}" if r[1:] else str(r[0]) for r in runs)
            word = "line" if len(runs) == len(runs[0]) == 1 else "lines"
            parts.append(f"{word} {numbers}" + f" of {Path(file).name}" * (file != self.home))
        return " and ".join(parts)
