"""Keys that are known only at run time, in a dict or set whose own keys are known while tracing."""

from __future__ import annotations

import operator
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from tracer.arrays.attributes import to_python
from tracer.arrays.values.scalars import Scalar, is_number
from tracer.ir.expr import FALSE, Expr, all_of
from tracer.python.containers import codecs, contents, conversion, outside_items
from tracer.python.control import boxing, branches, unions
from tracer.python.exits import exceptions
from tracer.python.numbers.integers import holds, opposite
from tracer.python.state import classes
from tracer.python.state.objects import (
    Boxed,
    Dict,
    Object,
    Outside,
    Union,
    Wide,
    describe,
    is_constant,
    is_named_tuple,
    real_type,
    retuple,
)
from tracer.python.state.walker import Walker
from tracer.traces.refusals import Unsupported

FEW = 16  # so many keys are compared one by one; more go in a hash table


def varies(w: Walker, key: Any) -> bool:
    """Whether no trace could be specialised on it."""
    key = unions.narrow(w, key)
    if type(key) is Union:
        return any(varies(w, option) for _, option in key.options)
    if isinstance(key, tuple):
        return any(varies(w, part) for part in key)
    if isinstance(key, Scalar):
        return key.expr.dtype.kind in "fc" or not w.builder.is_fixed(w.builder.simplify(key.expr))
    return isinstance(key, Wide | Boxed) or codecs.is_time(key) or boxing.could_be(w, key)


def constant(w: Walker, key: Any) -> Any:
    """As a dict is to keep it: a named tuple stays one."""
    if isinstance(key := unions.single(w, key), tuple) and is_named_tuple(type(key)):
        return retuple(key, [constant(w, part) for part in key])
    return conversion.constant(w, key)


def same(w: Walker, a: Any, b: Any) -> Expr:
    """Keys match by hash, so numbers must be equal exactly, and not after NumPy's promotion."""
    a, b = (_exact(w, unions.single(w, key)) for key in (a, b))
    if isinstance(a, tuple) or isinstance(b, tuple):
        is_alike = isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b)
        return all_of(*(same(w, *pair) for pair in zip(a, b, strict=True))) if is_alike else FALSE
    if all(real_type(x) in (float, complex) for x in (a, b)):  # Python finds a NaN by its identity
        nans = (
            holds("isnan", x.expr) if isinstance(x, Scalar) else w.truth(x != x) for x in (a, b)
        )
        w.builder.check(opposite(all_of(*nans)), "a key that is NaN")
    return w.truth(w.operate(operator.eq, a, b))


def _exact(w: Walker, key: Any) -> Any:
    if not (is_number(key) or is_constant(key) or isinstance(key, tuple | Wide)):
        raise Unsupported(f"{describe(key)} as a key")
    return to_python(key) if is_number(key) and issubclass(real_type(key), np.generic) else key


def _is_surely_hashable(w: Walker, key: Any) -> bool:
    hashing: Any = real_type(key := unions.single(w, key)).__hash__
    is_plain = hashing is object.__hash__ or classes.is_generated(hashing)
    return codecs.is_time(key) or (isinstance(key, Object) and is_plain)


def search(
    w: Walker, keys: Sequence[Any], key: Any, found: Callable[[Any], Any], absent: Callable[[], Any]
) -> Any:
    """`found` is given the one of these that is the same as the key."""
    if not keys:
        if not _is_surely_hashable(w, key):
            _exact(w, unions.single(w, key))
        return absent()
    matches = branches.truth_of(w, lambda: same(w, keys[0], key))
    rest = lambda: search(w, keys[1:], key, found, absent)  # noqa: E731
    return branches.fork(w, matches, lambda: found(keys[0]), rest)


def move_to_memory(w: Walker, mapping: Any, keys: Sequence[Any] = (), *values: Any) -> None:
    """Have a Dict made a hash table from its start, if it can be one. It is about to get these."""
    if outside := mapping if type(mapping) is Outside else w.changes.outside_of(mapping):
        if w.loops and type(outside.value) in (dict, OrderedDict):
            outside_items.pack_if_possible(w, outside)
    elif type(mapping) is Dict:
        held = [option for _, option in unions.options(w, mapping.value) if type(option) is dict]
        keys = (*(key for entries in held for key in entries), *keys)
        values = (*(value for entries in held for value in entries.values()), *values)
        codecs.move_to_memory(w, mapping.origin, keys, values)


def before_change(w: Walker, mapping: Any, key: Any, *values: Any) -> None:
    """The same, if which keys the dict has may come to depend on the data."""
    if type(mapping) is Outside and varies(w, key):
        move_to_memory(w, mapping)
    if type(mapping) is not Dict:
        return
    forms = unions.options(w, mapping.value)
    if varies(w, key) or len(forms) > 2:
        move_to_memory(w, mapping, (key,), *values)
    elif w.predates_loop(mapping) and _has_choice(key):
        entries = contents.contents_of(w, mapping)
        choices = [option for _, option in key.options] if type(key) is Union else [key]
        if not (values and all(is_constant(one) and one in entries for one in choices)):
            move_to_memory(w, mapping, (key,), *values)


def _has_choice(key: Any) -> bool:
    if isinstance(key, tuple):
        return any(map(_has_choice, key))
    return type(key) is Union


def raise_key_error(w: Walker, key: Any) -> NoReturn:
    with w.raising():
        error = exceptions.construct(w, KeyError, (key,), {})
    exceptions.raise_error(w, error)
