"""The order in which Python goes through a set that has only had members added, one by one.

It is that of the slots of CPython's own hash table, so we fill one in the same way.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from tracer.arrays.values.array import empty
from tracer.arrays.values.scalars import index_of, python_int
from tracer.ir import index
from tracer.ir.expansions import terms
from tracer.ir.expansions.terms import Term
from tracer.ir.expr import INDEX, Expr, const
from tracer.python.containers import rows
from tracer.python.containers.codecs import bits
from tracer.python.containers.hash_tables import Table
from tracer.python.state.objects import Indexed
from tracer.python.state.walker import Walker
from tracer.traces.refusals import Unsupported
from tracer.traces.schemas import UNSIGNED, WORD, Schema
from tracer.traces.unpacking import LINKS

_MODULUS = 2**61 - 1  # an int that is smaller is its own hash
# A tuple's hash is a variant of xxHash.
_PRIME_1, _PRIME_2, _PRIME_5 = 11400714785074694791, 14029467366897019727, 2870177450012600261
_LENGTH_MASK, _INSTEAD_OF_MINUS_ONE = _PRIME_5 ^ 3527539, 1546275796


def _place(slots: Any, code: Any, entry: int) -> None:
    mask = len(slots) - 1
    at = int(code & np.uint64(mask))
    while True:
        for probe in range(at, at + (10 if at + 9 <= mask else 1)):
            if slots[probe] < 0:
                slots[probe] = entry
                return
        code = code >> np.uint64(5)
        at = (at * 5 + 1 + int(code & np.uint64(mask))) & mask


def _in_order(hashes: Any) -> Any:
    """The positions of these hashes, which are uint64s."""
    order, slots = np.arange(len(hashes)), np.full(8, -1)
    placed, is_full = 0, True
    while is_full:  # a table that grows takes its entries in the order of their old slots
        limit = (3 * (len(slots) - 1) + 4) // 5
        is_full, placed = limit <= len(order), min(limit, len(order))
        for k in range(placed):
            _place(slots, hashes[order[k]], order[k])
        k = 0
        for entry in slots:
            if entry >= 0:
                order[k] = entry
                k += 1
        if is_full:
            size = len(slots)
            while size <= placed * (2 if placed > 50_000 else 4):
                size *= 2
            slots = np.full(size, -1)
    return order


def _hash(w: Walker | None, schema: Schema, words: list[Expr]) -> Term:
    if len(schema.tuples) == schema.options == 1:
        total = Term(const(_PRIME_5, UNSIGNED))
        for part, span in schema.fields_of(0):
            total = total + _hash(w, part, words[span]) * _PRIME_2
            total = ((total << 31) | (total >> 33)) * _PRIME_1
        total = total + (len(schema.tuples[0][1]) ^ _LENGTH_MASK)
        return terms.where(total == 2**64 - 1, _INSTEAD_OF_MINUS_ONE, total)
    if len(schema.numbers) < schema.options or schema.dtype != WORD:
        raise Unsupported("the order of a set that holds more than integers and tuples of them")
    number = Term(words[schema.has_tag])
    if w:
        is_small = (number > -_MODULUS) & (number < _MODULUS)
        w.insist(is_small.expr, "the order of a set of huge ints", protects=False)
    return Term(bits(terms.where(number == -1, -2, number).expr, UNSIGNED))


@cache
def _is_as_expected() -> bool:
    """None of this is promised by Python, so it is tried out."""
    number = Schema(numbers=(int,))
    pair = Schema(tuples=((tuple, (number, number)),))
    members = [(k * k % 11 - 3, k) for k in range(24)]
    hashes = np.array([hash(member) for member in members]).view(UNSIGNED)
    ours = _hash(None, pair, [*map(index.of, members[1])]).constant
    return ours == hashes[1] and [members[k] for k in _in_order(hashes)] == list(set(members))


def rows_in_order(table: Table) -> Indexed:
    w, count = table.w, index.maximum(table.used, 0)
    if not _is_as_expected():
        raise Unsupported("the order of a set, in this version of Python")
    hashes = empty("hashes", UNSIGNED, (count,))
    with w.builder.loop(count) as k:
        words = rows.get(table.buffer, k, table.schema.width, LINKS)
        hashes.write((), (k,), _hash(w, table.schema, words).expr)
    order = w.call_own(_in_order, hashes)
    assert order.dtype == INDEX
    return Indexed(count, lambda k: python_int(order.at((index_of(k),))), False)
