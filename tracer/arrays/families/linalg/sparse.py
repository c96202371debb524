"""Compressed sparse matrices times dense arrays. Sums keep SciPy's order, and so its bits."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tracer.arrays.values.arguments import same_extents
from tracer.arrays.values.array import Array, define, empty
from tracer.arrays.values.elements import element
from tracer.arrays.values.scalars import index_of
from tracer.building.builder import current
from tracer.ir import index
from tracer.ir.expr import INDEX, DType, Expr, cast, const, read, where
from tracer.ir.index import AXES, ZERO
from tracer.ir.records import record
from tracer.traces.refusals import Unsupported


@record(frozen=True, eq=False)
class Compressed:
    """A line is a row of a CSR matrix, or a column of a CSC one.

    SciPy trusts the indices, and reads any memory for wrong ones. Here they are clamped.
    """

    data: Array
    indices: Array
    starts: Array
    shape: tuple[Expr, Expr]
    is_by_rows: bool

    @property
    def transposed(self) -> Compressed:
        rows, columns = self.shape
        return Compressed(
            self.data, self.indices, self.starts, (columns, rows), not self.is_by_rows
        )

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
        """Loop over a line. Gives each entry's position across it, and its value."""
        builder, last = current(), index.sub(self.shape[self.is_by_rows], 1)
        first = builder.let(index.clamp(self.start(line), 0, self.data.count))
        end = builder.let(index.clamp(self.start(index.add(line, 1)), 0, self.data.count))
        with builder.loop(index.sub(end, first)) as turn:
            at = [index.add(first, turn)]
            position = builder.let(index.clamp(cast(self.indices.at(at), INDEX), 0, last))
            yield position, builder.let(cast(self.data.at(at), dtype))


def product(matrix: Compressed, dense: Array) -> Array:
    builder, (rows, columns) = current(), matrix.shape
    if dense.ndim not in (1, 2) or dense.dtype == np.float16:
        raise Unsupported("a sparse matrix times other than a vector or a matrix")
    same_extents([columns], dense.extents[:1], "matmul: dimension mismatch")
    dtype, width = np.result_type(matrix.data.dtype, dense.dtype), dense.extents[1:]
    across, zero = AXES[: len(width)], const(0, dtype)

    def added(total: Expr, value: Expr, row: Expr) -> Expr:
        term = element("multiply", value, cast(dense.at([row, *across]), dtype))
        return element("add", total, term)

    if matrix.is_by_rows and not width:
        result = empty("product", dtype, [rows])
        with builder.loop(rows) as line:
            builder.store(total := builder.allocate("total", dtype), zero)
            with matrix.entries(line, dtype) as (column, value):
                builder.store(total, added(read(total), value, column))
            result.write((), [line], read(total))
        return result
    result = define("product", [rows, *width], zero)
    with builder.loop(matrix.lines) as line, matrix.entries(line, dtype) as (position, value):
        row, column = (line, position)[:: 1 if matrix.is_by_rows else -1]
        result.write(width, [row, *across], added(result.at([row, *across]), value, column))
    return result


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
