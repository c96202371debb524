"""Copies that stand in where only run time would tell whether NumPy gives a view or a copy.

Such a copy is right as long as nothing can tell the two apart: it is only read, stays in its block,
and its source is not written while it is still needed.
"""

from __future__ import annotations

from collections.abc import Collection

from tracer.building.writes import Writes, targets_of
from tracer.ir.expr import Func
from tracer.ir.program import Allocate, Block, Extern, For, If, Scope, Statement, While
from tracer.ir.walk import blocks_of, operands_of, statements_in
from tracer.traces.refusals import Unsupported

UNDECIDED = "whether a reshape copies is known only at run time"


def check_view_or_copy(block: Block, effects: Writes, kept: Collection[Func]) -> None:
    """Refuse the trace unless all are right. `kept` are the Funcs that some list refers to."""
    block = _in_line(block)
    for position, statement in enumerate(block):
        if isinstance(statement, Allocate) and statement.func in effects.view_or_copy:
            after_definition = block[position + 2 :]
            if statement.func in kept or _is_told_apart(statement.func, after_definition, effects):
                raise Unsupported(f"{UNDECIDED} (line {statement.line})")
        for inner in blocks_of(statement):
            check_view_or_copy(inner, effects, kept)


def _in_line(block: Block) -> Block:
    """With the blocks opened that are no scope, so that what they make outlives them."""
    result: list[Statement] = []
    for statement in block:
        is_scope = isinstance(statement, If | For | While | Scope)
        inner = [] if is_scope else blocks_of(statement)
        result += _in_line(inner[0]) if inner else [statement]
    return tuple(result)


def _is_told_apart(copy: Func, block: Block, effects: Writes) -> bool:
    source, is_stale = effects.view_or_copy[copy], False
    for outer in block:
        inside = list(statements_in((outer,)))
        written = [func for s in inside for func in targets_of(s)]
        if copy in written or any(_passes_on(s, copy) for s in inside):
            return True
        changes = any(effects.may_alias(func, source) for func in written)
        if (is_stale or (changes and len(inside) > 1)) and any(_reads(s, copy) for s in inside):
            return True
        is_stale |= changes
    return False


def _passes_on(statement: Statement, func: Func) -> bool:
    return not isinstance(statement, Extern) and func in operands_of(statement)


def _reads(statement: Statement, func: Func) -> bool:
    return any(
        x is func if isinstance(x, Func) else func in x.funcs for x in operands_of(statement)
    )
