"""The table of expressions forgets those that nothing uses, and no others."""

import weakref

from tracer.ir import expr
from tracer.ir.expr import INDEX, Sym, apply
from tracer.ir.ops import OPS


def chain(start, length):
    for _ in range(length):
        start = apply(OPS["negative"], (start,), INDEX)
    return start


def test_one_sweep_frees_a_whole_chain_and_keeps_what_is_held():
    x = Sym("x")
    held = chain(x, 5)
    dropped = [weakref.ref(chain(held, length)) for length in (1, 50)]
    expr.sweep()
    assert [ref() for ref in dropped] == [None, None]
    assert chain(x, 5) is held
