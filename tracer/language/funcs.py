"""Funcs, their Definitions, and the arrays that they read."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from tracer.arrays.values.inputs import MAX_RANK
from tracer.ir import expr as ir
from tracer.ir import index
from tracer.ir.expr import DType, Expr, Sym, is_op, read
from tracer.ir.lines import Line
from tracer.ir.ops import COMBINERS, OPS, Op
from tracer.ir.records import record
from tracer.ir.rewrite import reads_in
from tracer.language.expressions import (
    VAR_DTYPE,
    Expression,
    RVar,
    Var,
    Variable,
    as_node,
    checked_name,
    may_become,
    owner_of,
    register,
    supported,
)


class Source:
    """What can be indexed: a Func or an Input."""

    name: str
    handle: ir.Func | None = None  # stands for it in expressions, until it has been given a size

    def _declare(self, dtype: DType, ndim: int) -> None:
        if ndim > MAX_RANK:
            raise ValueError(f"{self.name} has more than {MAX_RANK} dimensions")
        self.handle = index.dense_func(self.name, dtype, [index.ONE] * ndim)
        register(self.handle, self)

    @property
    def declared(self) -> ir.Func:
        if self.handle is None:
            raise ValueError(f"{self.name} is not defined yet: assign to {self.name}[...] first")
        return self.handle

    @property
    def dtype(self) -> DType:
        return self.declared.dtype

    @property
    def ndim(self) -> int:
        return self.declared.ndim

    def __getitem__(self, key: Any) -> FuncRef:
        return FuncRef(self, self._indices(key))

    def __iter__(self) -> NoReturn:
        raise TypeError(f"{self.name} cannot be iterated over")

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"{self.name} cannot be copied or pickled; call what defines it again")

    def _indices(self, key: Any) -> tuple[Expr, ...]:
        given = key if isinstance(key, tuple) else (key,)
        if len(given) != self.ndim:
            raise IndexError(f"{self.name} has {self.ndim} dimension(s), not {len(given)}")
        nodes = tuple(map(as_node, given))
        for node in nodes:
            if node.dtype.kind not in "iu":
                raise IndexError(f"an index of {self.name} is {node.dtype}, not an integer")
        return nodes


class FuncRef(Expression):
    """One element of a Func or an Input."""

    def __init__(self, func: Source, indices: Sequence[Expr]) -> None:
        super().__init__(read(func.declared, indices))
        self.func = func

    def __repr__(self) -> str:
        return f"<FuncRef to {self.func.name}>"


class Input(Source):
    """A NumPy array that Funcs can read. It is not copied, so later changes to it are seen."""

    def __init__(self, array: Any, name: str | None = None) -> None:
        self.name = checked_name(name, "input")
        array = _plain(array)
        self._declare(supported(array.dtype), array.ndim)
        self.extents = tuple(Sym(f"{self.name}_n{d}") for d in range(array.ndim))
        for sym in self.extents:
            register(sym, self)
        self.array = array

    @property
    def array(self) -> np.ndarray[Any, Any]:
        """It may be replaced by another of the same dtype and rank."""
        return self._array

    @array.setter
    def array(self, array: Any) -> None:
        array = _plain(array)
        if (array.dtype, array.ndim) != (self.dtype, self.ndim):
            raise TypeError(
                f"{self.name} is {self.dtype} with {self.ndim} dimension(s), "
                f"not {array.dtype} with {array.ndim}"
            )
        self._array: np.ndarray[Any, Any] = array

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape)

    def __repr__(self) -> str:
        return f"<Input {self.name}: {self.dtype}{list(self.shape)}>"


def _plain(array: Any) -> np.ndarray[Any, Any]:
    if isinstance(array, np.ma.MaskedArray):
        raise TypeError("an Input cannot be a masked array")
    return np.asarray(array)


@record(frozen=True, eq=False, repr=False)
class Definition:
    """`func[index] = value`. A Func's first is its initial Definition; the rest are updates."""

    func: Func
    index: tuple[Expr, ...]
    value: Expression
    uses: list[Any]  # all that the index and the value refer to
    line: int
    is_update: bool
    vars: dict[int, Var]  # by the dimension that each one is the whole index of
    rvars: tuple[RVar, ...]  # outermost first

    @property
    def variables(self) -> tuple[Variable, ...]:
        """Its loops, outermost first, until a schedule changes them."""
        return (*self.vars.values(), *self.rvars)

    @cached_property
    def sources(self) -> list[Source]:
        """The other Funcs and the Inputs that it reads, in order."""
        found = (owner_of(r.func) for r in reads_in([*self.index, self.value.node]))
        return [source for source in dict.fromkeys(found) if source is not self.func]

    @cached_property
    def accumulation(self) -> tuple[Op, Expr] | None:
        """How it combines each element with a term, if that is all it does over its RDom."""
        value, own = self.value.node, self.func.declared
        element = read(own, self.index)
        if not (self.rvars and isinstance(value, ir.Apply) and element in value.args):
            return None
        op, term = value.op, value.args[-1 if value.args[0] is element else 0]
        if is_op(value, "subtract") and value.args[0] is element:
            op, term = OPS["add"], ir.apply(OPS["negative"], [term], term.dtype)
        elif value.args[0] is not element and own.dtype.kind == "c" and op.name != "add":
            return None  # a complex product may round differently the other way round
        independent = not any(own in e.funcs for e in (term, *self.index))
        return (op, term) if op in COMBINERS and term.dtype == own.dtype and independent else None

    @cached_property
    def is_scan(self) -> bool:
        """Whether each point of its RDom must see what the earlier ones wrote."""
        reads_itself = any(self.func.declared in e.funcs for e in (self.value.node, *self.index))
        return bool(self.rvars) and reads_itself and not self.accumulation

    def __repr__(self) -> str:
        kind = "update" if self.is_update else "initial"
        over = ", ".join(map(repr, self.variables))
        return f"<{kind} Definition of {self.func.name} over ({over}), line {self.line}>"


