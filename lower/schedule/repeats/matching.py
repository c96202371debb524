"""Whether a run of statements is a *model* run over again, with other names and numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields
from functools import cache
from operator import attrgetter
from typing import Any, TypeAlias

from lower.analysis.effects import bound_in
from lower.schedule.repeats.listing import Listing
from tracer.ir import index
from tracer.ir.expr import DATA, Apply, Const, Expr, Func, Poly, Read, Sym
from tracer.ir.program import Definition, Exit, Label, Operand, Range, Realize, Slot, Statement
from tracer.ir.rewrite import rebuild, substitute

# An operand of a node of the model, or a window's offset. It may differ from run to run.
Hole: TypeAlias = tuple[Expr | Operand, int]

# No pass makes much of a constant operand of these.
_PLAIN_OPS = frozenset(
    """add subtract multiply divide maximum minimum where less less_equal greater
    greater_equal""".split()  # noqa: SIM905
)
_AXES = frozenset(index.AXES)
_by_age = attrgetter("serial")
_EXPRESSIONS = "func", "index", "value", "where"
_manner = attrgetter(*(f.name for f in fields(Definition) if f.name not in _EXPRESSIONS))


class Match:
    """The first `length` statements from `start` on are the model's."""

    def __init__(self, listing: Listing, model: int, start: int, most: int) -> None:
        self.start = start
        self.names: dict[Any, Any] = {}  # for each Sym, Func, Slot and Label of the model
        # A constant in place of the model's, or what to add to its index.
        self.holes: dict[Hole, Expr] = {}
        self._listing, self._model = listing, model
        runs = listing.run(model, most), listing.run(start, most)
        self._bound = bound_in(runs[0]), bound_in(runs[1])
        self._images: dict[Expr, Expr] = {axis: axis for axis in _AXES}
        self._own: set[object] = set()  # of this run, and so they stand for only one name each
        pairs = enumerate(zip(*runs, strict=True))
        self.length = next((k for k, pair in pairs if not self._same(*pair)), most)

    def _same(self, a: Any, b: Any) -> bool:
        if isinstance(a, Expr):
            return isinstance(b, Expr) and self._expr(a, b)
        if type(a) is not type(b):
            return False
        if type(a) is Realize and len(a.definitions) == len(b.definitions) == 1:
            return self._nest(a, b)
        if type(a) is tuple:
            return len(a) == len(b) and all(map(self._same, a, b))
        if isinstance(a, Func):
            return self._func(a, b)
        if isinstance(a, Slot | Label):
            return self._pair(a, b, is_own=True)
        if isinstance(a, Exit):  # the caller has its own code
            return True
        if isinstance(a, Operand):
            shaped = self._same((a.func, a.extents, a.strides), (b.func, b.extents, b.strides))
            return shaped and self._position((a, 0), a.func, a.offset, b.offset)
        if isinstance(a, Statement | Definition | Range):
            kind: type = type(a)
            return all(self._same(getattr(a, name), getattr(b, name)) for name in _parts(kind))
        return bool(a == b)

    def _all(self, ours: Sequence[Expr], theirs: Sequence[Expr]) -> bool:
        return len(ours) == len(theirs) and all(map(self._expr, ours, theirs))

    def _nest(self, s: Realize, t: Realize) -> bool:
        """Most statements are these, so they are spared the general way."""
        (a,), (b,) = s.definitions, t.definitions
        ours, theirs = (
            [*(e for r in nest.domain for e in (r.var, r.extent)), *d.index, d.where, d.value]
            for nest, d in ((s, a), (t, b))
        )
        is_like = len(s.domain) == len(t.domain) and _manner(a) == _manner(b)
        return is_like and self._func(a.func, b.func) and self._all(ours, theirs)

    def _pair(self, a: object, b: object, is_own: bool) -> bool:
        if a in self.names:
            return self.names[a] is b
        if b in self._own:
            return False
        self.names[a] = b
        if is_own:
            self._own.add(b)
        return True

    def is_own(self, func: Func) -> bool:
        """Whether a Func of the model has no life before it."""
        return func in self._bound[0] or self._listing.is_fresh(func, self._model)

    def _func(self, a: Func, b: Func) -> bool:
        if a in self.names:
            return self.names[a] is b
        is_fresh = self._listing.is_fresh
        ours = a in self._bound[0], is_fresh(a, self._model)
        if ours != (b in self._bound[1], is_fresh(b, self.start)) or a.dtype.char != b.dtype.char:
            return False
        is_shaped = self._all(a.extents + a.strides, b.extents + b.strides)
        return is_shaped and self._pair(a, b, any(ours))

    def _expr(self, a: Expr, b: Expr) -> bool:
        if a in self._images:
            return self._images[a] is b
        if is_like := a.dtype == b.dtype and self._node(a, b):
            self._images[a] = b
        return is_like

    def _node(self, a: Expr, b: Expr) -> bool:
        if isinstance(a, Sym):
            is_own = a in self._bound[0]
            is_like = isinstance(b, Sym) and b not in _AXES and is_own == (b in self._bound[1])
            return is_like and self._pair(a, b, is_own)
        if isinstance(a, Const):
            return a is b
        if not a.traits & DATA:
            return self._image(a, b) is b
        if type(a) is not type(b) or len(a.args) != len(b.args):
            return False
        pairs = enumerate(zip(a.args, b.args, strict=True))
        if isinstance(a, Read):
            assert isinstance(b, Read)
            if not self._func(a.func, b.func):
                return False
            if self.is_own(a.func):
                return self._all(a.args, b.args)
            return all(self._position((a, k), a.func, *pair) for k, pair in pairs)
        if isinstance(a, Poly):
            return self._poly(a, b)
        if isinstance(a, Apply) and a.op is not getattr(b, "op", None):
            return False
        if Const not in map(type, a.args):
            return self._all(a.args, b.args)
        return all(self._number(a, k, *pair) or self._expr(*pair) for k, pair in pairs)

    def _poly(self, a: Poly, b: Expr) -> bool:
        """Its atoms are in order of age, which is likely to be the same for those with data."""
        ours, theirs = ([x for x in e.args if x.traits & DATA] for e in (a, b))
        if not self._all(ours, theirs):
            return False
        images = [self._images.get(x) or self._image(x, b) for x in a.args]
        return None not in images and rebuild(a, [*filter(None, images)]) is b

    def _image(self, a: Expr, b: Expr) -> Expr | None:
        """What arithmetic on indices comes to in this run. New Syms are taken from `b`, by age."""
        if new := sorted(a.free - self._images.keys(), key=_by_age):
            taken = {self._images[sym] for sym in a.free.difference(new)}
            if not self._all(new, sorted(b.free - taken, key=_by_age)):
                return None
        return substitute(a, {sym: self._images[sym] for sym in a.free})

    def _number(self, node: Expr, position: int, a: Expr, b: Expr) -> bool:
        is_plain = isinstance(node, Apply) and node.op.name in _PLAIN_OPS
        is_open = isinstance(a, Const) and isinstance(b, Const) and a.dtype.kind == "f"
        if not (is_plain and is_open and a.dtype == b.dtype):
            return False
        return self._fill((node, position), b)

    def _position(self, hole: Hole, func: Func, a: Expr, b: Expr) -> bool:
        """An array from before the run may be read further along, as by the heads of attention."""
        is_known = a.free <= self._images.keys() and not (a.traits | b.traits) & DATA
        if self.is_own(func) or not is_known:
            return self._expr(a, b) and self._fill(hole, index.ZERO)
        shift = index.sub(b, self._image(a, b) or a)
        is_steady = shift.free.isdisjoint(_AXES) and shift.free.isdisjoint(self._bound[1])
        return is_steady and self._fill(hole, shift)

    def _fill(self, hole: Hole, value: Expr) -> bool:
        return self.holes.setdefault(hole, value) is value


def differences(matches: Sequence[Match]) -> list[Hole]:
    """The holes that the runs fill differently."""
    first, *others = matches
    return [h for h, value in first.holes.items() if any(m.holes[h] is not value for m in others)]


@cache
def _parts(kind: Any) -> tuple[str, ...]:
    return tuple(f.name for f in fields(kind) if f.name != "line")
