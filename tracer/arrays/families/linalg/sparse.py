"""Compressed sparse matrices times dense arrays.

Sums keep SciPy's order, and so its bits, unless a large CSC matrix is cut into bands for threads.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from tracer.arrays.selecting.views import window
from tracer.arrays.values.arguments import same_extents
from tracer.arrays.values.array import Array, define, empty
from tracer.arrays.values.elements import UNSIGNED, element
from tracer.arrays.values.scalars import index_of
from tracer.arrays.values.short_axes import short_length
from tracer.building.builder import current
from tracer.ir import index
from tracer.ir.expr import INDEX, DType, Expr, cast, choose, const, read, where
from tracer.ir.index import AXES, ZERO
from tracer.ir.program import If
from tracer.ir.records import record
from tracer.traces.refusals import Unsupported

_MOST_UNROLLED = 4  # columns of the dense matrix
_BANDED_FROM = 1 << 15  # products
_ENTRIES_PER_SUM = 2  # a band needs so many, to repay each of its own sums
_ENTRIES_PER_ROW = 4  # likewise for a row of sums, since an entry costs less for each of those
_STRIP = 16  # columns of the dense matrix, which repay going through the sparse one again
_MOST_BANDS, _MOST_SUMS = 8, 1 << 23


@record(frozen=True, eq=False)
class Compressed:
    """A line is a row of a CSR matrix, or a column of a CSC one.

    SciPy trusts the indices, and reads any memory for wrong ones. Here they stay in bounds.
    """

    data: Array
    indices: Array
    starts: Array
    shape: tuple[Expr, Expr]
    is_by_rows: bool

    @property
    def transposed(self) -> Compressed:
        rows, columns = self.shape
        return replace(self, shape=(columns, rows), is_by_rows=not self.is_by_rows)

    @property
    def lines(self) -> Expr:
        return self.shape[not self.is_by_rows]

    def check(self) -> None:
        builder, parts = current(), (self.data, self.indices, self.starts)
        if any(x.ndim != 1 for x in parts) or any(x.dtype.kind != "i" for x in parts[1:]):
            raise Unsupported("a sparse matrix whose parts are not vectors of the usual dtypes")
        if self.data.dtype.char in "?e":
            raise Unsupported(f"a sparse matrix of {self.data.dtype}")
        pairs = (self.starts.count, index.add(self.lines, 1)), (self.indices.count, self.data.count)
        for a, b in pairs:
            if not builder.equate(a, b):
                builder.check(index.equal(a, b), "a sparse matrix whose parts do not match")
        for extent in self.shape:
            builder.check(index.within(extent, 1, 2**31), "a sparse matrix that is empty or vast")

    def start(self, line: index.Index) -> Expr:
        return cast(self.starts.at([index.of(line)]), INDEX)

    @contextmanager
    def entries(self, line: Expr, dtype: DType) -> Iterator[tuple[Expr, Expr]]:
        """Loop over a line. Gives each entry's position across it, unchecked, and its value."""
        builder, places = current(), (line, index.add(line, 1))
        starts = (self.start(index.minimum(place, self.lines)) for place in places)
        first, end = (builder.let(_at_most(start, self.data.count)) for start in starts)
        with builder.loop(index.sub(end, first)) as turn:
            at = [index.add(first, turn)]
            position = builder.let(cast(self.indices.at(at), INDEX))
            yield position, builder.let(cast(self.data.at(at), dtype))


def _at_most(position: Expr, last: Expr) -> Expr:
    """One comparison, in which a negative position is too large."""
    return cast(element("minimum", cast(position, UNSIGNED), cast(last, UNSIGNED)), INDEX)


def product(matrix: Compressed, dense: Array) -> Array:
    if dense.ndim not in (1, 2) or dense.dtype == np.float16:
        raise Unsupported("a sparse matrix times other than a vector or a matrix")
    same_extents(matrix.shape[1:], dense.extents[:1], "matmul: dimension mismatch")
    width = [index.of(short_length(n, _MOST_UNROLLED) or n) for n in dense.extents[1:]]
    dtype = np.result_type(matrix.data.dtype, dense.dtype)
    return (_by_rows if matrix.is_by_rows else _by_columns)(matrix, dense, width, dtype)


def _by_rows(matrix: Compressed, dense: Array, width: list[Expr], dtype: DType) -> Array:
    builder, (rows, columns), across = current(), matrix.shape, AXES[: len(width)]
    result = empty("product", dtype, [rows, *width])
    with builder.loop(rows) as line:
        total = define("total", width, const(0, dtype))
        with matrix.entries(line, dtype) as (column, value):
            factor = dense.at([_at_most(column, index.sub(columns, 1)), *across])
            term = element("multiply", value, cast(factor, dtype))
            total.write(width, across, element("add", total.at(across), term))
        result.write(width, [line, *across], total.at(across))
    return result


