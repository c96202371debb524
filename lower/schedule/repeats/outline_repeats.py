"""Turning a long run of statements that occurs several times into one procedure.

The tracer writes out every layer of a network and every call of a helper, so that each can fuse
with its neighbours. A long one has little to gain from that, and would be scheduled, laid out and
compiled again for each place.
"""

from __future__ import annotations

from collections.abc import Iterator

from lower.analysis.traversal import with_body
from lower.context import Context
from lower.schedule import triggers
from lower.schedule.repeats.listing import ARRAY_WEIGHT, Around, Listing, works_on_arrays
from lower.schedule.repeats.matching import Match
from lower.schedule.repeats.procedures import Outline
from lower.schedule.repeats.runs import Repeat, find_repeats
from lower.schedule.simplify.drop_dead_code import drop_dead_code
from tracer.ir.analysis.aliases import find_aliases
from tracer.ir.program import Block, Program, Statement
from tracer.ir.walk import map_blocks, statements_in

_SHORTEST = 4  # statements
_CALL_WEIGHT = 2 * ARRAY_WEIGHT
# An array that passes in or out is stored, where it might have stayed in a tile. So many array
# statements make up for that; fewer, if something in the run ends all fusion anyway.
_FOR_EACH_ARRAY, _BESIDE_A_BARRIER = 12, 3
_IN_ANY_LOOP = 10  # times the least gain, for a call that may keep its loop on one thread


def outline_repeats(program: Program, context: Context) -> Program:
    if triggers.any_schedule(program):
        return program
    given, program = program, drop_dead_code(program, context)  # only what is used is a result
    outliner = _Outliner(program, (context.options.outline_from or 0) * ARRAY_WEIGHT)
    for repeat in find_repeats(outliner.listing.tokens(), _SHORTEST, outliner.gain):
        pending = [repeat]
        while pending:
            pending += outliner.attempt(pending.pop())
    body = outliner.rewritten(program.body)
    return given if body == program.body else with_body(program, body)


class _Outliner:
    def __init__(self, program: Program, least_gain: int) -> None:
        self.listing, self._program = Listing(program), program
        self._least_gain, self._is_undoable = least_gain, triggers.writes_to_undo(program)
        self._replacements: dict[Statement, Block] = {}
        self._gone: set[Statement] = set()  # at any depth
        self._count = 0

    def gain(self, repeat: Repeat) -> int:
        """In the time to compile."""
        count, weight = len(repeat.starts), self.listing.weight(repeat.starts[0], repeat.length)
        return (count - 1) * weight - count * _CALL_WEIGHT * bool(self._least_gain)

    def _pays(self, repeat: Repeat) -> bool:
        if len(repeat.starts) < 2 or repeat.length < 1:
            return False
        has_barrier = self.listing.has_barrier(repeat.starts[0], repeat.length)
        return self.gain(repeat) > self._least_gain * (
            1 if has_barrier else triggers.IF_IT_WOULD_FUSE
        )

    def attempt(self, repeat: Repeat) -> Iterator[Repeat]:
        """Outline all of it, or else give the parts that are worth another attempt."""
        if not (self._pays(repeat) and self._pays(repeat := self._usable(self._trimmed(repeat)))):
            return
        starts, length = repeat
        model = starts[len(starts) // 2]  # the first and the last are the likeliest to differ
        order = sorted(starts, key=lambda start: start != model)
        matches = [Match(self.listing, model, start, length) for start in order]

        def reaching(stop: int) -> Repeat:
            return Repeat(tuple(sorted(m.start for m in matches if m.length >= stop)), stop)

        best = max((reaching(m.length) for m in matches[1:]), key=self.gain)
        if best.length < length:
            yield from (repeat.part(best.length + 1, length), best)
        elif best != repeat:
            yield from (Repeat(tuple(sorted({*starts} - {*best.starts})), length), best)
        else:
            outline = Outline(self.listing, find_aliases(self._program), matches)
            if (stuck := outline.obstacle(self._is_undoable)) is not None:
                yield from (repeat.part(stuck + 1, length), repeat.part(0, stuck))
            elif self._keeps_its_speed(outline):
                self._replace(outline)

    def _trimmed(self, repeat: Repeat) -> Repeat:
        """It had best begin and end where few arrays are on their way from one statement on."""
        start, live = repeat.starts[len(repeat.starts) // 2], self.listing.live
        reach, price = range(repeat.length // 3 + 1), _BESIDE_A_BARRIER * bool(self._least_gain)
        first = min(reach, key=lambda k: k + price * live[start + k])
        last = min(reach, key=lambda k: k + price * live[start + repeat.length - k])
        return repeat.part(first, repeat.length - last)

    def _usable(self, repeat: Repeat) -> Repeat:
        """Only the runs that are still there, and that can afford a call."""
        listing, is_huge = self.listing, self.gain(repeat) > _IN_ANY_LOOP * self._least_gain

        def is_usable(start: int) -> bool:
            run, around = listing.run(start, repeat.length), listing.around(start)
            if self._least_gain and around and not works_on_arrays(run):
                return False
            return (is_huge or around < Around.ANY) and self._gone.isdisjoint(statements_in(run))

        return Repeat(tuple(filter(is_usable, repeat.starts)), repeat.length)

    def _keeps_its_speed(self, outline: Outline) -> bool:
        place = outline.model.start, outline.model.length
        has_barrier = self.listing.has_barrier(*place)
        passing = 1 + sum(bool(func.ndim) for func in outline.arrays_made)
        least = passing * (_BESIDE_A_BARRIER if has_barrier else _FOR_EACH_ARRAY) * ARRAY_WEIGHT
        return self.listing.weight(*place) >= least or not self._least_gain

    def _replace(self, outline: Outline) -> None:
        self._count += 1
        procedure = outline.procedure(f"procedure.{self._count}")
        for match in outline.matches:
            run = self.listing.run(match.start, match.length)
            allocates = (self.listing.allocates[match.names[func]] for func in outline.fresh)
            self._gone.update(statements_in(run))
            self._replacements |= dict.fromkeys((*run, *allocates), ())
            self._replacements[run[0]] = outline.call(procedure, match)

    def rewritten(self, block: Block) -> Block:
        return tuple(
            new
            for s in block
            for new in (
                self._replacements[s]
                if s in self._replacements
                else (map_blocks(s, self.rewritten),)
            )
        )
