"""State that holds only while some part of a function is traced or emitted."""

from __future__ import annotations


class temporarily:
    """Give these attributes other values until the block ends, in whatever way it does."""

    __slots__ = ("_owner", "_values")

    def __init__(self, owner: object, **values: object) -> None:
        self._owner, self._values = owner, values

    def __enter__(self) -> None:
        self._swap()

    def __exit__(self, *_: object) -> None:
        self._swap()

    def _swap(self) -> None:
        owner, values = self._owner, self._values
        for name, value in values.items():
            values[name] = getattr(owner, name)
            setattr(owner, name, value)
