"""The values that definitions are made of: Vars, reduction domains, parameters and arithmetic."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from tracer.arrays.computing.ufuncs import COMPARISONS, compare_wide
from tracer.arrays.values.inputs import is_supported
from tracer.ir import ops
from tracer.ir.expr import BOOL, Const, DType, Expr, Func, Sym, apply, cast, const, where

VAR_DTYPE: DType = np.dtype(np.int32)
_WEAK = (int, float, complex)

_serials = itertools.count()
_made_for: weakref.WeakValueDictionary[Sym | Func, Any] = weakref.WeakValueDictionary()


def register(handle: Sym | Func, owner: object) -> None:
    _made_for[handle] = owner


def owner_of(handle: Sym | Func) -> Any:
    """The Var, RVar, Param, Input or Func that a part of an expression stands for."""
    return _made_for[handle]


def _binary(ufunc: np.ufunc) -> tuple[Callable[..., Expression], Callable[..., Expression]]:
    return lambda a, b: _call(ufunc, a, b), lambda a, b: _call(ufunc, b, a)


def _unary(ufunc: np.ufunc) -> Callable[..., Expression]:
    return lambda a: _call(ufunc, a)


class Expression:
    """One element's value, in terms of Vars. It has NumPy's operators, ufuncs and promotion."""

    def __init__(self, node: Expr) -> None:
        self.node = node
        # The IR does not refer to these, and they must live as long as it does.
        self.uses = [*map(owner_of, node.free), *map(owner_of, node.funcs)]

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    def astype(self, dtype: Any) -> Expression:
        return Expression(as_node(self, supported(np.dtype(dtype))))

    def __repr__(self) -> str:
        return f"<{self.dtype} expression>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("an expression cannot be copied or pickled")

    def __bool__(self) -> NoReturn:
        raise TypeError("an expression has no truth value: use np.where, &, | and ~")

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("an expression is not an array; to index an array, use Input(array)[x]")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if method != "__call__" or options or ufunc.signature or getattr(np, name, 0) is not ufunc:
            raise TypeError(f"{name}: expressions take only plain calls of NumPy's own ufuncs")
        results = tuple(_call(ufunc, *args, output=k) for k in range(ufunc.nout))
        return results if ufunc.nout > 1 else results[0]

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function not in _FUNCTIONS:
            raise TypeError(f"expressions take ufuncs, where and clip, but not {function.__name__}")
        return _FUNCTIONS[function](*args, **kwargs)

    def __pow__(self, other: Any) -> Expression:
        # As for arrays, which differs from np.power at minus infinity.
        if type(other) is float and other == 0.5 and self.dtype.kind == "f":
            return _call(np.sqrt, self)
        if type(other) is int and other == 2:  # and for booleans, in its dtype
            return _call(np.square, self)
        return _call(np.power, self, other)

    def __divmod__(self, other: Any) -> Any:
        return np.divmod(self, other)

    def __rdivmod__(self, other: Any) -> Any:
        return np.divmod(other, self)

    __rpow__ = _binary(np.power)[1]
    __add__, __radd__ = _binary(np.add)
    __sub__, __rsub__ = _binary(np.subtract)
    __mul__, __rmul__ = _binary(np.multiply)
    __truediv__, __rtruediv__ = _binary(np.divide)
    __floordiv__, __rfloordiv__ = _binary(np.floor_divide)
    __mod__, __rmod__ = _binary(np.remainder)
    __and__, __rand__ = _binary(np.bitwise_and)
    __or__, __ror__ = _binary(np.bitwise_or)
    __xor__, __rxor__ = _binary(np.bitwise_xor)
    __lshift__, __rlshift__ = _binary(np.left_shift)
    __rshift__, __rrshift__ = _binary(np.right_shift)
    __lt__, __gt__ = _binary(np.less)
    __le__, __ge__ = _binary(np.less_equal)
    __eq__: Any = _binary(np.equal)[0]
    __ne__: Any = _binary(np.not_equal)[0]
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)
    __hash__ = object.__hash__


class Variable(Expression):
    """What a loop runs over."""

    def __init__(self, name: str) -> None:
        self.name, self.sym = name, Sym(name)
        register(self.sym, self)
        super().__init__(cast(self.sym, VAR_DTYPE))

    def __repr__(self) -> str:
        return self.name


class Var(Variable):
    """A coordinate of a Func, as an int32. Its range is inferred from how the Func is used."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(checked_name(name, "v"))


class RVar(Variable):
    """One axis of an RDom."""

    def __init__(self, name: str, points: range, domain: RDom) -> None:
        super().__init__(name)
        self.points, self.domain = points, domain


class RDom(RVar):
    """A reduction domain. An update that uses it runs once at each point, in row-major order.

    Each axis is a `range`, or an int `n` for `range(n)`. A domain of one axis is that variable
    itself; unpack one of several, as in `i, j = RDom(3, 3)`.
    """

    def __init__(self, *axes: int | range, name: str = "r") -> None:
        ranges = [_points(axis) for axis in axes]
        if not ranges:
            raise TypeError("an RDom needs at least one axis")
        name, self.serial = checked_name(name, "r"), next(_serials)
        self.axes: tuple[RVar, ...] = (self,)
        if len(ranges) > 1:
            self.axes = tuple(RVar(f"{name}{k}", r, self) for k, r in enumerate(ranges))
        super().__init__(name, ranges[0], self)

    def __getitem__(self, axis: int) -> RVar:
        return self.axes[axis]

    def __iter__(self) -> Iterator[RVar]:
        return iter(self.axes)


