"""Counting what a scheduled program would do for some arguments, without doing it."""

from math import prod

from tracer.ir.expr import const
from tracer.ir.program import CountThreads, For, If, Let, Parallel, Realize
from tracer.ir.rewrite import substitute
from tracer.traces import replay


class Schedule:
    """Follows the control flow outside parallel loops, which may not depend on data."""

    def __init__(self, compiled, *args, threads=2):
        program = compiled.lowered.scheduled
        values = replay.bind(compiled.trace.guards, args, {}).parameters(compiled.trace.program)
        self.known = {s: const(v, s.dtype) for s, v in zip(program.parameters, values, strict=True)}
        self.regions = []  # the turns of each parallel loop, which ends in a barrier
        self.serial_nests = self.points = 0
        self.threads, self.in_rounds = threads, None
        self._follow(program.body)

    def value(self, e):
        return substitute(e, self.known).value.item()

    def share_of_time_at_work(self):
        """In the first loop in rounds, if each thread keeps to its own places and helps no other.

        Each pass is taken to be like the first, of which the points are counted.
        """
        loop, self.known = self.in_rounds
        places, costs = self.value(loop.places), []
        for turn in range(2 * places):
            self.points, self.known[loop.var] = 0, const(turn, loop.var.dtype)
            self._follow(loop.body)
            costs.append(self.points)
        ends, clocks, rounds = [0] * places, [0] * self.threads, self.value(loop.extent) // places
        for number in range(rounds):
            ready = [max(ends[p - 1], ends[p], ends[(p + 1) % places]) for p in range(places)]
            for p in range(places):
                own = p * self.threads // places
                ends[p] = clocks[own] = max(clocks[own], ready[p]) + costs[number % 2 * places + p]
        return sum(costs) * rounds / 2 / (max(ends) * self.threads)

    def _follow(self, block):
        for s in block:
            if isinstance(s, CountThreads):
                self.known[s.sym] = const(self.threads, s.sym.dtype)
            elif isinstance(s, Let):
                self.known[s.sym] = substitute(s.value, self.known)
            elif isinstance(s, Parallel):
                self.regions.append(self.value(s.extent))
                self.in_rounds = self.in_rounds or (s.places and (s, dict(self.known)))
            elif isinstance(s, Realize):
                self.serial_nests += 1
                self.points += prod(self.value(r.extent) for r in s.domain)
            elif isinstance(s, If):
                self._follow(s.then if self.value(s.condition) else s.otherwise)
            elif isinstance(s, For):
                for turn in range(self.value(s.extent)):
                    self.known[s.var] = const(turn, s.var.dtype)
                    self._follow(s.body)
