"""Where the last bit of a function decides a whole number, as in `int(log(n) / log(10))`.

Our vector routines may differ from Python there, so such a number calls the C library as it does.
"""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import replace

from tracer.ir import ops
from tracer.ir.expr import Apply, Choose, Const, Expr, apply, is_op
from tracer.ir.index import AXES
from tracer.ir.program import Let
from tracer.ir.rewrite import postorder
from tracer.ir.walk import Renamer, exprs_of, statements_in
from tracer.python.library import libm
from tracer.python.numbers.integers import FLOAT
from tracer.traces.trace import Trace

_ROUNDINGS = ("floor", "ceil", "trunc", "rint", "floor_divide")
_IN_C = {"power": "pow"} | {f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2")}
_COUNTING = ("log", "power")  # of NumPy's functions, those that count digits, levels and sides
_EXACT_ALREADY = ("hypot", "cbrt")


def with_exact_last_bits(trace: Trace, pythons: Container[Expr]) -> Trace:
    program = trace.program
    statements = list(statements_in(program.body))
    nodes = postorder([*program.requires, *(e for s in statements for e in exprs_of(s))])
    if not (inexact := {e for e in nodes if _is_inexact(e, pythons)}):
        return trace
    values: dict[Expr, Expr] = {s.sym: s.value for s in statements if isinstance(s, Let)}
    deciding = _sources([x for e in nodes for x in _rounded_by(e)], values)
    chosen = {e for e in inexact if e in deciding or _is_power_of_ten(e)}
    if not chosen:
        return trace

    def exact(e: Expr) -> Expr:
        if not (isinstance(e, Apply) and e in chosen):
            return e
        ufunc = libm.ufunc(_IN_C.get(e.op.name, e.op.name), len(e.args))
        return apply(ops.op_for(ufunc), e.args, FLOAT)

    rename = Renamer(exact)
    for e in [e for e in nodes if isinstance(e, Apply) and e in chosen]:
        # The rule meets a node after its operands have changed.
        chosen.add(apply(e.op, [rename.expr(x) for x in e.args], FLOAT))
    requires = tuple(map(rename.expr, program.requires))
    program = replace(program, body=rename.block(program.body), requires=requires)
    wording = tuple((rename.expr(e), words) for e, words in trace.wording)
    return replace(trace, program=program, wording=wording)


def _is_inexact(e: Expr, pythons: Container[Expr]) -> bool:
    """Whether one of our routines would compute this single number."""
    if not (isinstance(e, Apply) and e.op.routine and e.args[0].dtype == FLOAT):
        return False
    is_wanted = e.op.name in _COUNTING or (e in pythons and e.op.name not in _EXACT_ALREADY)
    return is_wanted and e.free.isdisjoint(AXES)


def _rounded_by(e: Expr) -> Iterator[Expr]:
    """The operands in which the smallest change can make a large one."""
    if not (isinstance(e, Apply) and e.args[0].dtype.kind == "f"):
        return
    last = e.args[-1].value if isinstance(e.args[-1], Const) else None
    if (
        e.op.name in _ROUNDINGS
        or (e.op is ops.CAST and e.dtype.kind in "iu")
        or (e.op.name in ("remainder", "fmod") and last == 1)
        or (e.op.name in ("equal", "not_equal") and last != 0)  # a divisor is compared with 0
    ):
        yield from e.args


def _sources(todo: list[Expr], values: dict[Expr, Expr]) -> set[Expr]:
    """The floats that these are computed from, short of memory."""
    found = set()
    while todo:
        if (e := todo.pop()) not in found and e.dtype.kind == "f":
            found.add(e)
            todo += e.args if isinstance(e, Apply | Choose) else [values.get(e, e)]
    return found


def _is_power_of_ten(e: Expr) -> bool:
    """`10.0 ** -k` is expected to equal its literal."""
    base, exponent = e.args[0], e.args[-1]
    is_whole = is_op(exponent, "cast") and exponent.args[0].dtype.kind == "i"
    return is_op(e, "power") and is_whole and isinstance(base, Const) and base.value == 10
