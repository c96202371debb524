"""Python's builtins, and the parts of its standard library that numerical code leans on."""

from __future__ import annotations

import abc
import ast
import copy
import dataclasses
import enum
import functools
import itertools
import math
import operator
import sys
import types
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from numbers import Number
from typing import Any

import numpy as np

from tracer.arrays import Array, memmaps
from tracer.arrays.values.scalars import Traced, is_number, scalar
from tracer.ir.expr import FALSE, Expr
from tracer.python import equivalents
from tracer.python.containers import codecs, contents, conversion
from tracer.python.control import branches, reading, unions
from tracer.python.exits import exporting
from tracer.python.library import combinatorics, copying, maths, sums, vectorize
from tracer.python.library.coercions import make_complex, make_float, make_int, on_number
from tracer.python.loops import iteration, iterators
from tracer.python.loops.iteration import fold
from tracer.python.numbers import integers, rounding
from tracer.python.operations import (
    arithmetic,
    attributes,
    boxed,
    lookup,
    membership,
    methods,
    numpy_calls,
    operators,
    storing,
    subscripting,
)
from tracer.python.state.objects import (
    MISSING,
    Boxed,
    Builtin,
    List,
    Members,
    Partial,
    Union,
    describe,
    is_constant,
    real_type,
)
from tracer.python.state.outside import own_method
from tracer.python.state.stored import Stored
from tracer.python.state.walker import PathEnded, Walker
from tracer.syntax.surgery import parameters_of
from tracer.traces.dialect import Size
from tracer.traces.guards import Holds, IsSubclass
from tracer.traces.refusals import Unsupported, Why

Implementation = Callable[..., Any]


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
            return arithmetic.to_int(w, x, "rint")
        if issubclass(kind, np.integer | np.floating):
            return numpy_calls.call(w, np.round, (x, ndigits), {})
        places = conversion.constant(w, iteration.as_int(w, ndigits))
        if kind in (bool, int) and places >= 0:
            return arithmetic.to_int(w, x)
        if kind is float and 0 <= places <= rounding.MAX_PLACES:
            return arithmetic.result(
                w, rounding.to_places(arithmetic.as_inexact(w, x), places), float
            )
        raise Unsupported(f"rounding a {kind.__name__} to {places} digits")

    if ndigits is None:
        return on_number(w, number, rounded)
    return branches.for_each_option(w, number, lambda one: on_number(w, one, rounded))


