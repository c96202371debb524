"""Data flow: which names are live, and which are bound, between the statements of a function."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from enum import IntEnum
from typing import TypeAlias

from tracer.ir.records import record
from tracer.syntax.names import last_name, mentions
from tracer.syntax.surgery import Block

Names: TypeAlias = frozenset[str]
NO_NAMES: Names = frozenset()


class Way(IntEnum):
    """How control leaves a statement, exceptions aside."""

    ON = 0
    BREAK = 1
    CONTINUE = 2
    RETURN = 3


JUMPS: dict[type, Way] = {ast.Break: Way.BREAK, ast.Continue: Way.CONTINUE, ast.Return: Way.RETURN}

# Context managers that never swallow an exception.
_TRANSPARENT = frozenset(("errstate", "catch_warnings", "printoptions"))


@record(frozen=True)
class Effect:
    """What some statements do to names."""

    reads: Names = NO_NAMES  # perhaps before binding them
    binds: Names = NO_NAMES  # perhaps
    deletes: Names = NO_NAMES  # perhaps
    # Each way out, with the names that are certainly bound on the way there.
    ways: Mapping[Way, Names] = field(default_factory=lambda: {Way.ON: NO_NAMES})


@record(frozen=True)
class Context:
    """What surrounds some statements."""

    live: Mapping[Way, Names]  # read later, after leaving in each way
    exposed: Names  # could be read at any moment: by a handler, or through a closure
    bound: Names  # certainly, on entry
    maybe_bound: Names

    def live_before(self, effect: Effect) -> Names:
        later = (self.live[way] - killed for way, killed in effect.ways.items())
        return effect.reads.union(self.exposed, *later)

    def going_on_to(self, live: Names) -> Context:
        return replace(self, live={**self.live, Way.ON: live})

    def after(self, effect: Effect) -> Context:
        bound = (self.bound - effect.deletes) | effect.ways.get(Way.ON, NO_NAMES)
        return Context(self.live, self.exposed, bound, self.maybe_bound | effect.binds)

    def during(self, effect: Effect) -> Context:
        """At an unknown point of the statements that have this effect."""
        return self.after(replace(effect, ways={}))


def _merged(effects: Sequence[Effect], reads: Names, ways: Iterable[tuple[Way, Names]]) -> Effect:
    certain: dict[Way, Names] = {}
    for way, names in ways:
        certain[way] = certain.get(way, names) & names
    binds = NO_NAMES.union(*(effect.binds for effect in effects))
    return Effect(reads, binds, NO_NAMES.union(*(effect.deletes for effect in effects)), certain)


def either(*effects: Effect) -> Effect:
    reads = NO_NAMES.union(*(effect.reads for effect in effects))
    return _merged(effects, reads, (pair for effect in effects for pair in effect.ways.items()))


def in_turn(*effects: Effect) -> Effect:
    reads: set[str] = set()
    bound: set[str] = set()
    ways = []
    for count, effect in enumerate(effects, 1):
        reads |= effect.reads - bound
        bound -= effect.deletes
        ways += [(way, names | bound) for way, names in effect.ways.items() if way != Way.ON]
        if Way.ON not in effect.ways:
            return _merged(effects[:count], frozenset(reads), ways)
        bound |= effect.ways[Way.ON]
    return _merged(effects, frozenset(reads), [*ways, (Way.ON, frozenset(bound))])


def _evaluation(*nodes: ast.AST | None) -> Effect:
    found = mentions(node for node in nodes if node)
    named = {name for node in nodes if node and found.walrus for name in _always_named(node)}
    ways = {Way.ON: frozenset((found.binds | named) - found.deletes)}
    binds = frozenset(found.binds | found.walrus)
    return Effect(frozenset(found.reads), binds, frozenset(found.deletes), ways)


def _always_named(node: ast.AST) -> Iterator[str]:
    """The targets of the `:=`s that no short circuit can skip."""
    parts: Iterable[ast.AST] = ()
    match node:
        case ast.NamedExpr(target, value):
            yield target.id
            parts = [value]
        case ast.BoolOp(_, [first, *_]) | ast.IfExp(first):
            parts = [first]
        case ast.Compare(left, _, [right, *_]):
            parts = [left, right]
        case ast.Assign() | ast.Expr() | ast.BinOp() | ast.UnaryOp() | ast.Call() | ast.Subscript():
            parts = ast.iter_child_nodes(node)
    for part in parts:
        yield from _always_named(part)


def _interrupted(effect: Effect) -> Effect:
    """Some part of the effect, and then on."""
    return replace(effect, ways={Way.ON: NO_NAMES})


def _may_swallow(statement: ast.With) -> bool:
    managers = (item.context_expr for item in statement.items)
    return not all(isinstance(m, ast.Call) and last_name(m.func) in _TRANSPARENT for m in managers)


class Flow:
    """Works out effects and contexts, and remembers the effect of each statement."""

    def __init__(self) -> None:
        self._effects: dict[ast.stmt, Effect] = {}

    def of_block(self, block: Block) -> Effect:
        return in_turn(*map(self.of, block))

    def of(self, statement: ast.stmt) -> Effect:
        if statement not in self._effects:
            self._effects[statement] = self._effect(statement)
        return self._effects[statement]

    def _effect(self, s: ast.stmt) -> Effect:
        match s:
            case ast.If():
                branches = either(self.of_block(s.body), self.of_block(s.orelse))
                return in_turn(_evaluation(s.test), branches)
            case ast.For() | ast.While():
                return self._loop(s)
            case ast.With():
                whole = in_turn(*map(_evaluation, s.items), self.of_block(s.body))
                return either(whole, _interrupted(whole)) if _may_swallow(s) else whole
            case ast.Match():
                missed = _interrupted(either(*map(_start_of_case, s.cases)))
                chosen = (in_turn(_start_of_case(c), self.of_block(c.body)) for c in s.cases)
                return in_turn(_evaluation(s.subject), either(missed, *chosen))
            case ast.Try() | ast.TryStar():
                return self._try(s)
            case ast.Raise():
                return replace(_evaluation(s), ways={})
            case ast.AnnAssign(value=None):
                return _interrupted(_evaluation(s))
        effect = _evaluation(s)
        return replace(effect, ways={JUMPS[type(s)]: NO_NAMES}) if type(s) in JUMPS else effect

    def _loop(self, loop: ast.For | ast.While) -> Effect:
        turn = in_turn(start_of_turn(loop), self.of_block(loop.body))
        leaving = {Way.BREAK: Way.ON, Way.RETURN: Way.RETURN}
        early = replace(turn, ways={leaving[w]: n for w, n in turn.ways.items() if w in leaving})
        if isinstance(loop, ast.While) and isinstance(loop.test, ast.Constant) and loop.test.value:
            return early
        first = _evaluation(loop.iter if isinstance(loop, ast.For) else loop.test)
        return in_turn(first, either(early, self.of_block(loop.orelse)))

    def _try(self, s: ast.Try | ast.TryStar) -> Effect:
        handled = map(self._handler, s.handlers)
        whole = either(self.of_block(s.body + s.orelse), *handled)
        final = self.of_block(s.finalbody)
        jumps = replace(final, ways={w: n for w, n in final.ways.items() if w != Way.ON})
        whole = either(whole, jumps)
        return replace(whole, ways={way: n - whole.deletes for way, n in whole.ways.items()})

    def _handler(self, handler: ast.ExceptHandler) -> Effect:
        effect = in_turn(_start_of_handler(handler), self.of_block(handler.body))
        return replace(
            effect, deletes=effect.deletes | {handler.name} if handler.name else effect.deletes
        )

    def contexts(self, block: Block, context: Context) -> Iterator[tuple[ast.stmt, Context]]:
        """Each statement of the block that can be reached, with its own context."""
        lives = [context.live[Way.ON]]
        for statement in reversed(block[1:]):
            lives.append(context.going_on_to(lives[-1]).live_before(self.of(statement)))
        for statement in block:
            yield statement, context.going_on_to(lives.pop())
            if Way.ON not in self.of(statement).ways:
                return
            context = context.after(self.of(statement))

    def inside(self, s: ast.stmt, context: Context) -> dict[ast.stmt, Context]:
        """The context of each block of a compound statement, under the block's first statement."""
        anywhere = context.during(self.of(s))
        pairs: list[tuple[Block, Context]] = []
        match s:
            case ast.If():
                inner = context.after(_evaluation(s.test))
                pairs = [(s.body, inner), (s.orelse, inner)]
            case ast.For() | ast.While():
                again = context.live_before(self.of(s))
                live = {Way.ON: again, Way.CONTINUE: again, Way.BREAK: context.live[Way.ON]}
                turn = replace(anywhere, live={**context.live, **live}).after(start_of_turn(s))
                pairs = [(s.body, turn), (s.orelse, anywhere)]
            case ast.With():
                inner = context.after(in_turn(*map(_evaluation, s.items)))
                if _may_swallow(s):
                    inner = replace(inner, exposed=inner.exposed | context.live[Way.ON])
                pairs = [(s.body, inner)]
            case ast.Match():
                pairs = [(case.body, anywhere.after(_start_of_case(case))) for case in s.cases]
            case ast.Try() | ast.TryStar():
                pairs = self._inside_try(s, context)
        return {block[0]: inner for block, inner in pairs if block}

    def _inside_try(self, s: ast.Try | ast.TryStar, outer: Context) -> list[tuple[Block, Context]]:
        last = outer.during(self.of(s))
        if s.finalbody:  # it goes on in whichever way was under way
            last = last.going_on_to(NO_NAMES.union(*outer.live.values()))
            final = self.of_block(s.finalbody)
            seen = outer.going_on_to(NO_NAMES).live_before(final)
            outer = replace(outer, exposed=seen)
        seen = outer.exposed.union(*(outer.live_before(self._handler(h)) for h in s.handlers))
        body = outer.going_on_to(outer.live_before(self.of_block(s.orelse)))
        anywhere = outer.during(self.of(s))
        if isinstance(s, ast.TryStar):  # one handler may follow another
            anywhere = replace(anywhere, exposed=seen)
        return [
            (s.body, replace(body, exposed=seen)),
            (s.orelse, outer.after(self.of_block(s.body))),
            (s.finalbody, last),
            *((h.body, anywhere.after(_start_of_handler(h))) for h in s.handlers),
        ]


def start_of_turn(loop: ast.For | ast.While) -> Effect:
    return _evaluation(loop.target if isinstance(loop, ast.For) else loop.test)


def _start_of_case(case: ast.match_case) -> Effect:
    return in_turn(_evaluation(case.pattern), _evaluation(case.guard))


def _start_of_handler(handler: ast.ExceptHandler) -> Effect:
    return _evaluation(handler.type, ast.Name(handler.name, ast.Store()) if handler.name else None)
