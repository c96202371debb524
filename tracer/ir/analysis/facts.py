"""What is known about index values at one point of a program, and what follows from it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Set
from functools import lru_cache

import numpy as np

from tracer.ir import index
from tracer.ir.expr import (
    BOOL,
    FALSE,
    INDEX,
    TESTS,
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
    existing,
    is_op,
)
from tracer.ir.index import Index
from tracer.ir.ops import NONNEGATIVE, OPS
from tracer.ir.rewrite import rewriter

_SETTLED = {"nonnegative", "logical_and", "logical_or", "quotient", "minimum", "maximum"}
_MAX_HEIGHT = 16
_MOST_SHARED = 256  # conditions; larger Facts take too much memory to keep
_MAX_DEPTH = 10  # eliminations in one proof; beyond it the answer is "not known"


@lru_cache(maxsize=4096)
def _last_atom(e: Expr) -> Expr:
    """The atom of `e` that is bound last; its limits can only mention the others."""
    return max(e.args, key=_lateness) if type(e) is Poly else e


@lru_cache(maxsize=4096)
def _with_last_atom_at(e: Expr, limit: Expr) -> Expr:
    slope, rest = index.split(e, _last_atom(e))
    return index.sum_of_products([((slope, limit), 1), ((rest,), 1)])


@lru_cache(maxsize=4096)
def _lateness(atom: Expr) -> tuple[int, bool, int]:
    return max([sym.serial for sym in atom.free], default=0), bool(atom.args), atom.serial


@lru_cache(maxsize=4096)
def _reading(condition: Expr) -> tuple[Expr, tuple[Expr, bool] | None, Expr]:
    """A condition in its usual form, which limit of which atom it gives, and that limit."""
    if is_op(condition, "logical_not") and is_op(condition.args[0], "nonnegative"):
        condition = index.less(condition.args[0].args[0], 0)
    if is_op(condition, "nonnegative") and condition.free:
        atom = _last_atom(condition.args[0])
        slope, rest = index.split(condition.args[0], atom)
        if (sign := index.static(slope)) in (1, -1):
            return condition, (atom, sign == -1), rest if sign == -1 else index.sub(0, rest)
    return condition, None, condition


@lru_cache(maxsize=1024)
def _not_zero(sym: Sym) -> frozenset[Expr]:
    """What a division by it requires."""
    forms = sym, cast(sym, np.dtype(float))
    return frozenset(apply(OPS["not_equal"], (e, const(0, e.dtype)), BOOL) for e in forms)


def _with_limit(limits: tuple[Expr, ...], new: Expr, upper: bool) -> tuple[Expr, ...]:
    """Of the constant limits, only the tightest is worth trying in a proof."""
    if not limits or not isinstance(new, Const):
        return new, *limits
    constants = [e for e in (new, *limits) if isinstance(e, Const)]
    tightest = (min if upper else max)(constants, key=lambda e: e.value)
    return tightest, *[e for e in limits if not isinstance(e, Const)]


def has_tests(e: Expr) -> int:
    """Whether there is anything in it for facts to settle."""
    return e.traits & TESTS


class Facts:
    """Inequalities that hold. Proofs are sound but incomplete: False means "not known".

    Most are never asked anything, so they work out what they were told only when they are.
    """

    # (atom, or a Func for all its elements; is it an upper limit) -> limits, all inclusive
    _limits: dict[tuple[Expr | Func, bool], tuple[Expr, ...]]
    _known: frozenset[Expr]
    _proofs: dict[Expr, bool]
    _simplified: dict[Expr, Expr]

    def __init__(self, maybe_unallocated: frozenset[Func] = frozenset()) -> None:
        # Funcs that may have no storage even where their extents are positive, so no read is safe.
        self.maybe_unallocated = maybe_unallocated
        # The Facts that these add to, the method that adds to them, and its operands.
        self._unread: tuple[Facts, Callable[..., None], tuple[Expr, ...]] | None = None
        self._size = 0  # about as many conditions as that
        self._limits, self._known, self._proofs, self._simplified = {}, frozenset(), {}, {}

    @property
    def known(self) -> frozenset[Expr]:
        """The conditions, as they were given."""
        return self._read()._known

    def assuming(self, *conditions: Expr) -> Facts:
        """These facts and more. A condition that reads memory is ignored: it can go stale."""
        return self._extended(Facts._add_conditions, conditions) if conditions else self

    def with_value(self, sym: Sym, value: Expr) -> Facts:
        """As strong in proofs as `assuming(equal(sym, value))`, but cheaper."""
        return self._extended(Facts._add_value, (sym, value))

    def with_range(self, var: Sym, extent: Expr) -> Facts:
        """The same for `within(var, 0, extent)`."""
        return self._extended(Facts._add_range, (var, extent))

    def _extended(self, add: Callable[..., None], operands: tuple[Expr, ...]) -> Facts:
        return (_shared if self._size <= _MOST_SHARED else _unread)(self, add, operands)

    def _read(self) -> Facts:
        pending, facts = [], self
        while unread := facts._unread:
            pending.append((facts, *unread))
            facts = unread[0]
        for facts, base, add, operands in reversed(pending):
            facts._limits, facts._known = base._limits, base._known
            add(facts, base, *operands)
            facts._size, facts._unread = max(len(facts._known), len(facts._limits)), None
        return self

    def _add_value(self, base: Facts, sym: Sym, value: Expr) -> None:
        if not self._add_limits(sym, value, value):
            self._add_conditions(base, index.equal(sym, value))

    def _add_range(self, base: Facts, var: Sym, extent: Expr) -> None:
        if not self._add_limits(var, index.ZERO, index.sub(extent, 1)):
            self._add_conditions(base, index.within(var, 0, extent))

    def _add_limits(self, sym: Sym, low: Expr, high: Expr) -> bool:
        if high.funcs or _lateness(high)[0] >= sym.serial:
            return False
        limits = self._limits.copy()
        for upper, limit in (False, low), (True, high):
            limits[sym, upper] = _with_limit(limits.get((sym, upper), ()), limit, upper)
        self._limits = limits
        return True

    def _add_conditions(self, base: Facts, *conditions: Expr) -> None:
        limits, added = base._limits, set[Expr]()
        for condition in conjuncts(*conditions):
            if not condition.funcs:
                condition, key, limit = _reading(condition)
                if condition not in base._known and condition not in added:
                    limits = limits if added else limits.copy()
                    added.add(condition)
                    if key:
                        limits[key] = _with_limit(limits.get(key, ()), limit, key[1])
        if added:
            self._limits, self._known = limits, base._known | added
        else:
            self._proofs, self._simplified = base._proofs, base._simplified

    def bounding(self, contents: Mapping[Func, tuple[Expr, Expr]]) -> Facts:
        """These facts, and the least and greatest element that each of these Funcs ever has."""
        if not contents:
            return self
        bounded = Facts(self.maybe_unallocated)
        bounded._known, bounded._size, bounded._limits = self.known, self._size, self._limits.copy()
        for func, (low, high) in contents.items():
            bounded._limits[func, False], bounded._limits[func, True] = (low,), (high,)
        return bounded

    def limits_of(self, sym: Sym) -> tuple[tuple[Expr, ...], ...]:
        """The lower ones, and the upper."""
        limits = self._read()._limits
        return limits.get((sym, False), ()), limits.get((sym, True), ())

    def about(self, syms: Set[Sym]) -> Facts:
        """Only what mentions no other Sym, and leaves no choice between two conditions."""
        some = Facts(self.maybe_unallocated)
        plain = (c for c in self.known if not is_op(c, "logical_or"))
        some._known = frozenset(c for c in plain if c.free <= syms)
        for (atom, upper), limits in self._limits.items():
            if isinstance(atom, Expr) and atom.free <= syms:
                some._limits[atom, upper] = tuple(e for e in limits if e.free <= syms)
        some._size = max(len(some._known), len(some._limits))
        return some

    def at_least(self, a: Index, b: Index) -> bool:
        return (self._read() if self._unread else self)._nonnegative(index.sub(a, b), _MAX_DEPTH)

    def decide(self, condition: Expr) -> bool | None:
        """Whether a condition holds; None if that is not known."""
        simple = self.simplify(condition)
        return True if simple is TRUE else False if simple is FALSE else None

    def simplify(self, e: Expr) -> Expr:
        """Only near the top of a tall expression, since a chain may be asked about at each link."""
        if not has_tests(e) or type(e) is Const:
            return e
        if e in self._read()._simplified:
            return self._simplified[e]
        if (floor := e.height - _MAX_HEIGHT) <= 0:
            return rewriter(self.simplify_node, has_tests, self._simplified)(e)
        return rewriter(
            self.simplify_node, lambda x: has_tests(x) and not _MAX_HEIGHT < x.height <= floor
        )(e)

    def simplify_node(self, e: Expr) -> Expr:
        """Remove a comparison, a clamp or a quotient that these facts settle."""
        if not e.funcs and e.dtype.kind == "b" and e in self._read()._known:
            return TRUE
        if type(e) is not Apply or e.op.name not in _SETTLED:
            return e
        name = e.op.name
        if name == "nonnegative":
            if self.at_least(e.args[0], 0):
                return TRUE
            return FALSE if self.at_least(-1, e.args[0]) else e
        a, b = e.args
        if name in ("logical_and", "logical_or"):
            return (all_of if name == "logical_and" else any_of)(a, b) if a.dtype == BOOL else e
        if name == "quotient":
            return index.ZERO if self.at_least(a, 0) and self.at_least(b, index.add(a, 1)) else e
        for high, low in ((a, b), (b, a)) if e.dtype == INDEX else ():
            if self.at_least(high, low):
                return high if name == "maximum" else low
        return e

    def _nonnegative(self, e: Expr, depth: int) -> bool:
        if type(e) is Const:
            return int(e.value) >= 0
        if (proved := self._proofs.get(e)) is not None:
            return proved
        if type(e) is Poly and not e.args:
            return e.terms[0][1] >= 0
        if depth <= 0:
            return False
        self._proofs[e] = False  # a proof may not rest on itself
        proved = self._proofs[e] = self._eliminate(e, depth - 1)
        return proved

    def _eliminate(self, e: Expr, depth: int) -> bool:
        """Prove `e >= 0` by putting its last atom at the limit that makes `e` least."""
        if existing(Apply, NONNEGATIVE, (e,), BOOL) in self._known:
            return True
        atom = _last_atom(e)
        if type(atom) is Sym and not (
            (atom, False) in self._limits or (atom, True) in self._limits
        ):
            return False
        slope, rest = index.split(e, atom)
        if self._nonnegative(slope, depth):
            upper = False
        elif self._nonnegative(index.sub(0, slope), depth):
            upper = True
        else:
            return False

        def holds_at(limit: Expr) -> bool:
            return self._nonnegative(_with_last_atom_at(e, limit), depth)

        if any(map(holds_at, self._limits.get((atom, upper), ()))):
            return True
        if type(atom) is Sym:
            is_zero_least = not upper and index.ZERO in self._limits.get((atom, upper), ())
            return is_zero_least and bool(_not_zero(atom) & self._known) and holds_at(index.ONE)
        if isinstance(atom, Read):
            return any(map(holds_at, self._limits.get((atom.func, upper), ())))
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


def _unread(base: Facts, add: Callable[..., None], operands: tuple[Expr, ...]) -> Facts:
    facts = Facts(base.maybe_unallocated)
    facts._unread, facts._size = (base, add, operands), base._size + len(operands)
    return facts


# Each pass arrives at the same Facts again, and so finds the proofs of the passes before it.
_shared = lru_cache(maxsize=1024)(_unread)
