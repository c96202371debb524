"""Accesses that are said never to meet touch different elements, whatever the lengths."""

import random
from itertools import product

import numpy as np

from lower.analysis.accesses import Access, never_meet
from lower.analysis.dependences import carried_funcs, distance
from tests.support.indices import every_point, only, random_index, value
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import Func, Sym, read
from tracer.ir.program import Definition, For, Let, Range, Realize

N, TURN, INNER, NAMED = map(Sym, ("n", "turn", "inner", "named"))
AXIS = index.AXES[0]
LENGTHS = range(7)
FACTS = Facts().assuming(index.at_least(N, 0))
FUNC = Func("a", np.dtype(float), (N, N), (N, index.ONE))


def random_subscripts(rng, syms):
    def subscript():
        if rng.random() < 0.2:
            return random_index(rng, [N, *syms], 2)
        terms = [index.mul(s, rng.choice([1, 1, 1, 2, -1, N])) for s in syms if rng.random() < 0.6]
        return index.add(*terms, rng.choice([0, 0, 0, 1, -1, 2, N]))

    return subscript(), subscript()


def nearby(rng, subscripts, syms):
    """Subscripts that differ by little are the hard ones."""
    others = random_subscripts(rng, syms)
    shifted = [index.add(e, rng.choice([0, 0, 1, -1, 2, N])) for e in subscripts]
    return tuple(rng.choice([a, a, b]) for a, b in zip(shifted, others, strict=True))


def inside(points, extents):
    for sym, extent in extents.items():
        points = only(points, points[sym] < value(extent, points))
    return points


def rows(exprs, points):
    return set(zip(*(value(e, points).tolist() for e in exprs), strict=True))


def test_accesses_that_never_meet_have_no_element_in_common():
    everywhere, proved = every_point({N: LENGTHS, AXIS: LENGTHS}), 0
    for seed in range(1500):
        rng = random.Random(seed)
        first = random_subscripts(rng, [AXIS])
        second = nearby(rng, first, [AXIS])
        a, b = (rng.choice([N, index.sub(N, 1), index.of(1), index.of(2)]) for _ in range(2))
        one, other = Access(FUNC, first, writes=True), Access(FUNC, second)
        if never_meet(one, [Range(AXIS, a)], other, [Range(AXIS, b)], FACTS):
            written = rows((N, *first), inside(everywhere, {AXIS: a}))
            assert not written & rows((N, *second), inside(everywhere, {AXIS: b})), seed
            proved += 1
    assert proved > 300


def test_a_func_that_is_not_carried_has_no_written_element_in_two_turns():
    everywhere, proved = every_point(dict.fromkeys((N, TURN, INNER, AXIS), LENGTHS[:6])), 0
    for seed in range(600):
        rng = random.Random(seed)
        syms = [TURN, *rng.sample([INNER, AXIS, NAMED], rng.randint(0, 2))]
        written = random_subscripts(rng, syms)
        source = nearby(rng, written, syms)
        lengths = [N, TURN, index.sub(N, TURN), index.of(2)]
        extents = {TURN: N, INNER: rng.choice(lengths), AXIS: rng.choice(lengths)}
        named = random_index(rng, [N, TURN, INNER], 1)
        store = Definition(FUNC, written, read(FUNC, source))
        body = Let(NAMED, named), Realize((Range(AXIS, extents[AXIS]),), (store,))
        loop = For(TURN, N, (For(INNER, extents[INNER], body),))
        if not carried_funcs(loop, FACTS, Aliases({}, frozenset())):
            points = inside(everywhere | {NAMED: value(named, everywhere)}, extents)
            writes = rows((TURN, N, *written), points)
            writer = {tuple(element): turn for turn, *element in writes}
            for turn, *element in writes | rows((TURN, N, *source), points):
                assert writer.get(tuple(element), turn) == turn, seed
            proved += 1
    assert proved > 75


def test_a_func_whose_alias_is_read_is_carried():
    other = Func("b", FUNC.dtype, FUNC.extents, FUNC.strides)
    store = Definition(FUNC, (TURN, TURN), read(other, (TURN, TURN)))
    loop, both = For(TURN, N, (Realize((), (store,)),)), frozenset((FUNC, other))
    assert carried_funcs(loop, FACTS, Aliases({}, both)) == set()
    assert carried_funcs(loop, FACTS, Aliases(dict.fromkeys(both, both), both)) == {FUNC}


def test_a_distance_holds_for_every_two_turns_that_meet():
    turns, exact = np.array(list(product(range(5), repeat=2))), 0
    for seed in range(1500):
        rng = random.Random(seed)
        steps = np.array([[rng.choice([0, 0, 1, 1, -1, 2]) for _ in range(2)] for _ in range(2)])
        others = steps if rng.random() < 0.8 else steps[::-1]
        shifts = np.array([[rng.randint(-2, 2) for _ in range(2)] for _ in range(2)])
        sides = list(zip((steps, others), shifts, strict=True))
        first, second = (
            Access(
                FUNC,
                tuple(
                    index.add(index.mul(TURN, p), index.mul(INNER, q), c)
                    for (p, q), c in zip(m.tolist(), shift.tolist(), strict=True)
                ),
            )
            for m, shift in sides
        )
        here, there = (turns @ m.T + shift for m, shift in sides)
        sources, sinks = np.nonzero((here[:, None] == there).all(axis=2))
        found = distance(first, second, [TURN, INNER], ())
        if found is None:
            assert not len(sources), seed
            continue
        for apart, claimed in zip((turns[sinks] - turns[sources]).T, found, strict=True):
            assert claimed is None or (apart == claimed).all(), seed
        exact += None not in found and len(sources) > 0
    assert exact > 200
