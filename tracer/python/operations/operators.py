"""Python's operators, on every kind of traced value."""

from __future__ import annotations

import dataclasses
import operator
import sys
from collections.abc import Sequence
from types import FunctionType
from typing import Any

import numpy as np

from tracer import arrays
from tracer.arrays import Array
from tracer.arrays.attributes import to_python
from tracer.arrays.values.arguments import dtype_of
from tracer.arrays.values.scalars import (
    NOT_IN_PLACE,
    Scalar,
    Traced,
    expr_of,
    index_of,
    is_number,
    scalar,
)
from tracer.ir import index
from tracer.ir.expr import BOOL, FALSE, TRUE, Expr, all_of, any_of, const
from tracer.python import equivalents
from tracer.python.containers import array_lists, contents, conversion, mixed_lists
from tracer.python.control import branches, unions, value_objects
from tracer.python.exits import exporting
from tracer.python.loops import iteration
from tracer.python.numbers.integers import COMPARISONS, holds, opposite
from tracer.python.operations import arithmetic, crowds, lookup, sparse, subscripting, wording
from tracer.python.operations.arithmetic import MIRRORED, is_python_number
from tracer.python.state import classes
from tracer.python.state.objects import (
    MISSING,
    Boxed,
    Builtin,
    Deferred,
    Instance,
    List,
    Member,
    Members,
    Object,
    Outside,
    Range,
    Union,
    Wide,
    describe,
    is_constant,
    real_type,
)
from tracer.python.state.scopes import Function
from tracer.python.state.stored import Container, Nested, Stored
from tracer.python.state.walker import Walker
from tracer.traces.guards import Is, SameObject, definer
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.sources import Viewed

IN_PLACE = {function: updating for updating, function in NOT_IN_PLACE.items()}
_ON_ANY_INTS = (*COMPARISONS, operator.truediv)
_ON_OBJECTS = (operator.add, operator.sub, operator.mul, operator.truediv)
_ARRAY_LIKE = (
    *("__array__", "__array_ufunc__", "__array_priority__", "__array_interface__"),
    *("__array_struct__", "__array_wrap__", "__buffer__", "__getattr__", "__getitem__"),
)


def is_numpys(value: Any) -> bool:
    if isinstance(value, Traced):
        return not (isinstance(value, Scalar) and value.is_python)
    return isinstance(value, np.number | np.bool_)


def binary(w: Walker, function: Any, a: Any, b: Any) -> Any:
    """`function` is from `operator`, or is `divmod`."""
    w.step()
    if type(a) is Union or type(b) is Union:
        return branches.for_each_type(w, lambda: _on_unions(w, function, a, b))
    pure = NOT_IN_PLACE.get(function, function)
    if is_python_number(a) and is_python_number(b):
        return arithmetic.binary(w, pure, a, b)
    if (a is None or b is None) and function not in (operator.eq, operator.ne):
        w.fail(TypeError, f"unsupported operand type for {pure.__name__}: 'NoneType'")
    if sparse.is_matrix(a) or sparse.is_matrix(b):
        return sparse.binary(w, function, a, b)
    makes_text = pure is operator.mod or (pure is operator.add and real_type(b) is str)
    if makes_text and real_type(a) is str:
        return exporting.defer(w, pure, a, b)
    if _overloads(a, function, pure) or _overloads(b, pure, reflected=True):
        if is_numpys(a):
            raise Unsupported(f"{pure.__name__} on {describe(a)} and {describe(b)}")
        return _by_special_method(w, function, a, b)
    is_extended = function is operator.iadd and contents.is_list(a)
    if any(isinstance(x, Stored | Members) for x in (a, b)) and not (
        is_numpys(a) or is_numpys(b) or is_extended
    ):
        return _by_special_method(w, function, a, b)
    if contents.is_sequence(a) or contents.is_sequence(b):
        if (result := _on_sequences(w, function, a, b)) is not NotImplemented:
            return result
    elif any(isinstance(x, Object) for x in (a, b)) and not is_numpys(a):
        return _by_special_method(w, function, a, b)
    elif isinstance(b, Object) and not w.dialect:
        return _after_numpys(w, function, a, b)
    if is_numpys(a) or is_numpys(b):
        a, b = _beside(w, pure, a, b), _beside(w, pure, b, a)
        return branches.for_each_type(
            w, lambda: wording.operate(w, function, conversion.plain(w, a), conversion.plain(w, b))
        )
    if is_constant(a) and is_constant(b):
        return conversion.adopt(w.compute(pure, a, b))
    if function in (operator.eq, operator.ne) and _never_equal(a, b):
        return function is operator.ne
    raise Unsupported(f"{pure.__name__} on {describe(a)} and {describe(b)}")


