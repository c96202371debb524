"""Generic access to the parts of statements."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, replace
from functools import cache
from typing import Any, TypeVar

from tracer.ir.expr import Expr, Func, Read, Sym, read
from tracer.ir.program import (
    UNDO,
    Block,
    Check,
    Definition,
    Exit,
    Label,
    Leave,
    Operand,
    Range,
    Realize,
    Scope,
    Statement,
)
from tracer.ir.rewrite import rewriter, substituter
from tracer.ir.schedule import Loops, Pin

_S = TypeVar("_S", bound=Statement)
_Fields = Callable[[type], tuple[str, ...]]
_BLOCK_FIELDS = ("body", "then", "otherwise")
_BINDER_FIELDS = ("var", "sym", "syms")
_RECORDS = (Definition, Range, Operand, Exit, Pin, Loops)


def _per_class(compute: _Fields) -> _Fields:
    return cache(compute)


@_per_class
def _block_fields(kind: type) -> tuple[str, ...]:
    return tuple(f.name for f in fields(kind) if f.name in _BLOCK_FIELDS)


@_per_class
def _operand_fields(kind: type) -> tuple[str, ...]:
    skipped = (*_BLOCK_FIELDS, *_BINDER_FIELDS, "line")
    return tuple(f.name for f in fields(kind) if f.name not in skipped)


def blocks_of(statement: Statement) -> list[Block]:
    return [getattr(statement, name) for name in _block_fields(type(statement))]


def map_blocks(statement: _S, change: Callable[[Block], Block]) -> _S:
    names = _block_fields(type(statement))
    changes: dict[str, Any] = {name: change(getattr(statement, name)) for name in names}
    return replace(statement, **changes) if changes else statement


def statements_in(block: Block) -> Iterator[Statement]:
    """All statements at any depth, in program order."""
    for statement in block:
        yield statement
        for inner in blocks_of(statement):
            yield from statements_in(inner)


def may_undo(block: Block) -> bool:
    """Whether some way out of the block undoes the call's writes."""
    ends = (s.failure if isinstance(s, Check) else s for s in statements_in(block))
    return any(isinstance(end, Exit) and end.code == UNDO for end in ends)


def escapes(s: Statement) -> list[Label]:
    """The Scopes around a statement that it may leave."""
    inside = list(statements_in((s,)))
    own = {t.label for t in inside if isinstance(t, Scope)}
    return [*dict.fromkeys(t.label for t in inside if isinstance(t, Leave) and t.label not in own)]


def copied(block: Block) -> Block:
    """Passes know statements by their identity, so none may stand in two places."""
    return tuple(map_blocks(replace(s), copied) for s in block)


def operands_of(statement: Statement) -> list[Expr | Func]:
    """The expressions and Funcs that a statement itself mentions, less its blocks and binders."""
    found: list[Expr | Func] = []

    def collect(value: Any) -> None:
        if isinstance(value, (Expr, Func)):
            found.append(value)
        elif isinstance(value, tuple):
            for item in value:
                collect(item)
        elif value is statement or isinstance(value, _RECORDS):
            for name in _operand_fields(type(value)):
                collect(getattr(value, name))

    collect(statement)
    return found


def exprs_of(statement: Statement) -> list[Expr]:
    return [e for e in operands_of(statement) if isinstance(e, Expr)]


def map_all_operands(
    statement: _S, on_expr: Callable[[Expr], Expr], on_func: Callable[[Func], Func] | None = None
) -> _S:
    """`map_operands` of the statement and of those in its blocks, at any depth."""
    return map_blocks(
        map_operands(statement, on_expr, on_func),
        lambda block: tuple([map_all_operands(s, on_expr, on_func) for s in block]),
    )


def map_operands(
    statement: _S, on_expr: Callable[[Expr], Expr], on_func: Callable[[Func], Func] | None = None
) -> _S:
    """The statement with what `operands_of` lists changed; itself if nothing changes."""

    def change(value: Any) -> Any:
        if isinstance(value, Expr):
            return on_expr(value)
        if isinstance(value, Func):
            return on_func(value) if on_func else value
        if isinstance(value, tuple):
            items = tuple([change(item) for item in value])
            return value if items == value else items
        if value is statement or isinstance(value, _RECORDS):
            old = {name: getattr(value, name) for name in _operand_fields(type(value))}
            new = {name: change(part) for name, part in old.items()}
            return value if all(new[k] is old[k] for k in old) else replace(value, **new)
        return value

    result: _S = change(statement)
    return result


def with_axes_fixed(s: Realize, values: Mapping[Sym, Expr]) -> Realize:
    """The slice of a loop nest in which these axes have these values."""
    domain = tuple(r for r in s.domain if r.var not in values)
    return map_operands(replace(s, domain=domain), substituter(values))


class Renamer:
    """Applies a rule to each node of each expression, those in the shapes of Funcs included."""

    def __init__(self, rule: Callable[[Expr], Expr]) -> None:
        self._funcs: dict[Func, Func] = {}
        self.expr = rewriter(
            lambda e: rule(read(self.func(e.func), e.args) if isinstance(e, Read) else e)
        )

    def func(self, old: Func) -> Func:
        if old not in self._funcs:
            shape = tuple(map(self.expr, old.extents)), tuple(map(self.expr, old.strides))
            same = shape == (old.extents, old.strides)
            self._funcs[old] = old if same else Func(old.name, old.dtype, *shape)
        return self._funcs[old]

    def block(self, block: Block) -> Block:
        return tuple(map_all_operands(s, self.expr, self.func) for s in block)
