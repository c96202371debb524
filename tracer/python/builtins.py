"""Python's builtins, and the parts of its standard library that numerical code leans on."""

from __future__ import annotations

import abc
import copy
import enum
import functools
import itertools
import math
import operator
import sys
import types
from collections.abc import Callable
from functools import cache, partial
from numbers import Number
from typing import Any

import numpy as np

from tracer import arrays
from tracer.arrays import Array, memmaps
from tracer.dialect import Size
from tracer.ir import ops
from tracer.ir.expr import apply
from tracer.python import (
    attributes,
    branches,
    calls,
    containers,
    equivalents,
    expressions,
    integers,
    iteration,
    library,
    numbers,
    operators,
    recipes,
    rounding,
    unions,
    vectorize,
)
from tracer.python.objects import (
    MISSING,
    List,
    Members,
    Partial,
    Union,
    describe,
    is_constant,
    real_type,
)
from tracer.python.outside import own_method
from tracer.python.variables import Variable
from tracer.python.walker import Walker
from tracer.regions.syntax import parameters_of
from tracer.trace import Holds, Unsupported
from tracer.values import Traced, is_number, scalar

Implementation = Callable[..., Any]


def on_number(w: Walker, value: Any, operation: Callable[[Any], Any]) -> Any:
    """Apply a function that wants one number of any type, which a 0-d array can stand for."""

    def attempt() -> Any:
        number = unions.single(w, unions.by_value(w, value))
        if isinstance(number, Array):
            if number.ndim:
                raise Unsupported("an array where a number is expected")
            number = arrays.item(number)
        if number is None:
            w.fail(TypeError, "a number is expected, not 'NoneType'")
        if not (is_number(number) or numbers.is_python_number(number)):
            raise Unsupported(f"a number is expected, not {describe(number)}")
        return operation(number)

    return branches.for_each_type(w, attempt)


def _int(w: Walker, value: Any = 0, *base: Any) -> Any:
    if base or type(value) in (str, bytes):
        return calls.on_constants(w, int, (value, *base), {})
    return on_number(w, value, partial(numbers.to_int, w))


def _float(w: Walker, value: Any = 0.0) -> Any:
    if type(value) in (str, bytes):
        return w.compute(float, value)
    return on_number(w, value, partial(numbers.to_float, w))


def _complex(w: Walker, real: Any = 0, imag: Any = MISSING) -> Any:
    if imag is MISSING:
        return on_number(
            w, real, lambda z: scalar(numbers.as_inexact(w, z, numbers.COMPLEX), complex)
        )
    parts = [numbers.as_inexact(w, _float(w, part)) for part in (real, imag)]
    return scalar(apply(ops.COMPLEX, parts, numbers.COMPLEX), complex)


def _round(w: Walker, number: Any, ndigits: Any = None) -> Any:
    if is_constant((number, ndigits)):
        return w.compute(round, number, ndigits)
    if isinstance(number, Array):
        raise Unsupported("round on an array")

    def rounded(x: Any) -> Any:
        kind = real_type(x)
        if not hasattr(kind, "__round__"):
            w.fail(TypeError, f"type {kind.__name__} doesn't define __round__ method")
        if ndigits is None:
            return numbers.to_int(w, x, "rint")
        if issubclass(kind, np.integer | np.floating):
            return library.call(w, np.round, (x, ndigits), {})
        places = library.constant(w, iteration.as_int(w, ndigits))
        if kind in (bool, int) and places >= 0:
            return numbers.to_int(w, x)
        if kind is float and 0 <= places <= rounding.MAX_PLACES:
            return numbers.result(w, rounding.to_places(numbers.as_inexact(w, x), places), float)
        raise Unsupported(f"rounding a {kind.__name__} to {places} digits")

    if ndigits is None:
        return on_number(w, number, rounded)
    return branches.for_each_type(w, lambda: on_number(w, unions.single(w, number), rounded))


