"""Register layouts: which lane holds each element of a tile, and in which of its slots."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import product
from math import prod

from lower.layout.drawing import draw
from tracer.ir.records import record


@record(frozen=True)
class Mode:
    """One digit of a lane or slot number; it moves `stride` elements along `axis` per step."""

    axis: int | None  # None replicates: lanes that differ in this digit hold the same elements
    size: int
    stride: int = 1


@record(frozen=True)
class RegisterLayout:
    """Build these with `spatial`, `local` and `*`, which keep them canonical, so `==` works."""

    shape: tuple[int, ...]
    spatial: tuple[Mode, ...]  # the digits of the lane number, most significant first
    local: tuple[Mode, ...]  # and those of the slot number

    @property
    def lanes(self) -> int:
        return prod([mode.size for mode in self.spatial])

    @property
    def slots(self) -> int:
        return prod(mode.size for mode in self.local)

    def element(self, lane: int, slot: int) -> tuple[int, ...]:
        position = [0] * len(self.shape)
        for number, modes in ((lane, self.spatial), (slot, self.local)):
            for mode in reversed(modes):
                number, digit = divmod(number, mode.size)
                if mode.axis is not None:
                    position[mode.axis] += digit * mode.stride
        return tuple(position)

    def __mul__(self, inner: RegisterLayout) -> RegisterLayout:
        """This layout over blocks, each of which is laid out as `inner`."""
        if not isinstance(inner, RegisterLayout):
            return NotImplemented
        if len(self.shape) != len(inner.shape):
            raise ValueError(f"tiles of shapes {self.shape} and {inner.shape} differ in rank")

        def scaled(modes: tuple[Mode, ...]) -> list[Mode]:
            return [
                m if m.axis is None else Mode(m.axis, m.size, m.stride * inner.shape[m.axis])
                for m in modes
            ]

        shape = tuple(a * b for a, b in zip(self.shape, inner.shape, strict=True))
        return _canonical(
            shape, [*scaled(self.spatial), *inner.spatial], [*scaled(self.local), *inner.local]
        )

    def reduce(self, axes: Collection[int]) -> RegisterLayout:
        """The layout of a value that does not vary along these axes."""
        if all(self.shape[axis] == 1 for axis in axes):
            return self
        return _canonical(
            tuple(1 if axis in axes else n for axis, n in enumerate(self.shape)),
            [Mode(None, m.size) if m.axis in axes else m for m in self.spatial],
            [m for m in self.local if m.axis not in axes],
        )

    def covers(self, other: RegisterLayout) -> bool:
        """Whether each lane holds here what it needs for the elements that it holds in `other`."""
        broadcast = [axis for axis, n in enumerate(self.shape) if n == 1]
        needed = other.reduce(broadcast)
        return (needed.shape, needed.spatial) == (self.shape, self.spatial)

    def width(self, axis: int) -> int:
        """How many lanes differ along an axis."""
        return prod([mode.size for mode in self.spatial if mode.axis == axis])

    def offsets(self, axis: int) -> list[int]:
        """Where lane 0's slots lie along an axis."""
        found = [0]
        for mode in self.local:
            if mode.axis == axis:
                found = [at + digit * mode.stride for at in found for digit in range(mode.size)]
        return found

    def moved(self, places: Sequence[int | None], rank: int) -> RegisterLayout:
        """This layout with axis k at `places[k]` of `rank` axes; None drops it."""

        def kept(modes: tuple[Mode, ...]) -> list[Mode]:
            return [
                m if m.axis is None else Mode(places[m.axis], m.size, m.stride)
                for m in modes
                if m.axis is None or places[m.axis] is not None
            ]

        sizes = dict(zip(places, self.shape, strict=True))
        shape = tuple(sizes.get(axis, 1) for axis in range(rank))
        return _canonical(shape, kept(self.spatial), kept(self.local))

    def __str__(self) -> str:
        """The summary, and each element's owner as lane:slot."""
        owners: defaultdict[tuple[int, ...], list[int]] = defaultdict(list)
        slots = {}
        for lane, slot in product(range(self.lanes), range(self.slots)):
            owners[element := self.element(lane, slot)].append(lane)
            slots[element] = slot
        cells = {e: f"{','.join(map(str, lanes))}:{slots[e]}" for e, lanes in owners.items()}
        return f"{self.summary}\n{draw(self.shape, cells.__getitem__)}"

    def __repr__(self) -> str:
        return f"<RegisterLayout, {self.summary}>"

    @property
    def summary(self) -> str:
        def text(modes: tuple[Mode, ...]) -> str:
            parts = (
                f"{m.size} copies" if m.axis is None else f"{m.size} on axis {m.axis}"
                for m in modes
            )
            return " x ".join(parts) or "1"

        tile = "x".join(map(str, self.shape)) or "scalar"
        return f"tile {tile}: lanes {text(self.spatial)}, slots {text(self.local)}"


def _merged(modes: Iterable[Mode]) -> tuple[Mode, ...]:
    result: list[Mode] = []
    for mode in modes:
        if mode.size == 1:
            continue
        last = result[-1] if result else None
        follows = last and (last.axis is None or last.stride == mode.size * mode.stride)
        if last and last.axis == mode.axis and follows:
            mode = Mode(mode.axis, result.pop().size * mode.size, mode.stride)
        result.append(mode)
    return tuple(result)


def _canonical(shape: tuple[int, ...], lanes: list[Mode], slots: list[Mode]) -> RegisterLayout:
    return RegisterLayout(shape, _merged(lanes), _merged(slots))


def _checked(shape: tuple[int, ...]) -> tuple[int, ...]:
    shape = tuple(map(operator.index, shape))
    if min(shape, default=1) < 1:
        raise ValueError(f"a tile's extents must be at least 1, not {shape}")
    return shape


def spatial(*shape: int) -> RegisterLayout:
    """One element for each lane, in row-major order."""
    shape = _checked(shape)
    return _canonical(shape, [Mode(axis, n) for axis, n in enumerate(shape)], [])


def local(*shape: int) -> RegisterLayout:
    """All elements in the slots of one lane, in row-major order."""
    shape = _checked(shape)
    return _canonical(shape, [], [Mode(axis, n) for axis, n in enumerate(shape)])


@lru_cache(maxsize=256)
def lanes_along(axis: int, lanes: int, shape: tuple[int, ...]) -> RegisterLayout:
    """A tile of this shape with neighbouring lanes on neighbouring elements of one axis."""
    vector = [lanes if k == axis else 1 for k in range(len(shape))]
    return local(*[n // v for n, v in zip(shape, vector, strict=True)]) * spatial(*vector)
