"""Sums of products over labelled axes: what every dot, matrix product and einsum comes to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from itertools import pairwise

import numpy as np

from tracer.arrays.computing.reductions import SINGLE, fold
from tracer.arrays.values.array import Array, define, empty
from tracer.arrays.values.elements import cast_element, element
from tracer.building.builder import current
from tracer.ir import index
from tracer.ir.expr import DType, Expr, cast, const
from tracer.ir.index import AXES, ONE, ZERO
from tracer.ir.ops import OPS
from tracer.ir.program import Definition, Extern, Operand, Range, Realize
from tracer.ir.records import record
from tracer.ir.routines.ufuncs import MATMUL

Label = int | str
Sizes = Mapping[Label, Expr]

_SHORT = 8  # lowering unrolls a sum of up to this many terms
_OUTER_LIKE = 4  # with so few terms, writing the result is all the cost there is


@record(frozen=True)
class Term:
    """An operand with a label for each axis. An axis of one element serves all of its label."""

    array: Array
    labels: Sequence[Label]

    def at(self, positions: Mapping[Label, Expr]) -> Expr:
        pairs = zip(self.labels, self._moving(), strict=True)
        return self.array.at([positions[label] if moves else ZERO for label, moves in pairs])

    @property
    def steps(self) -> dict[Label, Expr]:
        """For the labels along which it varies, from the largest step to the least."""
        steps: dict[Label, Expr] = {}
        moving = self._moving()
        for dim in sorted(range(self.array.ndim), key=lambda dim: -self.array.ranks[dim]):
            if moving[dim]:
                label = self.labels[dim]
                steps[label] = index.add(steps.get(label, ZERO), self.array.steps[dim])
        return steps

    def _moving(self) -> list[bool]:
        return [current().resolve(extent) is not ONE for extent in self.array.extents]


def contract(
    name: str,
    terms: Sequence[Term],
    output: Sequence[Label],
    sizes: Sizes,
    dtype: DType,
    order: Sequence[int] | None = None,
) -> Array:
    """The product of the terms, summed over the labels that `output` leaves out.

    `order` lists the result's axes, outermost first.
    """
    order = range(len(output)) if order is None else order
    # NumPy's loops for the other dtypes are naive, and a Definition beats them.
    if len(terms) == 2 and dtype.char in "fdFD?":
        layout = [output[dim] for dim in order]
        for left, right in (terms, terms[::-1]):
            groups = _matrix_groups(left, right, layout, sizes)
            if groups and layout.index(groups.rows[-1]) < layout.index(groups.columns[-1]):
                return _matrix_product(name, left, right, groups, output, sizes, dtype, order)
    return _sum_of_products(name, terms, output, sizes, dtype, order)


def _sum_of_products(
    name: str,
    terms: Sequence[Term],
    output: Sequence[Label],
    sizes: Sizes,
    dtype: DType,
    order: Sequence[int],
) -> Array:
    labels = list(dict.fromkeys((*output, *(label for term in terms for label in term.labels))))
    positions = dict(zip(labels, AXES, strict=False))
    working = SINGLE if dtype == np.float16 else dtype  # as in NumPy's loops
    times, plus = ("logical_and", "logical_or") if dtype.kind == "b" else ("multiply", "add")
    factors = [cast(cast_element(term.at(positions), dtype), working) for term in terms]
    value, summed = reduce(partial(element, times), factors), range(len(output), len(labels))
    extents = [sizes[label] for label in labels]
    if len(terms) == 2 and summed and dtype.char in "fdFD":
        total = define(name, extents[: len(output)], const(0, dtype), order or None)
        dot = Definition(total.func, total.coordinates, value, OPS[plus], is_dot=True)
        current().emit(Realize(tuple(map(Range, AXES, extents)), (dot,)))
        return total
    total = fold(name, OPS[plus], extents, value, summed, order=[*order, *summed])
    if working == dtype:
        return total
    return define(name, total.extents, cast(total.at(AXES[: total.ndim]), dtype), order)


@record(frozen=True)
class _Groups:
    batch: list[Label]
    rows: list[Label]
    inner: list[Label]
    columns: list[Label]


def _size(labels: Sequence[Label], sizes: Sizes) -> Expr:
    return current().resolve(index.mul(*(sizes[label] for label in labels)))


def settle_if_short(extent: Expr) -> None:
    """Compile for this very length if it is short enough to unroll, and has not varied."""
    builder = current()
    hint, key = builder.hint(extent), ("short extent", builder.line, repr(extent))
    if hint is not None and hint <= _SHORT and not builder.history.varies(key, hint):
        builder.specialise(extent)


def _matrix_groups(
    left: Term, right: Term, layout: Sequence[Label], sizes: Sizes
) -> _Groups | None:
    """The roles of the labels, if this is a product of matrices that is worth a call of BLAS."""
    ours, theirs = left.steps, right.steps
    if (ours.keys() ^ theirs.keys()) - set(layout):
        return None
    groups = _Groups(
        batch=[label for label in layout if label in ours and label in theirs],
        rows=[label for label in layout if label in ours and label not in theirs],
        inner=[label for label in ours if label not in layout],
        columns=[label for label in layout if label in theirs and label not in ours],
    )

    def at_most(labels: Sequence[Label], limit: int) -> bool:
        size = index.static(_size(labels, sizes))
        return size is not None and size <= limit

    if at_most(groups.inner, _SHORT):
        for label in (*groups.rows, *groups.columns):
            settle_if_short(sizes[label])
    narrow = at_most(groups.rows, _SHORT) or at_most(groups.columns, _SHORT)
    short = at_most(groups.inner, _SHORT if narrow else _OUTER_LIKE)
    if groups.batch:  # BLAS has the better of a stack of the largest that would be unrolled
        short &= any(at_most(g, _SHORT - 1) for g in (groups.rows, groups.inner, groups.columns))
    return groups if groups.rows and groups.columns and not short else None


def _matrix_product(
    name: str,
    left: Term,
    right: Term,
    groups: _Groups,
    output: Sequence[Label],
    sizes: Sizes,
    dtype: DType,
    order: Sequence[int],
) -> Array:
    builder = current()
    batch, rows, inner, columns = groups.batch, groups.rows, groups.inner, groups.columns
    left = _fit_for_blas(left, batch, rows, inner, sizes, dtype)
    right = _fit_for_blas(right, batch, inner, columns, sizes, dtype)
    natural = [output.index(label) for label in (*batch, *rows, *columns)]
    in_place = [dim for dim in order if dim in natural] == natural
    layout = order if in_place else [*(dim for dim in order if dim not in natural), *natural]
    result = empty(name, dtype, [sizes[label] for label in output], layout)
    with builder.loops([sizes[label] for label in batch[:-1]]) as counters:
        turns = dict(zip(batch[:-1], counters, strict=True))

        def operand(term: Term, *axes: list[Label]) -> Operand:
            steps, axes = term.steps, (batch[-1:], *axes)
            skipped = (index.mul(turn, steps.get(label, ZERO)) for label, turn in turns.items())
            return Operand(
                term.array.func,
                index.add(term.array.offset, *skipped),
                tuple(_size(labels, sizes) for labels in axes),
                tuple(steps.get(labels[-1], ONE) if labels else ZERO for labels in axes),
            )

        inputs = operand(left, rows, inner), operand(right, inner, columns)
        builder.emit(Extern(MATMUL, (*inputs, operand(Term(result, output), rows, columns))))
    if in_place:
        return result
    return define(name, result.extents, result.at(AXES[: result.ndim]), order)


def _fit_for_blas(
    term: Term,
    batch: list[Label],
    rows: list[Label],
    columns: list[Label],
    sizes: Sizes,
    dtype: DType,
) -> Term:
    """The term, or else a copy, as a stack of matrices with contiguous rows or columns."""
    builder, steps = current(), term.steps
    merges = [
        index.equal(steps[outer], index.mul(steps[inner], sizes[inner]))
        for labels in (rows, columns)
        for outer, inner in pairwise(labels)
    ]
    if term.array.dtype == dtype and not term.array.lens and all(map(builder.ensure, merges)):
        for slow, fast in ((rows, columns), (columns, rows)):
            apart = index.at_least(steps[slow[-1]], _size(fast, sizes))
            if builder.resolve(steps[fast[-1]]) is ONE and builder.ensure(apart):
                return term
    transposed = list(steps)[-1] in rows
    labels = [*batch, *columns, *rows] if transposed else [*batch, *rows, *columns]
    value = cast_element(term.at(dict(zip(labels, AXES, strict=False))), dtype)
    return Term(define("matrix", [sizes[label] for label in labels], value), labels)
