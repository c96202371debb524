"""The traced array: a window on a Func."""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tracer.arrays.values.scalars import Traced, check_type_is_known, python_int, static_int
from tracer.building.builder import current
from tracer.building.exit_values import Outputs
from tracer.building.writes import Input
from tracer.ir import index, ops
from tracer.ir.expr import FALSE, TRUE, DType, Expr, Func, all_of, apply, negation, read
from tracer.ir.index import AXES, ZERO
from tracer.ir.ops import Op
from tracer.ir.rewrite import substituter
from tracer.traces.guards import is_writeable
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.results import Call, Passed, ResultExpr
from tracer.traces.sources import Viewed
from tracer.traces.views import as_memmap, one_view, rebuild_view

OVERLAPPING = "overlapping"  # of a view that is writeable, but whose elements may share memory


class Form(enum.Enum):
    """An array's class, in a trace that has memmaps. With no elements, each is an ndarray."""

    NDARRAY = enum.auto()
    ON_FILE = enum.auto()  # a memmap, and so are its slices
    IN_MEMORY = enum.auto()  # a copy of a memmap is one too, but its slices are not


class Array(Traced):
    """Stands for one ndarray object. Its description never changes; its elements may.

    User code must reach attributes through `tracer.arrays.attribute`, which hides these.
    """

    type = np.ndarray

    func: Func  # the storage
    coordinates: tuple[Expr, ...]  # the Func's index of the element at `AXES[:ndim]`
    extents: tuple[Expr, ...]  # never negative; they read no memory
    steps: tuple[Expr, ...]  # NumPy's strides, in elements of the Func
    ranks: tuple[int, ...]  # orders the axes by the size of their step; 0 where it is 0
    dtype: DType
    lens: Op | None = None  # REAL, IMAG or BITCAST, if the elements are not the Func's own
    # False for a read-only view, None if NumPy warns of a write, or OVERLAPPING.
    writeable: bool | str | None = True
    whole: Expr = TRUE  # whether this is the very ndarray that owns the Func's storage
    origin: Expr = ZERO  # of the Func within that ndarray; not zero only out of a Slot
    identity: Expr | None = None  # of a view that is or was in a Slot: numbers where it was made
    reshaped: Array | None = None  # the array that this is a plain reshape of
    listed: Any = None  # if this stands for a list or range of numbers: their type
    form: Form | None = None  # if it is known; see `tracer.arrays.memmaps`

    def __init__(self, func: Func, order: Sequence[int] | None = None) -> None:
        """All of a Func. `order` lists its dimensions from the largest stride to the least."""
        self.func, self.dtype = func, func.dtype
        self.coordinates, self.extents, self.steps = AXES[: func.ndim], func.extents, func.strides
        order = range(func.ndim) if order is None else order
        self.ranks = tuple(
            0 if step is ZERO else func.ndim - order.index(dim)
            for dim, step in enumerate(self.steps)
        )

    @property
    def ndim(self) -> int:
        return len(self.extents)

    @property
    def shape(self) -> tuple[Any, ...]:
        """As the user sees it: ints, and Scalars that are Python ints."""
        return tuple(map(python_int, self.extents))

    @property
    def count(self) -> Expr:
        return index.mul(*self.extents)

    @property
    def offset(self) -> Expr:
        """Of the first element from the Func's first, in elements of the Func."""
        if self.coordinates == AXES[: len(self.extents)]:
            return ZERO
        return index.address(self.locate([ZERO] * self.ndim), self.func.strides)

    def locate(self, at: Sequence[Expr]) -> tuple[Expr, ...]:
        """The Func's index of the element at these coordinates."""
        if self.coordinates == AXES[: len(at)] and len(at) == self.func.ndim:
            return tuple(at)
        return tuple(map(substituter(dict(zip(AXES, at, strict=False))), self.coordinates))

    def at(self, at: Sequence[Expr]) -> Expr:
        """The element at these coordinates, which must be in range. It reads memory."""
        element = read(self.func, self.locate(at))
        return apply(self.lens, (element,), self.dtype) if self._converts and self.lens else element

    @property
    def _converts(self) -> bool:
        return self.dtype != self.func.dtype

    def spread(self, ndim: int) -> Expr:
        """The element that broadcasting puts at `AXES[:ndim]`."""
        return self.at(self.spread_axes(ndim))

    def spread_axes(self, ndim: int) -> list[Expr]:
        builder = current()

        def position(axis: Expr, extent: Expr) -> Expr:
            if extent in builder.elastic:
                return index.minimum(axis, index.sub(extent, 1))
            return ZERO if builder.at_most_one(extent) else axis

        return list(map(position, AXES[ndim - self.ndim : ndim], self.extents))

    def remap(
        self, extents: Sequence[Expr], at: Sequence[Expr], steps: Sequence[Expr] | None = None
    ) -> Array:
        """The view whose element at `AXES` is this array's at `at`, which must be in range.

        `steps` follow from `at` where that is affine.
        """
        view = Array.__new__(Array)
        view.func, view.dtype, view.lens = self.func, self.dtype, self.lens
        view.writeable, view.origin, view.whole = self.writeable, self.origin, FALSE
        view.extents, view.coordinates = tuple(extents), self.locate(at)
        axes = AXES[: len(extents)]
        if steps is None:
            address = index.address(at, self.steps)
            steps = [index.split(address, axis)[0] for axis in axes]
        view.steps = tuple(steps)
        inherited = [
            max((r for r, e in zip(self.ranks, at, strict=True) if axis in e.free), default=0)
            for axis in axes
        ]
        ascending = sorted(range(len(axes)), key=lambda dim: (inherited[dim], -dim))
        view.ranks = tuple(r and 1 + ascending.index(dim) for dim, r in enumerate(inherited))
        return view

    def write(
        self,
        domain: Sequence[Expr],
        at: Sequence[Expr],
        value: Expr,
        combine: Op | None = None,
        where: Expr = TRUE,
    ) -> None:
        """`self[at] = value` for `AXES` over the extents `domain`; see `Definition`."""
        builder = current()
        self.check_writeable()
        target = self.locate(at)
        if self.lens and combine:
            raise Unsupported("accumulating into a view of another dtype")
        if self.lens and self.func.dtype.kind == "b":
            raise Unsupported("writing booleans through a view of another dtype")
        if self.lens is ops.BITCAST:
            value = apply(ops.BITCAST, (value,), self.func.dtype) if self._converts else value
        elif self.lens:
            other = ops.IMAG if self.lens is ops.REAL else ops.REAL
            kept = apply(other, (read(self.func, target),), self.dtype)
            parts = (value, kept) if self.lens is ops.REAL else (kept, value)
            value = apply(ops.COMPLEX, parts, self.func.dtype)
        builder.realize(domain, self.func, target, value, combine, where)

    def check_writeable(self) -> None:
        given = current().effects.inputs.get(self.func)
        if self.writeable == OVERLAPPING:
            raise Unsupported("a write to a view whose elements may share memory", Why.OVERLAP)
        if not self.writeable or (given and not is_writeable(given.array)):
            current().raises("assignment destination is read-only")

    def export(self, outputs: Outputs) -> ResultExpr:
        given = current().effects.inputs.get(self.func)
        if not current().has_memmaps or self.form is Form.NDARRAY:
            return self._export_ndarray(given, outputs)
        mapped = Passed(given.source.base) if given and isinstance(given.source, Viewed) else None
        if mapped and self.whole is TRUE:
            return mapped
        if self.form is None:
            raise Unsupported("a result that may or may not be a memmap")
        return Call(as_memmap, (self._export_ndarray(given, outputs), *filter(None, [mapped])))

    def _export_ndarray(self, given: Input | None, outputs: Outputs) -> ResultExpr:
        if not (given and self.whole is TRUE):
            check_type_is_known(self.dtype)
        owner: ResultExpr = Passed(given.source) if given else outputs.output(self.func, np.ndarray)
        if memmap := current().memo.get(("memmap", self.func)):
            owner = outputs.result_expr(memmap)
        if self.whole is TRUE:
            return owner
        size = self.func.unit
        start = index.mul(index.add(self.origin, self.offset), size)
        start = index.add(start, self.dtype.itemsize if self.lens is ops.IMAG else 0)
        strides = tuple(index.mul(step, size) for step in self.steps)
        layout = (self.whole, self.dtype, start, self.extents, strides, self.writeable)
        view: ResultExpr = Call(rebuild_view, (owner, *map(outputs.result_expr, layout)))
        if self.identity is None:
            return view
        # One view may leave by several Slots, and must still be one object.
        marks = (self.identity, start, *self.extents, *strides)
        for other_marks, other_owner, other in outputs.views:
            if len(marks) == len(other_marks):
                same = all_of(negation(self.whole), *map(index.equal, marks, other_marks))
                if same is not FALSE:
                    view = Call(
                        one_view, (outputs.result_expr(same), owner, other_owner, view, other)
                    )
        outputs.views.append((marks, owner, view))
        return view

    def __setitem__(self, key: Any, value: Any) -> None:
        self.operations.set_item(self, key, value)

    def __len__(self) -> int:
        """Specialises on the length; `shape[0]` does not."""
        if not self.ndim:
            current().raises("len() of unsized object")
        return static_int(self.extents[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def __repr__(self) -> str:
        return f"<array of {self.dtype}>"


def empty(
    name: str, dtype: DType, extents: Sequence[Expr], order: Sequence[int] | None = None
) -> Array:
    """A new array with undefined contents; `order` lists its axes, outermost first."""
    builder = current()
    return Array(builder.allocate(name, dtype, list(map(builder.resolve, extents)), order), order)


def define(
    name: str,
    extents: Sequence[Expr],
    value: Expr,
    order: Sequence[int] | None = None,
    where: Expr = TRUE,
) -> Array:
    """A new array whose element at `AXES` is `value`, and undefined outside `where`."""
    builder = current()
    result = empty(name, value.dtype, extents, order)
    builder.realize(result.extents, result.func, result.coordinates, value, None, where)
    if where is TRUE:
        builder.memo["definition", result.func] = value, builder.effects.clock
    return result
