"""A stand-in for the compiler, so that splitting can be tested at breaks of the test's choosing."""

import linecache
from itertools import count

from tracer.ir.expr import TRUE
from tracer.ir.program import Exit, If, Program, While
from tracer.regions import Splitter
from tracer.syntax.trees import tree_of
from tracer.traces.guards import Guards
from tracer.traces.refusals import Unsupported
from tracer.traces.trace import Trace

_files = count()


def _trace_of(*body):
    return Trace(Program((), (), body), Guards(0, (), ()), ())


WORTHWHILE = _trace_of(While((If(TRUE, (Exit(0),)),)))
IDLE = _trace_of(Exit(0))


def failure_at(function, node):
    error = Unsupported("refused")
    error.frames = [(function, node)]
    return error


def _fail(error):
    raise error


def split_with(judge, function, *args):
    """Split a function. `judge(function, tree)` gives the outcome of each pretended trace."""

    def spawn(region, advise):
        outcomes = []

        def kernel(*args):
            if not outcomes:
                outcomes.append(advise(judge(region, tree_of(region)), args) or region)
            return outcomes[0](*args)

        return kernel

    splitter = Splitter(spawn, _fail)
    outcome = judge(function, tree_of(function))
    if isinstance(outcome, Trace):
        outcome = failure_at(function, tree_of(function))
    return splitter.split(function, outcome, args, {}), splitter


def load(text, names):
    """Execute source as if it came from a file."""
    filename = f"<regions {next(_files)}>"
    linecache.cache[filename] = len(text), None, text.splitlines(keepends=True), filename
    exec(compile(text, filename, "exec"), names)
    return filename
