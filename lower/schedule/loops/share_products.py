"""Running a matrix product on our threads, in blocks that BLAS keeps to one thread each.

After a product on its own threads, OpenBLAS has them spin for a tenth of a second. Whatever comes
next, such as the activation in a network's layer, would be left with one core.
"""

from __future__ import annotations

from dataclasses import replace

from lower.analysis.calls import keeps_to_one_thread, routine_work
from lower.analysis.traversal import Place, outside_in
from lower.context import Context
from tracer.ir import index
from tracer.ir.expr import FALSE, Expr, Sym, all_of, any_of, where
from tracer.ir.index import ONE, ZERO
from tracer.ir.program import Block, Extern, Let, Operand, Parallel, Program, Statement
from tracer.ir.routines.ufuncs import MATMUL, ONE_THREAD_TERMS
from tracer.ir.walk import find_all

_COLUMNS = 64  # of a block, at most
_STEP = 8  # BLAS's register blocks divide this many rows or columns
# Each block packs its operands anew, and a deep one has few rows over which to spread that cost.
_SHALLOW, _DEEPEST = 128, 512
_MOST_DEEP_TERMS = 1 << 25


def share_products(program: Program, context: Context) -> Program:
    calls = [s for s in find_all(Extern, program.body) if s.routine.uses_blas]
    if not any(map(_can_cut, calls)):
        return program
    # If BLAS's threads are woken anyway, they may as well take every product.
    known = frozenset(program.parameters)
    leaves_them = all_of(*(c for c in map(_leaves_blas_asleep, calls) if c.free <= known))

    def change(block: Block, place: Place) -> Block:
        if place.in_parallel or not any(map(_can_cut, block)):
            return block
        return tuple(new for s in block for new in _in_blocks(s, leaves_them, place))

    return outside_in(program, change)


def _can_cut(s: Statement) -> bool:
    """NumPy gives a matrix times its own transpose to a routine whose result is symmetric."""
    if not (isinstance(s, Extern) and s.routine is MATMUL and s.stack == (ONE,)):
        return False
    left, right, out = s.windows
    return bool(ONE_THREAD_TERMS) and out.func.dtype.char in "fd" and left.func is not right.func


def _leaves_blas_asleep(s: Extern) -> Expr:
    if not _can_cut(s):
        return keeps_to_one_thread(s)
    depth = s.windows[0].extents[2]
    is_small = index.at_least(_MOST_DEEP_TERMS, routine_work(s))
    is_fit = all_of(index.at_least(_DEEPEST, depth), is_small)
    is_tiny = index.at_least(ONE_THREAD_TERMS, routine_work(s))
    return any_of(index.at_least(_SHALLOW, depth), is_fit, is_tiny)


def _in_blocks(s: Statement, leaves_them: Expr, place: Place) -> Block:
    if not (isinstance(s, Extern) and _can_cut(s)):
        return (s,)
    left, right, out = s.windows
    (_, m, n), depth, work = out.extents, left.extents[2], routine_work(s)
    is_cut = all_of(index.less(ONE_THREAD_TERMS, work), _leaves_blas_asleep(s), leaves_them)
    if (is_cut := place.facts.simplify(is_cut)) is FALSE:
        return (s,)
    width, height, across, turn = Sym("width"), Sym("height"), Sym("across"), Sym("block")
    most_rows = index.quotient(ONE_THREAD_TERMS // _STEP, index.maximum(index.mul(depth, width), 1))
    top, first, rows, columns = Sym("top"), Sym("first"), Sym("rows"), Sym("columns")
    parts = (
        _part(left, top, ZERO, rows, depth),
        _part(right, ZERO, first, depth, columns),
        _part(out, top, first, rows, columns),
    )
    body = (
        Let(top, index.mul(index.quotient(turn, across), height)),
        Let(first, index.mul(index.remainder(turn, across), width)),
        Let(rows, index.minimum(height, index.sub(m, top))),
        Let(columns, index.minimum(width, index.sub(n, first))),
        replace(s, arguments=parts),
    )
    turns = index.mul(index.ceil_quotient(m, height), across)
    return (
        Let(width, index.maximum(where(is_cut, _even_share(n, index.of(_COLUMNS // _STEP)), n), 1)),
        Let(height, index.maximum(where(is_cut, _even_share(m, most_rows), m), 1)),
        Let(across, index.ceil_quotient(n, width)),
        Parallel(turn, turns, body, work, line=s.line),
    )


def _even_share(extent: Expr, most_steps: Expr) -> Expr:
    """The length of pieces that are about equal, each of whole steps."""
    steps = index.ceil_quotient(extent, _STEP)
    pieces = index.maximum(index.ceil_quotient(steps, index.maximum(most_steps, 1)), 1)
    return index.minimum(index.mul(index.ceil_quotient(steps, pieces), _STEP), extent)


def _part(matrix: Operand, top: Expr, first: Expr, rows: Expr, columns: Expr) -> Operand:
    offset = index.add(matrix.offset, index.address((top, first), matrix.strides[1:]))
    return Operand(matrix.func, offset, (ONE, rows, columns), matrix.strides)
