"""`Facts` proves no inequality that fails at some point, and simplifies to equal values."""

import random

import numpy as np
import pytest

from tests.support.indices import every_point, only, random_index, value
from tracer.ir import index
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import Sym, all_of, any_of, negation

SYMS = [Sym(name) for name in "nij"]
POINTS = every_point(dict.fromkeys(SYMS, range(-5, 8)))


def situations(count):
    """Facts as a nest of loops and branches gives them, with the points at which they hold."""
    for seed in range(count):
        rng, conditions = random.Random(seed), []
        for k, sym in enumerate(SYMS):
            outer = SYMS[:k] or [index.of(rng.randint(1, 7))]
            low = rng.choice([0, 0, 1, -3, random_index(rng, outer, 1)])
            conditions += [index.at_least(sym, low), index.less(sym, random_index(rng, outer, 1))]
        test = index.at_least(random_index(rng, SYMS, 1), random_index(rng, SYMS, 1))
        conditions += rng.choice([[], [test], [negation(test)]])
        conditions = [c for c in conditions if rng.random() < 0.85]
        if (holds := value(all_of(*conditions), POINTS)).any():
            yield rng, Facts().assuming(*conditions), only(POINTS, holds)


def test_no_bound_is_proved_beyond_the_least_or_greatest_value():
    proved = 0
    for rng, facts, points in situations(500):
        for _ in range(10):
            e = random_index(rng, SYMS, rng.randint(1, 3))
            least, greatest = int(value(e, points).min()), int(value(e, points).max())
            assert not facts.at_least(e, least + 1), (e, facts.known)
            assert not facts.at_least(greatest - 1, e), (e, facts.known)
            proved += facts.at_least(e, least) + facts.at_least(greatest, e)
    assert proved > 1000


def test_simplifying_changes_no_value():
    changed = 0
    for rng, facts, points in situations(500):
        a, b, c = (random_index(rng, SYMS, rng.randint(1, 3)) for _ in range(3))
        tests = index.at_least(a, b), index.less(c, 1)
        for e in a, b, c, *tests, all_of(*tests), any_of(*tests), negation(tests[0]):
            simple = facts.simplify(e)
            assert np.array_equal(value(simple, points), value(e, points)), (e, facts.known)
            changed += simple is not e
        if (decided := facts.decide(tests[0])) is not None:
            assert (value(tests[0], points) == decided).all()
    assert changed > 350


@pytest.mark.parametrize("is_bound_last", [True, False])
def test_a_range_and_a_value_prove_what_their_conditions_do(is_bound_last):
    n, i, j = [Sym(name) for name in "nij"][:: 1 if is_bound_last else -1]
    told = Facts().assuming(index.within(i, 0, n), index.equal(j, index.add(i, 2)))
    quick = Facts().with_range(i, n).with_value(j, index.add(i, 2))
    claims = [(a, index.add(b, k)) for a in (n, i, j) for b in (n, i, j, 0) for k in range(-3, 4)]
    assert [quick.at_least(*c) for c in claims] == [told.at_least(*c) for c in claims]
    assert quick.at_least(n, index.add(i, 1)) and not quick.at_least(n, index.add(i, 2))


def test_a_long_chain_of_unread_facts_needs_no_recursion():
    facts, syms = Facts(), [Sym("x") for _ in range(1500)]
    for k, sym in enumerate(syms):
        facts = facts.with_value(sym, index.of(k))
    assert facts.at_least(syms[-1], index.add(syms[0], 1499))
