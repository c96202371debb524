"""A report as HTML, for notebooks. It inherits the page's colours, and has no script."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Iterable, Iterator
from html import escape

from accel.explain.picture import colours, picture
from accel.explain.report import SCALAR, Report
from accel.explain.source import Spot

_STYLE = """
.accel-report { font-size: 13px; line-height: 1.45; }
.accel-report h4 { font-size: 13px; margin: 1.1em 0 .3em; }
.accel-report p { margin: .2em 0; }
.accel-report ul { margin: 0; padding-left: 1.4em; }
.accel-report .accel-views { display: flex; flex-wrap: wrap; gap: 0 2em; }
.accel-report .accel-views > div { max-width: 100%; }
.accel-report .accel-scroll { overflow: auto; max-height: 46em; }
.accel-report .accel-source { font: 12px/1.55 monospace; white-space: pre; width: max-content; }
.accel-report .accel-source > div { padding-right: .6em; }
.accel-report .accel-margin { display: inline-block; }
.accel-report .accel-mark { font: bold 12px monospace; padding: 0 .5ch; border-radius: 3px; }
.accel-report .accel-dim { opacity: .7; }
.accel-report .accel-group { margin: .35em 0; }
.accel-report .accel-group ul { list-style: none; padding-left: 2em; }
.accel-report table { margin: 0; border-collapse: collapse; color: inherit; font-size: inherit; }
.accel-report th, .accel-report td { padding: .1em 1.5em .1em 0; text-align: right; }
"""
_MOST_MARKS = 4


def page(report: Report) -> str:
    views = {
        "Source": _scrolling(_source(report)),
        "Stages": _scrolling(picture(report) if report.groups else ""),
    }
    sections = [
        f"<p><b>{escape(report.headline)}</b></p>",
        *(f"<p>{escape(remark)}</p>" for remark in report.remarks),
        f'<div class="accel-views">{"".join(_section(*view) for view in views.items())}</div>',
        _section(report.title_of_stays, _list(_stays(report))),
        _section("Groups, each one pass over memory", "".join(_groups(report))),
        _section("Not fused", _list(map(escape, report.refusals))),
        _section("Memory, estimated", _memory(report)),
        _section("Specialised on", _list(map(escape, report.conditions))),
    ]
    classes = "accel-report tex2jax_ignore mathjax_ignore"  # a `$` in the source is no formula
    return f'<div class="{classes}"><style>{_STYLE}</style>{"".join(sections)}</div>'


def _section(title: str, content: str) -> str:
    return content and f"<div><h4>{title}</h4>{content}</div>"


def _scrolling(content: str) -> str:
    return content and f'<div class="accel-scroll">{content}</div>'


def _list(items: Iterable[str]) -> str:
    content = "".join(f"<li>{item}</li>" for item in items)
    return content and f"<ul>{content}</ul>"


def _dim(text: str) -> str:
    return f'<span class="accel-dim">{escape(text)}</span>'


def _mark(mark: str, colour: str) -> str:
    return f'<span class="accel-mark" style="background:{colour}">{mark}</span>'


def _source(report: Report) -> str:
    """Each function that has a marked line, whole. A line takes the colour of its last mark."""
    source, tints, strong = report.source, colours(report, 0.16), colours(report, 0.55)
    marks = {spot: [m for m in own if m != SCALAR] for spot, own in report.marks.items()}
    functions = dict.fromkeys(tuple(source.function(spot)) for spot in marks if source.text(spot))
    shown = {spot: own[-_MOST_MARKS:] for spot, own in marks.items()}
    width = max((sum(len(mark) + 1 for mark in own) for own in shown.values()), default=0)

    def row(spot: Spot, text: str) -> str:
        own = marks.get(source.statement(spot)[0])
        style = f' style="background:{tints[own[-1]]}"' if own else ""
        chips = "".join(_mark(mark, strong[mark]) for mark in shown.get(spot, ()))
        margin = f'<span class="accel-margin" style="width:{width}ch">{chips}</span>'
        return f"<div{style}>{margin}{_dim(f'{spot.line:4}')}  {escape(text)}</div>"

    rows, file = [], source.home
    for spots in functions:
        if spots[0].file != file:
            file = spots[0].file
            rows.append(f"<div> </div><div>{_dim(os.path.basename(file))}</div>")
        elif rows:
            rows.append("<div> </div>")
        rows += map(row, spots, textwrap.dedent("\n".join(map(source.text, spots))).split("\n"))
    return f'<div class="accel-source">{"".join(rows)}</div>' if rows else ""


def _stays(report: Report) -> Iterator[str]:
    for stays, hint in report.stays_by_hint():
        lines = [escape(report.cause(stay)) for stay in stays]
        yield "<br>".join([*lines, _dim(f"Hint: {hint}")] if hint else lines)


def _groups(report: Report) -> Iterator[str]:
    strong = colours(report, 0.55)
    for group in report.groups:
        head = f"{_mark(group.label, strong[group.label])} {escape(report.summary(group))}"
        yield f'<div class="accel-group">{head}{_list(map(_dim, group.details))}</div>'


def _memory(report: Report) -> str:
    table, assumed = report.memory()
    rows = "".join(
        f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
        for k, cells in enumerate(table)
        for tag in ["td" if k else "th"]
    )
    return rows and f"<table>{rows}</table>" + "".join(f"<p>{_dim(text)}</p>" for text in assumed)
