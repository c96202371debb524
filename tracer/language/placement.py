"""Where each Func of a pipeline is computed, and in which loops."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

from tracer.ir.records import record
from tracer.ir.schedule import Loop
from tracer.language.expressions import Variable
from tracer.language.funcs import Definition, Func, pipeline_of
from tracer.language.loops import Nest, arrange, may_be_parallel, nests_of, no_such_loop

Level: TypeAlias = tuple[Func, Variable]


@record(frozen=True)
class Placement:
    """Of one Definition."""

    loops: list[Loop]
    outer: int
    at: int | None
    by_hand: bool  # False where the loops are left to the passes, and at most the lanes are not


def place(funcs: Sequence[Func]) -> dict[Definition, Placement]:
    """The Funcs come in the order of `pipeline_of`."""
    nests = {
        d: nest
        for f in funcs
        for d, nest in zip(f.definitions, nests_of(f, f.schedule.directives), strict=True)
    }
    levels = _Levels(funcs, nests).settle()
    numbers = {level: k for k, level in enumerate(dict.fromkeys(levels.values()))}
    found = {}
    for f in funcs:
        own = {var: k for (host, var), k in numbers.items() if host is f}
        at = numbers[levels[f]] if f in levels else None
        shaped = any(d.kind in ("split", "reorder", "parallel") for d in f.schedule.directives)
        for d in f.definitions:
            loops, outer = arrange(d, nests[d], own)
            by_hand = bool(shaped or own or outer) or at is not None
            if by_hand and f.schedule.tile:
                raise ValueError(f"{f.name} has a pinned tile, and also loops that are scheduled")
            if f.schedule.layout and any(loop.lanes or loop.unroll > 1 for loop in loops):
                raise ValueError(f"{f.name} has a pinned layout, and also vectorize or unroll")
            if by_hand and at is None:
                loops, outer = _threaded(d, loops, outer)
            found[d] = Placement(loops, outer, at, by_hand)
    return found


def _threaded(d: Definition, loops: list[Loop], outer: int) -> tuple[list[Loop], int]:
    """Where the schedule names no parallel loop, the outermost one is, if it can be."""
    if len(loops) < 2 or any(loop.parallel for loop in loops) or not may_be_parallel(d, loops[0]):
        return loops, outer
    if d.func.schedule.layout and all(loop.axis != loops[0].axis for loop in loops[1:]):
        return loops, outer  # the register tile may need that axis
    return [replace(loops[0], parallel=True), *loops[1:]], max(outer, 1)


class _Levels:
    def __init__(self, funcs: Sequence[Func], nests: dict[Definition, Nest]) -> None:
        self.funcs, self.nests = funcs, nests
        # The output is always computed whole, whatever another pipeline does with it.
        self.levels: dict[Func, Level] = {f: f.schedule.at for f in funcs[:-1] if f.schedule.at}

    def settle(self) -> dict[Func, Level]:
        """A Func that lies between a placed one and its host goes along with the former."""
        for f in self.funcs:
            if f not in self.levels:
                continue
            host, var = self.levels[f]
            what = f"{f.name}.compute_at({host.name}, {var})"
            if host not in self.funcs or f not in (upstream := pipeline_of(host)[:-1]):
                raise ValueError(
                    f"{what}: {self.funcs[-1].name} does not use it by way of that Func"
                )
            own = [self.nests[d] for d in host.definitions]
            if not any(var in nest for nest in own):
                raise no_such_loop(host, own, var)
            for user in self._users(f):
                if user.func in upstream and not user.func.schedule.root:
                    self.levels.setdefault(user.func, (host, var))
        for f, level in self.levels.items():
            for user in self._users(f):
                if not self._is_inside(user, level):
                    raise ValueError(
                        f"{f.name}.compute_at({level[0].name}, {level[1]}): {user.func.name} "
                        f"(line {user.line}) reads it outside that loop"
                    )
        return self.levels

    def _users(self, func: Func) -> list[Definition]:
        return [d for d in self.nests if func in d.sources]

    def _is_inside(self, d: Definition, level: Level) -> bool:
        host, var = level
        if d.func is host:
            return var in self.nests[d]
        if d.func not in self.levels:
            return False
        own_host, own_var = self.levels[d.func]
        around = [e for e in own_host.definitions if self._computes(e, d.func)]
        if own_host is not host:
            return all(self._is_inside(e, level) for e in around)
        depths = [{v: k for k, v in enumerate(self.nests[e])} for e in around]
        return all(var in depth and depth[var] <= depth.get(own_var, -1) for depth in depths)

    def _computes(self, d: Definition, func: Func) -> bool:
        """Whether a Func is needed in the loops of this Definition."""
        inner = (s for s in d.sources if isinstance(s, Func) and s in self.levels)
        return any(s is func or any(self._computes(e, func) for e in s.definitions) for s in inner)
