"""What a call that changes objects from outside runs in Python: in its guards, and as it ends."""

from __future__ import annotations

import signal
import threading
from collections import deque
from collections.abc import Callable, Sized
from importlib import import_module
from typing import Any


def store_if(is_due: bool, store: Callable[..., None], *args: Any) -> None:
    if is_due:
        store(*args)


def replace_items(target: list[Any], items: Any) -> None:
    target[:] = items


def replace_entries(target: dict[Any, Any], entries: dict[Any, Any]) -> None:
    """Unless keys have gone or moved, the dict is never seen without them."""
    if list(target) != list(entries)[: len(target)]:
        target.clear()
    dict.update(target, entries)


def replace_queue(target: deque[Any], items: deque[Any]) -> None:
    target.clear()
    target.extend(items)


def length_before(appended_to: Sized) -> int:
    return len(appended_to)


def are_apart(count: int, *objects: object) -> bool:
    """Whether each of the first `count` is there only once."""
    first = set(map(id, objects[:count]))
    return len(first) == count and first.isdisjoint(map(id, objects[count:]))


def is_undisturbed() -> bool:
    """Whether no other thread, and no handler of a signal, could set a flag during the call."""
    return threading.active_count() == 1 and handles_no_signal()


def handles_no_signal() -> bool:
    handlers = filter(callable, map(_handler_of, _SIGNALS))
    return all(handler is signal.default_int_handler for handler in handlers)


def handles_a_signal() -> bool:
    return not handles_no_signal()


def is_disturbed() -> bool:
    return not is_undisturbed()


_SIGNALS = range(1, signal.NSIG)
_handler_of = import_module("_signal").getsignal  # `signal` makes an enum of each answer, slowly
