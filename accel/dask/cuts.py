"""Where each stage is cut into chunks. Cuts decide how work is shared out, never its result."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from accel.dask import NotChunkable
from accel.dask.accesses import Access, Line, Span, accesses_of
from accel.dask.stages import Numbers, Stage, pure_stage
from tracer.ir import index, ops
from tracer.ir.expr import Expr, Func, Sym, apply, const, read
from tracer.ir.records import record

Cuts: TypeAlias = tuple[int, ...]  # where each chunk starts, and then the extent
MAX_HALO = 32  # reads that are further apart than this are not one stencil


def is_cut(cuts: Cuts) -> bool:
    return len(cuts) > 2


@record(frozen=True, eq=False)
class CutStage:
    stage: Stage
    accesses: list[Access]
    cuts: dict[Sym, Cuts]  # for each axis of the domain

    @property
    def cut_axes(self) -> list[Sym]:
        return [axis for axis, cuts in self.cuts.items() if is_cut(cuts)]

    @property
    def is_partial(self) -> bool:
        """Whether it reduces across chunks."""
        return any(axis not in self.stage.point for axis in self.cut_axes)

    @property
    def box(self) -> dict[Sym, Span]:
        return {axis: (0, cuts[-1] - 1) for axis, cuts in self.cuts.items()}


class Cutter:
    """Cuts stages in order, each where the arrays that it reads are cut."""

    def __init__(
        self, chunked: Mapping[Func, tuple[Cuts, ...]], whole: Sequence[Func], numbers: Numbers
    ) -> None:
        self.cuts = dict(chunked)
        self.cuts |= {f: tuple((0, n) for n in numbers.integers(f.extents)) for f in whole}
        self.stages: dict[Func, CutStage] = {}
        self._numbers = numbers
        self._local = set(whole)
        self._models = [pair for f in chunked for pair in zip(f.extents, chunked[f], strict=True)]

    def add(self, stage: Stage) -> None:
        cut = self._cut(stage)
        if not cut.is_partial:
            return self._keep(cut)
        reduction, dtype = stage.reduction, stage.func.dtype
        assert reduction is not None
        if not reduction.may_regroup:
            reason = "a floating-point product, or a loop's own sum, must keep its order"
            raise NotChunkable(f"{reason}, and runs across chunks", stage.line)
        # The starting value counts once, not once for each chunk.
        neutral = replace(reduction, start=const(ops.identity(reduction.combine, dtype), dtype))
        partial = replace(stage, func=replace(stage.func), reduction=neutral)
        self._keep(replace(cut, stage=partial, accesses=accesses_of(partial, self._numbers)))

        def total(point: tuple[Sym, ...]) -> Expr:
            return apply(reduction.combine, (reduction.start, read(partial.func, point)), dtype)

        finished = pure_stage(stage.func, total, stage.line)
        self._keep(self._cut(replace(finished, func=stage.func, quiet=stage.quiet)))

    def _keep(self, cut: CutStage) -> None:
        self.stages[cut.stage.func] = cut
        self.cuts[cut.stage.func] = tuple(cut.cuts[axis] for axis in cut.stage.point)

    def _cut(self, stage: Stage) -> CutStage:
        extents = {axis: self._numbers.integer(e) for axis, e in stage.domain.items()}
        if not all(extents.values()):
            raise NotChunkable("an array in it is empty", stage.line)
        box = {axis: (0, extent - 1) for axis, extent in extents.items()}
        accesses = accesses_of(stage, self._numbers)
        offers: defaultdict[Sym, list[_Offer]] = defaultdict(list)
        for access in accesses:
            part = access.narrow(box)
            for line, cuts in zip(access.lines, self.cuts[access.func], strict=True):
                if line is None and is_cut(cuts):
                    reason = f"it gathers from or reshapes {access.func.name} along a chunked axis"
                    raise NotChunkable(reason, stage.line)
                if line and line.slopes and access.func not in self._local:
                    axis, offer = _offer(line, cuts, part)
                    offers[axis].append(offer)
        chosen = {
            axis: _choose(offers[axis], n) if offers[axis] else self._like(stage.domain[axis], n)
            for axis, n in extents.items()
        }
        return CutStage(stage, accesses, chosen)

    def _like(self, extent: Expr, length: int) -> Cuts:
        """For `zeros_like(x)` or `arange(len(x))`, which read nothing but are as long as `x`."""
        for model, cuts in self._models:
            if model.free and index.static(index.sub(model, extent)) is not None:
                return (0, *(cut for cut in cuts[1:-1] if cut < length), length)
        return 0, length


@record(frozen=True)
class _Offer:
    """The cuts of an array that is read at `slope * axis + shift` for `first <= axis <= last`."""

    cuts: Cuts
    slope: int
    shift: int
    first: int
    last: int


def _offer(line: Line, cuts: Cuts, box: Mapping[Sym, Span]) -> tuple[Sym, _Offer]:
    axis, slope = max(line.slopes, key=lambda s: abs(s[1]) * (box[s[0]][1] - box[s[0]][0]))
    shift = sum(line.span({**box, axis: (0, 0)})) // 2
    return axis, _Offer(cuts, slope, int(shift), *map(int, box[axis]))


def _choose(offers: list[_Offer], extent: int) -> Cuts:
    """The finest offer. Others add their cuts where it reads nothing, as in a concatenation."""
    offers = [_centred(offer, offers, extent) for offer in dict.fromkeys(offers)]
    found = {offer: _positions(offer) for offer in offers}
    chosen = {0, extent}
    covered: list[tuple[int, int]] = []
    for offer in sorted(found, key=lambda o: (-len(found[o]), o.first - o.last, abs(o.shift))):
        edges = [offer.first, offer.last + 1] if offer.last - offer.first > MAX_HALO else []
        edges = [edge for edge in edges if MAX_HALO < edge < extent - MAX_HALO]
        fresh = [p for p in (*found[offer], *edges) if not any(a <= p <= b for a, b in covered)]
        chosen.update(fresh)
        covered.append((offer.first - MAX_HALO, offer.last + MAX_HALO))
    return tuple(sorted(chosen))


def _centred(offer: _Offer, offers: list[_Offer], extent: int) -> _Offer:
    """The reads of one stencil all offer the cuts of its centre."""
    if offer.slope != 1:
        return offer
    if offer.cuts[-1] == extent and abs(offer.shift) <= MAX_HALO:
        return replace(offer, shift=0)
    near = [
        other.shift
        for other in offers
        if (other.cuts, other.slope) == (offer.cuts, 1)
        and abs(other.shift - offer.shift) <= MAX_HALO
    ]
    return replace(offer, shift=(min(near) + max(near)) // 2)


def _positions(offer: _Offer) -> list[int]:
    """The values of the axis at which the read enters another chunk."""
    if offer.slope > 0:
        entered = [-((offer.shift - cut) // offer.slope) for cut in offer.cuts[1:-1]]
    else:
        entered = [(offer.shift - cut) // -offer.slope + 1 for cut in offer.cuts[1:-1]]
    return [p for p in entered if offer.first < p <= offer.last]