def _by_columns(matrix: Compressed, dense: Array, width: list[Expr], dtype: DType) -> Array:
    """Each band of columns has sums of its own. Their number follows from the sizes alone.

    Where those would cost too much, threads share the columns of a wide dense matrix instead.
    """
    builder, (rows, columns), across = current(), matrix.shape, AXES[: len(width)]
    shape, zero = [rows, *width], const(0, dtype)

    def add_column(sums: Array, line: Expr, dense: Array = dense) -> None:
        factor = dense.at([index.minimum(line, index.sub(columns, 1)), *across])
        factor = cast(factor if width else builder.let(factor), dtype)
        with matrix.entries(line, dtype) as (row, value):
            # The loads after a store may wait for its address, which a branch gives soonest.
            with builder.block() as body:
                total = element("add", sums.at([row, *across]), element("multiply", value, factor))
                sums.write(sums.extents[1:], [row, *across], total)
            builder.emit(If(index.within(row, 0, rows), tuple(body)))

    if (bands := _bands(matrix, width)) is None:
        result = define("product", shape, zero)
        if not (width and builder.decide(index.at_least(width[0], 2 * _STRIP))):
            with builder.loop(columns) as line:
                add_column(result, line)
            return result
        count = index.minimum(index.quotient(width[0], _STRIP), _MOST_BANDS)
        size = builder.let(index.ceil_quotient(width[0], count), always=True)
        with builder.loop(index.ceil_quotient(width[0], size)) as strip:
            start = index.mul(strip, size)
            length = index.minimum(size, index.sub(width[0], start))
            sums, factors = (window(x, 1, start, length) for x in (result, dense))
            with builder.loop(columns) as line:
                add_column(sums, line, factors)
        return result
    parts = empty("sums", dtype, [bands, *shape])
    size = builder.let(index.ceil_quotient(columns, bands), always=True)
    with builder.loop(bands) as band:
        sums = parts.remap(shape, [band, *AXES[: len(shape)]])
        sums.write(shape, AXES[: len(shape)], zero)
        with builder.loop(size) as turn:
            add_column(sums, index.add(index.mul(band, size), turn))

    def pair(band: int) -> Expr:
        return element(
            "add", *(parts.at([index.of(band + k), *AXES[: len(shape)]]) for k in (0, 1))
        )

    total = pair(0)  # written out, so that it can be computed where it is read
    for first in range(2, _MOST_BANDS, 2):
        total = element("add", total, choose(index.less(first, bands), pair(first), zero))
    return define("product", shape, total)


def _bands(matrix: Compressed, width: list[Expr]) -> Expr | None:
    """An even number, or None if threads would not pay."""
    builder, rows, entries = current(), matrix.shape[0], matrix.data.count
    affordable = index.quotient(_MOST_SUMS, index.maximum(index.mul(rows, *width), 1))
    needed = index.mul(rows, _ENTRIES_PER_ROW if width else _ENTRIES_PER_SUM)
    most = index.minimum(index.quotient(entries, needed), affordable)
    if not builder.decide(index.at_least(index.mul(entries, *width), _BANDED_FROM)):
        return None
    if not builder.decide(index.at_least(most, 2)):
        return None
    return index.clamp(index.mul(index.quotient(most, 2), 2), 2, _MOST_BANDS)


def diagonal(matrix: Compressed, k: Any = 0) -> Array:
    """Entries that are stored twice add up."""
    builder, dtype = current(), matrix.data.dtype
    shift = index.mul(index.clamp(index_of(k), -(2**31), 2**31), 1 if matrix.is_by_rows else -1)
    line, place = index.maximum(index.sub(ZERO, shift), 0), index.maximum(shift, 0)
    room = index.sub(matrix.lines, line), index.sub(matrix.shape[matrix.is_by_rows], place)
    length = builder.simplify(index.maximum(index.minimum(*room), 0))
    result = empty("diagonal", dtype, [length])
    with builder.loop(length) as turn:
        builder.store(total := builder.allocate("total", dtype), zero := const(0, dtype))
        with matrix.entries(index.add(line, turn), dtype) as (position, value):
            is_on_it = index.equal(position, index.add(place, turn))
            builder.store(total, element("add", read(total), where(is_on_it, value, zero)))
        result.write((), [turn], read(total))
    return result
