"""The runs of tokens that occur several times in a list."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple


class Repeat(NamedTuple):
    starts: tuple[int, ...]  # ascending; the runs do not overlap
    length: int

    def part(self, first: int, stop: int) -> Repeat:
        return Repeat(tuple([start + first for start in self.starts]), stop - first)


def find_repeats(
    tokens: Sequence[int], shortest: int, gain: Callable[[Repeat], int]
) -> list[Repeat]:
    """The most gainful first. They may overlap each other. The last token must be unlike all."""
    places: defaultdict[tuple[int, ...], list[int]] = defaultdict(list)
    for start in range(len(tokens) - shortest):
        found = places[tuple(tokens[start : start + shortest])]
        if not found or start >= found[-1] + shortest:
            found.append(start)
    repeats, seen = [], set[tuple[int, int]]()
    for starts in places.values():
        # Any other seed within a repeat, with as many places, would only find it again.
        if len(starts) > 1 and (starts[0], len(starts)) not in seen:
            grown = [*_grown(tokens, Repeat(tuple(starts), shortest))]
            seen.update((grown[0].starts[0] + k, len(starts)) for k in range(grown[0].length))
            repeats.append(max(grown, key=gain))
    return sorted(repeats, key=gain, reverse=True)


def _grown(tokens: Sequence[int], repeat: Repeat) -> Iterator[Repeat]:
    """As long as all of its runs allow; then longer, with those that most agree; and so on."""
    while len(repeat.starts) > 1:
        room = min(b - a for a, b in pairwise(repeat.starts))
        first, stop = 0, repeat.length
        while stop - first < room and len(_by_token(tokens, repeat, first - 1)) == 1:
            first -= 1
        while stop - first < room and len(_by_token(tokens, repeat, stop)) == 1:
            stop += 1
        yield (repeat := repeat.part(first, stop))
        if repeat.length == room:
            return
        groups = (g for at in (-1, repeat.length) for g in _by_token(tokens, repeat, at))
        largest: list[int] = max(groups, key=len)
        repeat = Repeat(tuple(largest), repeat.length)


def _by_token(tokens: Sequence[int], repeat: Repeat, offset: int) -> list[list[int]]:
    groups: defaultdict[int, list[int]] = defaultdict(list)
    for start in repeat.starts:
        groups[tokens[start + offset]].append(start)
    return [*groups.values()]