def _pow(w: Walker, base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return operators.binary(w, operator.pow, base, exp)
    if is_constant(args := (base, exp, mod)) or any(real_type(x) is not int for x in args):
        return calls.on_constants(w, pow, args, {})
    w.insist(integers.compare(w, operator.ge, exp, 0), "the inverse of an int under a modulus")
    w.expect(numbers.truth(w, mod), pow, 1, 1, 0)
    return calls.call_own(w, equivalents.modular_power, *args)


def fold(w: Walker, iterable: Any, start: Any, combine: Callable[[Any, Any], Any]) -> Any:
    total = Variable("total", start)
    iteration.each(
        w, iterable, lambda item: w.trail.assign(total, combine(total.value, item)), total
    )
    return expressions.usable(w, total.value)


def _sum(w: Walker, iterable: Any, /, start: Any = 0) -> Any:
    if sys.version_info >= (3, 12):
        from tracer.python.sums import compensated_sum  # it is built on this module

        return compensated_sum(w, iterable, start)
    return fold(w, iterable, start, partial(operators.binary, w, operator.add))


def _product(w: Walker, iterable: Any, /, *, start: Any = 1) -> Any:
    return fold(w, iterable, start, partial(operators.binary, w, operator.mul))


def _fold_from_first(
    w: Walker,
    iterable: Any,
    combine: Callable[[Any, Any], Any],
    prepare: Callable[[Any], Any] = lambda item: item,
) -> Any:
    """Gives an empty tuple, or a tuple of the result."""

    def step(so_far: Any, given: Any) -> Any:
        item = prepare(given)

        def operation() -> Any:
            held = unions.single(w, so_far)
            return (combine(held[0], item) if held else item,)

        return branches.for_each_type(w, operation)

    return fold(w, iterable, (), step)


def _only(w: Walker, found: Any, otherwise: Callable[[], Any]) -> Any:
    def operation() -> Any:
        held = unions.single(w, found)
        return held[0] if held else otherwise()

    return branches.for_each_type(w, operation)


def _reduce(w: Walker, function: Any, iterable: Any, *initial: Any) -> Any:
    def combine(a: Any, b: Any) -> Any:
        return calls.call(w, function, (a, b), {})

    if len(initial) > 1:
        w.fail(TypeError, "reduce expected at most 3 arguments")
    if initial:
        return fold(w, iterable, initial[0], combine)
    found = _fold_from_first(w, iterable, combine)
    return _only(
        w, found, lambda: w.fail(TypeError, "reduce() of empty iterable with no initial value")
    )


def _extreme(beats: Any, w: Walker, *args: Any, key: Any = None, default: Any = MISSING) -> Any:
    """`min` or `max`: the first item that no later one beats."""

    def entry(item: Any) -> Any:
        """The item with its key, if there is one, which is asked for only once."""
        return item if key is None else (item, calls.call(w, key, (item,), {}))

    def part(entry: Any, position: int) -> Any:
        return entry if key is None else entry[position]

    def better(best: Any, new: Any) -> Any:
        if key is None and real_type(best) is real_type(new) is int:
            return integers.extreme(w, beats, best, new)
        wins = operators.truth(w, operators.binary(w, beats, part(new, 1), part(best, 1)))
        if not all(is_number(part(v, 0)) or type(part(v, 0)) is Union for v in (best, new)):
            wins = branches.specialised(w, wins)
        return branches.fork(w, wins, lambda: new, lambda: best)

    def empty() -> Any:
        if default is MISSING:
            w.fail(ValueError, "the iterable is empty")
        return default if key is None else (default, None)

    if not args:
        w.fail(TypeError, "expected at least 1 argument, got 0")
    if len(args) > 1:
        if default is not MISSING:
            w.fail(TypeError, "cannot specify a default with multiple positional arguments")
        return part(functools.reduce(better, map(entry, args)), 0)
    return part(_only(w, _fold_from_first(w, args[0], better, entry), empty), 0)


def _search(wanted: bool, w: Walker, iterable: Any, /) -> Any:
    """`any` or `all`."""

    def look(end: branches.Junction) -> bool:
        def test(item: Any) -> None:
            holds = operators.truth(w, item)
            found = holds if wanted else integers.opposite(holds)
            branches.branch(w, site, found, lambda: end.jump(wanted), lambda: None)

        iteration.each(w, iterable, test, leaves=True)
        return not wanted

    site = w.site
    return branches.converge(w, look)


def _next(w: Walker, iterator: Any, *default: Any) -> Any:
    def first(end: branches.Junction) -> Any:
        iteration.each(w, iterator, end.jump, leaves=True)
        return default[0] if default else w.fail(StopIteration, "")

    if len(default) > 1:
        w.fail(TypeError, "next expected at most 2 arguments")
    if not hasattr(real_type(iterator), "__next__"):
        raise Unsupported(f"next on {describe(iterator)}")
    return branches.converge(w, first)


def _list(w: Walker, iterable: Any = (), /) -> List:
    containers.extend(w, result := List("list", ()), iterable)
    return result


def _sorted(w: Walker, iterable: Any, /, *, reverse: Any = False) -> Any:
    return calls.on_constants(w, sorted, (containers.collect(w, iterable),), {"reverse": reverse})


def _typed(operation: Implementation) -> Implementation:
    """For a function of the type of its first argument."""
    return lambda w, value, *rest: branches.for_each_type(
        w, lambda: operation(w, unions.single(w, value), *rest)
    )


def _isinstance(w: Walker, value: Any, kinds: Any) -> bool:
    if type(attributes.class_attribute(real_type(value), "__class__")) is property:
        raise Unsupported(f"a test of {describe(value)}, which claims another class")
    attributes.check_not_lazy(w, value)
    if type(value) is Size and not _issubclass(w, tuple, kinds):
        raise Unsupported("the class of a tensor's shape")
    possible = memmaps.possible_types(value) or (real_type(value),)
    answers = {_issubclass(w, kind, kinds) for kind in possible}
    if len(answers) > 1:
        raise Unsupported("the class of an array that may or may not be a memmap")
    return answers.pop()


def _issubclass(w: Walker, kind: Any, kinds: Any) -> bool:
    kinds, is_abstract = library.constant(w, kinds), False
    for one in kinds if type(kinds) is tuple else getattr(kinds, "__args__", (kinds,)):
        if type(one) not in (
            type,
            abc.ABCMeta,
            enum.EnumMeta,
            type(np.dtype),
            type(w.builder.array_type or type),
        ):
            raise Unsupported(f"a test against {describe(one)}")
        if own_method(one, "__subclasshook__".__eq__):
            raise Unsupported(f"a test against {describe(one)}, which has a hook of its own")
        is_abstract |= type(one) is abc.ABCMeta
    answer = bool(w.compute(issubclass, kind, kinds))
    if isinstance(kind, type):
        w.outside.watch(kind)
    if is_abstract and not answer:  # `register` may yet change that
        w.builder.guards.append(Holds((), lambda: not issubclass(kind, kinds)))
    return answer


def _getattr(w: Walker, value: Any, name: Any, *default: Any) -> Any:
    if len(default) > 1:
        w.fail(TypeError, "getattr expected at most 3 arguments")
    if not default:
        return attributes.get(w, value, library.constant(w, name))
    found = attributes.find(w, value, library.constant(w, name))
    return default[0] if found is MISSING else found


def _hasattr(w: Walker, value: Any, name: Any) -> bool:
    if isinstance(value, Traced):
        attributes.check_not_lazy(w, value)
        memmaps.check_attribute(value, library.constant(w, name))
        return hasattr(real_type(value), library.constant(w, name))
    return attributes.find(w, value, library.constant(w, name)) is not MISSING


def _isscalar(w: Walker, value: Any) -> bool:
    attributes.check_not_lazy(w, value)
    return issubclass(real_type(value), np.generic | Number | str | bytes)


def _super(w: Walker, *args: Any) -> attributes.Super:
    if not args:
        receiver = parameters_of(w.scope.call.tree.args)[0]
        args = expressions.load(w, "__class__"), expressions.load(w, receiver)
    if len(args) != 2 or not issubclass(real_type(args[1]), args[0]):
        raise Unsupported("super() outside a plain method")
    return attributes.Super(*args)


def _copy(w: Walker, value: Any) -> Any:
    if isinstance(value, Array):
        subok = {"subok": True} if w.builder.has_memmaps else {}
        return library.call(w, np.copy, (value,), subok)
    if containers.is_list(value) or real_type(value) is dict:
        return calls.call(w, attributes.get(w, value, "copy"), (), {})
    if is_number(value) or is_constant(value):
        return value
    raise Unsupported(f"copying {describe(value)}")


def _deepcopy(w: Walker, value: Any) -> Any:
    if not (isinstance(value, Traced) or is_constant(value)):
        raise Unsupported(f"a deep copy of {describe(value)}")
    return _copy(w, value)


def _fromfunction(w: Walker, function: Any, shape: Any, *, dtype: Any = float, **named: Any) -> Any:
    grids = library.call(w, np.indices, (shape,), {"dtype": dtype})
    return calls.call(w, function, containers.collect(w, grids), named)


def _fromiter(w: Walker, iter: Any, dtype: Any) -> Any:
    result = library.call(w, np.array, (_list(w, iter), dtype), {})
    if result.ndim != 1:
        raise Unsupported("fromiter on items that are not numbers")
    return result


def _equivalent(kind: Any, function: Callable[..., Any]) -> Implementation:
    return lambda w, /, *args, **named: iteration.like_library(w, kind, function, *args, **named)


_PURE = frozenset(
    (
        *(chr, ord, bin, hex, oct, frozenset),
        *(np.dtype, np.finfo, np.iinfo, np.issubdtype, np.promote_types, np.isdtype),
    )
)


@cache
def _table() -> dict[Any, Implementation]:
    binary = (*operators.IN_PLACE, *operators.IN_PLACE.values(), *integers.COMPARISONS, divmod)
    unary = (operator.neg, operator.pos, operator.abs, operator.invert)
    return {
        **{f: lambda w, a, b, f=f: operators.binary(w, f, a, b) for f in binary},
        **{f: lambda w, a, f=f: operators.unary(w, f, a) for f in unary},
        operator.getitem: containers.get_item,
        operator.index: iteration.as_int,
        abs: lambda w, a: operators.unary(w, operator.abs, a),
        bool: lambda w, value=False: scalar(operators.truth(w, value), bool),
        int: _int,
        float: _float,
        complex: _complex,
        round: _round,
        pow: _pow,
        min: partial(_extreme, operator.lt),
        max: partial(_extreme, operator.gt),
        any: partial(_search, True),
        all: partial(_search, False),
        sum: _sum,
        math.prod: _product,
        functools.reduce: _reduce,
        len: _typed(containers.length),
        tuple: _typed(containers.collect),
        list: _list,
        dict: containers.new_dict,
        set: lambda w, iterable=(), /: Members(containers.collect(w, iterable)),
        sorted: _sorted,
        slice: lambda w, *bounds: w.compute(slice, *bounds),
        range: iteration.new_range,
        enumerate: iteration.enumerated,
        zip: iteration.zipped,
        map: iteration.mapped,
        reversed: iteration.backwards,
        next: _next,
        itertools.product: iteration.product,
        itertools.pairwise: iteration.pairwise,
        itertools.combinations: iteration.combinations,
        itertools.permutations: iteration.combinatoric(itertools.permutations),
        np.ndindex: iteration.ndindex,
        type: _typed(attributes.class_of),
        isinstance: _typed(_isinstance),
        issubclass: _issubclass,
        callable: _typed(
            lambda w, v: attributes.class_attribute(real_type(v), "__call__") is not MISSING
        ),
        np.isscalar: _typed(_isscalar),
        getattr: _typed(_getattr),
        hasattr: _typed(_hasattr),
        super: _super,
        str: lambda w, value="": recipes.defer(w, str, value),
        repr: lambda w, value: recipes.defer(w, repr, value),
        format: lambda w, *args: recipes.defer(w, format, *args),
        partial: lambda w, function, /, *args, **named: Partial(function, args, named, partial),
        copy.copy: _typed(_copy),
        copy.deepcopy: _typed(_deepcopy),
        np.fromfunction: _fromfunction,
        np.fromiter: _fromiter,
        np.vectorize: vectorize.new,
        **{kind: _equivalent(kind, f) for kind, f in equivalents.EQUIVALENTS.items()},
    }


_HASHABLE = (type, types.BuiltinFunctionType, types.FunctionType, type(np.sum))


def implementation(function: Any) -> Implementation | None:
    if not isinstance(function, _HASHABLE):
        return None
    if function in _table():
        return _table()[function]
    if getattr(function, "__module__", None) in ("math", "cmath"):
        from tracer.python import maths  # it is built on this module

        return maths.implementation(function)
    return None


def is_pure(function: Any) -> bool:
    """Whether a function may run while tracing, on constants."""
    return isinstance(function, _HASHABLE) and function in _PURE
