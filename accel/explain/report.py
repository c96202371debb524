"""What an explanation says, before it is set as text or as HTML."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import field
from functools import cached_property
from itertools import groupby

from accel.explain import words
from accel.explain.groups import Group, Schedule
from accel.explain.hints import HINTS
from accel.explain.source import Source, Spot
from accel.explain.traffic import Traffic
from accel.measuring.memory import format_bytes
from tracer.ir.records import record
from tracer.traces.refusals import Why

PYTHON, SCALAR = "py", "."  # the marks of lines that are in no group


@record(frozen=True)
class Stay:
    """Something that stays in Python."""

    reason: str
    why: Why | None  # None if there is nothing to advise
    spot: Spot | None = None
    callers: Sequence[Spot] = ()
    runs: int = 0  # so far, if they were counted

    @property
    def hint(self) -> str:
        return HINTS[self.why] if self.why else ""


@record(frozen=True)
class Report:
    headline: str
    source: Source
    remarks: Sequence[str] = ()
    stays: Sequence[Stay] = ()
    schedules: Sequence[Schedule] = ()
    conditions: list[str] = field(default_factory=list)
    is_split: bool = False

    @property
    def title_of_stays(self) -> str:
        return "Left to Python" if self.is_split else "Reason"

    @cached_property
    def groups(self) -> list[Group]:
        return [group for schedule in self.schedules for group in schedule.groups]

    @property
    def refusals(self) -> list[str]:
        return [refusal for schedule in self.schedules for refusal in schedule.refusals]

    @cached_property
    def marks(self) -> dict[Spot, list[str]]:
        """What runs each statement, by its first line: groups, Python, or other compiled code."""
        found: defaultdict[Spot, dict[str, None]] = defaultdict(dict)
        for group in self.groups:
            for spot in group.spots:
                found[self.source.statement(spot)[0]][group.label] = None
        for stay in self.stays:
            for spot in [stay.spot, *stay.callers] if stay.spot else ():
                found[self.source.statement(spot)[0]][PYTHON] = None
        for spot in (spot for schedule in self.schedules for spot in schedule.scalar):
            found.setdefault(self.source.statement(spot)[0], {SCALAR: None})
        in_order = sorted(found, key=lambda spot: (spot.file != self.source.home, spot))
        return {spot: list(found[spot]) for spot in in_order}

    def lines_of(self, group: Group) -> str:
        others = (spot for spot, marks in self.marks.items() if marks != [SCALAR])
        return self.source.ranges(group.spots, others)

    def summary(self, group: Group) -> str:
        writes = f" -> {words.some(group.writes, 4)}" if group.writes else ""
        work = f"{group.what}{writes}" + f", {group.repeats}" * bool(group.repeats)
        return ": ".join(filter(None, [self.lines_of(group), work]))

    def cause(self, stay: Stay) -> str:
        often = f" ({stay.runs:,} times so far)" * (stay.runs > 1)
        return ": ".join(filter(None, [self.place_of(stay), stay.reason])) + often

    def place_of(self, stay: Stay) -> str:
        if stay.spot is None:
            return ""
        callers = "".join(f", called at {self.source.name(spot)}" for spot in stay.callers[:1])
        return self.source.name(stay.spot) + callers

    def stays_by_hint(self) -> Iterator[tuple[list[Stay], str]]:
        hints = list(dict.fromkeys(stay.hint for stay in self.stays))
        in_order = sorted(self.stays, key=lambda stay: hints.index(stay.hint))
        return ((list(stays), hint) for hint, stays in groupby(in_order, lambda stay: stay.hint))

    def memory(self) -> tuple[list[tuple[str, ...]], list[str]]:
        """A table whose first row is its head, and what its figures assume."""
        ours = sum((schedule.ours for schedule in self.schedules), Traffic())
        numpys = sum((schedule.numpys for schedule in self.schedules), Traffic())
        if not (ours.moved or numpys.moved):
            return [], []
        table: list[tuple[str, ...]] = [("", "passes", "read and written", "temporaries")]
        for name, t in (("accel", ours), ("NumPy", numpys)):
            size = f" ({format_bytes(t.allocated)})" if t.allocated else ""
            table.append((name, f"{t.passes:,}", format_bytes(t.moved), f"{t.temporaries:,}{size}"))
        notes = ["for one run of each region, at the sizes it first met"] * self.is_split
        if loops := {spot for schedule in self.schedules for spot in schedule.open_loops}:
            places = words.some((self.source.name(spot) for spot in sorted(loops)), 3)
            notes.append(f"counting one turn where the data decides how many: {places}")
        if numpys.unsized:
            notes.append("without the arrays whose size the data decides")
        if numpys.singly > numpys.passes:
            notes.append(f"Python also handles {words.count(numpys.singly, 'element')} one by one")
        return table, notes
