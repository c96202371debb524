"""Small programs written directly in the IR."""

import numpy as np

from tracer.ir import index
from tracer.ir.expr import Sym, apply, const, read
from tracer.ir.index import AXES, dense_func
from tracer.ir.ops import OPS
from tracer.ir.program import Allocate, Definition, Exit, Program, Range, Realize

F64 = np.dtype(np.float64)
i0, i1 = AXES[:2]


def op(name, *args):
    return apply(OPS[name], args, args[0].dtype)


def number(value):
    return const(value, F64)


def define(func, extents, at, value, line=0, **options):
    domain = tuple(Range(axis, index.of(n)) for axis, n in zip(AXES, extents, strict=False))
    definition = Definition(func, tuple(map(index.of, at)), value, **options)
    return Realize(domain, (definition,), line=line)


def vector(name="a"):
    n = Sym("n")
    return dense_func(name, F64, [n]), n


def row_sums(gain=2.0, name="out", line=1, combine="add", columns_first=False):
    """`(gain * a).sum(axis=1)[: n - m]`, whose extent is a Poly of two terms."""
    if columns_first:
        m, n = Sym("m"), Sym("n")
    else:
        n, m = Sym("n"), Sym("m")
    rows = index.sub(n, m)
    a, out = dense_func("a", F64, [n, m]), dense_func(name, F64, [rows])
    scaled = op("multiply", read(a, [i0, i1]), number(gain))
    body = (
        Allocate(out),
        define(out, [rows], [i0], number(0), line),
        define(out, [rows, m], [i0], scaled, line, combine=OPS[combine]),
        Exit(0, (out,)),
    )
    return Program((a,), (n, m), body, requires=(index.at_least(n, m),))
