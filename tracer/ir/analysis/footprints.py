"""Bounds inference: the part of each stage that its consumers need, worked out from the last back.

Tiling, Dask's chunks and Funcs written by hand share it. Each says what a region is to it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

_Stage = TypeVar("_Stage")
_Need = TypeVar("_Need")
_Region = TypeVar("_Region")


class Halo(NamedTuple):
    """The tile [start, stop) of an axis needs [start + low, stop + high) of a stage."""

    low: int
    high: int

    @property
    def width(self) -> int:
        return self.high - self.low

    def shifted(self, distance: int) -> Halo:
        return Halo(self.low + distance, self.high + distance) if distance else self

    @staticmethod
    def around(halos: Sequence[Halo]) -> Halo:
        if len(halos) == 1:
            return halos[0]
        lows, highs = zip(*halos, strict=True)
        return Halo(min(lows), max(highs))


NO_HALO = Halo(0, 0)


def propagate(
    stages: Iterable[_Stage],
    cover: Callable[[_Stage, list[_Need]], _Region | None],
    reads: Callable[[_Stage, _Region], Iterable[tuple[_Stage, _Need]]],
) -> dict[_Stage, _Region]:
    """The region of each stage that is computed. Producers come before consumers, in and out.

    `cover` gives the region that meets all that is needed of a stage, or None to leave the stage
    out. `reads` gives what a stage needs of others to compute its region.
    """
    needs: defaultdict[_Stage, list[_Need]] = defaultdict(list)
    regions: dict[_Stage, _Region] = {}
    for stage in reversed([*stages]):
        if (region := cover(stage, needs[stage])) is not None:
            regions[stage] = region
            for producer, need in reads(stage, region):
                needs[producer].append(need)
    return dict(reversed(regions.items()))
