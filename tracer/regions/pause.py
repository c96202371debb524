"""Keep a loop in one region when its break is in a branch that is seldom taken.

for i in range(n):              start = 0
    A                           while True:
    if i % 100 == 0:                paused = False
        print(i)                    for i in range(start, n):       # one region
    B                                   A
                                        if i % 100 == 0:
                                            paused = True
                                            break
                                        B
                                    if not paused:
                                        break
                                    start = i + 1
                                    print(i)
                                    B
"""

from __future__ import annotations

import ast
from collections.abc import Container

from tracer.regions import calls
from tracer.regions.python_statements import PythonStatements
from tracer.regions.scope import Scope
from tracer.syntax.flow import Way
from tracer.syntax.surgery import HELD, Block, all_located, assign, changed, load

_MOST_PAUSES = 3  # per loop, since each repeats a part of its body
_SHORTEST_PERIOD = 8


def move_out(
    loop: ast.For | ast.While,
    on_path: Container[ast.AST],
    scope: Scope,
    in_python: PythonStatements,
) -> Block | None:
    """The loop with the block that holds the break moved behind it; None if that is no gain."""
    if in_python.pauses.get(loop, 0) >= _MOST_PAUSES:
        return None
    if any(statement in on_path for statement in loop.orelse):
        return _after_else(loop, scope, in_python)
    position, branch = next(((k, s) for k, s in enumerate(loop.body) if s in on_path), (0, None))
    if not isinstance(branch, ast.If) or not any(s in on_path for s in branch.body):
        return None
    if scope.flow.of_block(loop.orelse).ways.keys() & {Way.BREAK, Way.CONTINUE}:
        return None
    is_last_turn = not scope.flow.of_block(branch.body).ways.keys() & {Way.ON, Way.CONTINUE}
    if not is_last_turn and not (_is_periodic(branch.test) and _can_resume(loop, scope)):
        return None

    paused, rest = scope.temporary(HELD), loop.body[position + 1 :]
    pause = changed(branch, body=all_located([_set(paused, True), ast.Break()], branch))
    inner = changed(loop, body=[*loop.body[:position], pause, *rest])
    before: Block = []
    resume: Block = []
    if isinstance(inner, ast.For) and not is_last_turn:
        before, inner, resume = _resumable(inner, scope)
    in_python.pauses[inner] = in_python.pauses.get(loop, 0) + 1
    done = ast.If(ast.UnaryOp(ast.Not(), load(paused)), [ast.Break()], [])
    between = map(in_python.add, all_located([done, *resume], branch))
    body = [_set(paused, False), inner, *between, *branch.body, *rest]
    outer = ast.While(ast.Constant(True), body, [])
    return [*map(in_python.add, all_located([*before, outer], loop))]


def _after_else(loop: ast.For | ast.While, scope: Scope, in_python: PythonStatements) -> Block:
    finished = scope.temporary(HELD)
    inner = changed(loop, orelse=all_located([_set(finished, True)], loop.orelse[0]))
    in_python.pauses[inner] = in_python.pauses.get(loop, 0) + 1
    start, after = all_located(
        [_set(finished, False), ast.If(load(finished), loop.orelse, [])], loop
    )
    return [start, inner, in_python.add(after)]


def _set(name: str, value: bool) -> ast.stmt:
    return assign([name], ast.Constant(value))


def _is_periodic(test: ast.expr) -> bool:
    match test:
        case ast.BoolOp(op=ast.And()):
            return any(map(_is_periodic, test.values))
        case (
            ast.Compare(left=ast.BinOp(op=ast.Mod(), right=period), ops=[ast.Eq()])
            | ast.UnaryOp(op=ast.Not(), operand=ast.BinOp(op=ast.Mod(), right=period))
        ):
            number = period.value if isinstance(period, ast.Constant) else _SHORTEST_PERIOD
            return isinstance(number, int) and number >= _SHORTEST_PERIOD
    return False


def _can_resume(loop: ast.For | ast.While, scope: Scope) -> bool:
    match loop:
        case ast.For(target=ast.Name(id=counter), iter=ast.Call(func=callee, args=args)):
            is_range = calls.library_name(callee, scope) == "builtins.range"
            is_plain = not any(isinstance(arg, ast.Starred) for arg in args)
            is_own = counter in scope.locals and counter not in scope.flow.of_block(loop.body).binds
            return is_range and is_plain and is_own
    return isinstance(loop, ast.While)


def _resumable(loop: ast.For, scope: Scope) -> tuple[Block, ast.For, Block]:
    """What comes before a loop over a range, the loop, and what moves its start past this turn."""
    assert isinstance(loop.iter, ast.Call) and isinstance(loop.target, ast.Name)
    whole = scope.temporary(HELD)
    fields = ("start", "stop", "step")[: max(2, len(loop.iter.args))]
    names = [scope.temporary(HELD) for _ in fields]
    before: Block = [assign([whole], loop.iter)]
    for name, field in zip(names, fields, strict=True):
        before.append(assign([name], ast.Attribute(load(whole), field, ast.Load())))
    remaining = changed(loop.iter, args=[ast.copy_location(load(n), loop.iter) for n in names])
    step = load(names[2]) if len(names) > 2 else ast.Constant(1)
    advance = assign([names[0]], ast.BinOp(load(loop.target.id), ast.Add(), step))
    return before, changed(loop, iter=remaining), [advance]
