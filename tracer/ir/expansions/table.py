"""The table of expansions, and how a back end computes one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tracer.ir import ops
from tracer.ir.expansions.terms import Term
from tracer.ir.expr import Apply, Const, DType, Expr, Sym, const
from tracer.ir.ops import Op
from tracer.ir.records import record

_V = TypeVar("_V")
Formula: TypeAlias = Callable[..., Term]
_FORMULAS: dict[tuple[str, str], Formula] = {}  # by the name of the op, and `operand_kind`
_EMULATED: set[tuple[str, str]] = set()


def expands(names: str, kinds: str, emulated: bool = False) -> Callable[[Formula], Formula]:
    """Enter a formula that gives NumPy's values, and raises its floating-point flags only.

    It serves the named ops, on each of these kinds of operand.
    """

    def enter(formula: Formula) -> Formula:
        keys = [(name, kind) for name in names.split() for kind in kinds]
        _FORMULAS.update(dict.fromkeys(keys, formula))
        _EMULATED.update(keys if emulated else ())
        return formula

    return enter


def emulates(names: str, kinds: str) -> Callable[[Formula], Formula]:
    """Enter a formula for targets that cannot call NumPy's loop, and that report no flags."""
    return expands(names, kinds, emulated=True)


def by_kind(rows: Mapping[str, Mapping[str, _V]]) -> dict[tuple[str, str], _V]:
    """A back end's own rules, from rows such as `"add": {"iu": ..., "f": ...}`."""
    return {(name, k): row[kinds] for name, row in rows.items() for kinds in row for k in kinds}


def operand_kind(op: Op, dtypes: Sequence[DType]) -> str:
    """The key of an op's rules: the first operand's `dtype.kind`, with two additions.

    "m" is for integers of mixed signedness, and "e" for float16 where it has a formula of its own.
    """
    first = dtypes[0]
    if first.kind + dtypes[-1].kind in ("iu", "ui"):
        return "m"
    return "e" if first.char == "e" and (op.name, "e") in _FORMULAS else first.kind


@record(frozen=True, eq=False)
class Expansion:
    parameters: tuple[Expr, ...]  # for each operand a Sym, or the constant that it is
    result: Expr  # of Const, Apply and Choose

    def compute(
        self,
        operands: Sequence[_V],
        constant: Callable[[Const], _V],
        operate: Callable[[Op, list[_V], list[DType], DType], _V],
        branch: Callable[[_V, Callable[[], _V], Callable[[], _V]], _V] | None = None,
    ) -> _V:
        """The result in a back end's own values. Without `branch`, a Choose is a `where`."""

        def value(e: Expr, known: dict[Expr, _V]) -> _V:
            if e in known:
                return known[e]
            if isinstance(e, Const):
                known[e] = constant(e)
            elif isinstance(e, Apply) or branch is None:
                op = e.op if isinstance(e, Apply) else ops.WHERE
                args = [value(a, known) for a in e.args]
                known[e] = operate(op, args, [a.dtype for a in e.args], e.dtype)
            else:
                condition = value(e.args[0], known)
                known[e] = branch(condition, *[partial(value, a, dict(known)) for a in e.args[1:]])
            return known[e]

        return value(self.result, dict(zip(self.parameters, operands, strict=True)))


def expand(
    op: Op, dtypes: Sequence[DType], constants: Iterable[Sequence[Any]] = (), emulate: bool = True
) -> Expansion | None:
    """`constants` has the parts of each operand, with None for those that are not known.

    Back ends hold a float16 in a float32. Its expansion is that of float32, for them to round.
    """
    key = op.name, operand_kind(op, dtypes)
    if key not in _FORMULAS or (key in _EMULATED and not emulate):
        return None
    held = [np.dtype("f4") if d.char == "e" and key[1] != "e" else d for d in dtypes]
    operands: list[Const | DType] = [*held]
    for k, parts in enumerate(constants):
        if None not in parts:
            number = complex(*parts) if len(parts) == 2 else parts[0]
            operands[k] = const(np.array(number).astype(held[k]), held[k])
    return _expansion(_FORMULAS[key], *operands)


@lru_cache(maxsize=1024, typed=True)
def _expansion(formula: Formula, *operands: Const | DType) -> Expansion:
    named = zip(formula.__code__.co_varnames, operands, strict=False)
    parameters = tuple(x if isinstance(x, Const) else Sym(name, x) for name, x in named)
    return Expansion(parameters, formula(*map(Term, parameters)).expr)
