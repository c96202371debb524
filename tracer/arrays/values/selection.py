"""`x[mask]`, kept at full size for as long as all work on it is under that one mask."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tracer.arrays.values.array import Array, define, empty
from tracer.arrays.values.layout import memory_order
from tracer.building.builder import current
from tracer.ir import index, ops
from tracer.ir.expr import BOOL, INDEX, Expr, Read, Sym, cast, read
from tracer.ir.index import AXES, ONE, ZERO
from tracer.ir.rewrite import reads_in, rewriter, substitute

_MAX_EXPANSIONS = 6  # how many operations deep two masks are compared
_MAX_GATHERS, _MAX_HEIGHT = 3, 8  # of a formula that is computed from the chosen elements


class Mask:
    """A boolean array as it was at one moment. What is derived from it is computed there."""

    def __init__(self, source: Array) -> None:
        builder = current()
        value = cast(source.at(AXES[: source.ndim]), BOOL)
        self.flags = define("mask", source.extents, value, memory_order(source))
        self.extents, self.ndim = self.flags.extents, source.ndim
        self.frame, self.clock = builder.frame, builder.effects.clock
        self._place = builder.reserve()
        self._count: Expr | None = None
        self._table: Array | None = None
        self.is_packed = False  # some loop has gone over the positions

    def at(self, first_axis: int) -> Expr:
        return self.flags.at(AXES[first_axis : first_axis + self.ndim])

    @property
    def count(self) -> Expr:
        builder = current()
        if self._count is None:
            with builder.filling(self._place):
                total = builder.allocate("count", INDEX)
                builder.store(total, ZERO)
                builder.realize(self.extents, total, (), cast(self.at(0), INDEX), ops.OPS["add"])
                self._count = index.maximum(builder.load(total), 0)
            builder.mask_counts.add(self._count)
        return self._count

    @property
    def table(self) -> Array:
        """The coordinates of each true element, a row for each."""
        if self._table is None:
            extents = self.count, index.of(self.ndim)
            with current().filling(self._place):
                self._table = empty("positions", INDEX, extents)
                with self.packing() as (at, row, has_room):
                    for dim, counter in enumerate(at):
                        self._table.write((), (row, index.of(dim)), counter, where=has_room)
        return self._table

    @contextmanager
    def packing(self) -> Iterator[tuple[list[Sym], Expr, Expr]]:
        """Loop over all positions. Gives one, the row that is next, and whether that exists.

        Writing at every position and advancing past the true ones needs no erratic branch.
        """
        builder, count = current(), self.count
        self.is_packed = True
        filled = builder.allocate("filled", INDEX)
        builder.store(filled, ZERO)
        with builder.loops(self.extents, exact=True) as at:
            row = builder.load(filled)
            yield at, row, index.less(row, count)
            builder.store(filled, index.add(row, cast(self.flags.at(at), INDEX)))

    def coordinates(self, row: Expr) -> list[Expr]:
        return [self.table.at((row, index.of(dim))) for dim in range(self.ndim)]


def expanded(array: Array) -> Expr:
    """The array's element at `AXES`, with the operations that made it written out if possible."""
    builder = current()

    def expand(node: Expr) -> Expr:
        if isinstance(node, Read) and ("definition", node.func) in builder.memo:
            value, clock = builder.memo["definition", node.func]
            if builder.unchanged_since(node, clock) and builder.unchanged_since(value, clock):
                return substitute(value, dict(zip(AXES, node.args, strict=False)))
        return node

    e = array.at(AXES[: array.ndim])
    for _ in range(_MAX_EXPANSIONS):
        previous, e = e, rewriter(expand, lambda node: node.funcs)(e)
        if e is previous or len(reads_in([e])) > 16:
            break
    return e


def mask_of(source: Array) -> Mask:
    """The Mask for the present values: an earlier one if it is sure to hold the same."""
    builder = current()
    extents = tuple(map(builder.resolve, source.extents))
    values = source.at(AXES[: source.ndim]), expanded(source)
    for value in values:
        found: Mask | None = builder.memo.get(("mask", value, extents))
        if found and found.frame.is_open and builder.unchanged_since(value, found.clock):
            return found
    mask = Mask(source)
    builder.memo.update({("mask", value, extents): mask for value in values})
    return mask


