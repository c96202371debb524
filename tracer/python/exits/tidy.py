"""Tidying the finished program, since lowering does best with plain nested Ifs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tracer.ir.program import Block, Exit, If, Label, Leave, Quiet, Scope, Statement
from tracer.ir.walk import find_all, map_blocks
from tracer.python.numbers.integers import opposite

_MAX_NESTING = 24


def tidy(block: Block) -> Block:
    """Drop empty Ifs and needless Scopes."""
    return tuple(new for statement in block for new in _tidy(statement))


def _tidy(statement: Statement) -> Iterator[Statement]:
    statement = map_blocks(statement, tidy)
    match statement:
        case If(_, (), ()) | Quiet(_, ()):
            return
        case Scope(label, body):
            body = _without_leaves(body, label, 0)
            yield from [replace(statement, body=body)] if _leaves(body, label) else body
        case _:
            yield statement


def _leaves(block: Block, label: Label) -> bool:
    return any(s.label is label for s in find_all(Leave, block))


def _ends(block: Block) -> bool:
    last = block[-1] if block else None
    if isinstance(last, If):
        return _ends(last.then) and _ends(last.otherwise)
    return isinstance(last, Leave | Exit)


def _without_leaves(block: Block, label: Label, depth: int) -> Block:
    """A block that ends where the Scope does, with what follows a Leave moved to the other arm."""
    for position, statement in enumerate(block):
        if isinstance(statement, Leave) and statement.label is label:
            return block[:position]
        if isinstance(statement, If) and depth < _MAX_NESTING and _leaves((statement,), label):
            arms, rest = [statement.then, statement.otherwise], block[position + 1 :]
            open_arms = [k for k, arm in enumerate(arms) if not _ends(arm)]
            if len(open_arms) < 2 or not rest:
                arms = [arm + rest if k in open_arms else arm for k, arm in enumerate(arms)]
                then, otherwise = (_without_leaves(arm, label, depth + 1) for arm in arms)
                condition = statement.condition
                if not then:
                    condition, then, otherwise = opposite(condition), otherwise, then
                return (*block[:position], If(condition, then, otherwise, line=statement.line))
    return block
