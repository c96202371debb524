"""Loops that wait for another thread or a signal handler to set a flag, as `while not stop:` does.

A trace reads the outside world once, so Python has to run such a loop. What gives it away is a test
that can end the loop, looks outside, and depends on nothing that the loop changes.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from tracer.arrays.values.scalars import Scalar
from tracer.python.state.objects import Outside, is_constant
from tracer.python.state.walker import Walker
from tracer.syntax.names import last_name
from tracer.syntax.surgery import allows_pause
from tracer.syntax.trees import Tree
from tracer.temporarily import temporarily
from tracer.traces import stores
from tracer.traces.guards import Holds

_OWN_EXITS = (ast.For, ast.While, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@contextmanager
def watching(w: Walker, loop: ast.AST) -> Iterator[list[ast.expr]]:
    """Around one walk of a run-time loop's body. It gives the tests that prove to be flags."""
    flags: list[ast.expr] = []
    w.loops_walked += 1
    consumers = [call.consumer.node for call in w.calls if call.consumer]  # if it is in a generator
    tests = {test: flags for node in (loop, *consumers) for test in _exit_tests(node)}
    with temporarily(w, exit_tests=tests):
        yield flags


def watch(w: Walker, test: ast.expr, evaluate: Callable[[Walker, Any], Any]) -> Any:
    flags, looks = w.exit_tests[test], w.outside.looks
    with temporarily(w, flags_found=flags):
        value = evaluate(w, test)
    if type(value) in (bool, int) and allows_pause(test, bool(value)):
        return value  # Python will read it again at each pause
    tested = w.call(len, (value,), {}) if w.changes.outside_of(value) else value
    is_steady = (
        w.builder.is_fixed(tested.expr) if isinstance(tested, Scalar) else is_constant(tested)
    )
    if isinstance(value, Outside) or (is_steady and w.outside.looks > looks):
        flags.append(test)
    elif _is_shared_flag(w, value):
        is_safe = stores.is_undisturbed()
        w.outside.guard(Holds, (), stores.is_undisturbed if is_safe else stores.is_disturbed)
        flags += [] if is_safe else [test]
    return value


def _is_shared_flag(w: Walker, value: Any) -> bool:
    """The loop sets it, as a solver does `self.converged`. Yet others may too, to stop a worker."""
    is_bool = isinstance(value, Scalar) and value.type in (bool, np.bool_)
    return is_bool and any(field.value is value for field in w.changes.fields.values())


def enter(w: Walker, tree: Tree) -> None:
    """A helper that such a test calls may answer by a flag alone, as in `return stop or done`."""
    if w.flags_found is None:
        return
    inside = [] if isinstance(tree, ast.Lambda) else list(_statements(tree.body))
    answers = [tree.body] if isinstance(tree, ast.Lambda) else []
    answers += [s.value for s in inside if isinstance(s, ast.Return) and s.value]
    tests: list[ast.expr] = [answer for answer in answers if isinstance(answer, ast.BoolOp)]
    tests += [s.test for s in inside if isinstance(s, ast.If) and _returns_true(s.body[-1])]
    for test in tests:
        w.exit_tests |= dict.fromkeys(_operands(test, skip_settings=True), w.flags_found)


def _returns_true(s: ast.stmt) -> bool:
    return isinstance(s, ast.Return) and isinstance(s.value, ast.Constant) and s.value.value is True


@lru_cache(maxsize=64)
def _exit_tests(loop: ast.AST) -> list[ast.expr]:
    """The expressions on which the loop's end turns, and those that it assigns to their names."""
    if not isinstance(loop, ast.For | ast.While):
        return []
    inside = list(_statements(loop.body))
    branches = [s for s in inside if isinstance(s, ast.If)]
    exits = [s for s in branches if _may_leave(s)]
    is_endless = isinstance(loop, ast.While) and isinstance(loop.test, ast.Constant)
    has_one_exit = is_endless and len(exits) == 1
    tests = [t for s in exits for t in _operands(s.test, skip_settings=not has_one_exit)]
    if isinstance(loop, ast.While):
        tests += _operands(loop.test, skip_settings=False)
    names = {test.id for test in tests if isinstance(test, ast.Name)}

    def sets_one(s: ast.stmt) -> bool:
        targets = s.targets if isinstance(s, ast.Assign) else ()
        return any(isinstance(target, ast.Name) and target.id in names for target in targets)

    sources = [s.value for s in inside if isinstance(s, ast.Assign) and sets_one(s)]
    sources += [s.test for s in branches if any(map(_is_constant_set, filter(sets_one, s.body)))]
    return tests + [t for source in sources for t in _operands(source, skip_settings=True)]


def _is_constant_set(s: ast.stmt) -> bool:
    return isinstance(s, ast.Assign) and isinstance(s.value, ast.Constant)


def _statements(block: list[ast.stmt]) -> Iterator[ast.stmt]:
    for s in block:
        yield s
        if not isinstance(s, _OWN_EXITS):
            yield from _statements(getattr(s, "body", []) + getattr(s, "orelse", []))


def _may_leave(branch: ast.If) -> bool:
    """Under a periodic test, as in `if stop and i % 100 == 0:`, a way out at any depth counts."""
    ends = _statements(branch.body) if _is_periodic(branch.test) else branch.body[-1:]
    return any(_leaves(s, ast.Raise) for s in ends) or any(map(_leaves, branch.orelse[-1:]))


def _leaves(s: ast.stmt, *also: type[ast.stmt]) -> bool:
    if isinstance(s, ast.Expr) and isinstance(s.value, ast.Call):
        return last_name(s.value.func) in ("exit", "_exit", "quit")
    return isinstance(s, (ast.Break, ast.Return, *also))


def _is_periodic(test: ast.expr) -> bool:
    return any(isinstance(node, ast.Mod | ast.BitAnd) for node in ast.walk(test))


def _operands(test: ast.expr, skip_settings: bool) -> Iterator[ast.expr]:
    """In `if early_stopping and error < tolerance:` the first is a setting, and no flag."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        yield from _operands(test.operand, skip_settings)
    elif isinstance(test, ast.BoolOp):
        last = test.values[-1]
        has_settings = skip_settings and isinstance(test.op, ast.And) and not _is_periodic(last)
        for operand in [last] if has_settings else test.values:
            yield from _operands(operand, skip_settings)
    else:
        yield test
