"""Loops that are the same but for their names are built once, and share that code.

Layers and helpers that are too short for `outline_repeats` stay written out, so that each can fuse
with its neighbours. What is still alike after scheduling is found here.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

from lower.analysis.draws import is_draw
from lower.analysis.effects import bound_in
from lower.analysis.traversal import map_statements, outside_in
from lower.loops.ir import SharedParallel, Subroutine
from tracer.ir import index
from tracer.ir.analysis.facts import Facts
from tracer.ir.digest import Describer
from tracer.ir.expr import Func, Sym
from tracer.ir.program import Block, Extern, Hold, Parallel, Program, Realize, Save, Statement, Take
from tracer.ir.records import record
from tracer.ir.walk import blocks_of, contains, find_all, statements_in


@record(frozen=True)
class Repeat:
    statement: Statement
    kind: object  # the same for all that can share its code
    names: tuple[Sym | Func, ...]  # those that it is given, in the order of its kind
    facts: Facts  # what its code may rest on

    @cached_property
    def _loop(self) -> Parallel:
        """A plain nest is called as a loop of one turn."""
        s = self.statement
        return s if isinstance(s, Parallel) else Parallel(Sym("once"), index.ONE, (), index.ZERO)

    def subroutine(self, built: Block) -> Subroutine:
        body = blocks_of(built[0])[0] if self._loop is self.statement else built
        return Subroutine(self.names, replace(self._loop, body=body))

    def call(self, code: Subroutine) -> SharedParallel:
        s, line = self._loop, self.statement.line
        return SharedParallel(
            s.var, s.extent, (), s.work, s.places, code=code, given=self.names, line=line
        )


def find_repeats(program: Program, is_visible: Callable[[Func], bool]) -> dict[Statement, Repeat]:
    # Only those from the same lines are compared, so a program without any pays next to nothing.
    lines = {
        s: tuple([(type(t), int(t.line)) for t in statements_in((s,))])
        for s in _shareable(program.body)
    }
    counts = Counter(lines.values())
    likely = {s for s in lines if counts[lines[s]] > 1}
    found: list[Repeat] = []

    def note(s: Statement, facts: Facts) -> Block:
        if s in likely:
            found.append(_described(s, facts, is_visible))
        return (s,)

    if likely:
        outside_in(
            program, lambda block, at: map_statements(block, at.facts, note), (Parallel, Extern)
        )
    kinds = Counter(repeat.kind for repeat in found)
    return {repeat.statement: repeat for repeat in found if kinds[repeat.kind] > 1}


def _shareable(block: Block) -> Iterator[Statement]:
    """A plain nest would be called too, which costs nothing only beside longer calls."""
    has_calls = any(isinstance(s, Parallel | Extern) and not is_draw(s) for s in block)
    for s in block:
        if isinstance(s, Parallel):
            if not (
                contains((Hold, Take, Save), s.body) or any(map(is_draw, statements_in(s.body)))
            ):
                yield s
        elif isinstance(s, Realize):
            if has_calls and any(axis.extent.free for axis in s.domain):
                yield s
        else:
            for inner in blocks_of(s):
                yield from _shareable(inner) if contains((Parallel, Extern), inner) else ()


def _described(s: Statement, facts: Facts, is_visible: Callable[[Func], bool]) -> Repeat:
    """Its code rests on what is known of the names in it, so that has to be the same too."""
    describer = Describer()
    facts = facts if contains(Realize, (s,)) else Facts()  # only nests have a use for them
    parts: list[object] = [describer.describe(s)]
    for name in describer.names:  # which grows meanwhile
        if isinstance(name, Sym):
            parts.append(describer.describe(facts.limits_of(name)))
        else:
            parts += is_visible(name), name in facts.maybe_unallocated
    bound = bound_in((s,)) | {axis.var for t in find_all(Realize, (s,)) for axis in t.domain}
    names = tuple(name for name in describer.names if name not in bound)
    facts = facts.about({name for name in names if isinstance(name, Sym)})
    return Repeat(s, (*parts, *sorted(map(describer.describe, facts.known))), names, facts)
