"""Which code of a kernel is *cold*: not worth the time that LLVM takes to optimise it.

That is its checks, allocations and calls, which run once for each long loop. Unoptimised, they
take a tenth of the time to compile, and a nanosecond more for each statement to run.
"""

from __future__ import annotations

from lower.analysis.calls import Procedure, routine_work
from lower.analysis.draws import is_draw
from lower.loops.ir import Lanes, Load, Steps, Store
from tracer.ir import index
from tracer.ir.expr import Role
from tracer.ir.program import Block, Extern, For, If, Parallel, Program, Scope, Statement, While
from tracer.ir.walk import blocks_of, contains, statements_in

LEAST_STATEMENTS = 40  # fewer compile while the tasks do, and a short call would feel the loss
_ONCE_PER_CALL, _EACH_TURN = 100, 30  # cold statements for each task or routine that they lead to
_LONG_WORK = 1 << 10
_NEST = 8  # the cold statements that a call of a nest counts as


def is_mostly_cold(loops: Program, is_called_often: bool = False) -> bool:
    """Whether the kernel is to be cold, with a function of its own for each nest that `is_hot`."""
    chores, calls, nests = _weigh(loops.body, is_certain=False)
    size = len(loops.parameters) + chores + _NEST * nests
    if is_called_often:
        return size >= LEAST_STATEMENTS and chores + _NEST * nests <= _EACH_TURN * calls
    return size >= LEAST_STATEMENTS and chores <= _ONCE_PER_CALL * (calls + nests)


def is_hot(s: Statement) -> bool:
    """For a statement of a cold function."""
    if not isinstance(s, For | While):
        return isinstance(s, Lanes | Steps)
    if not contains((Parallel, Extern), s.body):
        return not _adds_up_tiles(s)
    chores, calls, nests = _weigh(s.body, is_certain=True)
    return chores + _NEST * nests > _EACH_TURN * calls


def _weigh(body: Block, is_certain: bool) -> tuple[int, int, int]:
    """The statements that would be cold, the long calls, and the hot nests.

    With `is_certain`, a call that may be skipped does not count.
    """
    chores = calls = nests = 0
    for s in body:
        chores += 1
        if isinstance(s, Extern) and isinstance(s.routine, Procedure):
            calls += _weigh(s.routine.program.body, is_certain)[1]
        elif isinstance(s, Parallel | Extern):
            calls += isinstance(s, Parallel) or _is_long(s)
        elif isinstance(s, For | While | Lanes | Steps) and is_hot(s):
            nests += 1
        else:
            for block in blocks_of(s):
                inner = _weigh(block, is_certain)
                chores, nests = chores + inner[0], nests + inner[2]
                calls += 0 if is_certain and isinstance(s, If | Scope) else inner[1]
    return chores, calls, nests


def _is_long(s: Extern) -> bool:
    work = index.static(routine_work(s))
    return not is_draw(s) and (work is None or work >= _LONG_WORK)


def _adds_up_tiles(s: For | While) -> bool:
    """Then each of its turns stands for a whole tile's work."""
    reads = False
    for t in statements_in(s.body):
        if isinstance(t, Load) and t.func.role is Role.PARTIAL_RESULTS:
            reads = True
        elif isinstance(t, Load | Store | While | Lanes):
            return False
    return reads
