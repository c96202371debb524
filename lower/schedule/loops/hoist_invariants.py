"""Computing ahead of a loop the temporaries that are the same in all its turns."""

from __future__ import annotations

from dataclasses import replace

from lower.analysis.accesses import large_axes
from lower.analysis.effects import bound_in, effects
from lower.analysis.lifetimes import MOST_KEPT, is_large
from lower.analysis.traversal import Place, if_any_turn, sure_to_run
from lower.context import Context
from lower.schedule.passes import on_statements
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import Func, Sym
from tracer.ir.program import Allocate, Block, For, If, Let, Realize, Statement


@on_statements(For)
def hoist_invariants(loop: For, facts: Facts, aliases: Aliases, context: Context) -> Block:
    """Only what the first turn is sure to compute, so no warning or fault is new."""
    reached = sure_to_run(loop.body)
    unchanging = _unchanging(loop, reached, facts, aliases)
    moved = _worth_moving(unchanging)
    if not moved or _waits(loop, unchanging):
        return (loop,)
    while surplus := _first_surplus(loop, moved):
        reached = reached[: reached.index(surplus)]
        moved = _worth_moving(_unchanging(loop, reached, facts, aliases))
    rest = replace(loop, body=tuple(s for s in loop.body if s not in moved))
    return if_any_turn(loop, (*(s for s in loop.body if s in moved), rest), facts)


def _waits(loop: For, unchanging: list[Statement]) -> bool:
    """Whether the loop ends on a test that only another thread can change, like `flags.any()`."""
    steady = {s.sym for s in unchanging if isinstance(s, Let)}
    exits = (s for s in loop.body if isinstance(s, If) and effects(s).diverts)
    return any(s.condition.free and s.condition.free <= steady for s in exits)


def _first_surplus(loop: For, moved: set[Statement]) -> Allocate | None:
    """Moved arrays all stay in memory, whereas the loop needed only some of them at a time."""
    large = [s for s in loop.body if s in moved and isinstance(s, Allocate) and is_large(s.func)]
    uses = [effects(s).funcs for s in loop.body if s not in moved]
    kept = [s for s in large if any(s.func in funcs for funcs in uses)]
    at_once = max((sum(s.func in funcs for s in kept) for funcs in uses), default=0)
    return next(iter(kept[max(at_once, MOST_KEPT) :]), None)


def _unchanging(loop: For, reached: Block, facts: Facts, aliases: Aliases) -> list[Statement]:
    """The statements that give each turn the same temporaries, and have no other effect."""
    private = Place(facts).private(loop.body)
    found: list[Statement] = [s for s in reached if isinstance(s, Let | Allocate | Realize | For)]
    while True:
        kept, changing = set(found), set[Sym | Func]((loop.var,))
        used: set[Func] = set()  # by a statement that stays, which must see their last versions
        for s in loop.body:
            if s not in kept:
                changing.update(effects(s).binds, aliases.of_all(effects(s).writes))
                used |= effects(s).funcs
            else:
                changing |= used & effects(s).writes
        if len(left := [s for s in found if _is_pure(s, private, changing)]) == len(found):
            return found
        found = left


def _is_pure(s: Statement, private: set[Func], changing: set[Sym | Func]) -> bool:
    used = effects(s)
    own = bound_in((s,)) if isinstance(s, For) else set()
    if used.checks or used.uses_slots or not used.writes - own <= private:
        return False
    return changing.isdisjoint(used.funcs) and changing.isdisjoint(used.syms | used.binds)


def _worth_moving(unchanging: list[Statement]) -> set[Statement]:
    """Those with loops, and all that they need or share a Func with."""
    moved: set[Statement] = {s for s in unchanging if isinstance(s, For)}
    new = moved = moved | {s for s in unchanging if isinstance(s, Realize) and large_axes(s)}
    while new:
        needs = set[Sym | Func]().union(*[effects(s).funcs | effects(s).syms for s in new])
        providers = (s for s in unchanging if needs & (effects(s).binds | effects(s).funcs))
        new = {s for s in providers if s not in moved}
        moved = moved | new
    return moved
