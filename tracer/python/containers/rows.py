"""Buffers whose rows are words."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.arrays import Array
from tracer.arrays.values.array import empty
from tracer.building.builder import current
from tracer.ir import index
from tracer.ir.expr import INDEX, Expr


def new(name: str, count: Expr | int, width: int) -> Array:
    return empty(name, INDEX, (index.of(count), index.of(max(width, 1))))


def word(buffer: Array, at: Expr | int, column: int) -> Expr:
    return current().let(buffer.at((index.of(at), index.of(column))))


def get(buffer: Array, at: Expr | int, width: int, first: int = 0) -> list[Expr]:
    return [word(buffer, at, first + column) for column in range(width)]


def put(buffer: Array, at: Expr | int, words: Sequence[Expr | int], first: int = 0) -> None:
    for column, value in enumerate(words, first):
        buffer.write((), (index.of(at), index.of(column)), index.of(value))