def _points(axis: Any) -> range:
    if not isinstance(axis, range):
        if not isinstance(axis, int | np.integer):
            raise TypeError(f"an axis of an RDom is an int or a range, not {type(axis).__name__}")
        if axis < 1:  # more likely meant as a start than as an empty axis
            raise ValueError(f"an RDom cannot have {axis} points; for a start, give a range")
        axis = range(axis)
    if max(abs(axis.start), abs(axis.stop), abs(axis.step)) > np.iinfo(VAR_DTYPE).max:
        raise OverflowError(f"{axis} does not fit {VAR_DTYPE}")
    points: range = axis
    return points


class Param(Expression):
    """A number that can change without a new compilation. It keeps its first value's dtype."""

    def __init__(self, value: Any, name: str | None = None) -> None:
        self.name = checked_name(name, "p")
        self.sym = Sym(self.name, as_node(_number(value)).dtype)
        register(self.sym, self)
        super().__init__(self.sym)
        self.value = value

    @property
    def value(self) -> Any:
        return self._value

    @value.setter
    def value(self, value: Any) -> None:
        if not may_become(_number(value), self.dtype):
            raise TypeError(f"{self.name} is {self.dtype}, so it cannot be {value!r}")
        self._value = self.dtype.type(value.item() if isinstance(value, np.generic) else value)

    def __repr__(self) -> str:
        return self.name


def _number(value: Any) -> Any:
    if not isinstance(value, int | float | complex | np.generic):
        raise TypeError(f"a Param is a number, not {type(value).__name__}")
    return value


def checked_name(name: str | None, stem: str) -> str:
    if name is not None and not isinstance(name, str):
        raise TypeError(f"a name is a str, not {type(name).__name__}")
    return name or f"{stem}{next(_serials)}"


def supported(dtype: DType) -> DType:
    if not is_supported(dtype):
        raise TypeError(f"dtype {dtype} is not supported")
    return dtype


def as_node(value: Any, dtype: DType | None = None) -> Expr:
    """An expression or a number in the IR. A Python int must fit the dtype, as in NumPy."""
    if isinstance(value, Expression):
        if isinstance(value, RDom) and len(value.axes) > 1:
            raise TypeError(f"{value} has {len(value.axes)} axes: unpack it, as in i, j = {value}")
        node = value.node
    elif type(value) in _WEAK and dtype is not None:
        return const(value, dtype)
    elif isinstance(value, int | float | complex | np.generic | np.ndarray) and not np.ndim(value):
        array = np.asarray(value)
        node = const(array[()], supported(array.dtype))
    else:
        kind = type(value).__name__
        hint = ": use Input(array)[...]" if kind == "ndarray" else ""
        hint = ": index it first" if kind in ("Func", "Input") else hint
        raise TypeError(f"expected an expression or a number, not {kind}{hint}")
    if dtype is not None and node.dtype.kind == "c" and dtype.kind not in "cb":
        raise TypeError(f"casting {node.dtype} to {dtype} would discard the imaginary part")
    return node if dtype is None else cast(node, dtype)


def may_become(value: Any, dtype: DType) -> bool:
    """NumPy's rule for `+=`."""
    return bool(np.can_cast(_promoted(value, dtype), dtype, "same_kind"))


def _promoted(*values: Any) -> DType:
    weak_or_typed = (
        v if type(v) in _WEAK or isinstance(v, np.dtype) else as_node(v).dtype for v in values
    )
    return np.result_type(*weak_or_typed)


def _call(ufunc: np.ufunc, *operands: Any, output: int = 0) -> Expression:
    def loop_for(operands: Any) -> tuple[DType, ...]:
        given = [type(x) if type(x) in _WEAK else as_node(x).dtype for x in operands]
        return tuple(map(supported, ufunc.resolve_dtypes((*given, *[None] * ufunc.nout))))

    loop = loop_for(operands)
    if ufunc in COMPARISONS and loop[0].kind in "iu":  # integers compare by value
        limits = np.iinfo(loop[0])
        outside = [type(x) is int and not limits.min <= x <= limits.max for x in operands]
        if any(outside) or loop[0] != loop[1]:
            return Expression(compare_wide(ufunc, *map(as_node, operands)))
    args = [as_node(x, dtype) for x, dtype in zip(operands, loop, strict=False)]
    if ufunc is np.power and loop[0].kind == "i":
        _check_exponent(args[1], operands[1])
    return Expression(apply(ops.op_for(ufunc, output), args, loop[ufunc.nin + output]))


def _check_exponent(exponent: Expr, given: Any) -> None:
    if isinstance(exponent, Const):
        if exponent.value < 0:
            raise ValueError("Integers to negative integer powers are not allowed.")
    elif given.dtype.kind == "i":
        raise TypeError("the exponent of an integer must be a constant or unsigned")


def _where(condition: Any, *choices: Any) -> Expression:
    if len(choices) != 2:
        raise TypeError("np.where of an expression needs both values: np.where(condition, a, b)")
    then, otherwise = choices
    dtype = _promoted(then, otherwise)
    arms = as_node(then, dtype), as_node(otherwise, dtype)
    return Expression(where(as_node(condition, BOOL), *arms))


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *rest: Any, **options: Any) -> Any:
    value, low, high = a, options.pop("min", a_min), options.pop("max", a_max)
    if rest or options:
        raise TypeError("np.clip of an expression takes only its two bounds")
    if (dtype := as_node(value).dtype).kind in "iu":  # a bound beyond the dtype is no bound
        low = None if type(low) is int and low <= np.iinfo(dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(dtype).max else high
    dtype = _promoted(*[v for v in (value, low, high) if v is not None])
    value = Expression(as_node(value, dtype))
    value = value if low is None else _call(np.maximum, value, low)
    return value if high is None else _call(np.minimum, value, high)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {np.where: _where, np.clip: _clip}
