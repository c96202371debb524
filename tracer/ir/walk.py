"""Generic access to the parts of statements."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, replace
from functools import cache
from typing import Any, TypeVar

from tracer.ir.expr import Expr, Func, Read, Sym, read
from tracer.ir.program import (
    RERUN,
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
from tracer.ir.records import getter
from tracer.ir.rewrite import rewriter, substituter
from tracer.ir.schedule import Loops, Pin

_S = TypeVar("_S", bound=Statement)
_T = TypeVar("_T")
_OnExpr = Callable[[Expr], Expr]
_OnFunc = Callable[[Func], Func]
_Getter = Callable[[Any], tuple[Any, ...]]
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


@_per_class
def _all_fields(kind: type) -> tuple[str, ...]:
    return tuple(f.name for f in fields(kind))


_operand_values: Callable[[type], _Getter] = cache(lambda kind: getter(_operand_fields(kind)))


def blocks_of(statement: Statement) -> list[Block]:
    names = _block_fields(type(statement))
    return [getattr(statement, name) for name in names] if names else []


def map_blocks(statement: _S, change: Callable[[Block], Block]) -> _S:
    """Itself if nothing changes, so that what is known of the statement is kept."""
    changes: dict[str, Any] = {}
    for name in _block_fields(type(statement)):
        if (new := change(old := getattr(statement, name))) != old:
            changes[name] = new
    return replace(statement, **changes) if changes else statement


def statements_in(block: Block) -> Iterator[Statement]:
    """All statements at any depth, in program order."""
    todo = [iter(block)]
    while todo:
        for statement in todo[-1]:
            yield statement
            if names := _block_fields(type(statement)):
                todo += [iter(getattr(statement, name)) for name in names[::-1]]
                break
        else:
            todo.pop()


def find_all(kind: type[_S], block: Block) -> Iterator[_S]:
    """The statements of a kind at any depth, in program order."""
    return (s for s in statements_in(block) if isinstance(s, kind))


def exits_in(block: Block) -> Iterator[Exit]:
    """The ways out of the program, those of Checks included."""
    ends = (s.failure if isinstance(s, Check) else s for s in statements_in(block))
    return (end for end in ends if isinstance(end, Exit))


def may_undo(block: Block) -> bool:
    """Whether some way out of the block undoes the call's writes."""
    return any(end.code == UNDO for end in exits_in(block))


def only_reruns(s: Statement) -> bool:
    """Whether the caller would see nothing of its work, if it ended the program."""
    return all(end.code == RERUN for end in exits_in((s,)))


def escapes(s: Statement) -> list[Label]:
    """The Scopes around a statement that it may leave."""
    own = {t.label for t in find_all(Scope, (s,))}
    return [*dict.fromkeys(t.label for t in find_all(Leave, (s,)) if t.label not in own)]


def copied(block: Block) -> Block:
    """Passes know statements by their identity, so none may stand in two places."""
    return tuple(map_blocks(replace(s), copied) for s in block)


def operands_of(statement: Statement) -> list[Expr | Func]:
    """The expressions and Funcs that a statement itself mentions, less its blocks and binders."""
    found: list[Expr | Func] = []
    _collect(_operand_values(type(statement))(statement), found)
    return found


def _collect(values: tuple[Any, ...], found: list[Expr | Func]) -> None:
    for value in values:
        if not value:
            continue
        if isinstance(value, (Expr, Func)):
            found.append(value)
        elif isinstance(value, tuple):
            _collect(value, found)
        elif isinstance(value, _RECORDS):
            _collect(_operand_values(type(value))(value), found)


def exprs_of(statement: Statement) -> list[Expr]:
    return [e for e in operands_of(statement) if isinstance(e, Expr)]


def map_all_operands(statement: _S, on_expr: _OnExpr, on_func: _OnFunc | None = None) -> _S:
    """`map_operands` of the statement and of those in its blocks, at any depth."""
    return map_blocks(
        map_operands(statement, on_expr, on_func),
        lambda block: tuple([map_all_operands(s, on_expr, on_func) for s in block]),
    )


def map_operands(owner: _T, on_expr: _OnExpr, on_func: _OnFunc | None = None) -> _T:
    """A statement with what `operands_of` lists changed; itself if nothing changes."""
    kind: Any = type(owner)
    old = _operand_values(kind)(owner)
    if (new := _mapped(old, on_expr, on_func)) is old:
        return owner
    made: _T = object.__new__(kind)  # `replace`, at a fifth of the cost
    for name in _all_fields(kind):
        setattr(made, name, getattr(owner, name))
    for name, value in zip(_operand_fields(kind), new, strict=True):
        setattr(made, name, value)
    return made


def _mapped(values: tuple[Any, ...], on_expr: _OnExpr, on_func: _OnFunc | None) -> tuple[Any, ...]:
    result, is_changed = [], False
    for old in values:
        new = old
        if isinstance(old, Expr):
            new = on_expr(old)
        elif isinstance(old, tuple):
            new = old and _mapped(old, on_expr, on_func)
        elif isinstance(old, Func):
            new = on_func(old) if on_func else old
        elif old and isinstance(old, _RECORDS):
            new = map_operands(old, on_expr, on_func)
        result.append(new)
        is_changed |= new is not old
    return tuple(result) if is_changed else values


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
            self._funcs[old] = old if same else Func(old.name, old.dtype, *shape, None, old.packing)
        return self._funcs[old]

    def block(self, block: Block) -> Block:
        return tuple(map_all_operands(s, self.expr, self.func) for s in block)
