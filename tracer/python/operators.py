"""Python's operators, on every kind of traced value."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tracer import arrays
from tracer.arrays import Array
from tracer.ir import index
from tracer.ir.expr import BOOL, FALSE, TRUE, Expr, all_of, any_of, const
from tracer.python import attributes, branches, calls, containers, library, numbers, recipes, unions
from tracer.python.integers import COMPARISONS, opposite
from tracer.python.numbers import is_python_number
from tracer.python.objects import (
    Deferred,
    Function,
    Instance,
    List,
    Outside,
    Range,
    Union,
    Wide,
    describe,
    is_constant,
    real_type,
)
from tracer.python.walker import Walker
from tracer.trace import SameObject, Unsupported
from tracer.values import BINARY_OPERATORS, Scalar, Traced, index_of, is_number, scalar

IN_PLACE = {getattr(operator, f"__{n}__"): getattr(operator, f"__i{n}__") for n in BINARY_OPERATORS}
_NOT_IN_PLACE = {updating: function for function, updating in IN_PLACE.items()}


def _is_numpys(value: Any) -> bool:
    if isinstance(value, Traced):
        return not (isinstance(value, Scalar) and value.is_python)
    return isinstance(value, np.number | np.bool_)


def binary(w: Walker, function: Any, a: Any, b: Any) -> Any:
    """`function` is from `operator`, or is `divmod`."""
    w.step()
    if type(a) is Union or type(b) is Union:
        return branches.for_each_type(w, lambda: _on_unions(w, function, a, b))
    pure = _NOT_IN_PLACE.get(function, function)
    if is_python_number(a) and is_python_number(b):
        return numbers.binary(w, pure, a, b)
    if (a is None or b is None) and function not in (operator.eq, operator.ne):
        w.fail(TypeError, f"unsupported operand type for {pure.__name__}: 'NoneType'")
    makes_text = pure is operator.mod or (pure is operator.add and real_type(b) is str)
    if makes_text and real_type(a) is str:
        return recipes.defer(w, pure, a, b)
    if containers.is_sequence(a) or containers.is_sequence(b):
        if (result := _on_sequences(w, function, a, b)) is not NotImplemented:
            return result
    elif any(isinstance(x, Outside | Instance) for x in (a, b)) and not _is_numpys(a):
        return _by_special_method(w, function, a, b)
    if _is_numpys(a) or _is_numpys(b):
        return branches.for_each_type(
            w, lambda: arrays.operate(function, library.plain(w, a), library.plain(w, b))
        )
    if is_constant(a) and is_constant(b):
        return library.adopt(w.compute(pure, a, b))
    if function in (operator.eq, operator.ne) and _never_equal(a, b):
        return function is operator.ne
    raise Unsupported(f"{pure.__name__} on {describe(a)} and {describe(b)}")


def _on_unions(w: Walker, function: Any, a: Any, b: Any) -> Any:
    b = unions.narrow(w, b)
    a = unions.beside(w, a, b)
    b = unions.beside(w, b, a)
    return binary(w, function, unions.single(w, a), unions.single(w, b))


def _never_equal(a: Any, b: Any) -> bool:
    kinds = real_type(a), real_type(b)
    return kinds[0] is not kinds[1] and any(kind in (str, type(None)) for kind in kinds)


def _on_sequences(w: Walker, function: Any, a: Any, b: Any) -> Any:
    pure = _NOT_IN_PLACE.get(function, function)
    if function is not pure and containers.is_list(a):
        if pure is operator.add:
            containers.extend(w, a, b)
        else:
            containers.replace_items(w, a, containers.items_of(w, binary(w, pure, a, b)))
        return a
    if pure is operator.mul:
        sequence, count = (a, b) if containers.is_sequence(a) else (b, a)
        if issubclass(real_type(count), library.INTEGERS):
            return containers.repeated(w, sequence, count)
    if not (containers.is_sequence(a) and containers.is_sequence(b)):
        return NotImplemented
    if containers.is_list(a) != containers.is_list(b):
        return w.compute(pure, (), [])
    left, right = containers.items_of(w, a), containers.items_of(w, b)
    if pure is operator.add:
        return containers.like(a, left + right)
    if pure in (operator.eq, operator.ne):
        pairs = zip(left, right, strict=False)
        same = all_of(*(equal(w, x, y) for x, y in pairs)) if len(left) == len(right) else FALSE
        return scalar(same if pure is operator.eq else opposite(same), bool)
    if pure in COMPARISONS:
        return scalar(_ordered(w, pure, left, right), bool)
    return NotImplemented


def _ordered(w: Walker, function: Any, left: Sequence[Any], right: Sequence[Any]) -> Expr:
    result: Expr = const(function(len(left), len(right)), BOOL)
    for x, y in reversed(list(zip(left, right, strict=False))):
        result = branches.select(equal(w, x, y), result, truth(w, binary(w, function, x, y)))
    return result


def equal(w: Walker, a: Any, b: Any) -> Expr:
    """As containers compare their items."""
    if isinstance(a, Array) or isinstance(b, Array):
        raise Unsupported("a comparison of lists or tuples that hold arrays")
    return truth(w, binary(w, operator.eq, a, b))


def _by_special_method(w: Walker, function: Any, a: Any, b: Any) -> Any:
    name = function.__name__.strip("_")
    pure = _NOT_IN_PLACE.get(function, function).__name__.strip("_")
    for receiver, other, method in ((a, b, name), (a, b, pure), (b, a, f"r{pure}")):
        if found := attributes.special_method(w, receiver, f"__{method}__"):
            result = calls.call(w, found, (other,), {})
            if result is not NotImplemented:
                return result
    tests = (
        attributes.class_attribute(real_type(x), "__eq__") for x in (a, b) if not is_constant(x)
    )
    by_identity = all(test is object.__eq__ for test in tests)
    if function in (operator.eq, operator.ne) and by_identity and _never_equal(a, b):
        return function is operator.ne
    raise Unsupported(f"{name} on {describe(a)} and {describe(b)}")


def unary(w: Walker, function: Any, a: Any) -> Any:
    if type(a) is Union:
        return branches.for_each_type(w, lambda: unary(w, function, unions.single(w, a)))
    if is_python_number(a):
        return numbers.unary(w, function, a)
    if _is_numpys(a):
        return arrays.operate(function, a)
    if found := attributes.special_method(w, a, f"__{function.__name__}__"):
        return calls.call(w, found, (), {})
    if is_constant(a):
        return w.compute(function, a)
    raise Unsupported(f"{function.__name__} on {describe(a)}")


def truth(w: Walker, value: Any) -> Expr:
    value = unions.by_value(w, value)
    if type(value) is Union:
        return branches.truth_of(w, lambda: truth(w, unions.single(w, value)))
    if is_python_number(value):
        return numbers.truth(w, value)
    if isinstance(value, Traced):
        return arrays.truth(value)
    if containers.is_sequence(value) or containers.is_mapping(value) or isinstance(value, Range):
        return index.at_least(index_of(containers.length(w, value)), 1)
    if is_constant(value):
        return const(bool(value), BOOL)
    if not any(hasattr(real_type(value), name) for name in ("__bool__", "__len__")):
        return TRUE
    for name in ("__bool__", "__len__"):
        if found := attributes.special_method(w, value, name):
            return truth(w, calls.call(w, found, (), {}))
    raise Unsupported(f"the truth of {describe(value)}")


def identical(w: Walker, a: Any, b: Any) -> Expr:
    a, b = unions.narrow(w, a), unions.narrow(w, b)
    for one, other in ((a, b), (b, a)):
        if type(one) is Union:
            return any_of(*(all_of(when, identical(w, v, other)) for when, v in one.options))
    kind = real_type(a)
    if kind is not real_type(b):
        return FALSE
    if kind in (bool, np.bool_):
        return equal(w, a, b)
    if a is b:
        return TRUE
    if isinstance(a, Outside | Function) and isinstance(b, Outside | Function):
        w.outside.guard(SameObject, a.source, b.source, a.value is b.value)
        return const(a.value is b.value, BOOL)
    if isinstance(a, Array):
        return _same_array(w, a, b)
    if is_number(a) or isinstance(a, Wide | Deferred | str) or issubclass(kind, tuple):
        raise Unsupported(f"`is` on values of type {kind.__name__}")
    if isinstance(a, List | Instance) or isinstance(b, List | Instance) or is_constant((a, b)):
        return FALSE
    raise Unsupported(f"`is` on {describe(a)}")


def _same_array(w: Walker, a: Array, b: Array) -> Expr:
    effects = w.builder.effects
    if a.func in effects.taken or b.func in effects.taken:
        raise Unsupported("`is` on an array that was chosen at run time")
    if all(x.whole is TRUE and x.func in effects.inputs for x in (a, b)):
        sources = [effects.inputs[x.func].source for x in (a, b)]
        w.outside.guard(SameObject, *sources, False)
    return FALSE


def contains(w: Walker, container: Any, value: Any) -> Expr:
    if containers.is_mapping(container):
        return const(containers.has_key(w, container, value), BOOL)
    if isinstance(container, Array):
        return arrays.truth(arrays.call(np.any, (binary(w, operator.eq, container, value),), {}))
    if type(container) in (str, bytes):
        return const(w.compute(operator.contains, container, library.constant(w, value)), BOOL)
    is_interval = (
        isinstance(container, Range) and type(container.step) is int and container.step == 1
    )
    if is_interval and issubclass(real_type(value), library.INTEGERS):
        above = truth(w, binary(w, operator.le, container.start, value))
        return all_of(above, truth(w, binary(w, operator.lt, value, container.stop)))
    if type(container) is frozenset:
        container = tuple(sorted(container, key=repr))
    return any_of(*(equal(w, item, value) for item in containers.collect(w, container)))