def _after_numpys(w: Walker, function: Any, a: Any, b: Any) -> Any:
    """An array or a number of NumPy's on the left, and an object of the user's on the right."""
    kind, pure = real_type(b), NOT_IN_PLACE.get(function, function)
    own = lookup.special_method(w, b, _method_name(pure, reflected=True))
    is_opted_out = lookup.class_attribute(kind, "__array_ufunc__") is None
    is_opaque = all(lookup.class_attribute(kind, name) is MISSING for name in _ARRAY_LIKE)
    if is_opted_out and (function is pure or is_number(a)):
        w.outside.guard(Is, lookup.in_class(w, kind, "__array_ufunc__"), None)
    elif is_opaque and is_number(a) and pure in _ON_OBJECTS:
        a = to_python(a)  # NumPy takes both for objects
    else:
        own = None
    if not own or (result := w.call(own, (a,), {})) is NotImplemented:
        raise Unsupported(f"{pure.__name__} on {describe(a)} and {describe(b)}")
    return result


def _beside(w: Walker, function: Any, value: Any, other: Any) -> Any:
    """A Wide need not fit an int64 where NumPy makes it a float or a uint64."""
    if type(value) is not Wide or function is operator.pow:
        return value
    dtype = dtype_of(other)
    converts = dtype.kind in "fc" or (dtype.kind == "u" and function not in _ON_ANY_INTS)
    return arithmetic.for_dtype(w, value, dtype) if converts else value


def _method_name(function: Any, *, reflected: bool = False) -> str:
    if reflected and function in MIRRORED:
        function, reflected = MIRRORED[function], False
    return f"__{'r' * reflected}{function.__name__.strip('_')}__"


def _overloads(value: Any, *functions: Any, reflected: bool = False) -> bool:
    """Whether this is a named tuple that gives one of the operators a meaning of its own."""
    if not isinstance(value, tuple | Outside) or (kind := real_type(value)) is tuple:
        return False
    names = [_method_name(function, reflected=reflected) for function in functions]
    return issubclass(kind, tuple) and any(
        getattr(kind, name, None) is not getattr(tuple, name, None) for name in names
    )


def _on_unions(w: Walker, function: Any, a: Any, b: Any) -> Any:
    b = unions.narrow(w, b)
    a = unions.beside(w, a, b)
    b = unions.beside(w, b, a)
    return binary(w, function, unions.single(w, a), unions.single(w, b))


def _never_equal(a: Any, b: Any) -> bool:
    kinds = real_type(a), real_type(b)
    return kinds[0] is not kinds[1] and any(kind in (str, type(None)) for kind in kinds)


def _on_sequences(w: Walker, function: Any, a: Any, b: Any) -> Any:
    pure = NOT_IN_PLACE.get(function, function)
    if function is not pure and contents.is_list(a):
        # Python asks the right operand first, so `items += array` gives a new array.
        answers = hasattr(real_type(b), "__radd__") and not is_python_number(b)
        if pure is operator.add and not answers:
            iteration.extend(w, a, b)
        elif pure is operator.mul and issubclass(real_type(b), conversion.INTEGERS):
            contents.replace_items(w, a, contents.items_of(w, binary(w, pure, a, b)))
        else:
            return binary(w, pure, a, b)
        return a
    if pure is operator.mul:
        sequence, count = (a, b) if contents.is_sequence(a) else (b, a)
        if issubclass(real_type(count), conversion.INTEGERS):
            return subscripting.repeated(w, sequence, count)
        if is_number(count):  # even NumPy's defer to the sequence, which raises
            raise Unsupported("a list or tuple times a number that is no integer")
    if not (contents.is_sequence(a) and contents.is_sequence(b)):
        return NotImplemented
    if contents.is_list(a) != contents.is_list(b):
        return w.compute(pure, (), [])
    if pure is operator.add:
        return subscripting.concatenated(w, a, b)
    left, right = contents.items_of(w, a), contents.items_of(w, b)
    if pure in (operator.eq, operator.ne):
        pairs = zip(left, right, strict=False)
        same = all_of(*(equal(w, x, y) for x, y in pairs)) if len(left) == len(right) else FALSE
        return scalar(same if pure is operator.eq else opposite(same), bool)
    if pure in COMPARISONS:
        return _ordered(w, pure, left, right)
    return NotImplemented


