"""Whether compiling can gain on a call in which one operation does all the work on arrays.

Nothing fuses there. What remains to gain is faster arithmetic, and the overhead of NumPy's call.
"""

from __future__ import annotations

from tracer.ir import index
from tracer.ir.expr import BOOL, TRUE, Apply, Expr, Read, all_of
from tracer.ir.program import Extern, For, Program, Realize, Statement, While
from tracer.ir.rewrite import postorder
from tracer.ir.walk import exprs_of, statements_in

SMALL = 2048  # elements, which take about as long to move as NumPy takes to start
_FEW = 16  # likewise to compute by NumPy's own loop
_INSTRUCTIONS = ("divide", "reciprocal", "sqrt", "heaviside")  # costly ops that need no routine


def gains_if(program: Program, most_elements: int | None) -> Expr:
    """A condition on the parameters. `most_elements` is a limit that the operation has set."""
    work = [s for s in statements_in(program.body) if isinstance(s, Realize | Extern | For | While)]
    nests = [s for s in work if isinstance(s, Realize) and s.domain]
    nodes = postorder(e for s in nests for e in exprs_of(s))
    arithmetic = [e for e in nodes if isinstance(e, Apply) and (e.funcs or e.dtype.kind in "fc")]
    combines = any(d.combine for s in nests for d in s.definitions)
    only_moves = not (arithmetic or combines) and all(isinstance(s, Realize) for s in work)
    if any(map(_needs_numpys_loop, arithmetic)):
        most_elements = _FEW
    elif most_elements is None and (only_moves or any(_stops_early(s, program) for s in nests)):
        most_elements = SMALL
    if most_elements is None:
        return TRUE
    sizes = [index.mul(*extents) for s in work for extents in _shapes(s)]
    known = [n for n in sizes if not n.funcs and n.free.issubset(program.parameters)]
    return all_of(*[index.at_least(most_elements, n) for n in dict.fromkeys(known)])


def _needs_numpys_loop(e: Apply) -> bool:
    """Compiled code calls that for a few lanes at a time."""
    op, dtypes = e.op, [a.dtype for a in e.args]
    if not op.ufunc or op.cost == 1 or dtypes[0].kind not in "fc" or op.routine_for(dtypes[0]):
        return False
    if op.name in _INSTRUCTIONS and dtypes[0].kind != "c":
        return False
    from tracer.ir.expansions import expand  # few traces need it

    return not expand(op, dtypes, emulate=False)


def _stops_early(s: Realize, program: Program) -> bool:
    """NumPy searches booleans no further than the first that settles the answer."""
    (d,) = s.definitions
    is_given = isinstance(d.value, Read) and d.value.func in program.inputs
    return bool(is_given and d.value.dtype == BOOL and d.combine and d.combine.idempotent)


def _shapes(s: Statement) -> list[tuple[Expr, ...]]:
    if isinstance(s, Realize):
        return [tuple(axis.extent for axis in s.domain)]
    if isinstance(s, Extern):
        return [window.extents for window in s.windows]
    return [(s.extent,)] if isinstance(s, For) else []
