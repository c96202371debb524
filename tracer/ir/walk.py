"""Generic access to the parts of statements."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from functools import cache, lru_cache
from itertools import compress, count, repeat
from typing import Any, TypeAlias, TypeVar, cast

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
    Let,
    Operand,
    Range,
    Realize,
    Scope,
    Statement,
)
from tracer.ir.records import getter, replace
from tracer.ir.rewrite import rewriter, substituter
from tracer.ir.schedule import Loops, Pin

_S = TypeVar("_S", bound=Statement)
_T = TypeVar("_T")
Kinds: TypeAlias = type | tuple[type, ...]
_Survey: TypeAlias = tuple[list[Any], frozenset[type]]  # statements at any depth, and classes
_OnExpr = Callable[[Expr], Expr]
_OnFunc = Callable[[Func], Func]
_BLOCK_FIELDS = ("body", "then", "otherwise")
_BINDER_FIELDS = ("var", "sym", "syms")
_INERT = ("bool", "int", "int | None", "Op | None")  # fields that never hold an operand
_RECORDS = (Definition, Range, Operand, Exit, Pin, Loops)


class _PerClass(dict[type, _T]):
    """A table that fills itself. It is asked far too often to be a function."""

    def __init__(self, compute: Callable[[Any], _T]) -> None:
        self._compute = compute

    def __missing__(self, kind: type) -> _T:
        return self.setdefault(kind, self._compute(kind))


def _names(kind: Any, skipped: Iterable[str] = ()) -> tuple[str, ...]:
    return tuple(f.name for f in fields(kind) if f.name not in skipped and f.type not in _INERT)


def _category(kind: type) -> object:
    """What a field's value is to `operands_of`; None if it holds no operands."""
    return next((c for c in (Expr, Func, tuple, _RECORDS) if issubclass(kind, c)), None)


_block_fields = _PerClass(lambda kind: tuple(n for n in _names(kind) if n in _BLOCK_FIELDS))
_operand_fields = _PerClass(lambda kind: _names(kind, (*_BLOCK_FIELDS, *_BINDER_FIELDS)))
_blocks = _PerClass(lambda kind: getter(_block_fields[kind]) if _block_fields[kind] else None)
_operand_values = _PerClass(lambda kind: getter(_operand_fields[kind]))
_categories = _PerClass(_category)


def blocks_of(statement: Statement) -> Sequence[Block]:
    get = _blocks[type(statement)]
    return get(statement) if get else ()


def map_blocks(statement: _S, change: Callable[[Block], Block]) -> _S:
    """Itself if nothing changes, so that what is known of the statement is kept."""
    changes: dict[str, Any] = {}
    for name in _block_fields[type(statement)]:
        if (new := change(old := getattr(statement, name))) != old:
            changes[name] = new
    return replace(statement, **changes) if changes else statement


def statements_in(block: Sequence[Statement]) -> Iterator[Statement]:
    """All statements at any depth, in program order."""
    return iter(_survey(block)[0])


def _survey(block: Sequence[Statement]) -> _Survey:
    try:
        return _kept_survey(block)
    except TypeError:  # it has a list, to which the tracer may still add
        return _new_survey(block, _survey)


def _new_survey(block: Sequence[Statement], of_inner: Callable[[Block], _Survey]) -> _Survey:
    found, kinds = [], set(map(type, block))
    for s in block:
        found.append(s)
        if get := _blocks[type(s)]:
            for statements, inner_kinds in map(of_inner, get(s)):
                found += statements
                kinds |= inner_kinds
    return found, frozenset(kinds)


# Most passes leave most blocks as they are, and the next one asks the same of them.
@lru_cache(maxsize=512)
def _kept_survey(block: Block) -> _Survey:
    return _new_survey(block, _kept_survey)


@cache
def _matching(wanted: Any, present: frozenset[type]) -> frozenset[type]:
    return frozenset(compress(present, map(issubclass, present, repeat(wanted))))


def contains(kinds: Kinds, block: Block) -> bool:
    """Whether the block has such a statement, at any depth."""
    return bool(_matching(kinds, _survey(block)[1]))


@lru_cache(maxsize=1024)
def holders_of(kinds: Kinds, block: Block) -> list[int]:
    """The positions of the statements in whose blocks there is such a one."""
    compound = compress(count(), map(_blocks.__getitem__, map(type, block)))
    return [k for k in compound if any([contains(kinds, b) for b in blocks_of(block[k])])]


def positions_of(kinds: Kinds, block: Block) -> list[int]:
    """Of such statements among the block's own."""
    return [*compress(count(), map(isinstance, block, repeat(kinds)))]


def find_all(kind: type[_S] | tuple[type[_S], ...], block: Block) -> Iterator[_S]:
    """The statements of a kind at any depth, in program order."""
    statements, kinds = _survey(block)
    if not (matching := _matching(cast(Kinds, kind), kinds)):
        return iter(())
    return compress(statements, map(matching.__contains__, map(type, statements)))


def exits_in(block: Block) -> Iterator[Exit]:
    """The ways out of the program, those of Checks included."""
    ends: Iterator[Any] = find_all((Check, Exit), block)
    return (s.failure if isinstance(s, Check) else s for s in ends)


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


def operands_of(statement: Statement | Definition) -> list[Expr | Func]:
    """The expressions and Funcs that a statement itself mentions, less its blocks and binders."""
    found: list[Expr | Func] = []
    _collect(_operand_values[type(statement)](statement), found)
    return found


def _collect(values: tuple[Any, ...], found: list[Expr | Func]) -> None:
    for value in values:
        if (category := _categories[type(value)]) is Expr or category is Func:
            found.append(value)
        elif category and value:
            _collect(value if category is tuple else _operand_values[type(value)](value), found)


def exprs_of(statement: Statement | Definition) -> list[Expr]:
    if type(statement) is Let:
        return [statement.value]
    return [e for e in operands_of(statement) if isinstance(e, Expr)]


def map_all_operands(statement: _S, on_expr: _OnExpr, on_func: _OnFunc | None = None) -> _S:
    """`map_operands` of the statement and of those in its blocks, at any depth."""
    statement = map_operands(statement, on_expr, on_func)
    if not _blocks[type(statement)]:
        return statement
    return map_blocks(
        statement, lambda b: tuple([map_all_operands(s, on_expr, on_func) for s in b])
    )


def map_operands(owner: _T, on_expr: _OnExpr, on_func: _OnFunc | None = None) -> _T:
    """A statement with what `operands_of` lists changed; itself if nothing changes."""
    old = _operand_values[type(owner)](owner)
    if (new := _mapped(old, on_expr, on_func)) is old:
        return owner
    names = _operand_fields[type(owner)]
    changes = {names[k]: value for k, value in enumerate(new) if value is not old[k]}
    return replace(owner, **changes)  # type: ignore[type-var]


def _mapped(values: tuple[Any, ...], on_expr: _OnExpr, on_func: _OnFunc | None) -> tuple[Any, ...]:
    result = None
    for position, old in enumerate(values):
        if not old or not (category := _categories[type(old)]):
            continue
        if category is Expr:
            new: object = on_expr(old)
        elif category is tuple:
            new = _mapped(old, on_expr, on_func)
        elif category is Func:
            new = on_func(old) if on_func else old
        else:
            new = map_operands(old, on_expr, on_func)
        if new is not old:
            result = result or [*values]
            result[position] = new
    return tuple(result) if result else values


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