def _ordered(w: Walker, function: Any, left: Sequence[Any], right: Sequence[Any]) -> Any:
    """The first unequal items decide, and the result is of the type that they give."""
    if not (left and right):
        return function(len(left), len(right))
    return branches.fork(
        w,
        equal(w, left[0], right[0]),
        lambda: _ordered(w, function, left[1:], right[1:]),
        lambda: binary(w, function, left[0], right[0]),
    )


def equal(w: Walker, a: Any, b: Any) -> Expr:
    """As containers compare their items."""
    if isinstance(a, Array) or isinstance(b, Array):
        raise Unsupported("a comparison of lists or tuples that hold arrays")
    if a is b:
        return TRUE
    if type(a) is Union or type(b) is Union:
        return branches.truth_of(w, lambda: equal(w, unions.single(w, a), unions.single(w, b)))
    if isinstance(a, Object) and not contents.is_sequence(a):
        return expr_of(
            branches.fork(
                w,
                identical(w, a, b),
                lambda: True,
                lambda: scalar(truth(w, binary(w, operator.eq, a, b)), bool),
            )
        )
    if is_number(a) and real_type(a) is real_type(b) and expr_of(a).dtype.kind in "fc":
        # A NaN matches itself by identity, which compiled code does not keep.
        nans = all_of(*(holds("isnan", expr_of(number)) for number in (a, b)))
        w.builder.check(opposite(nans), "a comparison of lists or tuples that hold NaN")
    return truth(w, binary(w, operator.eq, a, b))


def _by_special_method(w: Walker, function: Any, a: Any, b: Any) -> Any:
    name = function.__name__.strip("_")
    pure = NOT_IN_PLACE.get(function, function)
    left, right, reflected = real_type(a), real_type(b), _method_name(pure, reflected=True)
    compares = pure in MIRRORED
    is_inherited = getattr(left, reflected, None) is getattr(right, reflected, None)
    goes_first = right is not left and left in right.__mro__ and (compares or not is_inherited)
    if function is operator.ne and _only_defines_equality(a) and _only_defines_equality(b):
        return scalar(opposite(truth(w, _by_special_method(w, operator.eq, a, b))), bool)
    attempts = [(a, b, method) for method in dict.fromkeys(map(_method_name, (function, pure)))]
    if compares or right is not left:
        attempts.insert(len(attempts) - goes_first, (b, a, reflected))
    for receiver, other, method in attempts:
        found = _of_dataclass(w, receiver, method) or lookup.special_method(w, receiver, method)
        is_objects = lookup.class_attribute(real_type(receiver), method) is vars(object).get(method)
        if not (found or is_objects) and compares and isinstance(receiver, tuple | Object):
            break  # a comparison that is not written in Python has its turn first
        if found:
            result = w.call(found, (other,), {})
            if result is not NotImplemented:
                return result
    # By now each has declined, unless its comparison is native and so could not be asked.
    tests = [lookup.class_attribute(real_type(x), "__eq__") for x in (a, b) if not is_constant(x)]
    have_declined = all(test is object.__eq__ or type(test) is FunctionType for test in tests)
    if function is operator.eq and have_declined and not (is_numpys(a) or is_numpys(b)):
        return scalar(identical(w, a, b), bool)
    orders = (
        lookup.class_attribute(kind, method) is vars(object).get(method)
        for kind, method in ((left, _method_name(pure)), (right, reflected))
    )
    if compares and type(a) is type(b) is Boxed and all(orders):  # as for a tie in a heap
        w.fail(TypeError, f"{left.__name__!r} and {right.__name__!r} have no order")
    raise Unsupported(f"{name} on {describe(a)} and {describe(b)}")


def _only_defines_equality(value: Any) -> bool:
    is_plain = value is None or type(value) is str
    return is_plain or lookup.class_attribute(real_type(value), "__ne__") is object.__ne__


