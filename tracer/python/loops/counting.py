"""`while i < n: ...; i += 1` as a counted loop, whose indices can be proved and vectorised."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tracer.arrays.values.scalars import index_of, is_number, python_int
from tracer.ir import index
from tracer.ir.expr import Expr
from tracer.python.control import reading
from tracer.python.loops import iteration, repeating
from tracer.python.state.objects import Range, real_type
from tracer.python.state.scopes import Loop
from tracer.python.state.walker import Walker

# For each comparison of the counter with its limit: which way it moves, and how far past the limit.
_TESTS: dict[type, tuple[int, int]] = {
    ast.Lt: (1, 0),
    ast.LtE: (1, 1),
    ast.Gt: (-1, 0),
    ast.GtE: (-1, -1),
}
_SIGNS: dict[type, Callable[[int], int]] = {ast.Add: operator.pos, ast.Sub: operator.neg}
_MAX_STEP, _MAX_SIZE = 2**20, 2**60


class _NotCounted(Exception):
    """A turn moved the limit, or did not move the counter by its step."""


def repeat(w: Walker, node: ast.While, loop: Loop, body: Callable[[], None]) -> bool:
    """Walk the loop as one over a range. False, with nothing done, if it is not one."""
    match node.test:
        case ast.Compare(ast.Name(name), [test], [limit]) if type(test) in _TESTS:
            direction, overshoot = _TESTS[type(test)]
        case _:
            return False
    counter, step = w.scope.find(name), _step_of(node, name)
    if not (counter and counter.owner is w.scope and 0 < step * direction <= _MAX_STEP):
        return False

    def position(value: Any, *kinds: type) -> Expr:
        if not (is_number(value) and real_type(value) in kinds):
            raise _NotCounted
        if type(value) is int and abs(value) > _MAX_SIZE:
            raise _NotCounted
        return w.builder.resolve(index_of(value))

    def now() -> tuple[Expr, Expr]:
        w.builder.line = node.lineno
        count = position(reading.load(w, name), int)
        return count, position(w.evaluate(limit), int, np.int64)

    def turn(item: Any) -> None:
        w.trail.assign(counter, item)
        body()
        wanted = index.add(index_of(item), step), stop
        if now() != tuple(map(w.builder.resolve, wanted)):
            raise _NotCounted

    point = w.save()
    try:
        start, stop = now()
        if not all(w.ranges.within(e, -_MAX_SIZE, _MAX_SIZE) for e in (start, stop)):
            raise _NotCounted
        over = Range(python_int(start), python_int(index.add(stop, overshoot)), step)
        items = iteration.indexed(w, over)
        counted = replace(
            loop,
            turn=turn,
            read_in_turn=lambda v: v is not counter and loop.read_in_turn(v),
            read_after=lambda v: v is not counter and loop.read_after(v),
        )
        repeating.repeat(w, counted, items)
    except _NotCounted:
        w.restore(point)
        return False
    turns = w.builder.simplify(index.maximum(items.length, 0))
    w.trail.assign(counter, python_int(index.add(start, index.mul(turns, step))))
    return True


def _step_of(node: ast.While, name: str) -> int:
    """What the one statement that sets the name adds to it; 0 if there is none like that."""
    names = [n for n in ast.walk(node) if isinstance(n, ast.Name) and n.id == name]
    if sum(not isinstance(n.ctx, ast.Load) for n in names) != 1:
        return 0
    for statement in node.body:
        match statement:
            case ast.AugAssign(ast.Name(target), op, ast.Constant(int(size))):
                source = target
            case ast.Assign(
                [ast.Name(target)], ast.BinOp(ast.Name(source), op, ast.Constant(int(size)))
            ):
                pass
            case _:
                continue
        if target == source == name and type(op) in _SIGNS:
            return _SIGNS[type(op)](size)
    return 0
