"""Counting what a scheduled program would do for some arguments, without doing it."""

from tracer.ir.expr import const
from tracer.ir.program import For, If, Let, Parallel, Realize
from tracer.ir.rewrite import substitute
from tracer.traces import replay


class Schedule:
    """Follows the control flow outside parallel loops, which may not depend on data."""

    def __init__(self, compiled, *args):
        program = compiled.lowered.scheduled
        values = replay.bind(compiled.trace.guards, args, {}).parameters(compiled.trace.program)
        self.known = {s: const(v, s.dtype) for s, v in zip(program.parameters, values, strict=True)}
        self.regions = []  # the turns of each parallel loop, which ends in a barrier
        self.serial_nests = 0
        self._follow(program.body)

    def value(self, e):
        return substitute(e, self.known).value.item()

    def _follow(self, block):
        for s in block:
            if isinstance(s, Let):
                self.known[s.sym] = substitute(s.value, self.known)
            elif isinstance(s, Parallel):
                self.regions.append(self.value(s.extent))
            elif isinstance(s, Realize):
                self.serial_nests += 1
            elif isinstance(s, If):
                self._follow(s.then if self.value(s.condition) else s.otherwise)
            elif isinstance(s, For):
                for turn in range(self.value(s.extent)):
                    self.known[s.var] = const(turn, s.var.dtype)
                    self._follow(s.body)
