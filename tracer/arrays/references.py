"""The arrays of a list, held by reference."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from copy import copy

from tracer.arrays.values.array import Array, empty
from tracer.arrays.values.layout import memory_order
from tracer.building.builder import current
from tracer.building.exit_values import Exported, Outputs, raising
from tracer.ir import index, ops
from tracer.ir.expr import INDEX, Expr, Func, all_of, cast
from tracer.ir.index import AXES
from tracer.ir.program import HoldItem, Slot, TakeItem
from tracer.traces.refusals import Unsupported
from tracer.traces.results import ResultExpr, TupleOf

GAPS = -1  # stands among the columns that vary, if some array is not dense


def kind_of(array: Array) -> tuple[object, ...]:
    """What all the arrays of one list have to share."""
    return array.func.dtype, array.dtype, array.lens, array.writeable, *memory_order(array)


def is_dense(array: Array) -> bool:
    resolve = current().resolve
    dense = index.dense_strides(array.extents, memory_order(array))
    return all(
        resolve(extent) is index.ONE or resolve(a) is resolve(b)
        for extent, a, b in zip(array.extents, array.steps, dense, strict=True)
    )


def _describe(array: Array) -> tuple[Expr, ...]:
    start = index.add(array.origin, array.offset)
    return (*array.extents, *array.steps, start, cast(array.whole, INDEX))


class References(Exported):
    """A Slot with the storage of each array. Its description is a row of integers in a table.

    The columns are the extents, the steps, the start within the ndarray that owns the storage, and
    whether it is that very ndarray. One that is the same for all is not read back.
    """

    def __init__(self, samples: Sequence[Array], varying: Collection[int]) -> None:
        builder, first = current(), samples[0]
        self.slot = builder.item_slot("items")
        self.kind, self.order = kind_of(first), memory_order(first)
        self.dtype, self.ndim = first.dtype, first.ndim
        self._storage, self._lens, self._writeable = first.func.dtype, first.lens, first.writeable
        self._known = {
            column: part
            for column, part in enumerate(_describe(first))
            if column not in varying and builder.is_fixed(part)
        }
        self._dense = GAPS not in varying
        for sample in samples:
            surprises = self.surprises(sample)
            self._known = {k: part for k, part in self._known.items() if k not in surprises}
            self._dense &= GAPS not in surprises

    @property
    def width(self) -> int:
        return 2 * self.ndim + 2

    @property
    def is_ragged(self) -> bool:
        """Whether only the table tells the arrays' shapes."""
        return not self._known.keys() >= set(range(self.ndim))

    def surprises(self, array: Array) -> set[int]:
        """The columns in which `load` would describe this array wrongly."""
        builder, parts = current(), _describe(array)
        found = {GAPS} if self._dense and not is_dense(array) else set()
        for column, known in self._known.items():
            same = builder.resolve(known) is builder.resolve(parts[column])
            if not (same or (column < self.ndim and builder.equate(known, parts[column]))):
                found.add(column)
        return found

    def store(self, table: Array, position: Expr, array: Array) -> None:
        """The array must be of our kind, with no `surprises`."""
        current().emit(HoldItem(self.slot, array.func, array.offset, position))
        for column, part in enumerate(_describe(array)):
            table.write((), (position, index.of(column)), part)

    def _part(self, table: Array, position: Expr, column: int) -> Expr:
        return self._known.get(column) or current().let(table.at((position, index.of(column))))

    def _extents(self, table: Array, position: Expr) -> tuple[Expr, ...]:
        return tuple(
            self._known.get(k) or index.maximum(self._part(table, position, k), 0)
            for k in range(self.ndim)
        )

    def load(self, table: Array, position: Expr) -> Array:
        extents = self._extents(table, position)
        *steps, start, whole = (
            self._part(table, position, k) for k in range(self.ndim, self.width)
        )
        if self._dense:
            steps = list(index.dense_strides(extents, self.order))
        array = Array(Func("item", self._storage, extents, tuple(steps)), self.order)
        array.dtype, array.lens, array.writeable = self.dtype, self._lens, self._writeable
        array.origin, array.whole = start, index.at_least(whole, 1)
        current().emit(TakeItem(array.func, self.slot, position))
        return array

    def select(self, positions: Array) -> References:
        """Those of another list, which has the arrays at these positions in this one."""
        builder, other = current(), copy(self)
        other.slot = builder.item_slot("items")
        with builder.loop(positions.extents[0]) as k:
            self._move(builder.let(positions.at((k,))), other.slot, k)
        return other

    def drop_first(self, remaining: Expr) -> None:
        with current().loop(remaining) as k:
            self._move(index.add(k, 1), self.slot, k)

    def _move(self, source: Expr, slot: Slot, target: Expr) -> None:
        current().emit(TakeItem(item := Func("item", self._storage, (), ()), self.slot, source))
        current().emit(HoldItem(slot, item, index.ZERO, target))

    def stack(self, table: Array) -> Array:
        """The arrays along a new first axis. If it `is_ragged`, there must be one at least."""
        shape = self._extents(table, index.ZERO)
        room = (current().simplify(index.maximum(extent, 0)) for extent in shape)
        result = empty("stacked", self.dtype, (table.extents[0], *room))
        with current().loop(table.extents[0]) as k:
            item, axes = self._load_shaped(table, k, shape), AXES[: self.ndim]
            result.write(shape, (k, *axes), item.at(axes))
        return result

    def concatenate(self, table: Array) -> Array:
        """The arrays end to end along their first axis. There must be one at least."""
        builder, count = current(), table.extents[0]
        rest, starts = self._extents(table, index.ZERO)[1:], empty("starts", INDEX, (count,))
        builder.store(total := builder.allocate("total", INDEX), index.ZERO)
        with builder.loop(count) as k:
            starts.write((), (k,), before := builder.load(total))
            builder.store(total, index.add(before, self._extents(table, k)[0]))
        result = empty("joined", self.dtype, (index.maximum(builder.load(total), 0), *rest))
        with builder.loop(count) as k:
            item, axes = self._load_shaped(table, k, rest), AXES[: self.ndim]
            at = index.add(builder.let(starts.at((k,))), axes[0])
            result.write((item.extents[0], *rest), (at, *axes[1:]), item.at(axes))
        return result

    def _load_shaped(self, table: Array, position: Expr, last_extents: Sequence[Expr]) -> Array:
        item = self.load(table, position)
        pairs = zip(reversed(item.extents), reversed(last_extents), strict=False)
        alike = all_of(*(index.equal(a, b) for a, b in pairs))
        current().check(alike, raising(ValueError, "all input arrays must have the same shape"))
        return item

    def export(self, outputs: Outputs) -> ResultExpr:
        """What `rebuild_views` needs besides the table."""
        if current().has_memmaps:
            raise Unsupported("a list of arrays that may or may not be memmaps")
        size = self._storage.itemsize
        shared = self.dtype, size, size // 2 if self._lens is ops.IMAG else 0, self._writeable
        return TupleOf((outputs.output(self.slot, list), *map(outputs.result_expr, shared)))
