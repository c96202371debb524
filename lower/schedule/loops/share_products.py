"""Running a matrix product on our threads, in blocks that BLAS keeps to one thread each.

After a product on its own threads, OpenBLAS has them spin for a tenth of a second. Whatever comes
next, such as the activation in a network's layer, would be left with one core.
"""

from __future__ import annotations

from dataclasses import replace

from lower.analysis.calls import keeps_to_one_thread, routine_work
from lower.analysis.traversal import Place, map_statements, outside_in
from lower.context import Context
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases, find_aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import FALSE, TRUE, Expr, Sym, all_of, any_of, negation, where
from tracer.ir.index import ONE, ZERO
from tracer.ir.program import Block, Extern, Let, Operand, Parallel, Program
from tracer.ir.routines.ufuncs import MATMUL, ONE_THREAD_TERMS
from tracer.ir.walk import find_all

_COLUMNS = 64  # of a block, at most
_STEP = 8  # BLAS's register blocks divide this many rows or columns
# Each block packs its operands anew, and a deep one has few rows over which to spread that cost.
_SHALLOW, _DEEPEST = 128, 512
_MOST_DEEP_TERMS = 1 << 25


def share_products(program: Program, context: Context) -> Program:
    calls = [s for s in find_all(Extern, program.body) if s.routine.uses_blas]
    if not any(map(_is_product, calls)):
        return program
    aliases, known = find_aliases(program), frozenset(program.parameters)
    spares = (_spares_blas_threads(s, aliases) for s in calls)
    # If those are woken anyway, they may as well take every product.
    all_spare = all_of(*(c for c in spares if c.free <= known))

    def change(s: Extern, facts: Facts) -> Block | None:
        if not _is_product(s):
            return None
        is_large = index.less(ONE_THREAD_TERMS, routine_work(s))
        is_cut = facts.simplify(all_of(is_large, _can_cut(s, aliases), all_spare))
        return None if is_cut is FALSE else _in_blocks(s, is_cut)

    def on_block(block: Block, place: Place) -> Block:
        return block if place.in_parallel else map_statements(block, place.facts, change, Extern)

    return outside_in(program, on_block, Extern)


def _is_product(s: Extern) -> bool:
    if not (ONE_THREAD_TERMS and s.routine is MATMUL):
        return False
    return s.stack == (ONE,) and s.dtypes[0].char in "fd"


def _spares_blas_threads(s: Extern, aliases: Aliases) -> Expr:
    if not _is_product(s):
        return keeps_to_one_thread(s)
    return any_of(index.at_least(ONE_THREAD_TERMS, routine_work(s)), _can_cut(s, aliases))


def _can_cut(s: Extern, aliases: Aliases) -> Expr:
    depth, work = s.windows[0].extents[2], routine_work(s)
    is_small = all_of(index.at_least(_DEEPEST, depth), index.at_least(_MOST_DEEP_TERMS, work))
    return all_of(any_of(index.at_least(_SHALLOW, depth), is_small), _is_lopsided(s, aliases))


def _is_lopsided(s: Extern, aliases: Aliases) -> Expr:
    """Else it may be a matrix times its transpose, which NumPy makes exactly symmetric."""
    a, b, _ = s.windows
    if not (b.func in aliases.of(a.func) or (aliases.visible(a.func) and aliases.visible(b.func))):
        return TRUE
    pairs = zip((a.extents[1], *a.strides[1:]), (b.extents[2], *b.strides[:0:-1]), strict=True)
    return negation(all_of(*(index.equal(*pair) for pair in pairs)))


def _in_blocks(s: Extern, is_cut: Expr) -> Block:
    left, right, out = s.windows
    (_, m, n), depth, work = out.extents, left.extents[2], routine_work(s)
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
