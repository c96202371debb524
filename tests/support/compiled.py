"""Lowering one call with chosen options, and running what comes out."""

import copy
from functools import cached_property

import numpy as np

from lower.context import Options
from lower.cpu import portable
from lower.cpu.emit import emit
from lower.cpu.host import host_target
from lower.pipeline import lower
from tests.support.oracle import assert_same, run_trace, trace_call
from tracer.ir import interpreter
from tracer.ir.program import For, While
from tracer.ir.walk import statements_in


class Compiled:
    def __init__(self, f, *args, target=None, **options):
        self.f, self.args = f, args
        self.target = target or host_target()
        self.trace = trace_call(f, *args)
        self.lowered = lower(self.trace.program, self.target, Options(verify=True, **options))
        self.report = self.lowered.report()

    @property
    def llvm(self):
        return emit(self.lowered.loops, self.target).text

    def scheduled(self, kind):
        return [s for s in statements_in(self.lowered.scheduled.body) if isinstance(s, kind)]

    def loops(self, kind):
        return [s for s in statements_in(self.lowered.loops.body) if isinstance(s, kind)]

    def tiles(self):
        """The register layout of each loop nest."""
        return [g.known[nest] for g in self.lowered.layouts for nest in g.program.nests]

    @cached_property
    def _native(self):
        loops = self.lowered.loops
        return portable.load_module(emit(loops, self.target), loops, self.target)

    def run(self, *args):
        return run_trace(self.trace, args, run=lambda _, *given: self._native(*given)[:2])

    def interpret(self, *args):
        scheduled = self.lowered.scheduled
        return run_trace(self.trace, args, run=lambda _, *given: interpreter.run(scheduled, *given))

    def check(self, *others, **tolerance):
        """The scheduled IR and the machine code both agree with NumPy, writes included."""
        for args in (self.args, *others):
            theirs = copy.deepcopy(args)
            want = self.f(*theirs), theirs
            for run in (self.interpret, self.run):
                ours = copy.deepcopy(args)
                assert_same(want, (run(*ours), ours), **tolerance)
        return self


def data(*shape, dtype=np.float64, seed=0):
    """Multiples of 1/8, so that sums of them are exact in any order."""
    return (np.random.default_rng([seed, *shape]).integers(1, 64, shape) / 8).astype(dtype)


def in_loops(compiled, kind):
    loops = compiled.scheduled(For | While)
    return {s for loop in loops for s in statements_in(loop.body) if isinstance(s, kind)}