@record(frozen=True, eq=False)
class Directive:
    """A change to the loops of each Definition that has the variables."""

    kind: str  # "split", "reorder", "vectorize", "unroll" or "parallel"
    variables: tuple[Variable, ...]
    factor: int | None = None


@record(frozen=True, eq=False)
class Schedule:
    directives: tuple[Directive, ...] = ()
    root: bool = False
    at: tuple[Func, Variable] | None = None
    # Pins, with an entry for each dimension.
    tile: tuple[int | None, ...] = ()
    layout: Any = None
    shared: Any = None


class Func(Source):
    """The Definitions of an array, which has no size until something asks for a part of it."""

    def __init__(self, name: str | None = None) -> None:
        self.name = checked_name(name, "f")
        self.definitions: tuple[Definition, ...] = ()
        self.schedule = Schedule()
        self._read_by: str | None = None

    def __repr__(self) -> str:
        return f"<Func {self.name}>"

    def __setitem__(self, key: Any, value: Any) -> None:
        self.define(key, value, caller_line())

    def define(self, key: Any, value: Any, line: int) -> None:
        if self._read_by is not None:
            raise ValueError(f"{self.name} cannot be updated once {self._read_by} has used it")
        if not self.definitions:
            given = key if isinstance(key, tuple) else (key,)
            if not all(isinstance(v, Var) for v in given) or len(set(given)) < len(given):
                raise ValueError(f"the first definition of {self.name} needs distinct Vars")
            at, node = tuple(v.node for v in given), as_node(value)
        elif may_become(value, self.dtype):
            at, node = self._indices(key), as_node(value, self.dtype)
        else:
            raise TypeError(
                f"{self.name} is {self.dtype}, like its first definition, "
                f"so it cannot be updated with {as_node(value).dtype}"
            )
        definition = self._checked(at, node, line)
        if not self.definitions:
            self._declare(node.dtype, len(at))
        self.definitions += (definition,)
        for source in definition.sources:
            if isinstance(source, Func):
                source._read_by = self.name

    def _checked(self, at: tuple[Expr, ...], node: Expr, line: int) -> Definition:
        uses = [owner for e in (*at, node) for owner in Expression(e).uses]
        pure: dict[int, Var] = {}
        for dim, e in enumerate(at):
            if isinstance(var := bare_variable(e), Var) and var not in set(pure.values()):
                pure[dim] = var
        if loose := {v for v in uses if isinstance(v, Var)} - set(pure.values()):
            raise ValueError(
                f"{min(map(repr, loose))} must stand alone as an index of {self.name} on the left"
            )
        domains = sorted({v.domain for v in uses if isinstance(v, RVar)}, key=lambda d: d.serial)
        if domains and not self.definitions:
            raise ValueError(f"only an update of {self.name} can use the RDom {domains[0]}")
        for own in reads_in([*at, node]):
            for dim, var in pure.items():
                if own.func is self.handle and own.args[dim] is not var.node:
                    raise ValueError(
                        f"an update of {self.name} over {var} can read {self.name} only at that "
                        f"{var}; run over an RDom instead"
                    )
        rvars = tuple(axis for domain in domains for axis in domain.axes)
        is_update = bool(self.definitions)
        return Definition(self, at, Expression(node), uses, line, is_update, pure, rvars)


def bare_variable(e: Expr) -> Variable | None:
    if is_op(e, "cast") and e.dtype == VAR_DTYPE and isinstance(e.args[0], Sym):
        owner = owner_of(e.args[0])
        return owner if isinstance(owner, Variable) else None
    return None


def caller_line() -> int:
    """The line that called the function that calls this."""
    frame = sys._getframe(2)
    line = Line(frame.f_lineno)
    line.code, line.entry = frame.f_code, frame.f_lineno
    return line


def pipeline_of(output: Func) -> list[Source]:
    """All that a Func depends on, with each after what it reads, and so itself last."""
    order: dict[Source, None] = {}
    stack: list[tuple[Source, bool]] = [(output, False)]
    while stack:
        source, expanded = stack.pop()
        if expanded or not isinstance(source, Func):
            order[source] = None
        elif source not in order:
            below = [s for d in source.definitions for s in d.sources]
            stack += [(source, True), *[(s, False) for s in reversed(below)]]
    return list(order)
