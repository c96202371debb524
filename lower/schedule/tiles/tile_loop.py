"""The parts of a parallel loop over tiles."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import field, replace
from typing import TypeVar

from lower.analysis.accesses import TYPICAL, as_regular, stride_order, typical, window
from tracer.ir import index
from tracer.ir.analysis.facts import Facts
from tracer.ir.analysis.footprints import NO_HALO, Halo
from tracer.ir.expr import Expr, Func, Role, Sym
from tracer.ir.program import Allocate, Block, For, Let, Parallel, Realize, Statement
from tracer.ir.records import record
from tracer.ir.redirect import Point, Redirect
from tracer.ir.walk import map_blocks

_FEW = 2  # the guess at a number of tiles
_S = TypeVar("_S", bound=Statement)


@record(frozen=True)
class Cut:
    """One tiled axis."""

    size: Expr
    count: Expr
    number: Expr  # of the current tile

    @property
    def start(self) -> Expr:
        return index.mul(self.number, self.size)


@record
class Tiling:
    facts: Facts
    line: int
    before: list[Statement] = field(default_factory=list)
    inside: list[Statement] = field(default_factory=list)
    turn: Sym = field(default_factory=lambda: Sym("tile", guess=0, role=Role.TILE_NUMBER))
    turns: Expr = index.ONE
    run: For | None = None  # the loop, still empty, if each turn takes several tiles
    before_run: list[Statement] = field(default_factory=list)
    _named: dict[Expr, Sym] = field(default_factory=dict)

    def _bind(self, sym: Sym, value: Expr, out: list[Statement]) -> Expr:
        if value.args and value not in self._named:
            self._named[value] = sym
            out.append(Let(sym, value, line=self.line))
        return self._named.get(value, value)

    def ahead(self, name: str, value: Expr, guess: int = TYPICAL, role: Role | None = None) -> Expr:
        return self._bind(Sym(name, guess=guess, role=role), value, self.before)

    def per_tile(self, name: str, value: Expr, guess: int = 0, role: Role | None = None) -> Expr:
        return self._bind(Sym(name, guess=guess, role=role), value, self.inside)

    def size(self, value: Expr) -> Expr:
        return self.ahead("tile_size", value, role=Role.TILE_SIZE)

    def _number(self, value: Expr) -> Expr:
        return self.per_tile("tile", value, role=Role.TILE_NUMBER)

    def clamped(self, extent: Expr) -> Expr:
        return self.facts.simplify(index.maximum(extent, 0))

    def cut(self, extents: dict[Sym, Expr], sizes: dict[Sym, Expr]) -> dict[Sym, Cut]:
        """Number the tiles in row-major order; `extents` lists the axes outermost first."""
        cuts: dict[Sym, Cut] = {}
        rest: Expr = self.turn
        for var in reversed(extents):
            count = index.ceil_quotient(extents[var], sizes[var])
            count = self.ahead("tiles", count, _FEW, Role.TILE_COUNT)
            self.turns, number = index.mul(self.turns, count), rest
            if len(cuts) + 1 < len(extents):
                rest = self._number(index.quotient(number, count))
                number = self._number(index.sub(number, index.mul(rest, count)))
            cuts[var] = Cut(sizes[var], count, number)
        return cuts

    def within_run(self, whole: Cut, extent: Expr, size: Expr, run: Expr) -> Cut:
        """The tiles of the only axis that is cut, if each turn takes a `run` of them."""
        count, first = index.ceil_quotient(extent, size), index.mul(whole.number, run)
        counter = Sym("tile", guess=0, role=Role.TILE_NUMBER)
        self.run = For(counter, index.minimum(index.sub(count, first), run), (), line=self.line)
        return Cut(size, count, index.add(first, counter))

    def clip(self, s: Realize, cuts: Mapping[Sym, Cut], halos: Mapping[Sym, Halo]) -> Realize:
        """The part of a loop nest that belongs to the current tile."""
        for r in s.domain:
            if cut := cuts.get(r.var):
                low, high = halos.get(r.var, NO_HALO)
                start = index.add(cut.start, low)
                start = index.maximum(start, 0) if low < 0 else start
                stop = index.minimum(index.add(cut.start, cut.size, high), r.extent)
                length = self.per_tile("length", index.sub(stop, start), typical(r.extent))
                s = window(s, r.var, start, length)
        return s

    def confine(
        self,
        s: _S,
        cuts: Callable[[Realize], Mapping[Sym, Cut]],
        scratch: Mapping[Func, Func],
        relocate: Redirect,
    ) -> _S:
        """The current tile's part of a statement and its blocks. `relocator` gives the last two."""
        if isinstance(s, Realize) and s.domain:
            return self.clip(relocate(as_regular(s)), cuts(s), {})  # type: ignore[return-value]
        if isinstance(s, Allocate):
            return replace(s, func=scratch.get(s.func, s.func))
        return map_blocks(
            s, lambda body: tuple(self.confine(t, cuts, scratch, relocate) for t in body)
        )

    def finish(self, work: Expr) -> Block:
        body = tuple(self.inside)
        if self.run:
            body = (*self.before_run, replace(self.run, body=body))
        loop = Parallel(self.turn, self.turns, body, work, line=self.line)
        return (*self.before, loop)


def relocator(
    windows: Mapping[Func, Mapping[int, tuple[Cut, Halo]]], windows_last: bool = False
) -> tuple[dict[Func, Func], Redirect]:
    """Scratch for the part of each Func that a tile touches, and what redirects accesses to it.

    With `windows_last`, the dimensions that are cut lie innermost.
    """
    scratch: dict[Func, Func] = {}
    origins: dict[Func, list[Expr]] = {}
    for func, dims in windows.items():
        extents, origins[func] = list(func.extents), [index.ZERO] * func.ndim
        for dim, (cut, (low, high)) in dims.items():
            extents[dim] = index.add(cut.size, high - low)
            origins[func][dim] = index.add(cut.start, low)
        order = sorted(stride_order(func), key=lambda dim: windows_last and dim in dims)
        scratch[func] = index.dense_func(func.name, func.dtype, extents, order)

    def relocate(func: Func, point: Point) -> tuple[Func, Point]:
        return scratch[func], tuple(map(index.sub, point, origins[func]))

    return scratch, Redirect(scratch, relocate)
