"""A report as plain text. To fit a screen it says less of the lighter groups."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from accel.explain import words
from accel.explain.groups import Group
from accel.explain.report import Report
from tracer.ir.records import record

HEIGHT, WIDTH = 40, 100


@record(frozen=True)
class _Room:
    """How much of each kind of thing to show; None for all of it."""

    listing: bool = False  # of the source, with its marks
    quotes: bool = False  # a line of source for each group and each break
    detailed: int | None = None  # groups, the heaviest; the others get one line each
    groups: int | None = None
    items: int | None = None  # of each other list
    wraps: bool = False


def full(report: Report) -> str:
    return "\n".join(_lines(report, _Room(listing=True, wraps=True)))


def screenful(report: Report) -> str:
    rooms = [_Room(listing=True, wraps=True)]
    rooms += [_Room(listing=True, detailed=n, items=4) for n in (4, 3, 2, 1)]
    rooms += [_Room(quotes=True, detailed=n, items=4) for n in (8, 6, 4, 3, 2, 1)]
    rooms += [_Room(quotes=True, detailed=1, groups=n, items=4) for n in range(16, 5, -1)]
    rooms += [_Room(detailed=1, groups=n, items=3) for n in range(8, 2, -1)]
    rooms += [_Room(detailed=0, groups=3, items=2)]
    for room in rooms:
        lines = list(_lines(report, room))
        if room is not rooms[0]:
            lines.append("(Shortened to fit a screen: .full() gives all of it.)")
        if len(lines) <= HEIGHT:
            break
    return "\n".join(lines)


def _lines(report: Report, room: _Room) -> Iterator[str]:
    for text in (report.headline, *report.remarks):
        yield from textwrap.wrap(text, WIDTH, subsequent_indent="  ")
    table, assumed = report.memory()
    sections = {
        f"Source: {os.path.basename(report.source.home)}": _listing(report) if room.listing else (),
        report.title_of_stays: _stays(report, room),
        "Groups, each one pass over memory": _groups(report, room),
        "Not fused": _items(report.refusals, room),
        "Memory, estimated": [*_table(table), *_items(assumed, room)],
        "Specialised on": _items(report.conditions, room),
    }
    for title, section in sections.items():
        if lines := list(section):
            yield from ("", _clipped(title), *[_clipped(f"  {line}") for line in lines])


def _clipped(line: str) -> str:
    line = " ".join(line.splitlines()).rstrip()
    return line if len(line) <= WIDTH else f"{line[: WIDTH - 3]}..."


def _fitted(text: str, room: _Room, indent: str = "") -> list[str]:
    if not room.wraps:
        return [indent + text]
    return textwrap.wrap(text, WIDTH - 2, initial_indent=indent, subsequent_indent=indent + "    ")


def _items(items: Sequence[str], room: _Room, indent: str = "") -> Iterator[str]:
    shown = items if room.items is None or len(items) <= room.items else items[: room.items - 1]
    for item in shown:
        yield from _fitted(item, room, indent)
    if len(shown) < len(items):
        yield f"{indent}and {len(items) - len(shown)} more"


def _listing(report: Report) -> Iterator[str]:
    source = report.source
    margins = {spot: _margin(marks) for spot, marks in report.marks.items() if source.text(spot)}
    width = max(map(len, margins.values()), default=0)
    for file, members in groupby(margins, lambda spot: spot.file):
        spots = list(members)
        if file != source.home:
            yield f"{os.path.basename(file)}:"
        texts = textwrap.dedent("\n".join(map(source.text, spots))).split("\n")
        digits = len(str(spots[-1].line))
        for spot, text in zip(spots, texts, strict=True):
            goes_on = any(map(source.text, source.statement(spot)[1:]))
            yield f"{margins[spot]:{width}}  {spot.line:{digits}}  {text}{' ...' * goes_on}"


def _margin(marks: list[str]) -> str:
    return " ".join(marks if len(marks) <= 4 else [*marks[:2], "..", marks[-1]])


def _stays(report: Report, room: _Room) -> Iterator[str]:
    kinds = list(report.stays_by_hint())
    left_out = len(report.stays)
    for stays, hint in kinds[: room.items]:
        shown = stays[: room.items and max(room.items // len(kinds), 1)]
        left_out -= len(shown)
        for stay in shown:
            yield from _fitted(report.cause(stay), room)
            if room.quotes and stay.spot and (text := report.source.text(stay.spot).strip()):
                yield f"  | {text}"
        if hint:
            yield from _fitted(f"hint: {hint}", room, "  ")
    if left_out:
        yield f"and {left_out} more"


def _groups(report: Report, room: _Room) -> Iterator[str]:
    heaviest = sorted(report.groups, key=lambda group: -group.moved)[: room.groups]
    width = max((len(group.label) for group in heaviest), default=0)
    indent = " " * (width + 2)
    detailed = heaviest[: room.detailed]
    shown = [group for group in report.groups if group in heaviest]
    for _, members in groupby(shown, lambda g: g if g in detailed else report.summary(g)):
        group, *alike = members
        others = f" (and {words.some((g.label for g in alike), 3)} alike)" if alike else ""
        yield from _fitted(f"{group.label:{width}}  {report.summary(group)}{others}", room)
        if group in detailed:
            if room.quotes and (text := _quote(report, group)):
                yield f"{indent}| {text}"
            yield from _items(group.details, room, indent)
    if rest := [group for group in report.groups if group not in heaviest]:
        share = sum(g.moved for g in rest) / (sum(g.moved for g in report.groups) or 1)
        traffic = f"{share:.0%}" if share >= 0.01 else "under 1%"
        yield f"and {words.count(len(rest), 'more group')} with {traffic} of the traffic"


def _quote(report: Report, group: Group) -> str:
    """The last statement that the group computes, which is the one that the others lead up to."""
    if not (spot := group.last):
        return ""
    return " ".join(report.source.text(s).strip() for s in report.source.statement(spot)).strip()


def _table(rows: Sequence[Sequence[str]]) -> Iterable[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("   ".join(map(str.rjust, row, widths)) for row in rows)
