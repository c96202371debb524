"""Definitions that extend an Input beyond its edges."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tracer.ir import index
from tracer.ir.expr import INDEX, Expr, all_of, apply, choose, read
from tracer.ir.ops import OPS
from tracer.language.expressions import Expression, Var, as_node, may_become
from tracer.language.funcs import Func, Input


def _extend(func: Func, source: Input, line: int, outside: Callable[[list[Var]], Any]) -> None:
    axes = [Var(f"{source.name}_{dim}") for dim in range(source.ndim)]
    pairs = [(var.sym, extent) for var, extent in zip(axes, source.extents, strict=True)]
    # Clamped even where it is chosen, which tells bounds inference that the read is safe.
    value = read(source.declared, [index.clamp(x, 0, index.sub(n, 1)) for x, n in pairs])
    if (beyond := outside(axes)) is not None:
        value = choose(all_of(*[index.within(x, 0, n) for x, n in pairs]), value, beyond)
    func.define(tuple(axes), Expression(value), line)


def clamp(func: Func, source: Input, line: int) -> None:
    _extend(func, source, line, lambda axes: None)


def wrap(func: Func, source: Input, line: int) -> None:
    def wrapped(axes: list[Var]) -> Expr:
        pairs = zip(axes, source.extents, strict=True)
        return read(source.declared, [apply(OPS["remainder"], (x.sym, n), INDEX) for x, n in pairs])

    _extend(func, source, line, wrapped)


def pad(func: Func, source: Input, line: int, value: Any) -> None:
    if not may_become(value, source.dtype):
        raise TypeError(f"{source.name} is {source.dtype}, so it cannot be padded with {value!r}")
    _extend(func, source, line, lambda axes: as_node(value, source.dtype))
