"""Packing statements of the loop IR as one kernel: its threads, its scratch, what it is given."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import field
from functools import cached_property, reduce

from lower.cuda.emit.collectives import exchange_bytes
from lower.cuda.emit.kernel import emit_kernel
from lower.cuda.emit.runs import WIDEST
from lower.cuda.plan import WARP, Kernel, Task, Variant
from lower.cuda.scalars import Evaluator, evaluator
from lower.loops.ir import Acquire, Combine, Convert, Fetch, Lanes, Load, Memory, Release, Store
from tracer.ir import index
from tracer.ir.expr import FALSE, INDEX, Expr, Func, Sym, apply
from tracer.ir.ops import OPS
from tracer.ir.program import Block, For, Let, Parallel, Statement
from tracer.ir.records import record
from tracer.ir.rewrite import substituter
from tracer.ir.walk import exprs_of, map_blocks, map_operands, statements_in

_SEPARATE_THREADS = 128  # in a block whose threads each have a turn of their own


@record(frozen=True, eq=False)
class Launch(Statement):
    """A statement of the host's. Variants are written when a launch first needs them."""

    task: Task
    _variants: dict[Variant, Kernel] = field(default_factory=dict)

    def kernel(self, variant: Variant) -> Kernel:
        if variant not in self._variants:
            self._variants[variant] = emit_kernel(self.task, variant)
        return self._variants[variant]

    @cached_property
    def usual(self) -> Kernel:
        """The variant for aligned arrays of ordinary size."""
        task = self.task
        return self.kernel(Variant(shared=task.cooperates or not task.turn or not task.scratch))

    @cached_property
    def sizes(self) -> Evaluator:
        """The turns, the bytes of scratch for each, and then what `usual.ranges` is given."""
        return evaluator(self.task.turns, self.task.scratch_bytes, *self.usual.ranges.given)

    @cached_property
    def low_bits(self) -> Evaluator:
        """For each of `usual.alignments`, a number with the bits of all its multiples."""

        def either(a: Expr, b: Expr) -> Expr:
            return apply(OPS["bitwise_or"], [a, b], INDEX)

        return evaluator(*[reduce(either, a.multiples, index.ZERO) for a in self.usual.alignments])


def used_syms(block: Block) -> set[Sym]:
    return {sym for s in statements_in(block) for e in exprs_of(s) for sym in e.free}


def bound_by(s: Statement) -> tuple[Sym, ...]:
    if isinstance(s, Let | Load | Fetch | Combine):
        return (s.sym,)
    if isinstance(s, For | Parallel | Lanes):
        return (s.var,)
    return s.syms if isinstance(s, Convert) else ()


def bound_syms(block: Block) -> set[Sym]:
    return {sym for s in statements_in(block) for sym in bound_by(s)}


def make_task(
    name: str,
    body: Block,
    aliased: Collection[Func],
    turn: Sym | None = None,
    turns: Expr = index.ONE,
) -> Task:
    lanes = max((s.count for s in statements_in(body) if isinstance(s, Lanes)), default=0)
    threads = max(lanes, WARP) if lanes else _SEPARATE_THREADS if turn else 1
    body = _without_releases(_without_early_looks(body) if turn and lanes else body)
    on_host = frozenset((used_syms(body) - bound_syms(body) - {turn}) | turns.free)
    body = _without_invariants(body, on_host, {})
    local, scratch, size = set(), {}, index.ZERO
    for s in statements_in(body):
        if isinstance(s, Acquire) and s.memory is Memory.STACK and not lanes:
            local.add(s.func)
        elif isinstance(s, Acquire):
            needed = index.mul(index.maximum(s.size, 0), s.func.dtype.itemsize)
            scratch[s.func] = size
            size = index.add(size, index.mul(index.ceil_quotient(needed, WIDEST), WIDEST))
    exchange = max((exchange_bytes(s, threads) for s in statements_in(body)), default=0)
    return Task(
        name,
        turn,
        turns,
        body,
        threads,
        cooperates=bool(lanes),
        on_host=on_host,
        aliased=frozenset(aliased),
        local=frozenset(local),
        scratch=scratch,
        scratch_bytes=size,
        exchange_bytes=-(-exchange // WIDEST) * WIDEST,
    )


def _without_releases(block: Block) -> Block:
    return tuple(map_blocks(s, _without_releases) for s in block if not isinstance(s, Release))


def _without_invariants(block: Block, on_host: frozenset[Sym], values: dict[Sym, Expr]) -> Block:
    """Undo the hoisting of numbers that the host can compute, so that it does all of that work."""
    result: list[Statement] = []
    values, inline = dict(values), substituter(values)
    for s in block:
        s = map_operands(s, inline) if values else s
        if isinstance(s, Let) and s.sym.dtype != INDEX and s.value.free <= on_host:
            values[s.sym] = s.value
            inline = substituter(values)
        else:
            result.append(map_blocks(s, lambda inner: _without_invariants(inner, on_host, values)))
    return tuple(result)


def _without_early_looks(body: Block) -> Block:
    """Turns look at the flag that a failed one raises only to save work.

    The threads of one block could see it differently, and would then miss each other's barriers.
    """
    inside = list(statements_in(body))
    flags = {s.func for s in inside if isinstance(s, Store) and not s.func.ndim}
    flags -= {s.func for s in inside if isinstance(s, Acquire)}

    def visit(block: Block) -> Block:
        return tuple(
            Let(s.sym, FALSE)
            if isinstance(s, Load) and s.func in flags and s.func.dtype == FALSE.dtype
            else map_blocks(s, visit)
            for s in block
        )

    return visit(body) if flags else body
