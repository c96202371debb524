"""Whether compiling a region can beat the Python and NumPy that it replaces."""

from __future__ import annotations

from tracer.ir.expr import Apply, Const, Read
from tracer.ir.program import Check, Extern, For, Program, Realize, While
from tracer.ir.rewrite import postorder
from tracer.ir.walk import exprs_of, statements_in
from tracer.traces import packing
from tracer.traces.guards import ScalarInput
from tracer.traces.sources import Item, Source, Viewed
from tracer.traces.trace import Trace

# Rough costs, in operations on Python floats.
_CALL = 16
_PER_ARRAY = 4
_PER_NUMBER = 1
_ELEMENT_ACCESS = 3
_ROUNDED_ALIKE = ("add", "subtract", "multiply", "divide", "sqrt", "square", "remainder", "cast")


def pays(program: Program) -> bool:
    """It loops, or makes several passes over arrays, or is a long stretch of scalar code."""
    passes = 0
    for statement in statements_in(program.body):
        if isinstance(statement, For | While):
            return True
        if isinstance(statement, Realize) and statement.domain:
            # Filling an array, as at the start of a sum, is not work that fusion saves.
            passes += any(not isinstance(d.value, Const) for d in statement.definitions)
        passes += isinstance(statement, Extern)
    call = _CALL + _PER_ARRAY * len(program.inputs) + _PER_NUMBER * len(program.parameters)
    return passes > 1 or _scalar_work(program) > call


def is_exact(program: Program) -> bool:
    """Whether it gives NumPy's very bits: it has no transcendental, sum or product of matrices."""
    statements = list(statements_in(program.body))
    updates = (d for s in statements if isinstance(s, Realize) for d in s.definitions if d.combine)
    if any(isinstance(s, Extern) for s in statements) or any(
        d.func.dtype.kind in "fc" for d in updates
    ):
        return False
    nodes = postorder(e for s in statements for e in exprs_of(s))
    return not any(isinstance(e, Apply) and _may_round_otherwise(e) for e in nodes)


def _may_round_otherwise(e: Apply) -> bool:
    if any(x.dtype.kind == "c" for x in e.args):
        return True
    return e.dtype.kind == "f" and not (e.op.exact or e.op.harmless or e.op.name in _ROUNDED_ALIKE)


def packed_in_vain(trace: Trace) -> Source | None:
    """A container that each call would copy whole, with no loop to make up for that."""
    for guard in () if trace.has_long_loop else trace.guards.checks:
        match guard:
            case ScalarInput(
                source=Item(Viewed(source, packing.Numbers() | packing.Rows() | packing.Arrays()))
            ):
                return source
    return None


def _scalar_work(program: Program) -> int:
    statements = (s for s in statements_in(program.body) if not isinstance(s, Check))
    scalar = (e for s in statements if not getattr(s, "domain", ()) for e in exprs_of(s))
    work = 0
    for node in postorder(scalar):
        if isinstance(node, Read) and node.func in program.inputs:
            work += _ELEMENT_ACCESS
        work += isinstance(node, Apply)
    return work