def _of_dataclass(w: Walker, receiver: Any, name: str) -> Any:
    """A comparison that `dataclass` wrote, which has no source to walk."""
    kind = real_type(receiver)
    if not classes.is_generated(found := lookup.class_attribute(kind, name)):
        return None
    w.outside.guard(Is, lookup.in_class(w, kind, name), found)
    names = [f.name for f in dataclasses.fields(definer(kind, name)) if f.compare]
    by_field = name == "__eq__" and sys.version_info >= (3, 13)
    compare = equivalents.have_equal_fields if by_field else equivalents.compare_fields
    operation = getattr(operator, name)
    return Builtin(lambda w, other: w.call_own(compare, operation, tuple(names), receiver, other))


def unary(w: Walker, function: Any, a: Any) -> Any:
    if type(a) is Union:
        return branches.for_each_option(w, a, lambda one: unary(w, function, one))
    if is_python_number(a):
        return arithmetic.unary(w, function, a)
    if is_numpys(a):
        return wording.operate(w, function, a)
    if found := lookup.special_method(w, a, f"__{function.__name__}__"):
        return w.call(found, (), {})
    if is_constant(a):
        return w.compute(function, a)
    raise Unsupported(f"{function.__name__} on {describe(a)}")


def truth(w: Walker, value: Any) -> Expr:
    value = unions.by_value(w, value)
    if type(value) is Union:
        return branches.truth_of(w, lambda: truth(w, unions.single(w, value)))
    if is_python_number(value):
        return arithmetic.truth(w, value)
    if isinstance(value, Traced):
        if w.dialect and isinstance(value, Array) and value.ndim:
            raise Unsupported(f"the truth of an array of {w.dialect.name} that has dimensions")
        return arrays.truth(value)
    if contents.is_sequence(value) or contents.is_mapping(value) or isinstance(value, Range):
        return index.at_least(index_of(subscripting.length(w, value)), 1)
    if is_constant(value):
        return const(bool(value), BOOL)
    if _is_always_true(real_type(value)):
        if isinstance(value, Object) and real_type(value).__module__ != "builtins":
            w.outside.holds(w.outside.keep(real_type(value)), _is_always_true)
        return TRUE
    for name in ("__bool__", "__len__"):
        if found := lookup.special_method(w, value, name):
            return truth(w, w.call(found, (), {}))
    raise Unsupported(f"the truth of {describe(value)}")


def _is_always_true(kind: type) -> bool:
    return not (hasattr(kind, "__bool__") or hasattr(kind, "__len__"))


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
    if type(a) is Boxed:
        return index.equal(index_of(a.handle), index_of(b.handle))
    if Member in (type(a), type(b)):
        return crowds.are_one(w, a, b)
    if value_objects.is_one(w, a):
        return expr_of(value_objects.are_one(w, a, b))
    if isinstance(a, Array):
        return _same_array(w, a, b)
    if is_number(a) or isinstance(a, Wide | Deferred | str) or issubclass(kind, tuple):
        raise Unsupported(f"`is` on values of type {kind.__name__}")
    if array_lists.is_row(a) and array_lists.is_row(b):
        mixed_lists.refuse(w, contents.contents_of(w, a).form, "`is` on rows of")
    if type(a) is type(b) is Nested and a.kind == b.kind:
        return equal(w, a.handle, b.handle)
    if (
        isinstance(a, List | Instance | Container)
        or isinstance(b, List | Instance | Container)
        or is_constant((a, b))
    ):
        return FALSE
    raise Unsupported(f"`is` on {describe(a)}")


def _same_array(w: Walker, a: Array, b: Array) -> Expr:
    effects = w.builder.effects
    chosen = effects.taken.union(e.array.func for e in w.collected.values() if e.is_read)
    if a.func in chosen or b.func in chosen:
        raise Unsupported("`is` on an array that was chosen at run time", Why.RUN_TIME_VALUE)
    if all(x.whole is TRUE and x.func in effects.inputs for x in (a, b)):
        sources = [effects.inputs[x.func].source for x in (a, b)]
        objects = [source.base if isinstance(source, Viewed) else source for source in sources]
        w.outside.guard(SameObject, *objects, False)
    return FALSE
