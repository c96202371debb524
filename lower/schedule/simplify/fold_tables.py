"""Reading the entries of small constant tables, such as `np.array([1, 0, -1])`, at compile time."""

from __future__ import annotations

from dataclasses import replace

from lower.analysis.effects import effects
from lower.context import Context
from tracer.ir.expr import BOOL, TRUE, Const, Expr, Func, Read, read
from tracer.ir.program import Allocate, Block, Definition, Let, Program, Realize, Statement
from tracer.ir.rewrite import rewriter
from tracer.ir.walk import map_all_operands, map_blocks, statements_in


def fold_tables(program: Program, context: Context) -> Program:
    if not any(map(_entry, statements_in(program.body))):
        return program
    return replace(program, body=_folded(program.body))


def _entry(s: Statement) -> Definition | None:
    """The store of a constant to a fixed element of an array."""
    if not isinstance(s, Realize) or s.domain or len(s.definitions) > 1:
        return None
    d = s.definitions[0]
    is_plain = d.index and d.where is TRUE and not d.combine
    return d if is_plain and all(isinstance(e, Const) for e in (*d.index, d.value)) else None


def _folded(block: Block) -> Block:
    tables: dict[Func, dict[Expr, Expr]] = {}  # of the Funcs that nothing else can reach
    verdicts: dict[Expr, Expr] = {}  # Syms for the tests that this has settled

    def look_up(e: Expr) -> Expr:
        return (tables.get(e.func, {}) if isinstance(e, Read) else verdicts).get(e, e)

    result = []
    for s in block:
        used = effects(s)
        if (d := _entry(s)) and d.func in tables:
            tables[d.func][read(d.func, d.index)] = d.value
        else:
            for func in used.writes | used.exposes:
                tables.pop(func, None)
        if any(map(tables.get, used.reads)) or not used.syms.isdisjoint(verdicts):
            s = map_all_operands(s, rewriter(look_up))
            if isinstance(s, Let) and s.sym.dtype == BOOL and isinstance(s.value, Const):
                verdicts[s.sym] = s.value
        if isinstance(s, Allocate):
            tables[s.func] = {}
        result.append(map_blocks(s, _folded))
    return tuple(result)
