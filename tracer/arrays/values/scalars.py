"""Traced numbers. A number that is known while tracing stays a plain Python or NumPy value."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NoReturn, TypeVar

import numpy as np

from tracer.building.builder import current
from tracer.building.exit_values import Exported, Outputs
from tracer.ir import index
from tracer.ir.expr import BOOL, INDEX, Const, DType, Expr, cast, const
from tracer.traces.guards import ArrayInput, ScalarInput
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.results import ResultExpr
from tracer.traces.sources import Source

_T = TypeVar("_T")
PYTHON_DTYPES: dict[type, DType] = {
    bool: BOOL,
    int: INDEX,
    float: np.dtype(np.float64),
    complex: np.dtype(np.complex128),
}
BINARY_OPERATORS = [
    *("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"),
    *("lshift", "rshift", "and", "or", "xor"),
]
NOT_IN_PLACE = {  # `operator.add` for `operator.iadd`, and so on
    getattr(operator, f"__i{name}__"): getattr(operator, f"__{name}__") for name in BINARY_OPERATORS
}
COMPARISONS = ["lt", "le", "gt", "ge", "eq", "ne"]
UNARY_OPERATORS = ["neg", "pos", "abs", "invert"]


class NotStatic(Unsupported):
    """Tracing needs a value that depends on data or on a loop counter."""

    why = Why.RUN_TIME_VALUE


class Traced(Exported):
    """What Scalar and Array share: operators and NumPy's protocols, which go to `tracer.arrays`."""

    __slots__ = ()
    __array_priority__ = 1000.0
    operations: ClassVar[Any]  # `tracer.arrays`, which is built on this class and sets it
    type: type  # what `type()` gives in the plain function

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return Traced.operations.call(function, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return Traced.operations.call(function, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name != "__array_namespace__":
            raise AttributeError(name)
        return Traced.operations.attribute(self, name)

    def __getitem__(self, key: Any) -> Any:
        return Traced.operations.get_item(self, key)

    def __bool__(self) -> bool:
        decided = current().decide(Traced.operations.truth(self))
        if decided is None:
            raise NotStatic("Python needs the truth of a value that is known only at run time")
        return decided

    def __index__(self) -> int:
        return static_int(self)

    def _escape(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Unsupported("Python needs a value that is known only at run time", Why.RUN_TIME_VALUE)

    __array__ = __int__ = __float__ = __complex__ = __format__ = __hash__ = __str__ = _escape


def _forward(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: Traced.operations.operate(function, *operands)


def _reflected(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda right, left: Traced.operations.operate(function, left, right)


for _name in (*BINARY_OPERATORS, *COMPARISONS, *UNARY_OPERATORS):
    setattr(Traced, f"__{_name}__", _forward(getattr(operator, f"__{_name}__")))
for _name in BINARY_OPERATORS:
    setattr(Traced, f"__r{_name}__", _reflected(getattr(operator, f"__{_name}__")))
    setattr(Traced, f"__i{_name}__", _forward(getattr(operator, f"__i{_name}__")))
for _name, _method in (("__divmod__", _forward(divmod)), ("__rdivmod__", _reflected(divmod))):
    setattr(Traced, _name, _method)


class Scalar(Traced):
    """A number that is known only at run time. Build one with `scalar`.

    `expr` reads no memory. `type` is bool, int, float, complex or a NumPy scalar type. A Python
    int has the dtype int64, or uint64 where it may need the top bit.
    """

    __slots__ = ("expr", "type")

    def __init__(self, expr: Expr, kind: type) -> None:
        self.expr = expr
        self.type = kind

    @property
    def is_python(self) -> bool:
        return self.type in PYTHON_DTYPES

    def export(self, outputs: Outputs) -> ResultExpr:
        if not self.is_python:
            check_type_is_known(self.expr.dtype)
        return outputs.output(self.expr, self.type)

    def __repr__(self) -> str:
        return f"<{self.type.__name__} {self.expr!r}>"


_NUMBER_TYPES = {*PYTHON_DTYPES, Scalar, *(np.dtype(code).type for code in "?bBhHiIlLqQefdFD")}


def scalar(expr: Expr, kind: type | None = None) -> Any:
    """The present value of `expr` as a number of this type, by default NumPy's for its dtype.

    That is a plain number if `expr` is a constant, and otherwise a Scalar.
    """
    kind = kind or expr.dtype.type
    if isinstance(expr, Const):
        return kind(expr.value)
    return Scalar(current().let(expr), kind)


def python_int(expr: Expr) -> Any:
    return scalar(current().resolve(expr), int)


def input_scalar(source: Source, value: Any, name: str = "p") -> Scalar:
    """Make a number from outside a parameter, and guard it. A Python int must fit a word."""
    builder, kind = current(), type(value)
    dtype = PYTHON_DTYPES.get(kind) or np.dtype(kind)
    sym = builder.parameter(name, value, expr_of(value).dtype if kind is int else dtype)
    if sym.dtype != dtype:  # a smaller int gets code of its own, which can do more
        builder.demand(Traced.operations.element("greater_equal", sym, 2**63))
    builder.guards.append(ScalarInput(source, kind, sym))
    return Scalar(sym, kind)


def is_twin(dtype: DType) -> bool:
    """Whether it equals another and yet has a type of its own, as `longlong` does `int64`."""
    return dtype.num != np.dtype(dtype.str).num


def check_type_is_known(dtype: DType) -> None:
    """A trace does not tell twins apart, so after meeting one it cannot hand back either."""
    for guard in current().guards if dtype.kind in "iu" else ():
        if isinstance(guard, ArrayInput | ScalarInput):
            given = guard.dtype if isinstance(guard, ArrayInput) else np.dtype(guard.type)
            if given.itemsize == dtype.itemsize and is_twin(given):
                raise Unsupported(f"a result that may be of type {given.type.__name__}")


def type_of(value: Any) -> type:
    """What `type(value)` gives in the plain function."""
    return value.type if isinstance(value, Traced) else type(value)


def is_number(value: Any) -> bool:
    """Whether this is a Python or NumPy number, traced or plain."""
    return type(value) in _NUMBER_TYPES


def is_python_number(value: Any) -> bool:
    return type_of(value) in PYTHON_DTYPES


def expr_of(number: Any) -> Expr:
    """A number, traced or plain, as an expression of its own dtype. An expression is itself."""
    if isinstance(number, Scalar):
        return number.expr
    if isinstance(number, Expr):
        return number
    if type(number) is int and not -(2**63) <= number < 2**63:
        if not 0 <= number < 2**64:
            raise Unsupported("a Python int that needs more than 64 bits", Why.LARGE_INT)
        return const(number, np.dtype(np.uint64))
    return const(number, PYTHON_DTYPES.get(type(number)) or number.dtype)


def index_of(value: Any) -> Expr:
    """`operator.index(value)` as an int64. It may have any size: compare it before adding to it."""
    if isinstance(value, Expr):
        return value
    if isinstance(value, Traced) and not isinstance(value, Scalar) and value.ndim == 0:
        value = value[()]
    if not issubclass(type_of(value), int | np.integer):
        if not isinstance(value, Traced) and hasattr(value, "__index__"):
            raise Unsupported(f"an index of type {type(value).__name__}")
        current().raises(f"{type_of(value).__name__!r} cannot be interpreted as an integer")
    if not isinstance(value, Scalar):
        return index.of(max(-(2**62), min(int(value), 2**62)))
    e = value.expr
    if e.dtype == np.uint64:
        e = Traced.operations.element("minimum", e, const(2**62, e.dtype))
    return current().without_choices(cast(e, INDEX))


def static_int(value: Any) -> int:
    """An integer that steers tracing, such as an axis. Later calls must repeat it."""
    if type(value) is int:
        return value
    known: int | None = current().specialise(index_of(value))
    if known is None:
        raise NotStatic("an integer that steers the computation is known only at run time")
    return known


def static_bool(value: Any) -> bool:
    """A flag that steers tracing, such as `keepdims`. Later calls must repeat it."""
    if not (value is None or is_number(value)):
        raise Unsupported(f"a flag of type {type_of(value).__name__}")
    return bool(value)


def found_in(kind: type[_T], value: Any) -> Iterator[_T]:
    """The values of this class in a nest of tuples, lists and dicts."""
    if isinstance(value, kind):
        yield value
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from found_in(kind, item)
