"""Procedures, what calls of routines cost, and when several may be under way at once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import field
from functools import partial
from typing import Any

from tracer.ir import index
from tracer.ir.expr import TRUE, Expr, all_of
from tracer.ir.program import Block, Extern, Program
from tracer.ir.records import record
from tracer.ir.rewrite import substituter
from tracer.ir.routines.table import Convention, Routine, per_element
from tracer.ir.walk import find_all

_SMALL_MATRIX = 64 * 64  # elements; for more, BLAS may start threads of its own
_LEAST_BLAS_WORK = 1 << 13  # in one call; threads would spend shorter ones waiting for its lock


@record(frozen=True, eq=False)
class Procedure(Routine):
    """A program of its own. It takes a whole window for each input, and then its parameters.

    Its requirements hold at every call. Its exit code is 0, or else the caller has to exit too.
    """

    program: Program = field(kw_only=True)

    @staticmethod
    def of(program: Program, name: str, uses: str, work: int) -> Procedure:
        """`work` is for each element that it is given, were there only one window."""
        cost = per_element(max(work // max(len(program.inputs), 1), 1))
        oracle = partial(_interpret, program)
        return Procedure(
            name, Convention.PROCEDURE, uses, oracle=oracle, cost=cost, program=program
        )

    def as_called_by(self, call: Extern) -> Callable[[Expr], Expr]:
        """Gives an expression over its parameters in the caller's terms."""
        values = [x for x in call.arguments if isinstance(x, Expr)]
        return substituter(dict(zip(self.program.parameters, values, strict=True)))


def _interpret(program: Program, *arguments: Any) -> int:
    from tracer.ir.interpreter import run  # only tests get here

    return run(program, arguments[: len(program.inputs)], arguments[len(program.inputs) :])[0]


def procedure_calls(block: Block) -> list[tuple[Extern, Procedure]]:
    return [(s, s.routine) for s in find_all(Extern, block) if isinstance(s.routine, Procedure)]


def routine_work(s: Extern) -> Expr:
    return s.routine.cost([window.extents for window in s.windows])


def keeps_to_one_thread(s: Extern) -> Expr:
    """The condition under which our threads may share such calls without crowding the cores."""
    if not s.routine.uses_blas:
        return TRUE
    sizes = (index.mul(*window.extents[len(s.stack) :]) for window in s.windows)
    return all_of(*(index.at_least(_SMALL_MATRIX, size) for size in sizes))


def gains_from_threads(s: Extern) -> Expr:
    """The condition under which it pays to share out the items of a stack."""
    if not s.routine.uses_blas:
        return TRUE
    least = index.mul(_LEAST_BLAS_WORK, *s.stack)
    return all_of(keeps_to_one_thread(s), index.at_least(routine_work(s), least))
