"""Whether compiling can gain on a call in which one operation does all the work on arrays.

Nothing fuses there. What remains to gain is faster arithmetic, threads, and the overhead of NumPy's
call. The limits here count elements.
"""

from __future__ import annotations

from tracer.ir import index
from tracer.ir.expr import BOOL, FALSE, TRUE, Apply, Expr, Read, all_of, any_of, is_op
from tracer.ir.program import Extern, For, Program, Realize, Statement, While
from tracer.ir.rewrite import postorder, reads_in
from tracer.ir.walk import exprs_of, statements_in

FEW = 16  # take about as long one by one as NumPy takes to start
SMALL = 2048  # likewise to move
_CACHED = 8 * SMALL  # likewise to add, less the microsecond that a call may take
THREADED = 1 << 18  # wake a second thread, however light the work
_IN_MEMORY = 1 << 21  # fit no cache
_LONG = 256  # of a side of a matrix, beside which a vector is nothing
# The costly ops that compiled code does by itself, by the kind of their operands.
_ON_INTEGERS = ("floor_divide", "remainder", "fmod", "power")
_IN_LINE = {"i": _ON_INTEGERS, "u": _ON_INTEGERS, "f": ("divide", "sqrt")}


def gains_if(program: Program, most: int | None) -> Expr:
    """A condition on the parameters. `most` is the limit in the row of the operation."""
    work = _work(program)
    if most == 0 or not any(getattr(s, "domain", True) for s in work):
        return FALSE if most == 0 else TRUE
    nests = [s for s in work if isinstance(s, Realize) and s.domain]
    nodes = [e for e in postorder(e for s in nests for e in exprs_of(s)) if isinstance(e, Apply)]
    arithmetic = [e for e in nodes if e.funcs or e.dtype.kind in "fc"]
    is_pointwise = all(isinstance(s, Realize) and not s.definitions[0].combine for s in work)
    is_light = is_pointwise and sum(e.op.cost for e in arithmetic) <= 1
    sizes = [index.mul(*extents) for s in work for extents in _shapes(s)]
    sizes = [n for n in dict.fromkeys(sizes) if not n.funcs and n.free.issubset(program.parameters)]

    def up_to(limit: int) -> Expr:
        return all_of(*[index.at_least(limit, n) for n in sizes])

    # The C library has short cuts for powers of 0 and 1, which vectors cannot take.
    on_booleans = bool(program.inputs) and all(func.dtype == BOOL for func in program.inputs)
    if any(_needs_numpys_loop(e) or (on_booleans and e.op.routine) for e in arithmetic):
        return up_to(FEW)
    limits = [most, *(s.routine.gains_up_to for s in work if isinstance(s, Extern))]
    if set_limits := [limit for limit in limits if limit is not None]:
        return up_to(min(set_limits))
    only_moves = is_light and not any(e.funcs for e in arithmetic)
    if only_moves or any(_stops_early(s, program) or _is_dot(s) or _unravels(s) for s in nests):
        return up_to(SMALL)
    if is_light:
        return any_of(up_to(_CACHED), *[index.at_least(n, THREADED) for n in sizes])
    return gains_beside_a_product(program)


def gains_beside_a_product(program: Program) -> Expr:
    """BLAS sums a matrix's rows faster from memory, which no work on vectors makes up for."""
    work = _work(program)
    nests = [s for s in work if isinstance(s, Realize)]
    large = [s for s in nests if len(s.domain) > 1]
    if len(nests) < len(work) or len(large) != 1 or len(large[0].domain) != 2:
        return TRUE
    (d,), extents = large[0].definitions, [axis.extent for axis in large[0].domain]
    if not (d.is_dot and d.func.ndim == 1) or any(
        axis.extent not in extents or not axis.extent.free.issubset(program.parameters)
        for s in nests
        for axis in s.domain
    ):
        return TRUE
    addresses = [index.address(r.args, r.func.strides) for r in reads_in([d.value]) if r.args[1:]]
    if not any(index.slope(e, var) is index.ONE for e in addresses for var in d.index[0].free):
        return TRUE
    are_short = [index.less(n, _LONG) for n in extents]
    return any_of(index.less(index.mul(*extents), _IN_MEMORY), *are_short)


def _work(program: Program) -> list[Statement]:
    return [s for s in statements_in(program.body) if isinstance(s, Realize | Extern | For | While)]


def _needs_numpys_loop(e: Apply) -> bool:
    """Compiled code calls that for a few lanes at a time."""
    op, dtypes = e.op, [a.dtype for a in e.args]
    if not op.ufunc or op.cost == 1 or op.routine_for(dtypes[0]):
        return False
    if op.name in _IN_LINE.get(dtypes[0].kind, ()):
        return False
    from tracer.ir.expansions import expand  # few traces need it

    return not expand(op, dtypes, emulate=False)


def _stops_early(s: Realize, program: Program) -> bool:
    """NumPy searches booleans no further than the first that settles the answer."""
    (d,) = s.definitions
    is_given = isinstance(d.value, Read) and d.value.func in program.inputs
    return bool(is_given and d.value.dtype == BOOL and d.combine and d.combine.idempotent)


def _is_dot(s: Realize) -> bool:
    """NumPy hands that to BLAS, or searches if it is of booleans."""
    (d,) = s.definitions
    is_product = is_op(d.value, "multiply") or is_op(d.value, "logical_and")
    is_whole = bool(d.combine) and not any(e.free for e in d.index)
    return is_whole and is_product and d.value.dtype.char in "fdFD?" and _are_reads(d.value.args)


def _are_reads(operands: tuple[Expr, ...]) -> bool:
    return all(isinstance(e, Read) or (len(e.args) == 1 and _are_reads(e.args)) for e in operands)


def _unravels(s: Realize) -> bool:
    """Whether it finds each element by a division, where NumPy would flatten the array first."""
    (d,) = s.definitions
    addresses = [index.address(r.args, r.func.strides) for r in reads_in([d.value])]
    axes = {axis.var for axis in s.domain}
    divides = any(is_op(e, "quotient") and axes & e.free for e in postorder(addresses))
    return divides and not d.combine  # a reduction gets its axes back


def _shapes(s: Statement) -> list[tuple[Expr, ...]]:
    if isinstance(s, Realize):
        return [tuple(axis.extent for axis in s.domain)]
    if isinstance(s, Extern):
        return [window.extents[len(s.stack) :] for window in s.windows]  # threads share a stack
    return [(s.extent,)] if isinstance(s, For) else []
