"""Packing the chosen elements of an array by the bits of its mask, a word at a time.

    for k < n:                          for each word of 32 flags:
      out[filled] = x[k]                  bits = those flags
      filled += mask[k]          ->       for each bit k that is set:
                                            out[filled] = x[32*word + k]
                                            filled += 1

Elements that are not chosen are then never fetched, and no turn waits for the load of its flag.
A word with every bit set is copied by vectors. The last turns stay as they were.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lower.analysis.packings import Packing, is_plain, packing_in
from lower.context import Context
from lower.schedule.passes import on_statements
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import (
    BOOL,
    FALSE,
    INDEX,
    TRUE,
    Expr,
    Read,
    Sym,
    all_of,
    apply,
    cast,
    const,
    read,
    where,
)
from tracer.ir.ops import OPS
from tracer.ir.program import (
    Allocate,
    Block,
    Definition,
    For,
    If,
    Let,
    Range,
    Realize,
    scalar_store,
)
from tracer.ir.rewrite import substitute, substituter
from tracer.ir.walk import copied, map_operands

_WORD = np.dtype(np.uint32)
_BITS, _WORDS = 32, 4
_BLOCK = _BITS * _WORDS


@on_statements(For, packing_in)
def pack_by_bits(s: For, facts: Facts, aliases: Aliases, context: Context) -> Block | None:
    found = packing_in(s)
    return _by_bits(s, found) if found and is_plain(s, aliases, 2 * _BLOCK) else None


def _by_bits(loop: For, packing: Packing) -> Block:
    def op(name: str, *operands: Expr) -> Expr:
        return apply(OPS[name], operands, _WORD)

    def ones_in(e: Expr) -> Expr:
        return cast(apply(OPS["bitwise_count"], (e,), np.dtype(np.uint8)), INDEX)

    counter, words = packing.counter, index.dense_func("words", _WORD, [index.of(_WORDS)])
    block, row, lane, word = Sym("block"), Sym("row"), Sym("lane"), Sym("word")

    def position_of(word: Expr, bit: Expr) -> Expr:
        return index.add(index.mul(block, _BLOCK), index.mul(word, _BITS), bit)

    flag = substitute(packing.chosen, {loop.var: position_of(row, lane)})
    bit = where(flag, op("left_shift", const(1, _WORD), cast(lane, _WORD)), const(0, _WORD))
    domain = Range(row, index.of(_WORDS)), Range(lane, index.of(_BITS))
    gather = Definition(words, (row,), bit, OPS["bitwise_or"], initial=const(0, _WORD))

    bits, left = index.dense_func("bits", _WORD), Sym("left", _WORD)
    count, position, filled = Sym("count"), Sym("position"), Sym("filled")
    below = op("subtract", left, const(1, _WORD))
    here = substituter({loop.var: position, packing.filled: filled})
    for_bit = (
        Let(left, read(bits)),
        Let(position, position_of(word, ones_in(op("bitwise_and", below, op("invert", left))))),
        Let(filled, counter),
        *(map_operands(s, here) for s in copied(loop.body[1:-1])),
        scalar_store(counter.func, (), index.add(filled, 1)),
        scalar_store(bits, (), op("bitwise_and", left, below)),
    )
    in_a_run = substituter(
        {loop.var: position_of(word, lane), packing.filled: index.add(first := Sym("filled"), lane)}
    )
    has_room = substitute(packing.stores[0].where, {packing.filled: index.add(first, _BITS - 1)})
    stores = (Realize(domain[1:], (replace(d, where=TRUE),)) for d in packing.stores)
    for_run = (
        *(map_operands(s, in_a_run) for s in stores),
        scalar_store(counter.func, (), index.add(first, _BITS)),
    )
    by_bits = For(Sym("k"), count, _at(loop.line, for_bit), line=loop.line)
    for_word = (
        Allocate(bits),
        scalar_store(bits, (), read(words, [word])),
        Let(count, ones_in(read(bits))),
        Let(first, counter),
        If(all_of(index.at_least(count, _BITS), has_room), _at(loop.line, for_run), (by_bits,)),
    )
    for_block: Block = (
        Allocate(words),
        Realize(domain, (gather,)),
        For(word, index.of(_WORDS), _at(loop.line, for_word)),
    )
    if isinstance(packing.chosen, Read):  # a look at all the flags at once then costs very little
        is_busy, k = index.dense_func("is_busy", BOOL), Sym("k")
        flag = substitute(packing.chosen, {loop.var: position_of(index.ZERO, k)})
        look = Definition(is_busy, (), flag, OPS["logical_or"], initial=FALSE)
        for_block = (
            Allocate(is_busy),
            Realize((Range(k, index.of(_BLOCK)),), (look,)),
            If(read(is_busy), _at(loop.line, for_block)),
        )
    blocks = index.maximum(index.quotient(index.sub(loop.extent, 1), _BLOCK), 0)
    done = index.mul(blocks, _BLOCK)
    onwards = substituter({loop.var: index.add(done, loop.var)})
    rest = tuple(map_operands(s, onwards) for s in loop.body)
    return (
        For(block, blocks, _at(loop.line, for_block), line=loop.line),
        replace(loop, extent=index.sub(loop.extent, done), body=rest),
    )


def _at(line: int, block: Block) -> Block:
    return tuple(replace(s, line=line) for s in block)
