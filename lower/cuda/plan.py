"""A program as a GPU runs it: statements for the host, among which are launches of kernels."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

from lower.cuda.emit.runs import Alignment
from lower.cuda.ranges import Ranges
from lower.cuda.scalars import Evaluator, evaluator
from tracer.ir.expr import INDEX, Expr, Func, Sym
from tracer.ir.program import Block
from tracer.ir.records import record

WARP = 32
SHARED_BYTES = 48 * 1024  # what every GPU gives a block without being asked for more
_HALF_RANGES = {"int32": 2**31, "int64": 2**63}  # an unsigned number is passed by its bits


@record(frozen=True, eq=False)
class Task:
    """The loop IR of one kernel.

    Each turn gets a block of threads if the body has `Lanes`, and otherwise a single thread.
    """

    name: str
    turn: Sym | None  # None if there is only one
    turns: Expr
    body: Block
    threads: int  # in a block
    cooperates: bool  # the threads of a block share one turn
    on_host: frozenset[Sym]  # those that the body needs, all of which the host knows
    aliased: frozenset[Func]  # may share memory with another Func
    local: frozenset[Func]  # small, and private to a thread
    scratch: dict[Func, Expr]  # where the other Funcs of a turn start, in bytes
    scratch_bytes: Expr
    exchange_bytes: int  # of shared memory, ahead of any scratch: values pass through it


class Variant(NamedTuple):
    """What the host has found out about one launch."""

    narrow: bool = True  # all positions fit in 32 bits
    shared: bool = True  # the scratch fits in shared memory; if not, blocks take several turns
    misaligned: frozenset[Alignment] = frozenset()


class Argument(NamedTuple):
    value: Expr
    part: int  # 1 for the imaginary one
    kind: str  # the dtype that it is passed as

    def passed(self, value: Any) -> int | float:
        if half := _HALF_RANGES.get(self.kind):
            return (int(value) + half) % (2 * half) - half
        return float(value.imag if self.part else value.real)


@record(frozen=True, eq=False)
class Kernel:
    """One variant of a Task. It takes `pointers`, any global scratch, and then `arguments`."""

    name: str
    source: str
    threads: int
    signature: tuple[str, ...]
    pointers: tuple[Func, ...]
    arguments: tuple[Argument, ...]
    alignments: tuple[Alignment, ...]  # that it counts on
    ranges: Ranges

    def numbers(self, values: dict[Sym, Any]) -> list[int | float]:
        """The arguments, from what the host knows."""
        numbers = [*self._evaluate(values)]
        for position, argument in self._converted:
            numbers[position] = argument.passed(numbers[position])
        return numbers

    @cached_property
    def _evaluate(self) -> Evaluator:
        return evaluator(*[argument.value for argument in self.arguments])

    @cached_property
    def _converted(self) -> list[tuple[int, Argument]]:
        """Positions need nothing done to them: `ranges` has shown that they fit."""
        return [(k, a) for k, a in enumerate(self.arguments) if a.value.dtype != INDEX]
