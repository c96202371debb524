"""An estimate of the memory that a program moves and allocates, for the sizes of one call.

It is read off the IR, and nothing is run. The traced program stands for NumPy, since it has one
statement and one array for each NumPy operation.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

from lower.analysis.accesses import accesses, large_axes
from lower.analysis.calls import Procedure
from lower.analysis.effects import bound_in, effects
from lower.loops.ir import Memory
from lower.loops.memory import plan_memory
from lower.pipeline import Lowered
from tracer.ir import index
from tracer.ir.expr import Const, Expr, Func, Role, const
from tracer.ir.program import (
    RERUN,
    Allocate,
    Block,
    Exit,
    Extern,
    For,
    Hold,
    If,
    Leave,
    Let,
    Parallel,
    Program,
    Realize,
    Scope,
    Statement,
    Take,
    While,
)
from tracer.ir.records import record
from tracer.ir.rewrite import reads_in, rewriter
from tracer.ir.walk import blocks_of, exprs_of, statements_in

Loop = For | While


class Sizes:
    """The values of extents. A loop is caught at its middle turn, and tiles at the first."""

    def __init__(self, program: Program, parameters: Sequence[Any]) -> None:
        pairs = zip(program.parameters, parameters, strict=False)
        known: dict[Expr, Expr] = {sym: const(x, sym.dtype) for sym, x in pairs if x is not None}
        fixed = dict(known)  # the same in every turn
        self._fold = rewriter(lambda e: known.get(e, e))
        self._fold_fixed = rewriter(lambda e: fixed.get(e, e))
        for s in statements_in(program.body):
            if isinstance(s, Let) and not s.value.funcs:
                known[s.sym], fixed[s.sym] = self._fold(s.value), self._fold_fixed(s.value)
            elif isinstance(s, For | Parallel):
                is_tiles = s.var.role is Role.TILE_NUMBER
                known[s.var] = index.of(0 if is_tiles else (self.of(s.extent) or 0) // 2)

    def of(self, e: Expr) -> int | None:
        """None if it depends on data."""
        folded = self._fold(e)
        return max(int(folded.value), 0) if isinstance(folded, Const) else None

    def passed_by(self, call: Extern) -> list[Any]:
        """The parameters of a procedure; None for those that depend on data."""
        folded = (self._fold(x) for x in call.arguments if isinstance(x, Expr))
        return [e.value if isinstance(e, Const) else None for e in folded]

    def blocks(self, s: Statement) -> list[Block]:
        """Those of a statement's blocks that this call may run, errors aside."""
        found = blocks_of(s)
        if isinstance(s, If) and isinstance(answer := self._fold_fixed(s.condition), Const):
            found = [s.then if answer.value else s.otherwise]
        return [block for block in found if not _only_fails(block)]

    def volume(self, extents: Sequence[Expr]) -> int | None:
        sizes = [n for n in map(self.of, extents) if n is not None]
        return prod(sizes) if len(sizes) == len(extents) else None

    def turns(self, loop: Loop | Parallel) -> int | None:
        return None if isinstance(loop, While) or _may_end_early(loop) else self.of(loop.extent)

    def repeats(self, loops: Sequence[Loop | Parallel]) -> int:
        """A loop whose length depends on data counts as one turn."""
        return prod(1 if (n := self.turns(loop)) is None else n for loop in loops)


def _may_end_early(loop: For | Parallel) -> bool:
    inside = list(statements_in(loop.body))
    labels = {s.label for s in inside if isinstance(s, Scope)}
    leaves = any(isinstance(s, Leave) and s.label not in labels for s in inside)
    return leaves or any(isinstance(s, Exit) and s.code != RERUN for s in inside)


class Step(NamedTuple):
    statement: Statement
    loops: tuple[Loop, ...]  # around it, outermost first


def steps(
    block: Block, sizes: Sizes, is_one_pass: Callable[[Loop], bool], loops: tuple[Loop, ...] = ()
) -> Iterator[Step]:
    """The statements that may run, with each Parallel and each chosen loop as one."""
    for s in block:
        if isinstance(s, Parallel) or (isinstance(s, Loop) and is_one_pass(s)) or not blocks_of(s):
            yield Step(s, loops)
            continue
        around = (*loops, s) if isinstance(s, Loop) else loops
        for inner in sizes.blocks(s):
            yield from steps(inner, sizes, is_one_pass, around)


def _only_fails(block: Block) -> bool:
    ways = (s for s in statements_in(block) if isinstance(s, Exit | Leave))
    ends = bool(block) and isinstance(block[-1], Exit)
    return ends and all(isinstance(s, Exit) and s.code == RERUN for s in ways)


def is_scalar_sweep(loop: Loop) -> bool:
    """A loop over elements, as against one that repeats whole sweeps or array statements."""
    inner = list(statements_in(loop.body))
    if all(isinstance(s, Hold | Take) for s in inner):
        return False
    for s in inner:
        if isinstance(s, Parallel | Extern) or (isinstance(s, Realize) and large_axes(s)):
            return False
    counts = isinstance(loop, For) and any(loop.var in effects(s).syms for s in loop.body)
    return counts or not any(isinstance(s, For) for s in inner)


