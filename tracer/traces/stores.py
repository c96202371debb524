"""What a call that changes objects from outside runs in Python: in its guards, and as it ends."""

from __future__ import annotations

import _thread
import operator
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import suppress
from importlib import import_module
from itertools import islice
from typing import Any

import numpy as np

_SUMMED = (int, float, np.float64)
_VALUES = (int, float, complex, str, np.number)
# Their threads serve a notebook or a progress bar, and leave the user's objects alone.
_BYSTANDERS = ("ipykernel.", "IPython.", "tqdm.", "_pydev", "pydevd", "debugpy.")


def store_if(is_due: bool, store: Callable[..., None], *args: Any) -> None:
    if is_due:
        store(*args)


def discard_attribute(target: object, name: str) -> None:
    with suppress(AttributeError):  # the call may have both set and deleted it
        delattr(target, name)


def store_item(
    store: Callable[..., None], target: Any, key: Any, before: Any, value: Any, adds: bool
) -> None:
    """If the call only `adds` to a number, what other threads have added meanwhile stays."""
    if not (_thread._count() and adds and type(before) in _SUMMED and type(value) in _SUMMED):
        return store(target, key, value)
    added = value - before if type(value) is type(before) is int else float(value) - float(before)
    # Python switches threads only at calls and loops. None comes between the read and the store.
    if store is operator.setitem:
        now = target[key] if type(target) is list or key in target else before
        target[key] = value if now == before else now + added
        return None
    now, again = map(getattr, [target], [key]), map(getattr, [target], [key])
    totals = map({before: value}.get, now, map(operator.add, again, [added]))
    return next(map(store, [target], [key], totals))


def replace_items(target: list[Any], items: Any, before: Any = None, adds: bool = False) -> None:
    """Given the items from `before` the call, this keeps what other threads have stored."""
    if before is None or len(items) < len(before) or is_alone():
        target[:] = items
        return
    for position, old, new in changed(range(len(target)), before, items):
        store_item(operator.setitem, target, position, old, new, adds)
    target.extend(items[len(before) :])


def replace_entries(
    target: dict[Any, Any], entries: dict[Any, Any], before: Any = None, adds: bool = False
) -> None:
    """Unless keys have gone or moved, the dict is never seen without them."""
    if before is None or is_alone() or list(before) != list(entries)[: len(before)]:
        if list(target) != list(entries)[: len(target)]:
            target.clear()
        (OrderedDict if type(target) is OrderedDict else dict).update(target, entries)
        return
    for key, old, new in changed(before, before.values(), entries.values()):
        store_item(operator.setitem, target, key, old, new, adds)
    for key, new in islice(entries.items(), len(before), None):
        store_item(operator.setitem, target, key, 0, new, adds)


def changed(keys: Iterable[Any], before: Iterable[Any], after: Iterable[Any]) -> Iterator[Any]:
    return (row for row in zip(keys, before, after, strict=False) if not _is_same(*row[1:]))


def _is_same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_is_same, a, b))
    if not isinstance(a, _VALUES) or (a != b and a == a):
        return False
    return bool(a and a == b and type(a) in _SUMMED) or repr(a) == repr(b)  # zeros and NaNs


def replace_queue(target: deque[Any], items: deque[Any]) -> None:
    target.clear()
    target.extend(items)


def length_before(appended_to: Sized) -> int:
    return len(appended_to)


def are_apart(count: int, *objects: object) -> bool:
    """Whether each of the first `count` is there only once."""
    first = set(map(id, objects[:count]))
    return len(first) == count and first.isdisjoint(map(id, objects[count:]))


def is_alone(_: object = None) -> bool:
    """Whether no other thread could use an object during the call."""
    return not _thread._count() or sum(map(_may_meddle, threading.enumerate())) <= 1


def _may_meddle(thread: threading.Thread) -> bool:
    is_ours = hasattr(type(thread), "is_bystander")  # it is compiling
    return not (is_ours or type(thread).__module__.startswith(_BYSTANDERS))


def is_undisturbed() -> bool:
    """Whether no other thread, and no handler of a signal, could set a flag during the call."""
    return is_alone() and handles_no_signal()


def handles_no_signal() -> bool:
    handlers = filter(callable, map(_signal.getsignal, _SIGNALS))
    return all(handler is _signal.default_int_handler for handler in handlers)


def handles_a_signal() -> bool:
    return not handles_no_signal()


def is_disturbed() -> bool:
    return not is_undisturbed()


_signal = import_module("_signal")  # `signal` makes an enum of each answer, slowly
_SIGNALS = range(1, _signal.NSIG)