class Selection(Array):
    """An array whose `axis` runs over the true elements of a mask.

    `dense` has the mask's axes in place of that one, and is defined only where the mask holds.
    Asking for the storage compacts it, back where it was made; from then on it is a plain array.
    """

    def __init__(self, mask: Mask, axis: int, dense: Array, is_copy: bool = False) -> None:
        """`is_copy`: `dense` copies a whole Func that is laid out like it, so costs nothing."""
        self.mask, self.axis, self.dtype = mask, axis, dense.dtype
        self.renew(dense)
        self._is_copy = is_copy

    def renew(self, dense: Array) -> None:
        builder = current()
        builder.renewals += "dense" in vars(self)
        self.dense, self._is_copy = dense, False
        self._formula = dense.at(AXES[: dense.ndim])  # it reads only what never changes
        self._frame, self._checkpoints = builder.frame, builder.checkpoints
        self._place = builder.reserve()

    def derive(self, value: Expr, operands: Sequence[Any]) -> None:
        """Note how `dense` was defined, so that compacting can compute the chosen elements only."""
        builder = current()
        known = {
            x.dense.at(AXES[: x.dense.ndim]): x._formula
            for x in filter(is_lazy, operands)
            if x._frame is builder.frame
        }
        if known.keys() >= set(reads_in([value])) and not builder.in_loop:
            formula = rewriter(lambda e: known.get(e, e))(value)
            if len(formula.funcs) <= _MAX_GATHERS and formula.height <= _MAX_HEIGHT:
                self._formula = formula

    @property
    def ndim(self) -> int:
        return self.dense.ndim - self.mask.ndim + 1

    @property
    def is_lazy(self) -> bool:
        """A loop could change the compact form on one turn and read `dense` on the next."""
        return "func" not in vars(self) and self._frame.loop_start == current().frame.loop_start

    @property
    def is_renewable(self) -> bool:
        """Whether a change here is sure to happen exactly once."""
        builder = current()
        return self._frame is builder.frame and self._checkpoints == builder.checkpoints

    def __getattr__(self, name: str) -> Any:
        if name == "extents":
            full, after = self.dense.extents, self.axis + self.mask.ndim
            self.extents = (*full[: self.axis], self.mask.count, *full[after:])
        elif name in ("func", "coordinates", "steps", "ranks"):
            self._compact()
        else:
            return super().__getattr__(name)
        return vars(self)[name]

    def _compact(self) -> None:
        """The first vector of a mask is packed as it is: a table of positions may be far larger."""
        axis, width, extents = self.axis, self.mask.ndim, self.extents
        if self._is_copy and self.ndim == 1 and not self.mask.is_packed:
            with current().filling(self._place):
                vars(self).update(vars(compact := empty("selection", self.dtype, extents)))
                with self.mask.packing() as (point, row, has_room):
                    compact.write((), (row,), self.dense.at(point), where=has_room)
            return
        at = [*AXES[:axis], *self.mask.coordinates(AXES[axis]), *AXES[axis + 1 : self.ndim]]
        others = [d for d in memory_order(self.dense) if not axis <= d < axis + width]
        order = [axis, *(d if d < axis else d - width + 1 for d in others)]
        with current().filling(self._place):
            compact = empty("selection", self.dtype, extents, order)
            value = substitute(self._formula, dict(zip(AXES, at, strict=False)))
            compact.write(extents, AXES[: self.ndim], value)
        vars(self).update(vars(compact))


def is_lazy(value: Any) -> bool:
    return isinstance(value, Selection) and value.is_lazy


def select(array: Array, flags: Array, axis: int) -> Selection:
    mask = mask_of(flags)
    value = array.at(AXES[: array.ndim])
    snapshot = define("selected", array.extents, value, memory_order(array))
    is_copy = array.func.strides == snapshot.func.strides and array.func.ndim == array.ndim
    return Selection(
        mask, axis, snapshot, is_copy and value is read(array.func, AXES[: array.ndim])
    )


def under_mask(value: Any, mask: Mask, tail: int) -> Any:
    """An operand at full size, for a mask that `tail` axes follow; None if it has no such form."""
    if not isinstance(value, Array) or (value.ndim <= tail and not is_lazy(value)):
        return value
    axis = value.ndim - tail - 1
    if isinstance(value, Selection) and value.is_lazy:
        return value.dense if value.mask is mask and value.axis == axis else None
    if current().resolve(value.extents[axis]) is not ONE:
        return None
    extents = (*value.extents[:axis], *[ONE] * mask.ndim, *value.extents[axis + 1 :])
    return value.remap(extents, [*AXES[:axis], ZERO, *AXES[axis + mask.ndim : len(extents)]])


def common_mask(operands: Sequence[Any]) -> tuple[Mask, int, list[Any]] | None:
    """The one mask of these operands, how many axes follow it, and the operands at full size."""
    first = next(filter(is_lazy, operands), None)
    if first is None:
        return None
    tail = first.ndim - first.axis - 1
    dense = [under_mask(value, first.mask, tail) for value in operands]
    return None if any(value is None for value in dense) else (first.mask, tail, dense)
