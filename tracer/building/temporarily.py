"""State that holds only while some part of the function is traced."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def temporarily(owner: object, **values: object) -> Iterator[None]:
    """Give these attributes other values until the block ends, in whatever way it does."""
    before = {name: getattr(owner, name) for name in values}
    for name, value in values.items():
        setattr(owner, name, value)
    try:
        yield
    finally:
        for name, value in before.items():
            setattr(owner, name, value)
