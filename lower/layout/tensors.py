"""A group's loop nests seen as instructions on tiles, which is what layouts are inferred for."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import field
from functools import cached_property
from typing import NamedTuple, TypeAlias

from lower.analysis.accesses import (
    Access,
    accesses,
    exprs_in,
    is_conditional,
    is_scatter,
    is_small,
    may_regroup,
    memory_order,
    reduced_axes,
    variables,
)
from lower.layout.register import RegisterLayout
from lower.layout.shared import SharedLayout
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import Expr, Func, Read, Sym
from tracer.ir.program import Definition, Realize
from tracer.ir.records import record
from tracer.ir.rewrite import postorder


@record(frozen=True, eq=False)
class Nest:
    """A Realize as a tensor: its layout is that of the tile which its loops step by.

    Dimension k of every layout in the nest stands for axis k of the domain.
    """

    statement: Realize
    facts: Facts

    @cached_property
    def axes(self) -> list[Sym]:
        return variables(self.statement)

    @cached_property
    def order(self) -> list[Sym]:
        return self.axes if self.scatters or self.is_ordered else memory_order(self.statement)

    @property
    def is_ordered(self) -> bool:
        """Whether the user has chosen the order of its loops."""
        return self.statement.definitions[0].loops is not None

    @cached_property
    def extents(self) -> dict[Sym, Expr]:
        return {r.var: r.extent for r in self.statement.domain}

    @cached_property
    def large(self) -> list[Sym]:
        return [var for var in self.order if not is_small(self.extents[var])]

    @cached_property
    def scatters(self) -> bool:
        s = self.statement
        return any(is_scatter(s, d, self.facts) for d in s.definitions)

    @cached_property
    def conditional(self) -> bool:
        return is_conditional(self.statement)

    @cached_property
    def reduced(self) -> list[Sym]:
        """The axes that accumulators run along."""
        s = self.statement
        found = {var for d in s.definitions for var in reduced_axes(s, d)}
        return [] if self.scatters else [var for var in self.order if var in found]

    @cached_property
    def spreadable(self) -> list[Sym]:
        """The axes whose points may run side by side without changing the result."""
        definitions = self.statement.definitions
        if self.scatters:
            # Lanes store in order, so the last axis will do if they do not all meet in one element.
            return [] if reduced_axes(self.statement, definitions[0]) else self.axes[-1:]
        if all(may_regroup(d) for d in definitions if d.combine):
            return self.order
        return [var for var in self.order if var not in self.reduced]

    def absent(self, free: Collection[Sym]) -> list[int]:
        return [k for k, var in enumerate(self.axes) if var not in free]


class Value(NamedTuple):
    """A register tile: what an expression that reads memory is, at all points of the tile."""

    nest: Nest
    expr: Expr


class Accumulator(NamedTuple):
    nest: Nest
    definition: Definition


Tensor: TypeAlias = Nest | Value | Accumulator | Func  # a Func is a shared tile
Layout: TypeAlias = RegisterLayout | SharedLayout


@record(frozen=True, eq=False)
class Instruction:
    nest: Nest
    operands: tuple[Value, ...]

    @property
    def tensors(self) -> list[Tensor]:
        return list(self.operands)


@record(frozen=True, eq=False)
class Elementwise(Instruction):
    result: Value

    @property
    def tensors(self) -> list[Tensor]:
        return [self.result, *self.operands]


@record(frozen=True, eq=False)
class Transfer(Instruction):
    """A load or a store. A gather's or scatter's indices are among the operands."""

    access: Access
    shared: bool  # the Func is a scratch tile, whose layout is ours to choose

    @property
    def tensors(self) -> list[Tensor]:
        return [self.nest, *self.operands, *[self.access.func] * self.shared]


@record(frozen=True, eq=False)
class Load(Transfer):
    result: Value

    @property
    def tensors(self) -> list[Tensor]:
        return [self.result, *super().tensors]


@record(frozen=True, eq=False)
class Store(Transfer):
    definition: Definition


@record(frozen=True, eq=False)
class Reduce(Store):
    @property
    def result(self) -> Accumulator:
        return Accumulator(self.nest, self.definition)

    @property
    def tensors(self) -> list[Tensor]:
        return [self.result, *super().tensors]


@record
class TileProgram:
    nests: list[Nest]
    scratch: frozenset[Func]
    instructions: list[Instruction] = field(default_factory=list)
    transfers: dict[Nest, list[Transfer]] = field(default_factory=dict)
    loads: dict[Value, Load] = field(default_factory=dict)


def tile_program(nests: list[Nest], scratch: frozenset[Func], has_values: bool) -> TileProgram:
    """Without values it has only the Transfers, from which nests and scratch get their layouts."""
    program = TileProgram(nests, scratch)
    for nest in nests:
        found = _instructions(nest, scratch, has_values)
        program.instructions += found
        program.transfers[nest] = [i for i in found if isinstance(i, Transfer)]
        program.loads |= {i.result: i for i in found if isinstance(i, Load)}
    return program


def _instructions(nest: Nest, scratch: frozenset[Func], has_values: bool) -> list[Instruction]:
    def is_tile(e: Expr) -> bool:
        # Pure index arithmetic has no home: each user computes it in its own layout.
        return bool(e.funcs) and not e.free.isdisjoint(nest.extents)

    def values(exprs: Collection[Expr]) -> tuple[Value, ...]:
        return tuple(Value(nest, e) for e in exprs if is_tile(e)) if has_values else ()

    found: list[Instruction] = []
    for a in () if has_values else accesses(nest.statement):
        if not (a.writes or a.free.isdisjoint(nest.extents)):
            found.append(Transfer(nest, (), a, a.func in scratch))
    for e in postorder(exprs_in(nest.statement.definitions), is_tile) if has_values else ():
        if isinstance(e, Read):
            access = Access(e.func, e.args)
            found.append(Load(nest, values(e.args), access, e.func in scratch, Value(nest, e)))
        else:
            found.append(Elementwise(nest, values(e.args), Value(nest, e)))
    for d in nest.statement.definitions:
        kind = Reduce if d.combine and nest.reduced else Store
        access = Access(d.func, d.index, writes=True)
        found.append(kind(nest, values(exprs_in([d])), access, d.func in scratch, d))
    return found
