"""The stages of a call as SVG: a box for each, in order, with arrows where data flows.

Text and arrows take the page's own colour, and fills are translucent, so any theme will do.
"""

from __future__ import annotations

from collections.abc import Iterator
from html import escape
from itertools import groupby

from accel.explain import words
from accel.explain.groups import Group
from accel.explain.report import PYTHON, Report, Stay
from accel.measuring.memory import format_bytes

_MOST_GROUPS = 60
_LEFT, _BOX_WIDTH, _BOX_HEIGHT, _PITCH, _ARROWS = 26, 400, 38, 46, 90
_LETTERS = 42  # that fit a box
_GOLDEN_ANGLE = 137.5  # so that neighbours never look alike


def colours(report: Report, opacity: float) -> dict[str, str]:
    """By mark."""
    found = {
        group.label: f"hsla({(210 + k * _GOLDEN_ANGLE) % 360:.0f},75%,55%,{opacity})"
        for k, group in enumerate(report.groups)
    }
    return found | {PYTHON: f"hsla(0,0%,55%,{opacity})"}


def picture(report: Report) -> str:
    rows = _rows(report)
    tops = {id(row): 2 + k * _PITCH for k, row in enumerate(rows)}
    tints, solids = colours(report, 0.2), colours(report, 1)
    most = max((group.moved for group in report.groups), default=0) or 1
    parts = list(_loops(rows, tops))
    for row in rows:
        top = tops[id(row)]
        if isinstance(row, Stay):
            style = f'fill="{tints[PYTHON]}" stroke="{solids[PYTHON]}" stroke-dasharray="4 3"'
            parts += _box(top, style, PYTHON, row.reason, report.place_of(row), "")
            continue
        style = f'fill="{tints[row.label]}" stroke="{solids[row.label]}"'
        flow = f"{words.some(row.reads, 3)} → {words.some(row.writes, 3)}".strip()
        amount = format_bytes(row.moved) if row.moved else ""
        parts += _box(top, style, row.label, flow, report.lines_of(row), amount)
        parts.append(
            f'<rect x="{_LEFT}" y="{top + _BOX_HEIGHT - 3}" height="3" '
            f'width="{_BOX_WIDTH * row.moved / most:.0f}" fill="{solids[row.label]}"/>'
        )
        parts += [_arrow(tops[id(g)], top) for g in row.follows if id(g) in tops]
    width, height = _LEFT + _BOX_WIDTH + _ARROWS, len(rows) * _PITCH
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="The stages of the call" '
        f'width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-size="12" '
        f'font-family="monospace" fill="currentColor">{"".join(parts)}</svg>'
    )


def _rows(report: Report) -> list[Group | Stay]:
    """A break goes before the first region that starts after it in the source."""
    shown = sorted(report.groups, key=lambda group: -group.moved)[:_MOST_GROUPS]
    waiting = [stay for stay in report.stays if stay.spot]
    rows: list[Group | Stay] = []
    for schedule in report.schedules:
        spots = [group.entry for group in schedule.groups if group.entry]
        while waiting and spots and (spot := waiting[0].spot) and spot < max(spots):
            rows.append(waiting.pop(0))
        rows += [group for group in schedule.groups if group in shown]
    return [*rows, *waiting]


def _box(top: int, style: str, label: str, title: str, place: str, amount: str) -> list[str]:
    def text(x: int, y: int, content: str, extra: str = "") -> str:
        fitted = content if len(content) <= _LETTERS else f"{content[: _LETTERS - 1]}…"
        return f'<text x="{_LEFT + x}" y="{top + y}" {extra}>{escape(fitted)}</text>'

    return [
        f'<rect x="{_LEFT}" y="{top}" width="{_BOX_WIDTH}" height="{_BOX_HEIGHT}" rx="4" {style}>'
        f"<title>{escape(title)}, {escape(place)}</title></rect>",
        text(8, 23, label, 'font-weight="bold" font-size="14"'),
        text(34, 15, title),
        text(34, 30, place, 'opacity=".75" font-size="11"'),
        text(_BOX_WIDTH - 6, 30, amount, 'opacity=".75" font-size="11" text-anchor="end"'),
    ]


def _arrow(source_top: int, target_top: int) -> str:
    x, start, end = _LEFT + _BOX_WIDTH, source_top + 26, target_top + 12
    bulge = min(20 + abs(end - start) // 5, _ARROWS + 15)
    curve = f"M{x} {start}C{x + bulge} {start} {x + bulge} {end} {x + 6} {end}"
    return f'<g opacity=".6">{_stroke(curve)}<path d="M{x} {end}l7 -3.5v7z"/></g>'


def _stroke(path: str) -> str:
    return f'<path d="{path}" fill="none" stroke="currentColor"/>'


def _loops(rows: list[Group | Stay], tops: dict[int, int]) -> Iterator[str]:
    """A bracket beside the groups that one loop repeats."""
    for repeats, members in groupby(rows, lambda row: isinstance(row, Group) and row.repeats):
        if repeats:
            own = [tops[id(row)] for row in members]
            top, bottom = own[0] + 4, own[-1] + _BOX_HEIGHT - 4
            bracket = _stroke(f"M{_LEFT - 2} {bottom}h-8V{top}h4")
            turn = f"translate({_LEFT - 15} {(top + bottom) // 2}) rotate(-90)"
            yield (
                f'<g opacity=".7"><title>{escape(repeats)}</title>{bracket}'
                f'<path d="M{_LEFT - 1} {top}l-6 -3v6z"/>'
                f'<text text-anchor="middle" font-size="10" transform="{turn}">loop</text></g>'
            )