def _pow(w: Walker, base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return operators.binary(w, operator.pow, base, exp)
    if is_constant(args := (base, exp, mod)) or any(real_type(x) is not int for x in args):
        return conversion.on_constants(w, pow, args, {})
    w.insist(integers.compare(w, operator.ge, exp, 0), "the inverse of an int under a modulus")
    w.expect(arithmetic.truth(w, mod), pow, 1, 1, 0, error=ValueError)
    return w.call_own(equivalents.modular_power, *args)


def _sum(w: Walker, iterable: Any, /, start: Any = 0) -> Any:
    if sys.version_info >= (3, 12):
        return sums.compensated_sum(w, iterable, start)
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
        return branches.for_each_option(
            w, so_far, lambda held: (combine(held[0], item) if held else item,)
        )

    return fold(w, iterable, (), step)


def _only(w: Walker, found: Any, otherwise: Callable[[], Any]) -> Any:
    return branches.for_each_option(w, found, lambda held: held[0] if held else otherwise())


def _reduce(w: Walker, function: Any, iterable: Any, *initial: Any) -> Any:
    def combine(a: Any, b: Any) -> Any:
        return w.call(function, (a, b), {})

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
        return item if key is None else (item, w.call(key, (item,), {}))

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

    def decides(item: Any) -> Expr:
        holds = operators.truth(w, item)
        return holds if wanted else integers.opposite(holds)

    return iteration.first(w, iterable, decides, lambda _: wanted, lambda: not wanted)


def _next(w: Walker, iterator: Any, *default: Any) -> Any:
    def first(end: branches.Junction) -> Any:
        iteration.each(w, iterator, end.jump, leaves=True)
        return default[0] if default else w.fail(StopIteration, "")

    if len(default) > 1:
        w.fail(TypeError, "next expected at most 2 arguments")
    if not hasattr(real_type(iterator), "__next__"):
        raise Unsupported(f"next on {describe(iterator)}")
    return branches.converge(w, first)


def _sorted(w: Walker, iterable: Any, /, *, key: Any = None, reverse: Any = False) -> List:
    is_pythons_work = real_type(iterable) is list and key is None  # less than to unpack it
    with w.as_one_operation() if is_pythons_work else nullcontext():
        methods.sort(w, result := iteration.listed(w, iterable), key=key, reverse=reverse)
    return result


def _item_getter(w: Walker, key: Any, /, *more: Any) -> Partial:
    def get(w: Walker, keys: tuple[Any, ...], base: Any, /) -> Any:
        items = tuple([subscripting.get_item(w, base, key) for key in keys])
        return items if more else items[0]

    return Partial(Builtin(get), ((key, *more),), {}, operator.itemgetter)


def new_set(w: Walker, site: ast.AST, source: Any, *, is_in_order: bool = True) -> Any:
    origin = codecs.origin_at(w, site, set)
    is_static = contents.is_sequence(source) and type(getattr(source, "value", ())) in (tuple, list)
    if w.approach.schemas is None or (is_static and not codecs.is_in_memory(w, origin)):
        return Members(iteration.collect(w, source), origin)
    from tracer.python.operations import sets  # few traces need it

    return sets.new(w, origin, source, is_in_order=is_in_order)


def _in_any_order(function: Implementation) -> Implementation:
    """For one that, without a key, gives the same for any order of a set's members."""

    def call(w: Walker, /, *args: Any, **named: Any) -> Any:
        if len(args) == 1 and named.get("key") is None and isinstance(args[0], Stored | Members):
            from tracer.python.operations import sets

            args = (sets.in_any_order(w, args[0]),)
        return function(w, *args, **named)

    return call


@cache
def _of_collections() -> dict[Any, Implementation]:
    from tracer.python.library import heaps
    from tracer.python.operations import deques, dicts

    classes: dict[Any, Implementation] = {
        defaultdict: dicts.new_defaultdict,
        Counter: dicts.new_counter,
        OrderedDict: dicts.new_ordered,
        deque: deques.new,
    }
    return heaps.IMPLEMENTATIONS | classes


def _typed(operation: Implementation) -> Implementation:
    """For a function of the type of its first argument."""
    return lambda w, value, *rest: branches.for_each_type(
        w, lambda: operation(w, unions.single(w, value), *rest)
    )


def _isinstance(w: Walker, value: Any, kinds: Any) -> bool:
    if type(lookup.class_attribute(real_type(value), "__class__")) is property:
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
    kinds, is_abstract = conversion.constant(w, kinds), False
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
    if is_abstract:
        w.builder.guards.append(Holds((), IsSubclass(kind, kinds, answer)))
    return answer


def _getattr(w: Walker, value: Any, name: Any, *default: Any) -> Any:
    if len(default) > 1:
        w.fail(TypeError, "getattr expected at most 3 arguments")
    if not default:
        return attributes.get(w, value, conversion.constant(w, name))
    if type(value) is Boxed:
        found = boxed.attribute(w, value, conversion.constant(w, name), lambda: default[0])
    else:
        found = attributes.find(w, value, conversion.constant(w, name))
    return default[0] if found is MISSING else found


def _setattr(w: Walker, target: Any, name: Any, value: Any) -> None:
    if type(name := conversion.constant(w, name)) is not str:
        w.fail(TypeError, "attribute name must be string")
    storing.set_attribute(w, target, name, value)


def _hasattr(w: Walker, value: Any, name: Any) -> Any:
    if type(value) is Boxed:
        return boxed.has(w, value, conversion.constant(w, name))
    if isinstance(value, Traced):
        attributes.check_not_lazy(w, value)
        memmaps.check_attribute(value, conversion.constant(w, name))
        return hasattr(real_type(value), conversion.constant(w, name))
    return attributes.find(w, value, conversion.constant(w, name)) is not MISSING


def _isscalar(w: Walker, value: Any) -> bool:
    attributes.check_not_lazy(w, value)
    return issubclass(real_type(value), np.generic | Number | str | bytes)


def _iterable(w: Walker, value: Any) -> bool:
    if isinstance(value, Array):
        return value.ndim > 0
    if value is None or is_number(value):
        return False
    if real_type(value) in (list, tuple, dict, str, range):
        return True
    raise Unsupported(f"whether {describe(value)} is iterable")


def _super(w: Walker, *args: Any) -> attributes.Super:
    if not args:
        receiver = parameters_of(w.scope.call.tree.args)[0]
        args = reading.load(w, "__class__"), reading.load(w, receiver)
    receiver = unions.single(w, args[-1])
    kind = receiver if isinstance(receiver, type) else real_type(receiver)
    if len(args) != 2 or args[0] not in kind.__mro__:
        raise Unsupported("super() outside a method")
    return attributes.Super(args[0], receiver)


def _fromfunction(w: Walker, function: Any, shape: Any, *, dtype: Any = float, **named: Any) -> Any:
    grids = numpy_calls.call(w, np.indices, (shape,), {"dtype": dtype})
    return w.call(function, iteration.collect(w, grids), named)


def _fromiter(w: Walker, iter: Any, dtype: Any) -> Any:
    result = numpy_calls.call(w, np.array, (iteration.listed(w, iter), dtype), {})
    if result.ndim != 1:
        raise Unsupported("fromiter on items that are not numbers")
    return result


def _only_if(w: Walker, condition: Any) -> None:
    holds = branches.specialised(w, w.truth(condition))
    reason = "these arguments of a library's function"
    if holds is FALSE and w.caught is None:
        raise Unsupported(reason, Why.CALL)
    if holds is FALSE:  # in a handler, for an error that the library words differently
        w.builder.undo()
        raise PathEnded
    w.insist(holds, reason)


def _equivalent(kind: Any, function: Callable[..., Any]) -> Implementation:
    return lambda w, /, *args, **named: iterators.like_library(w, kind, function, *args, **named)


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
        operator.getitem: subscripting.get_item,
        operator.setitem: subscripting.set_item,
        operator.itemgetter: _item_getter,
        operator.delitem: methods.delete_item,
        operator.contains: _typed(lambda w, a, b: scalar(membership.contains(w, a, b), bool)),
        operator.index: iteration.as_int,
        abs: lambda w, a: operators.unary(w, operator.abs, a),
        bool: lambda w, value=False: scalar(operators.truth(w, value), bool),
        int: make_int,
        float: make_float,
        complex: make_complex,
        round: _round,
        pow: _pow,
        min: _in_any_order(partial(_extreme, operator.lt)),
        max: _in_any_order(partial(_extreme, operator.gt)),
        any: partial(_search, True),
        all: partial(_search, False),
        sum: _sum,
        math.prod: _product,
        functools.reduce: _reduce,
        len: _typed(subscripting.length),
        tuple: _typed(iteration.collect),
        list: iteration.listed,
        dict: methods.new_dict,
        dict.fromkeys: methods.from_keys,
        set: lambda w, iterable=(), /: new_set(w, w.site, iterable),
        sorted: _in_any_order(_sorted),
        slice: lambda w, *bounds: w.compute(slice, *bounds),
        range: iteration.new_range,
        enumerate: iterators.enumerated,
        zip: iterators.zipped,
        map: iterators.mapped,
        reversed: iterators.backwards,
        iter: _typed(iterators.over),
        next: _next,
        itertools.product: combinatorics.product,
        itertools.pairwise: iterators.pairwise,
        itertools.combinations: combinatorics.combinations,
        itertools.permutations: combinatorics.combinatoric(itertools.permutations),
        np.ndindex: combinatorics.ndindex,
        type: _typed(attributes.class_of),
        isinstance: _typed(_isinstance),
        issubclass: _issubclass,
        callable: _typed(
            lambda w, v: lookup.class_attribute(real_type(v), "__call__") is not MISSING
        ),
        np.iterable: _typed(_iterable),
        np.isscalar: _typed(_isscalar),
        getattr: _typed(_getattr),
        hasattr: _typed(_hasattr),
        setattr: _setattr,
        delattr: lambda w, target, name: storing.delete_attribute(
            w, target, conversion.constant(w, name)
        ),
        super: _super,
        str: lambda w, value="": exporting.defer(w, str, value),
        repr: lambda w, value: exporting.defer(w, repr, value),
        format: lambda w, *args: exporting.defer(w, format, *args),
        partial: lambda w, function, /, *args, **named: Partial(function, args, named, partial),
        copy.copy: _typed(copying.shallow),
        copy.deepcopy: _typed(copying.deep),
        dataclasses.replace: copying.replace,
        dataclasses.asdict: _typed(copying.as_dict),
        dataclasses.astuple: _typed(copying.as_tuple),
        np.fromfunction: _fromfunction,
        np.fromiter: _fromiter,
        np.vectorize: vectorize.new,
        equivalents.only_if: _only_if,
        **{kind: _equivalent(kind, f) for kind, f in equivalents.EQUIVALENTS.items()},
    }


_SCIPY_EQUIVALENTS = f"{equivalents.__package__}.scipy_equivalents"
_HASHABLE = (type, types.BuiltinFunctionType, types.FunctionType, type(np.sum))


def implementation(function: Any) -> Implementation | None:
    if function is object.__setattr__:
        return _typed(storing.set_plainly)
    if not isinstance(function, _HASHABLE):
        return None
    if function in _table():
        return _table()[function]
    if getattr(function, "__module__", None) == _SCIPY_EQUIVALENTS:
        from tracer.python.library import scipy_calls  # few traces need it

        return scipy_calls.IMPLEMENTATIONS.get(function)
    if getattr(function, "__module__", None) in ("math", "cmath"):
        return maths.implementation(function)
    if getattr(function, "__module__", None) in ("collections", "heapq", "_heapq", "_bisect"):
        return _of_collections().get(function)
    return None


def is_pure(function: Any) -> bool:
    """Whether a function may run while tracing, on constants."""
    return isinstance(function, _HASHABLE) and function in _PURE
