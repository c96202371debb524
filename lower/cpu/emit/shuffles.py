"""Moving data between lanes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from lower.cpu.emit.builder import Builder
from lower.cpu.emit.values import Number, Value, lanes_of, map_parts

Source: TypeAlias = tuple[int, int]  # a vector's number, and a lane of it


def assemble(b: Builder, vectors: Sequence[Value], sources: Sequence[Source | None]) -> Value:
    """A vector of lanes from any of the given ones. None stands for a lane that is never used."""
    first, *others = sorted({source[0] for source in sources if source})
    width = vectors[first].lanes
    if width == 1:
        return vectors[first]

    def picks(left: Sequence[int | None], number: int) -> list[int | None]:
        pairs = zip(left, sources, strict=True)
        return [width + s[1] if s and s[0] == number else kept for kept, s in pairs]

    result = vectors[first]
    placed = [s[1] if s and s[0] == first else None for s in sources]
    if not others:
        return b.shuffle(result, None, placed)
    assert len(sources) == width or len(others) == 1
    for number in others:
        chosen = picks(placed, number)
        result = b.shuffle(result, vectors[number], chosen)
        placed = [None if pick is None else lane for lane, pick in enumerate(chosen)]
    return result


def rearrange(b: Builder, vectors: list[Value], sources: Sequence[Sequence[Source]]) -> list[Value]:
    """One vector for each row of `sources`. A W by W transpose takes W * log2(W) shuffles."""
    while any(len({number for number, _ in row}) > 2 for row in sources):
        exchanged = _exchange(b, vectors, sources)
        if exchanged is None:
            break
        vectors, sources = exchanged
    return [assemble(b, vectors, row) for row in sources]


def _exchange(
    b: Builder, vectors: list[Value], sources: Sequence[Sequence[Source]]
) -> tuple[list[Value], list[list[Source]]] | None:
    """Have pairs of vectors that feed the same results trade lanes, so that each feeds half.

    This swaps one bit of the lane number with one of the vector's. It gives None for a table that
    does not pair off evenly.
    """
    width = vectors[0].lanes
    goals = {source: result for result, row in enumerate(sources) for source in row}
    if not len(goals) == len(sources) * width == len(vectors) * width:
        return None
    groups: dict[tuple[int, ...], list[int]] = {}
    for number in range(len(vectors)):
        fed = tuple(sorted({goals[number, lane] for lane in range(width)}))
        groups.setdefault(fed, []).append(number)
    moves: dict[Source, Source] = {}
    for fed, members in groups.items():
        if len(members) % 2 or len(fed) < 2:
            return None
        middle, half = fed[len(fed) // 2], len(members) // 2
        for low, high in zip(members[:half], members[half:], strict=True):
            rising = [(low, lane) for lane in range(width) if goals[low, lane] >= middle]
            falling = [(high, lane) for lane in range(width) if goals[high, lane] < middle]
            if not len(rising) == len(falling) == width // 2:
                return None
            moves.update(zip(rising + falling, falling + rising, strict=True))
    rows = [[moves.get((n, lane), (n, lane)) for lane in range(width)] for n in range(len(vectors))]
    traded = [assemble(b, vectors, row) for row in rows]
    return traded, [[moves.get(source, source) for source in row] for row in sources]


def butterfly(
    b: Builder, x: Number, bits: int, combine: Callable[[Number, Number], Number]
) -> Number:
    """Combine the lanes whose numbers differ only in `bits`. With all of them, give a scalar."""
    lanes = lanes_of(x)

    def picked(picks: Sequence[int]) -> Number:
        return map_parts(lambda part: b.shuffle(part, None, picks), x)

    if bits & (lanes - 1) == lanes - 1:
        with b.under(None):
            while (lanes := lanes // 2) > 0:
                x = combine(picked(range(lanes)), picked(range(lanes, 2 * lanes)))
        return x
    for bit in (1 << k for k in reversed(range(lanes.bit_length() - 1))):
        if bits & bit:
            # Partners take their operands in one order, so that they agree even on a zero's sign.
            low, high = [k & ~bit for k in range(lanes)], [k | bit for k in range(lanes)]
            x = combine(picked(low), picked(high))
    return x
