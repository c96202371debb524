"""Numbers, names, tiles and layouts, as a report puts them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count as upwards
from itertools import product
from math import ceil, prod
from string import ascii_uppercase

from lower.layout.register import RegisterLayout, local, spatial
from lower.layout.shared import SharedLayout
from tracer.syntax.surgery import PREFIX

_RULES = {
    "tile from access": "follows memory order",
    "default tile": "default: nothing is contiguous",
    "scratch from accessor": "follows the lanes",
}


def labels() -> Iterator[str]:
    """A to Z, then AA, AB and so on."""
    for length in upwards(1):
        yield from map("".join, product(ascii_uppercase, repeat=length))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def some(names: Iterable[str], most: int) -> str:
    listed = list(names)
    if len(listed) <= most:
        return ", ".join(listed)
    return f"{', '.join(listed[: most - 1])} and {len(listed) - most + 1} more"


def variable(name: str) -> str:
    """Splitting a function makes up names for the values that cross a break."""
    return "(unnamed)" if name.startswith(PREFIX) else name


def plain(text: str) -> str:
    return re.sub(rf"\b{PREFIX}\w*", "(unnamed)", text)


def tiles(sizes: Sequence[int | None], extents: Sequence[int | None], rule: str) -> str:
    pairs = [(n, whole) for n, whole in zip(sizes, extents, strict=True) if n and whole is not None]
    if len(pairs) < len(sizes):
        return f"tiles whose number depends on the data ({rule})"
    number = prod(ceil(whole / n) for n, whole in pairs)
    shape = " x ".join(str(min(n, whole)) for n, whole in pairs)
    space = " x ".join(str(whole) for _, whole in pairs)
    if number <= 1:
        return f"one tile of {space} ({rule})"
    return f"{number:,} tiles, each {shape} of {space} ({rule})"


def register_layout(layout: RegisterLayout, rule: str, conversions: int) -> str:
    """In the form in which it would be pinned, where that is short."""
    lanes = tuple(layout.width(axis) for axis in range(len(layout.shape)))
    slots = tuple(n // width for n, width in zip(layout.shape, lanes, strict=True))
    factors = [
        f"{name}({', '.join(map(str, shape))})"
        for name, shape in (("local", slots), ("spatial", lanes))
        if prod(shape) > 1
    ]
    if layout == local(*slots) * spatial(*lanes):
        text = " * ".join(factors) or "one element at a time"
    elif layout == spatial(*lanes) * local(*slots):
        text = " * ".join(reversed(factors))
    else:
        text = f"{layout.lanes} lanes x {layout.slots} slots over {layout.shape}"
    shuffles = f", {count(conversions, 'conversion')}" if conversions else ""
    return f"{text} ({_RULES.get(rule, rule)}{shuffles})"


def shared_layout(layout: SharedLayout, rule: str) -> str:
    is_plain = list(layout.order) == sorted(layout.order)
    order = "in C order" if is_plain else f"with axes in the order {layout.order}"
    return f"{order}{', padded rows' * (layout.row_unit > 1)} ({_RULES.get(rule, rule)})"
