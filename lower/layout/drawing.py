"""Tiles as grids of text."""

from __future__ import annotations

from collections.abc import Callable
from itertools import product


def draw(shape: tuple[int, ...], cell: Callable[[tuple[int, ...]], str]) -> str:
    """The last two axes make a grid, and there is one for each position along the others."""
    cells = {at: cell(at) for at in product(*map(range, shape))}
    width = max(map(len, cells.values()), default=0)
    rows: dict[tuple[int, ...], list[str]] = {}
    for at, text in cells.items():
        rows.setdefault(at[:-1], []).append(text.rjust(width))
    lines = []
    for at, row in rows.items():
        if len(at) > 1 and at[-1] == 0:
            lines.append(f"[{', '.join(map(str, at[:-1]))}, :, :]")
        lines.append(" ".join(row))
    return "\n".join(lines)
