"""Products of vectors, matrices and tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tracer.arrays.computing.mapping import elementwise
from tracer.arrays.computing.reductions import deliver
from tracer.arrays.computing.ufuncs import apply_ufunc
from tracer.arrays.computing.ufuncs import outer as ufunc_outer
from tracer.arrays.families.linalg.contractions import Label, Term, contract
from tracer.arrays.registry import implements
from tracer.arrays.selecting.reshaping import flattened
from tracer.arrays.selecting.views import moveaxis
from tracer.arrays.values.arguments import (
    as_array,
    items_of,
    result_type,
    same_extents,
    to_axes,
    to_dtype,
)
from tracer.arrays.values.array import Array, define
from tracer.arrays.values.broadcasting import broadcast
from tracer.arrays.values.elements import ask_numpy, element
from tracer.arrays.values.layout import is_contiguous, moving_ranks, order_of_ranks
from tracer.arrays.values.scalars import static_int
from tracer.building.builder import current
from tracer.ir import index
from tracer.ir.expr import Expr, all_of, cast, choose, const, where
from tracer.traces.refusals import Unsupported

_MISALIGNED = "the shapes of a product's operands are not aligned"


def conjugated(array: Array) -> Array:
    return as_array(apply_ufunc(np.conjugate, array)) if array.dtype.kind == "c" else array


def _stacked_product(name: str, a: Array, b: Array, cores: str, dtype: Any = None) -> Array:
    """A generalised ufunc whose core axes are labelled as in `"ik k i"`; the others broadcast."""
    *given, kept = cores.split(" ")
    operands = list(zip((a, b), given, strict=True))
    if any(x.ndim < len(core) for x, core in operands):
        current().raises(f"{name}: an operand does not have enough dimensions")
    ours, theirs = (x.extents[core.index("k") - len(core)] for x, core in operands)
    same_extents([ours], [theirs], _MISALIGNED)
    stack = broadcast(x.extents[: -len(core)] for x, core in operands)
    depth = len(stack)
    sizes: dict[Label, Expr] = dict(enumerate(stack))
    for x, core in operands:
        sizes.update(zip(core, x.extents[-len(core) :], strict=True))
    terms = [Term(x, [*range(depth + len(core) - x.ndim, depth), *core]) for x, core in operands]
    ranks = [moving_ranks(x, depth + len(core))[:depth] for x, core in operands]
    order = [*order_of_ranks(ranks, depth), *range(depth, depth + len(kept))]
    signature = (None, None, None if dtype is None else to_dtype(dtype))
    loop = ask_numpy(np.matmul.resolve_dtypes, (a.dtype, b.dtype, None), signature=signature)
    return contract(name, terms, [*range(depth), *kept], sizes, to_dtype(loop[2]), order)


@implements(np.matmul, np.linalg.matmul)
def matmul(x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None) -> Any:
    a, b = as_array(x1), as_array(x2)
    rows, columns = "i" * (a.ndim > 1), "j" * (b.ndim > 1)
    return deliver(
        _stacked_product("matmul", a, b, f"{rows}k k{columns} {rows}{columns}", dtype), out
    )


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, out: Any = None, *, axis: Any = -1, dtype: Any = None) -> Any:
    a, b = (moveaxis(as_array(x), axis, -1) for x in (x1, x2))
    return deliver(_stacked_product("vecdot", conjugated(a), b, "k k ", dtype), out)


@implements(getattr(np, "matvec", None))
def matvec(x1: Any, x2: Any, /, out: Any = None) -> Any:
    return deliver(_stacked_product("matvec", as_array(x1), as_array(x2), "ik k i"), out)


@implements(getattr(np, "vecmat", None))
def vecmat(x1: Any, x2: Any, /, out: Any = None) -> Any:
    return deliver(
        _stacked_product("vecmat", conjugated(as_array(x1)), as_array(x2), "k kj j"), out
    )


def _paired(name: str, a: Array, b: Array, ours: Sequence[int], theirs: Sequence[int]) -> Array:
    """Sum over pairs of axes. The result has the other axes of `a`, then those of `b`."""
    same_extents([a.extents[dim] for dim in ours], [b.extents[dim] for dim in theirs], _MISALIGNED)
    labels = [ours[theirs.index(dim)] if dim in theirs else a.ndim + dim for dim in range(b.ndim)]
    sizes: dict[Label, Expr] = dict(enumerate((*a.extents, *b.extents)))
    output = [label for label in (*range(a.ndim), *labels) if label not in ours]
    dtype = result_type(a, b)
    total = contract(name, [Term(a, range(a.ndim)), Term(b, labels)], output, sizes, dtype)
    by_blas = name == "tensordot" or (name != "vdot" and max(a.ndim, b.ndim) <= 2)
    if not (by_blas and dtype.char in "fdFD"):
        return total
    # NumPy multiplies two single elements without adding them to zero, which keeps a -0.0.
    single = all_of(*(index.equal(extent, 1) for extent in (*a.extents, *b.extents)))
    if (answer := current().decide(single)) is False or (answer is None and total.ndim):
        return total
    factors = (cast(x.at([index.ZERO] * x.ndim), dtype) for x in (a, b))
    value = choose(single, element("multiply", *factors), total.at([index.ZERO] * total.ndim))
    return define(name, total.extents, value)


def _scaled(factor: Array, array: Array) -> Any:
    """`dot` with a number. BLAS adds the products to zeros, and skips them if the number is 0."""
    dtype = result_type(factor, array)
    if not array.ndim or array.ndim > 2 or dtype.char not in "fdFD":
        return apply_ufunc(np.multiply, factor, array)
    as_expected = not ask_numpy(np.dot, 0.0, np.full(2, np.nan)).any()
    if dtype.kind == "c" or not (as_expected and current().ensure(index.at_least(array.count, 2))):
        raise Unsupported("dot of a number and this array")

    def compute(*elements: Expr) -> Expr:
        a, x = (cast(e, dtype) for e in elements)
        used = where(element("equal", a, 0), const(0, dtype), x)
        return element("add", element("multiply", a, used), 0)

    return elementwise("dot", compute, factor, array, order=range(array.ndim))


def _dot_along(name: str, a: Any, b: Any, axis: int, out: Any = None) -> Any:
    left, right = as_array(a), as_array(b)
    if not (left.ndim and right.ndim):
        if out is not None:
            raise Unsupported(f"{name} of a number, with out=")
        return _scaled(left, right) if right.ndim else _scaled(right, left)
    result = _paired(name, left, right, [left.ndim - 1], [max(right.ndim + axis, 0)])
    if isinstance(out, Array) and not (out.ndim and is_contiguous(out)):
        raise Unsupported("this out= of dot")
    return deliver(result, out)


@implements(np.dot, method="dot")
def dot(a: Any, b: Any, out: Any = None) -> Any:
    return _dot_along("dot", a, b, -2, out)


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Any:
    return _dot_along("inner", a, b, -1)


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Any:
    left, right = conjugated(as_array(a)), as_array(b)
    same_extents([left.count], [right.count], _MISALIGNED)
    alike = left.ndim == right.ndim and all(map(current().equate, left.extents, right.extents))
    if not alike:
        left, right = flattened(left), flattened(right)
    return deliver(_paired("vdot", left, right, range(left.ndim), range(left.ndim)), None)


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    left, right = as_array(a), as_array(b)
    if not isinstance(axes, tuple | list):
        count = static_int(axes)
        axes = range(-count, 0), range(count)
    if len(axes) != 2:
        current().raises("axes must be a number or a pair")
    ours, theirs = (
        to_axes(tuple(items_of(n)), x.ndim) for n, x in zip(axes, (left, right), strict=True)
    )
    return _paired("tensordot", left, right, ours, theirs)


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    return ufunc_outer(np.multiply, flattened(a), flattened(b), out=out)


@implements(np.linalg.outer)
def _outer_of_vectors(x1: Any, x2: Any, /) -> Any:
    a, b = as_array(x1), as_array(x2)
    if a.ndim != 1 or b.ndim != 1:
        current().raises("input arrays must be one-dimensional")
    return outer(a, b)
