import subprocess
import sys

import numpy as np

from lower.loops.ir import Lanes, Load, Store
from tests.support import ROOT
from tests.support.ir_examples import F64, define, i0, op, row_sums, vector
from tracer.ir.digest import digest
from tracer.ir.expr import Sym, apply, read
from tracer.ir.index import ZERO
from tracer.ir.ops import op_for
from tracer.ir.printer import format_block, format_program
from tracer.ir.program import Exit, Let, Program


def test_definitions_are_printed_as_initial_and_updates():
    assert format_program(row_sums()).splitlines() == [
        "parameters n, m: i64",
        "requires n >= m",
        "input a: f64[n, m]",
        "allocate out: f64[n - m]",
        "realize i0 < n - m:  # line 1",
        "  out[i0] = 0.0  # initial",
        "realize i0 < n - m, i1 < m:  # line 1",
        "  out[i0] += a[i0, i1] * 2.0  # update 1",
        "exit 0 with out",
    ]


def test_shared_subexpressions_are_printed_once():
    a, n = vector()
    value = read(a, [i0])
    for _ in range(3000):
        value = op("add", value, value)
    program = Program((a,), (n,), (define(a, [n], [i0], value), Exit(0)))
    assert len(format_program(program).splitlines()) < 3010
    assert digest(program) != digest(row_sums())


def test_unknown_statements_print_and_names_are_unique():
    (a, _), (b, _), lane, x = vector(), vector(), Sym("lane"), Sym("x", F64)
    text = format_block((Lanes(lane, 4, (Load(x, a, lane), Store(b, lane, x))),))
    assert text == "lanes lane, 4:\n  let x = load a, lane\n  store a.1, lane, x"


def test_digest_ignores_names_lines_and_the_order_of_creation():
    assert digest(row_sums()) == digest(row_sums(name="other", line=9, columns_first=True))


def test_digest_is_the_same_in_another_process():
    code = "import tests.support.ir_examples as e, tracer.ir.digest as d\n"
    code += "print(d.digest(e.row_sums()))"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    assert printed.strip() == digest(row_sums())


def test_digest_sees_constants_and_combiners():
    programs = [row_sums(), row_sums(0.0), row_sums(-0.0), row_sums(combine="maximum")]
    assert len(set(map(digest, programs))) == len(programs)


def test_digest_tells_apart_things_of_one_name():
    (a, n), (b, m) = vector(), vector()
    first, second = (Program((a, b), (n, m), (Exit(0, (f,)),)) for f in (a, b))
    assert digest(first) != digest(second)

    def calling(ufunc):
        value = apply(op_for(ufunc), (read(a, [ZERO]),), F64)
        return Program((a,), (n,), (Let(Sym("x", F64), value), Exit(0)))

    assert digest(calling(np.frompyfunc(abs, 1, 1))) != digest(calling(np.frompyfunc(abs, 1, 1)))