def is_pass(s: Statement) -> bool:
    return isinstance(s, Parallel | Extern | Loop) or (isinstance(s, Realize) and bool(s.domain))


def bytes_moved(statement: Statement, sizes: Sizes, times: int) -> int:
    """In one run an element counts once as read and once as written. Scratch stays in the cache."""
    scratch = bound_in((statement,))
    total = 0
    for (func, _), count in _touched(statement, sizes, times).items():
        if func.ndim and func not in scratch:
            size = sizes.volume(func.extents)
            total += (count if size is None else min(count, times * size)) * func.dtype.itemsize
    return total


def _touched(s: Statement, sizes: Sizes, times: int) -> Counter[tuple[Func, bool]]:
    """How many elements of each Func are read, and how many written, in so many runs.

    Slices whose length depends on data are taken to cover their array once between them.
    """
    found: Counter[tuple[Func, bool]] = Counter()
    if isinstance(s, Realize):
        for a in accesses(s):
            each = sizes.volume([r.extent for r in s.domain if r.var in a.free])
            count = (sizes.volume(a.func.extents) or 0) if each is None else times * each
            found[a.func, a.writes] = max(found[a.func, a.writes], count)
    elif isinstance(s, Extern):
        for operand in (*s.inputs, *s.outputs):
            found[operand.func, operand in s.outputs] += times * (
                sizes.volume(operand.extents) or 0
            )
    else:
        for r in reads_in(exprs_of(s)):
            found[r.func, False] += times
    times *= sizes.repeats([s]) if isinstance(s, Loop | Parallel) else 1
    for inner in (t for block in sizes.blocks(s) for t in block):
        found.update(_touched(inner, sizes, times))
    return found


@record
class Traffic:
    passes: int = 0
    moved: int = 0  # bytes
    temporaries: int = 0
    allocated: int = 0  # bytes, of the temporaries
    unsized: int = 0  # arrays that are left out, since their size depends on data
    singly: int = 0  # elements that are read or written outside any pass

    def __add__(self, other: Traffic) -> Traffic:
        return Traffic(**{name: n + getattr(other, name) for name, n in vars(self).items()})


def as_compiled(lowered: Lowered, sizes: Sizes) -> Traffic:
    program = lowered.scheduled
    plan = plan_memory(program)

    def allocates(func: Func) -> bool:
        on_stack = plan.memory(func, index.mul(*func.extents)) is Memory.STACK
        return not on_stack and not _holds_parts(func)

    total = _measure(program, sizes, is_scalar_sweep, allocates)
    for s, loops in steps(program.body, sizes, is_scalar_sweep):
        if isinstance(s, Extern) and isinstance(s.routine, Procedure):
            inner = lowered.procedures[s.routine]
            once = as_compiled(inner, Sizes(inner.scheduled, sizes.passed_by(s)))
            total += Traffic(**{name: n * sizes.repeats(loops) for name, n in vars(once).items()})
    return total


def in_numpy(traced: Program, sizes: Sizes, is_one_call: Callable[[Loop], bool]) -> Traffic:
    return _measure(traced, sizes, is_one_call, lambda func: True)


def _measure(
    program: Program,
    sizes: Sizes,
    is_one_pass: Callable[[Loop], bool],
    allocates: Callable[[Func], bool],
) -> Traffic:
    results, total = plan_memory(program).results, Traffic()
    found = list(steps(program.body, sizes, is_one_pass))
    following = [step.statement for step in found[1:]]
    for (s, loops), after in zip(found, [*following, None], strict=False):
        times = sizes.repeats(loops)
        if isinstance(s, Allocate):
            if s.func.ndim and allocates(s.func):
                count, size = max(times - (s.func in results), 0), sizes.volume(s.func.extents)
                allocated = count * (size or 0) * s.func.dtype.itemsize
                total += Traffic(temporaries=count, allocated=allocated, unsized=size is None)
        elif not is_pass(s):
            count = sum(n for (func, _), n in _touched(s, sizes, times).items() if func.ndim)
            total += Traffic(moved=bytes_moved(s, sizes, times), singly=count)
        elif isinstance(s, Extern) and isinstance(s.routine, Procedure):
            continue
        elif not _starts_reduction(s, after) and not combines_parts(s):
            arrays = effects(s).funcs - bound_in((s,))
            passes = times * any(func.ndim for func in arrays)
            total += Traffic(passes=passes, moved=bytes_moved(s, sizes, times))
    return total


def _starts_reduction(s: Statement, after: Statement | None) -> bool:
    if not (isinstance(s, Realize) and isinstance(after, Realize) and s.line == after.line):
        return False
    start, update = s.definitions[0], after.definitions[0]
    return start.func is update.func and update.combine is not None and not start.value.funcs


def combines_parts(s: Statement) -> bool:
    """Whether it only finishes a reduction, from the partial results of tiles."""
    reads = effects(s).reads - effects(s).writes
    return bool(reads) and all(map(_holds_parts, reads))


def _holds_parts(func: Func) -> bool:
    return func.role is Role.PARTIAL_RESULTS
