"""Name the operation behind a flag from the program alone, for when NumPy cannot be asked."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from types import FunctionType

from accel.serving.notices import WORDS, Notice
from lower.cpu.abi import FLAG_BITS
from tracer.ir import ops
from tracer.ir.expr import BOOL, Apply, DType, Expr, is_op
from tracer.ir.lines import Line
from tracer.ir.program import Extern, Program, Quiet, Realize, Statement
from tracer.ir.rewrite import postorder
from tracer.ir.walk import blocks_of, exprs_of

_OPERATORS = ("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "power")
_STOOD_IN_FOR = {"libm_log": "log", "libm_pow": "power"}
_OWN_WORDS_RANK = ops.OPS["divide"].cost + 1  # they raise the flag by a division


def likeliest(
    function: FunctionType,
    program: Program,
    flags: int,
    own_words: Sequence[str] = (),
    silent: Container[Expr] = (),
) -> list[Notice]:
    """A warning for each flag, unless a filter silences one of those that it may stand for.

    `own_words` are those, such as "Mean of empty slice", that the invalid flag may stand for too.
    The `silent` values are no suspects.
    """
    notices = []
    for kind, words in WORDS.items():
        if flags & FLAG_BITS[kind]:
            found = [
                (rank, _notice(function, f"{words} encountered in {name}", statement.line))
                for statement in _heard(program.body, kind)
                for rank, name in _suspects(statement, kind, silent, program.parameters)
            ]
            if kind == "invalid":
                found += [(_OWN_WORDS_RANK, _notice(function, text, 0)) for text in own_words]
            if found and not any(notice.action() == "ignore" for _, notice in found):
                notices.append(max(found, key=lambda pair: pair[0])[1])
    return notices


def _heard(block: tuple[Statement, ...], kind: str) -> Iterator[Statement]:
    for statement in block:
        if not (isinstance(statement, Quiet) and kind in statement.kinds):
            yield statement
            for inner in blocks_of(statement):
                yield from _heard(inner, kind)


def _suspects(
    statement: Statement, kind: str, silent: Container[Expr], parameters: Sequence[Expr]
) -> Iterator[tuple[int, str]]:
    """NumPy's names for the operations that can raise the flag, each with its likelihood."""
    if isinstance(statement, Extern) and statement.routine.ufunc and kind != "divide":
        yield 0, statement.routine.ufunc.__name__
    for d in statement.definitions if isinstance(statement, Realize) else ():
        if d.combine and _rank(d.combine, d.func.dtype, kind) is not None:
            is_scatter = any(position.funcs for position in d.index)
            yield from ((0, n) for n in (("at",) if is_scatter else ("reduce", "matmul", "dot")))
    on_arrays = isinstance(statement, Realize) and bool(statement.domain)
    for e in postorder(exprs_of(statement)):
        if not isinstance(e, Apply) or e in silent:
            continue
        if e.op is ops.CAST:
            if _cast_raises(e.args[0].dtype, e.dtype) == kind:
                yield 2, "cast"
        elif (rank := _rank(e.op, e.args[0].dtype, kind)) is not None:
            if e.op.divides and not e.args[-1].funcs and e.args[-1].free.issubset(parameters):
                rank = 0  # a constant or an argument is seldom 0
            name = e.op.ufunc.__name__ if e.op.ufunc else e.op.name.removesuffix("_overflows")
            name = _STOOD_IN_FOR.get(name, name)
            is_scalar = name in _OPERATORS and not (on_arrays and (e.funcs or e.op.ufunc is None))
            # NumPy's booleans have no arithmetic of their own, and call the ufunc.
            is_scalar &= not all(is_op(a, "cast") and a.args[0].dtype == BOOL for a in e.args)
            yield rank, f"scalar {name}" if is_scalar else name


def _rank(op: ops.Op, dtype: DType, kind: str) -> int | None:
    """Costly operations have narrow domains. Most others give NaN only for an infinity."""
    if dtype.kind not in "fc":
        return op.cost if kind == op.raises_on_integers else None
    if kind in op.raises.split():
        return op.cost
    return 0 if kind == "invalid" and (op.raises or op.routine) else None


def _cast_raises(source: DType, goal: DType) -> str | None:
    if source.kind in "fc" and goal.kind in "iu":
        return "invalid"
    return "over" if goal.kind in "fc" and goal.itemsize < source.itemsize else None


def _notice(function: FunctionType, message: str, line: int) -> Notice:
    """At the statement's own line, or else at the one that leads into another module."""
    code = function.__code__
    if not isinstance(line, Line):
        line = code.co_firstlineno
    elif line.code.co_filename != code.co_filename:
        line = line.entry
    return Notice(message, code.co_filename, int(line), function.__globals__)
