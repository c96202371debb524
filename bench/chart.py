"""Every contender's speed-up over NumPy as a dot plot, in SVG."""

import math
from html import escape
from typing import Any

from bench import figures
from bench.contenders import ACCEL, PEERS

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = {
    ACCEL: "#d55e00",
    **dict(
        zip(PEERS, ("#56b4e9", "#0072b2", "#009e73", "#cc79a7", "#777", "#e69f00"), strict=True)
    ),
}
_WIDTH, _LEFT, _RIGHT, _TOP, _PITCH = 860, 170, 30, 84, 18


def svg(results: dict[str, Any]) -> str:
    sets = figures.by_set(results)
    rows = [row for members in sets.values() for row in members.values()]
    shown = [name for name in _COLOURS if any(figures.speedup(row, name) for row in rows)]
    ratios = [1.0, *(ratio for row in rows for n in shown if (ratio := figures.speedup(row, n)))]
    low, high = math.log10(min(ratios)) - 0.1, math.log10(max(ratios)) + 0.1
    bottom = _TOP + _PITCH * (len(rows) + len(sets))

    def across(ratio: float) -> float:
        return round(
            _LEFT + (math.log10(ratio) - low) / (high - low) * (_WIDTH - _LEFT - _RIGHT), 1
        )

    machine = results["machine"]
    title = f"Speed-up over NumPy on {machine['cores']} cores of {machine['cpu']} (log scale)"
    parts = [
        f'<rect width="{_WIDTH}" height="100%" fill="white"/>',
        _text(12, 24, title, bold=True),
    ]
    left = 18
    for name in shown:
        parts += [_dot(left, 44, name), _text(left + 10, 48, name)]
        left += 40 + 7 * len(name)
    for power in range(math.floor(low), math.ceil(high)):
        for tick in (t * 10.0**power for t in (1, 3) if low <= math.log10(t) + power <= high):
            x = across(tick)
            parts.append(_line(x, _TOP - 6, x, bottom, "#333" if tick == 1 else "#ddd"))
            parts += [_text(x, y, f"{tick:g}x", "middle") for y in (_TOP - 10, bottom + 14)]
    y = _TOP - _PITCH // 2
    for group, members in sets.items():
        parts.append(_text(12, (y := y + _PITCH) + 4, group, bold=True))
        for workload, row in members.items():
            y += _PITCH
            parts.append(_text(_LEFT - 8, y + 4, workload, "end"))
            parts.append(_line(_LEFT, y, _WIDTH - _RIGHT, y, "#eee"))
            parts += [_dot(across(r), y, n) for n in shown[::-1] if (r := figures.speedup(row, n))]
    size = f'viewBox="0 0 {_WIDTH} {bottom + 28}" width="{_WIDTH}" height="{bottom + 28}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, *parts, "</svg>\n"])


def _text(x: float, y: float, words: str, anchor: str = "start", bold: bool = False) -> str:
    weight = ' font-weight="bold"' * bold
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}"{weight}>{escape(words)}</text>'


def _line(x1: float, y1: float, x2: float, y2: float, colour: str) -> str:
    return f'<line x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}" stroke="{colour}"/>'


def _dot(x: float, y: float, contender: str) -> str:
    colour = _COLOURS[contender]
    if contender == ACCEL:
        return f'<path d="M{x} {y - 7}l6 7l-6 7l-6 -7z" fill="{colour}"/>'
    return f'<circle cx="{x}" cy="{y}" r="4" fill="{colour}" fill-opacity="0.85"/>'
