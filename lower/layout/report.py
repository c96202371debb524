"""Layouts in words, for `explain`."""

from __future__ import annotations

from collections.abc import Iterator

from lower.layout.state import Layouts


def describe_layouts(layouts: Layouts) -> Iterator[str]:
    for nest in layouts.program.nests:
        names = ", ".join(d.func.name for d in nest.statement.definitions)
        layout = f"{layouts.known[nest].summary} ({layouts.chosen_by[nest]})"
        yield f"line {nest.statement.line}, {names}: {layout}"
        for value, needed in layouts.conversions:
            if value.nest is nest:
                yield f"  conversion from {layouts.known[value].summary} to {needed.summary}"
    for func in sorted(layouts.program.scratch & layouts.known.keys(), key=str):
        yield f"scratch {func}: {layouts.known[func].summary} ({layouts.chosen_by[func]})"
