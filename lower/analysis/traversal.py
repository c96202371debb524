"""Applying a change to every block of a program, with what is known there."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from itertools import takewhile

from lower.analysis.effects import effects
from tracer.ir import index
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import INDEX, TRUE, Expr, Func, negation
from tracer.ir.program import (
    Allocate,
    Block,
    Check,
    Exit,
    For,
    Hold,
    If,
    Leave,
    Let,
    Parallel,
    Program,
    Quiet,
    Range,
    Realize,
    Statement,
    Take,
)
from tracer.ir.records import record
from tracer.ir.walk import blocks_of, map_blocks, statements_in


@record(frozen=True)
class Place:
    """Where a block stands."""

    facts: Facts
    used_later: frozenset[Func] = frozenset()  # bound in this block, yet used after it (Quiet)
    in_parallel: bool = False

    def private(self, block: Block) -> set[Func]:
        """The Funcs that the block allocates and that nothing outside it can reach."""
        allocated = {s.func for s in block if isinstance(s, Allocate)}
        return allocated.difference(self.used_later, *[effects(s).exposes for s in block])


def entry_facts(program: Program) -> Facts:
    return _on_entry(program.inputs, program.requires, _maybe_unallocated(program))


@lru_cache(maxsize=1)
def _on_entry(
    inputs: tuple[Func, ...], requires: tuple[Expr, ...], maybe_unallocated: frozenset[Func]
) -> Facts:
    extents = [index.at_least(e, 0) for func in inputs for e in func.extents]
    return Facts(maybe_unallocated=maybe_unallocated).assuming(*extents, *requires)


def _maybe_unallocated(program: Program) -> frozenset[Func]:
    """A branch that does not make an array gives its Slot an empty one, of any extents."""
    moves = [s for s in statements_in(program.body) if isinstance(s, (Hold, Take))]
    if any(isinstance(s, Hold) and index.ZERO in s.func.extents for s in moves):
        return frozenset(s.func for s in moves if isinstance(s, Take))
    return frozenset()


def in_domain(facts: Facts, domain: tuple[Range, ...]) -> Facts:
    return facts.assuming(*[index.within(r.var, 0, r.extent) for r in domain])


def _ends_abruptly(block: Block) -> bool:
    return bool(block) and isinstance(block[-1], Exit | Leave)


def facts_after(s: Statement, facts: Facts) -> Facts:
    learnt: list[Expr] = []
    if isinstance(s, Check) and s.protects:
        learnt = [s.condition]
    elif type(s) is Let and s.sym.dtype == INDEX:
        learnt = [index.equal(s.sym, s.value)]
    elif isinstance(s, If) and _ends_abruptly(s.then):
        learnt = [negation(s.condition)]
    return facts.assuming(*learnt) if learnt else facts


def sure_to_run(block: Block) -> Block:
    """The statements ahead of the first that may leave the block."""
    return tuple(takewhile(lambda s: not effects(s).diverts, block))


def if_any_turn(loop: For, block: Block, facts: Facts) -> Block:
    """The block, to be run only if the loop has a turn."""
    runs = facts.simplify(index.at_least(loop.extent, 1))
    return block if runs is TRUE else (If(runs, block, line=loop.line),)


def allocates(block: Block, func: Func) -> bool:
    return any(isinstance(s, Allocate) and s.func is func for s in block)


def map_inner(block: Block, place: Place, change: Callable[[Block, Place], Block]) -> Block:
    """The block with `change` applied to each block directly inside it."""
    if not any(map(blocks_of, block)):
        return block
    result, facts = [], place.facts
    for position, s in enumerate(block):
        if isinstance(s, If):
            then, otherwise = (
                change(arm, Place(facts.assuming(holds), in_parallel=place.in_parallel))
                for arm, holds in ((s.then, s.condition), (s.otherwise, negation(s.condition)))
            )
            if (then, otherwise) != (s.then, s.otherwise):
                s = replace(s, then=then, otherwise=otherwise)
        elif blocks_of(s):
            known, later = facts, frozenset[Func]()
            if isinstance(s, For | Parallel):
                known = in_domain(facts, (Range(s.var, s.extent),))
            elif isinstance(s, Quiet):
                later = place.used_later.union(*[effects(t).funcs for t in block[position + 1 :]])
            inner = Place(known, later, place.in_parallel or isinstance(s, Parallel))
            s = map_blocks(s, lambda body, inner=inner: change(body, inner))  # type: ignore[misc]
        result.append(s)
        facts = facts_after(s, facts)
    return tuple(result)


def outside_in(program: Program, change: Callable[[Block, Place], Block]) -> Program:
    def visit(block: Block, place: Place) -> Block:
        return map_inner(change(block, place), place, visit)

    return replace(program, body=visit(program.body, Place(entry_facts(program))))


def inside_out(program: Program, change: Callable[[Block, Place], Block]) -> Program:
    def visit(block: Block, place: Place) -> Block:
        return change(map_inner(block, place, visit), place)

    return replace(program, body=visit(program.body, Place(entry_facts(program))))


def map_statements(
    block: Block, facts: Facts, change: Callable[[Statement, Facts], Block]
) -> Block:
    """Replace each statement by any number of them, given what is known just before it."""
    result: list[Statement] = []
    for s in block:
        result += change(s, facts)
        facts = facts_after(s, facts)
    return tuple(result)


def map_realizes(program: Program, change: Callable[[Realize, Facts], Block]) -> Program:
    """Replace each Realize by any number of statements."""

    def visit(s: Statement, facts: Facts) -> Block:
        return change(s, facts) if isinstance(s, Realize) else (s,)

    return inside_out(program, lambda block, place: map_statements(block, place.facts, visit))
