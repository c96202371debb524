"""SciPy's CSR and CSC matrices: making one from its parts, asking its shape, and products.

One that the walked code makes is an Instance that can never leave, since it has only those parts.
"""

from __future__ import annotations

import operator
import sys
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from tracer.arrays import Array
from tracer.arrays.selecting.views import alias, transpose
from tracer.arrays.values.arguments import to_extent
from tracer.arrays.values.scalars import python_int
from tracer.ir import index
from tracer.python.containers import contents, conversion
from tracer.python.control import unions
from tracer.python.operations import lookup
from tracer.python.state.objects import Builtin, Instance, Outside, method, real_type
from tracer.python.state.walker import Walker
from tracer.traces.guards import Is
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.sources import Attribute

if TYPE_CHECKING:
    from tracer.arrays.families.linalg.sparse import Compressed

_CLASSES = ("csr_matrix", "csc_matrix", "csr_array", "csc_array")
_PARTS = ("data", "indices", "indptr")


def is_class(kind: Any) -> bool:
    if not issubclass(type(kind), type) or kind.__name__ not in _CLASSES:
        return False
    return kind is getattr(sys.modules.get("scipy.sparse"), kind.__name__, None)


def is_matrix(value: Any) -> bool:
    return type(value) in (Outside, Instance) and is_class(real_type(value))


def _family() -> Any:
    return import_module("tracer.arrays.families.linalg.sparse")


def _field(w: Walker, matrix: Any, name: str) -> Any:
    if type(matrix) is Outside:
        return unions.single(w, lookup.of_outside(w, matrix, name))
    return unions.single(w, unions.single(w, matrix.value)[name])


def _shape(w: Walker, shape: Any) -> tuple[Any, ...]:
    if type(shape) is Outside:  # it varies as the shapes of arrays do
        shape = Outside(shape.value, shape.source, True)
    if real_type(shape) is not tuple or len(items := contents.items_of(w, shape)) != 2:
        raise Unsupported("a sparse array of other than two dimensions")
    return tuple(python_int(to_extent(conversion.plain(w, n))) for n in items)


def _compressed(w: Walker, kind: type, parts: list[Any], shape: Any) -> Compressed:
    if w.dialect or w.outside.lazy or not all(isinstance(part, Array) for part in parts):
        raise Unsupported("a sparse matrix whose parts are not NumPy's arrays")
    extents = tuple(map(to_extent, _shape(w, shape)))
    matrix: Compressed = _family().Compressed(*parts, extents, kind.__name__.startswith("csr"))
    matrix.check()
    return matrix


def _read(w: Walker, matrix: Any) -> Compressed:
    parts = [_field(w, matrix, name) for name in _PARTS]
    return _compressed(w, real_type(matrix), parts, _field(w, matrix, "_shape"))


def _stays_inside(w: Walker) -> None:
    """No result can hold a function of the walker's own."""


def _shared(w: Walker, part: Array) -> Array:
    """SciPy copies a view of a much larger array. Only a later write could tell."""
    effects, func = w.builder.effects, part.func
    is_whole = func not in effects.taken and w.builder.prove(
        index.equal(part.count, index.mul(*func.extents))
    )
    given = effects.inputs.get(func)
    if not is_whole or (given and given.array.base is not None):
        reason = "a write to a view that a sparse matrix may have copied"
        effects.maybe_copied.append((func, effects.clock, reason))
    elif given:
        w.outside.guard(Is, Attribute(given.source, "base"), None)
    return alias(part)


def _new(w: Walker, kind: type, matrix: Compressed) -> Instance:
    ends = (matrix.start(0), 0), (matrix.start(matrix.lines), matrix.data.count)
    for found, wanted in ends:
        w.insist(index.equal(w.builder.let(found), wanted), "a sparse matrix with unused entries")
    positions = [matrix.indices, matrix.starts]
    dtypes = {x.dtype for x in positions}
    if dtypes == {np.dtype(np.int64)} and kind.__name__.endswith("matrix"):
        # SciPy narrows these, so the matrix no longer follows its caller's arrays.
        w.insist(index.less(matrix.data.count, 2**31), "a vast sparse matrix")
        positions = [x.astype(np.int32) for x in positions]
    elif dtypes not in ({np.dtype(np.int32)}, {np.dtype(np.int64)}):
        raise Unsupported("a sparse matrix with indices of these dtypes")
    parts = _shared(w, matrix.data), _shared(w, positions[0]), positions[1]
    fields = dict(zip(_PARTS, parts, strict=True))
    shape = tuple(map(python_int, matrix.shape))
    return Instance(kind, {**fields, "_shape": shape, " inside": Builtin(_stays_inside)})


def construct(kind: type, w: Walker, arg1: Any, shape: Any = None) -> Instance:
    is_triple = real_type(arg1) is tuple and len(parts := contents.items_of(w, arg1)) == 3
    if not is_triple or shape is None:
        raise Unsupported(f"this way to make a {kind.__name__} cannot be traced", Why.CALL)
    return _new(w, kind, _compressed(w, kind, [unions.single(w, x) for x in parts], shape))


def _transposed(w: Walker, matrix: Any) -> Instance:
    name = real_type(matrix).__name__
    other = {"csr": "csc", "csc": "csr"}[name[:3]] + name[3:]
    return _new(w, getattr(sys.modules["scipy.sparse"], other), _read(w, matrix).transposed)


def _diagonal(w: Walker, matrix: Any, k: Any = 0) -> Any:
    return conversion.adopt(_family().diagonal(_read(w, matrix), conversion.plain(w, k)))


def binary(w: Walker, function: Any, a: Any, b: Any) -> Any:
    matrix, dense = (a, b) if is_matrix(a) else (b, a)
    stars_multiply = function is operator.mul and real_type(matrix).__name__.endswith("matrix")
    if not (function is operator.matmul or stars_multiply) or not isinstance(dense, Array):
        raise Unsupported(f"this {function.__name__} of a sparse matrix cannot be traced", Why.CALL)
    if w.builder.has_memmaps:
        raise Unsupported("a sparse matrix beside a memmap")
    if matrix is a:
        return conversion.adopt(_family().product(_read(w, matrix), dense))
    return transpose(_family().product(_read(w, matrix).transposed, transpose(dense)))


def _dot(w: Walker, matrix: Any, other: Any) -> Any:
    return binary(w, operator.matmul, matrix, unions.single(w, other))


def _count(w: Walker, matrix: Any) -> Any:
    compressed = _read(w, matrix)
    return python_int(compressed.start(compressed.lines))


_ATTRIBUTES: dict[str, Any] = {
    **{name: partial(_field, name=name) for name in _PARTS},
    "shape": lambda w, matrix: _shape(w, _field(w, matrix, "_shape")),
    "ndim": lambda w, matrix: len(_shape(w, _field(w, matrix, "_shape"))),
    "dtype": lambda w, matrix: _read(w, matrix).data.dtype,
    "nnz": _count,
    "T": _transposed,
    "transpose": lambda w, matrix: method(_transposed, matrix),
    "diagonal": lambda w, matrix: method(_diagonal, matrix),
    "dot": lambda w, matrix: method(_dot, matrix),
}


def attribute(w: Walker, matrix: Any, name: str) -> Any:
    if name not in _ATTRIBUTES:
        raise Unsupported(f"{real_type(matrix).__name__}.{name} cannot be traced", Why.CALL)
    return _ATTRIBUTES[name](w, matrix)
