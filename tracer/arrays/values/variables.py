"""A name whose array changes identity: round a loop, or between the arms of a branch."""

from __future__ import annotations

import copy

from tracer.arrays.values.array import Array, Form
from tracer.arrays.values.layout import memory_order
from tracer.building.builder import Checkpoint, current
from tracer.ir import index
from tracer.ir.expr import BOOL, INDEX, TRUE, Expr, Func
from tracer.ir.program import Hold, Slot, Take
from tracer.traces.refusals import Unsupported, Why


class ArrayVariable:
    """A Slot, and a variable for each part of the description that differs among its arrays.

        variable = ArrayVariable("u", first, builder.checkpoint())
        variable.declare(); variable.store(first)
        ...  # in the body: u = variable.load(), and at its end variable.store(last)
        if variable.widen(last): ...  # roll back and trace again, from `declare`

    `store` does nothing useful with an array that `widen` has not seen or would widen for.
    """

    def __init__(self, name: str, first: Array, outside: Checkpoint) -> None:
        """Syms that were bound after `outside` are taken to be out of scope at a `load`."""
        self.name, self.dtype, self.writeable = name, first.dtype, first.writeable
        self._slot = Slot(name)
        self._serial = outside.serial
        self._order = memory_order(first)
        self._form = None if first.form is Form.ON_FILE else first.form  # it would lose its file
        self._dense = True
        self._ones: set[int] = set()  # axes along which some of the arrays broadcast
        self._parts: list[Expr | None] = list(self._describe(first))  # None where they differ
        self._cells: dict[int, Func] = {}
        self.widen(first)

    def accepts(self, array: Array) -> bool:
        """Whether one variable can hold both this array and the first."""
        kind = (array.dtype, array.ndim, array.writeable, array.lens)
        return kind == (self.dtype, len(self._order), self.writeable, None)

    def widen(self, array: Array) -> bool:
        """Make room for this array too. True if code that used the variable is now out of date."""
        if not self.accepts(array):
            raise Unsupported(
                f"{self.name!r} holds arrays of different types or dimensions", Why.MIXED_TYPES
            )
        builder, before = current(), self._state()
        builder.effects.hold(array.func)
        self._form = self._form if array.form is self._form else None
        self._ones.update(
            dim
            for dim, n in enumerate(array.extents)
            if n in builder.elastic or builder.at_most_one(n)
        )
        for k, (old, new) in enumerate(zip(self._parts, self._describe(array), strict=True)):
            if old is not None:
                local = any(s.serial > self._serial and not builder.is_fixed(s) for s in old.free)
                same = builder.resolve(old) is builder.resolve(new)
                # Lengths that agree now, such as those of two buffers, are nearly always meant to.
                if local or not (same or (k < array.ndim and builder.equate(old, new))):
                    self._parts[k] = None
        dense = index.dense_strides(array.extents, self._order)
        self._dense &= all(
            builder.resolve(extent) is index.ONE or builder.resolve(a) is builder.resolve(b)
            for extent, a, b in zip(array.extents, array.steps, dense, strict=True)
        )
        return before != self._state()

    def loosen_like(self, other: ArrayVariable) -> None:
        """Let the same parts vary as in another variable for arrays of this kind."""
        self._parts = [
            theirs and own for own, theirs in zip(self._parts, other._parts, strict=True)
        ]
        self._form = self._form if other._form is self._form else None
        self._dense &= other._dense
        self._ones |= other._ones

    def forget_identity(self) -> None:
        self._parts[-3] = None

    def afresh(self, outside: Checkpoint) -> ArrayVariable | None:
        """One for the same arrays in another walk, unless it describes them by this one's names."""
        if not all(map(current().is_fixed, filter(None, self._parts))):
            return None
        other = copy.copy(self)
        other._slot, other._serial = Slot(self.name), outside.serial
        other._parts, other._ones = [*self._parts], {*self._ones}
        return other

    def _state(self) -> tuple[object, ...]:
        ones = {dim for dim in self._ones if self._parts[dim] is None}
        return self._dense, self._form, *self._parts, ones

    def declare(self) -> None:
        """Allocate the variables, in a block that encloses every `store` and `load`."""
        ndim, last = len(self._order), len(self._parts) - 1
        self._cells = {
            k: current().allocate(self.name, BOOL if k == last else INDEX)
            for k, part in enumerate(self._parts)
            if part is None and not (self._dense and ndim <= k < 2 * ndim)
        }

    def store(self, array: Array) -> None:
        builder, parts = current(), self._describe(array)
        builder.emit(Hold(self._slot, array.func, array.offset))
        for k, cell in self._cells.items():
            builder.store(cell, parts[k])

    def load(self) -> Array:
        builder, ndim = current(), len(self._order)
        parts = [
            builder.load(self._cells[k]) if k in self._cells else part or index.ZERO
            for k, part in enumerate(self._parts)
        ]
        extents = tuple(
            index.maximum(n, 0) if k in self._cells else n for k, n in enumerate(parts[:ndim])
        )
        builder.elastic.update(extents[dim] for dim in self._ones if dim in self._cells)
        steps = index.dense_strides(extents, self._order) if self._dense else parts[ndim:-3]
        array = Array(Func(self.name, self.dtype, extents, tuple(steps)), self._order)
        array.origin, array.whole, array.writeable = parts[-2], parts[-1], self.writeable
        array.form, array.identity = self._form, parts[-3]
        builder.emit(Take(array.func, self._slot))
        return array

    @staticmethod
    def _describe(array: Array) -> tuple[Expr, ...]:
        pairs = zip(array.extents, array.steps, strict=True)
        steps = [index.ZERO if extent is index.ONE else step for extent, step in pairs]
        if array.identity is None and array.whole is not TRUE:
            array.identity = index.of(current().effects.tick())
        start = index.add(array.origin, array.offset)
        return (*array.extents, *steps, array.identity or index.ZERO, start, array.whole)
