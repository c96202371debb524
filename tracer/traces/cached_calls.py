"""The source of a value that a function with an `lru_cache` gives."""

from __future__ import annotations

from typing import Any


def cached_result(args: tuple[Any, ...], named: tuple[tuple[str, Any], ...], cached: Any) -> Any:
    """The function has no effects, so it may run before the call that asks for it."""
    try:
        return cached(*args, **dict(named))
    except Exception as error:  # the plain function will meet it
        raise LookupError from error
