"""The dependence tests against isl, which solves them exactly, and for every length at once."""

import random

import numpy as np
import pytest

from lower.analysis.accesses import Access
from lower.analysis.dependences import TwoTurns, carried_funcs, distance, touches
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import Func, Sym, read
from tracer.ir.program import For, scalar_store

isl = pytest.importorskip("islpy", reason="it has no wheels for Windows")

N, *COUNTERS = map(Sym, "nijk")
FACTS = Facts().assuming(index.at_least(N, 0))
FUNC = Func("a", np.dtype(float), (N, N), (N, index.ONE))


def spelled(e, mark=""):
    names = {N: "n", **{var: var.name + mark for var in COUNTERS}}
    terms = ("*".join([str(c), *map(names.get, atoms)]) for atoms, c in index.terms_of(e))
    return " + ".join(terms).replace("+ -", "- ") or "0"


def random_nest(rng):
    """The extent of each counter, and two accesses. Some nests are triangular."""
    counters = COUNTERS[: rng.randint(1, 3)]
    extents = {
        var: rng.choice([N, N, *counters[:k], *[index.sub(N, v) for v in counters[:k]]])
        for k, var in enumerate(counters)
    }

    def subscript():
        terms = [index.mul(var, rng.choice([0, 0, 1, 1, -1, 2])) for var in counters]
        return index.add(*terms, rng.choice([0, 0, 0, N]))

    first = subscript(), subscript()
    second = first if rng.random() < 0.75 else (first[0], subscript())
    return extents, first, tuple(index.add(e, rng.choice([0, 0, 1, -1, 2])) for e in second)


def meetings(extents, first, second, *more):
    """From each turn to those in which the second access has the element that the first had."""
    bounds = [f"0 <= {v.name}{m} < {spelled(e, m)}" for v, e in extents.items() for m in ("", "2")]
    same = [f"{spelled(x)} = {spelled(y, '2')}" for x, y in zip(first, second, strict=True)]
    here, there = (", ".join(var.name + mark for var in extents) for mark in ("", "2"))
    return isl.Map(f"[n] -> {{ [{here}] -> [{there}] : {' and '.join([*bounds, *same, *more])} }}")


def test_distances_are_those_that_isl_finds():
    constant = exact = 0
    for seed in range(400):
        extents, first, second = random_nest(random.Random(seed))
        found = distance(Access(FUNC, first), Access(FUNC, second), [*extents], ())
        truth = meetings(extents, first, second).deltas().project_out(isl.dim_type.param, 0, 1)
        if found is None:
            assert truth.is_empty(), seed
            continue
        claimed = ", ".join(f"d{k}" if n is None else str(n) for k, n in enumerate(found))
        assert truth.is_subset(isl.Set(f"{{ [{claimed}] }}")), seed
        if not truth.is_empty() and truth.is_singleton():
            constant, exact = constant + 1, exact + (None not in found)
    assert exact > 0.7 * constant > 40


def test_no_turn_follows_another_unseen():
    free = proved = 0
    for seed in range(150):
        extents, written, source = random_nest(random.Random(seed))
        body = (scalar_store(FUNC, written, read(FUNC, source)),)
        for var in reversed(extents):
            body = (loop := For(var, extents[var], body),)
        turns, found, is_carried = TwoTurns(loop, FACTS), [*touches(loop.body)], False
        for a, b in [(a, b) for a in found for b in found if a.access.writes or b.access.writes]:
            follows = not meetings(extents, a.access.index, b.access.index, "i < i2").is_empty()
            assert turns.may_follow(a, b) or not follows, seed
            is_carried |= follows
        is_proved = not carried_funcs(loop, FACTS, Aliases({}, frozenset()))
        assert not (is_proved and is_carried), seed
        free, proved = free + (not is_carried), proved + is_proved
    assert proved > 0.7 * free > 25
