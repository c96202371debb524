"""What is known about index values at one point of a program, and what follows from it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field
from functools import lru_cache

import numpy as np

from tracer.ir import index
from tracer.ir.expr import (
    BOOL,
    FALSE,
    INDEX,
    TRUE,
    Apply,
    Const,
    Expr,
    Func,
    Poly,
    Read,
    Sym,
    all_of,
    any_of,
    apply,
    cast,
    conjuncts,
    const,
    is_op,
)
from tracer.ir.index import Index
from tracer.ir.ops import OPS
from tracer.ir.records import record
from tracer.ir.rewrite import rewriter

_SETTLED = {"nonnegative", "logical_and", "logical_or", "quotient", "minimum", "maximum"}
_MAX_HEIGHT = 16
_MOST_SHARED = 256  # conditions; larger Facts take too much memory to keep
_MAX_DEPTH = 10  # eliminations in one proof; beyond it the answer is "not known"


@lru_cache(maxsize=4096)
def _last_bound(e: Expr) -> Expr:
    """The atom of `e` that is bound last; its limits can only mention the others."""
    return max(e.args, key=_lateness) if isinstance(e, Poly) else e


@lru_cache(maxsize=4096)
def _lateness(atom: Expr) -> tuple[int, bool, int]:
    return max([sym.serial for sym in atom.free], default=0), bool(atom.args), atom.serial


@lru_cache(maxsize=4096)
def _reading(condition: Expr) -> tuple[Expr, tuple[Expr, bool] | None, Expr]:
    """A condition in its usual form, which limit of which atom it gives, and that limit."""
    if is_op(condition, "logical_not") and is_op(condition.args[0], "nonnegative"):
        condition = index.less(condition.args[0].args[0], 0)
    if is_op(condition, "nonnegative") and condition.free:
        atom = _last_bound(condition.args[0])
        slope, rest = index.split(condition.args[0], atom)
        if (sign := index.static(slope)) in (1, -1):
            return condition, (atom, sign == -1), index.mul(rest, -sign)
    return condition, None, condition


@lru_cache(maxsize=1024)
def _not_zero(sym: Sym) -> frozenset[Expr]:
    """What a division by it requires."""
    forms = sym, cast(sym, np.dtype(float))
    return frozenset(apply(OPS["not_equal"], (e, const(0, e.dtype)), BOOL) for e in forms)


def _with_limit(limits: tuple[Expr, ...], new: Expr, upper: bool) -> tuple[Expr, ...]:
    """Of the constant limits, only the tightest is worth trying in a proof."""
    if not isinstance(new, Const):
        return new, *limits
    constants = [e for e in (new, *limits) if isinstance(e, Const)]
    tightest = (min if upper else max)(constants, key=lambda e: e.value)
    return tightest, *[e for e in limits if not isinstance(e, Const)]


@record(frozen=True, eq=False)
class Facts:
    """Inequalities that hold. Proofs are sound but incomplete: False means "not known"."""

    # (atom, or a Func for all its elements; is it an upper limit) -> limits, all inclusive
    limits: dict[tuple[Expr | Func, bool], tuple[Expr, ...]] = field(default_factory=dict)
    known: frozenset[Expr] = frozenset()  # conditions, as they were given
    # Funcs that may have no storage even where their extents are positive, so no read is safe.
    maybe_unallocated: frozenset[Func] = frozenset()
    _proofs: dict[Expr, bool] = field(default_factory=dict)
    _simplified: dict[Expr, Expr] = field(default_factory=dict)

    def assuming(self, *conditions: Expr) -> Facts:
        """These facts and more. A condition that reads memory is ignored: it can go stale."""
        if len(self.known) <= _MOST_SHARED:
            return _shared(self, conditions)
        return self._extended(conditions)

    def _extended(self, conditions: tuple[Expr, ...]) -> Facts:
        new = [c for given in conditions for c in conjuncts(given) if not c.funcs]
        if self.known.issuperset(new):
            return self
        limits, added = self.limits.copy(), set()
        for condition, key, limit in map(_reading, new):
            if key and condition not in self.known and condition not in added:
                limits[key] = _with_limit(limits.get(key, ()), limit, key[1])
            added.add(condition)
        return Facts(limits, self.known | added, self.maybe_unallocated)

    def bounding(self, contents: Mapping[Func, tuple[Expr, Expr]]) -> Facts:
        """These facts, and the least and greatest element that each of these Funcs ever has."""
        if not contents:
            return self
        limits = self.limits.copy()
        for func, (low, high) in contents.items():
            limits[func, False], limits[func, True] = (low,), (high,)
        return Facts(limits, self.known, self.maybe_unallocated)

    def at_least(self, a: Index, b: Index) -> bool:
        return self._nonnegative(index.sub(a, b), _MAX_DEPTH)

    def decide(self, condition: Expr) -> bool | None:
        """Whether a condition holds; None if that is not known."""
        simple = self.simplify(condition)
        return True if simple is TRUE else False if simple is FALSE else None

    def simplify(self, e: Expr) -> Expr:
        """Only near the top of a tall expression, since a chain may be asked about at each link."""
        if e in self._simplified:
            return self._simplified[e]
        if (floor := e.height - _MAX_HEIGHT) <= 0:
            return rewriter(self.simplify_node, done=self._simplified)(e)
        return rewriter(self.simplify_node, lambda node: not _MAX_HEIGHT < node.height <= floor)(e)

    def simplify_node(self, e: Expr) -> Expr:
        """Remove a comparison, a clamp or a quotient that these facts settle."""
        if e in self.known:
            return TRUE
        if not isinstance(e, Apply) or e.op.name not in _SETTLED:
            return e
        if is_op(e, "nonnegative"):
            if self.at_least(e.args[0], 0):
                return TRUE
            return FALSE if self.at_least(-1, e.args[0]) else e
        if is_op(e, "logical_and") and e.args[0].dtype.kind == "b":
            return all_of(*e.args)
        if is_op(e, "logical_or") and e.args[0].dtype.kind == "b":
            return any_of(*e.args)
        if is_op(e, "quotient"):
            a, b = e.args
            return index.ZERO if self.at_least(a, 0) and self.at_least(b, index.add(a, 1)) else e
        if e.dtype == INDEX and (is_op(e, "minimum") or is_op(e, "maximum")):
            for high, low in (e.args, e.args[::-1]):
                if self.at_least(high, low):
                    return high if is_op(e, "maximum") else low
        return e

    def _nonnegative(self, e: Expr, depth: int) -> bool:
        if isinstance(e, Const):
            return int(e.value) >= 0
        if isinstance(e, Poly) and not e.args:
            return all(value >= 0 for _, value in e.terms)
        if e not in self._proofs and depth > 0:
            self._proofs[e] = False  # a proof may not rest on itself
            self._proofs[e] = self._eliminate(e, depth - 1)
        return self._proofs.get(e, False)

    def _eliminate(self, e: Expr, depth: int) -> bool:
        """Prove `e >= 0` by putting its last atom at the limit that makes `e` least."""
        if index.at_least(e, 0) in self.known:
            return True
        atom = _last_bound(e)
        slope, rest = index.split(e, atom)
        if self._nonnegative(slope, depth):
            upper = False
        elif self._nonnegative(index.sub(0, slope), depth):
            upper = True
        else:
            return False

        def holds_at(limit: Expr) -> bool:
            return self._nonnegative(index.add(index.mul(slope, limit), rest), depth)

        if any(map(holds_at, self.limits.get((atom, upper), ()))):
            return True
        if isinstance(atom, Sym):
            is_zero_least = not upper and index.ZERO in self.limits.get((atom, upper), ())
            return is_zero_least and bool(_not_zero(atom) & self.known) and holds_at(index.ONE)
        if isinstance(atom, Read):
            return any(map(holds_at, self.limits.get((atom.func, upper), ())))
        if is_op(atom, "remainder") and self._nonnegative(atom.args[1], depth):
            last = index.maximum(index.sub(atom.args[1], 1), 0)  # for a divisor of 0, it is 0
            return holds_at(last if upper else index.ZERO)
        if is_op(atom, "minimum") or is_op(atom, "maximum"):
            return (any if is_op(atom, "minimum") == upper else all)(map(holds_at, atom.args))
        if is_op(atom, "where"):
            return all(map(holds_at, atom.args[1:]))
        if is_op(atom, "quotient") and self._nonnegative(index.sub(atom.args[1], 1), depth):
            a, b = atom.args
            if not upper and self._nonnegative(a, depth) and holds_at(index.ZERO):
                return True
            # b * (a // b) lies in [a - b + 1, a]. Scaling by b lets that stand in for the atom.
            limit = a if upper else index.add(index.sub(a, b), 1)
            scaled = index.add(index.mul(slope, limit), index.mul(rest, b), b, -1)
            return self._nonnegative(scaled, depth)
        return False


# Each pass arrives at the same Facts again, and so finds the proofs of the passes before it.
_shared = lru_cache(maxsize=1024)(Facts._extended)
