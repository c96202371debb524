"""Applying a change to every block of a program, with what is known there."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from itertools import takewhile
from typing import Any

from lower.analysis.effects import effects, effects_in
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
from tracer.ir.records import record, replace
from tracer.ir.walk import Kinds, blocks_of, find_all, holders_of, positions_of


@record(frozen=True)
class Place:
    """Where a block stands."""

    facts: Facts
    used_later: frozenset[Func] = frozenset()  # bound in this block, yet used after it (Quiet)
    in_parallel: bool = False

    def private(self, block: Block) -> set[Func]:
        """The Funcs that the block allocates and that nothing outside it can reach."""
        return _unexposed(block) - self.used_later


@lru_cache(maxsize=256)
def _unexposed(block: Block) -> set[Func]:
    allocated = {s.func for s in block if type(s) is Allocate}
    return allocated and allocated.difference(*[used.exposes for used in effects_in(block)])


def entry_facts(program: Program) -> Facts:
    unsure = _maybe_unallocated(program.body).union(program.maybe_unallocated)
    return _on_entry(program.inputs, program.requires, unsure)


@lru_cache(maxsize=1)
def _on_entry(
    inputs: tuple[Func, ...], requires: tuple[Expr, ...], maybe_unallocated: frozenset[Func]
) -> Facts:
    extents = [index.at_least(e, 0) for func in inputs for e in func.extents]
    return Facts(maybe_unallocated).assuming(*extents, *requires)


@lru_cache(maxsize=1)
def _maybe_unallocated(body: Block) -> frozenset[Func]:
    """A branch that does not make an array gives its Slot an empty one, of any extents."""
    if any(index.ZERO in s.func.extents for s in find_all(Hold, body)):
        return frozenset(s.func for s in find_all(Take, body))
    return frozenset()


def in_domain(facts: Facts, domain: tuple[Range, ...]) -> Facts:
    for r in domain:
        facts = facts.with_range(r.var, r.extent)
    return facts


def _ends_abruptly(block: Block) -> bool:
    return bool(block) and type(block[-1]) in (Exit, Leave)


def facts_after(s: Statement, facts: Facts) -> Facts:
    if type(s) is Let:
        is_index = not s.value.funcs and s.sym.dtype == INDEX
        return facts.with_value(s.sym, s.value) if is_index else facts
    if type(s) is Check and s.protects:
        return facts.assuming(s.condition)
    if type(s) is If and _ends_abruptly(s.then):
        return facts.assuming(negation(s.condition))
    return facts


@lru_cache(maxsize=512)
def facts_along(block: Block, facts: Facts) -> list[Facts]:
    """What is known just before each statement, given what is known before the first."""
    found = []
    for s in block:
        found.append(facts)
        facts = facts_after(s, facts)
    return found


def sure_to_run(block: Block) -> Block:
    """The statements ahead of the first that may leave the block."""
    return tuple(takewhile(lambda s: not effects(s).diverts, block))


def if_any_turn(loop: For, block: Block, facts: Facts) -> Block:
    """The block, to be run only if the loop has a turn."""
    runs = facts.simplify(index.at_least(loop.extent, 1))
    return block if runs is TRUE else (If(runs, block, line=loop.line),)


def allocates(block: Block, func: Func) -> bool:
    return any(isinstance(s, Allocate) and s.func is func for s in block)


def map_inner(
    block: Block, place: Place, change: Callable[[Block, Place], Block], about: Kinds = Statement
) -> Block:
    """The block with `change` applied to each block directly inside it that has such statements."""
    if not (positions := holders_of(about, block)):
        return block
    result, before = list(block), facts_along(block, place.facts)
    for position in positions:
        s, facts = block[position], before[position]
        blocks = blocks_of(s)
        if isinstance(s, If):
            cases = facts.assuming(s.condition), facts.assuming(negation(s.condition))
            then, otherwise = (
                arm and change(arm, Place(known, in_parallel=place.in_parallel))
                for arm, known in zip(blocks, cases, strict=True)
            )
            if (then, otherwise) != blocks:
                result[position] = replace(s, then=then, otherwise=otherwise)
            continue
        known, later = facts, frozenset[Func]()
        if isinstance(s, (For, Parallel)):
            known = facts.with_range(s.var, s.extent)
        elif isinstance(s, Quiet):
            later = place.used_later.union(*[t.funcs for t in effects_in(block)[position + 1 :]])
        body = change(blocks[0], Place(known, later, place.in_parallel or isinstance(s, Parallel)))
        if body != blocks[0]:
            result[position] = replace(s, body=body)  # type: ignore[call-arg]
    return tuple(result)


def with_body(program: Program, body: Block) -> Program:
    """The program itself if that is its body, so a caller can tell whether a pass did anything."""
    return program if body == program.body else replace(program, body=body)


def outside_in(
    program: Program, change: Callable[[Block, Place], Block], about: Kinds = Statement
) -> Program:
    """Blocks that hold no statement of the kinds that the change is `about` are passed over."""

    def visit(block: Block, place: Place) -> Block:
        return map_inner(change(block, place), place, visit, about)

    return with_body(program, visit(program.body, Place(entry_facts(program))))


def inside_out(
    program: Program, change: Callable[[Block, Place], Block], about: Kinds = Statement
) -> Program:
    def visit(block: Block, place: Place) -> Block:
        return change(map_inner(block, place, visit, about), place)

    return with_body(program, visit(program.body, Place(entry_facts(program))))


def map_statements(
    block: Block,
    facts: Facts,
    change: Callable[[Any, Facts], Block | None],
    kind: Kinds = Statement,
) -> Block:
    """Replace each statement of a kind by any number of them, given what is known just before it.

    The change gives None to keep one.
    """
    result, done = list[Statement](), 0
    chosen = positions_of(kind, block)
    before = facts_along(block, facts) if chosen else []
    for position in chosen:
        if (new := change(block[position], before[position])) is not None:
            result += *block[done:position], *new
            done = position + 1
    return (*result, *block[done:]) if done else block


def map_realizes(program: Program, change: Callable[[Realize, Facts], Block | None]) -> Program:
    """Replace each Realize by any number of statements."""
    return inside_out(program, lambda b, at: map_statements(b, at.facts, change, Realize), Realize)
