"""Loops that wait for another thread or a signal handler to set a flag, as `while not stop:` does.

A trace reads the outside world once, so Python has to run such a loop. What gives it away is a test
that can end the loop, looks outside, and depends on nothing that the loop changes.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tracer.arrays.values.scalars import Scalar
from tracer.python.state.objects import Outside, is_constant
from tracer.python.state.walker import Walker
from tracer.syntax.names import last_name
from tracer.syntax.trees import Tree
from tracer.temporarily import temporarily
from tracer.traces import stores
from tracer.traces.guards import Holds

_OWN_EXITS = (ast.For, ast.While, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class _Role(NamedTuple):
    """That of a test in ending a loop."""

    ends_if: bool | None = None  # where that is plain
    is_remote: bool = False  # the way out lies under further conditions


@contextmanager
def watching(w: Walker, loop: ast.AST) -> Iterator[list[ast.expr]]:
    """Around one walk of a run-time loop's body. It gives the tests that prove to be flags."""
    flags: list[ast.expr] = []
    w.loops_walked += 1
    consumers = [call.consumer.node for call in w.calls if call.consumer]  # if it is in a generator
    roles = (pair for node in (loop, *consumers) for pair in _exit_tests(node))
    tests = {test: (flags, role) for test, role in roles}
    with temporarily(w, exit_tests=tests):
        yield flags


def watch(w: Walker, test: ast.expr, evaluate: Callable[[Walker, Any], Any]) -> Any:
    (flags, role), looks = w.exit_tests[test], w.outside.looks
    with temporarily(w, flags_found=flags):
        value = evaluate(w, test)
    if type(value) in (bool, int) and bool(value) is role.ends_if:
        return value  # nothing is left to wait for
    tested = w.call(len, (value,), {}) if w.changes.outside_of(value) else value
    is_steady = (
        w.builder.is_fixed(tested.expr) if isinstance(tested, Scalar) else is_constant(tested)
    )
    is_flag = isinstance(value, Outside) or (is_steady and w.outside.looks > looks)
    if is_flag and not role.is_remote:
        flags.append(test)
    elif is_flag or _is_shared_flag(w, value):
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
        for operand, role in _operands(test, _Role(), skip_settings=True):
            w.exit_tests[operand] = w.flags_found, role


def _returns_true(s: ast.stmt) -> bool:
    return isinstance(s, ast.Return) and isinstance(s.value, ast.Constant) and s.value.value is True


@lru_cache(maxsize=64)
def _exit_tests(loop: ast.AST) -> list[tuple[ast.expr, _Role]]:
    """The expressions on which the loop's end turns, and those that it assigns to their names."""
    if not isinstance(loop, ast.For | ast.While):
        return []
    inside = list(_statements(loop.body))
    branches = [s for s in inside if isinstance(s, ast.If)]
    exits = [(s.test, role) for s in branches if (role := _role_of(s))]
    is_endless = isinstance(loop, ast.While) and isinstance(loop.test, ast.Constant)
    has_one_exit = is_endless and sum(not role.is_remote for _, role in exits) == 1
    tests = [t for way_out in exits for t in _operands(*way_out, skip_settings=not has_one_exit)]
    if isinstance(loop, ast.While):
        tests += _operands(loop.test, _Role(ends_if=False), skip_settings=False)
    names = {test.id for test, role in tests if isinstance(test, ast.Name) and not role.is_remote}

    def sets_one(s: ast.stmt) -> bool:
        targets = s.targets if isinstance(s, ast.Assign) else ()
        return any(isinstance(target, ast.Name) and target.id in names for target in targets)

    sources = [s.value for s in inside if isinstance(s, ast.Assign) and sets_one(s)]
    sources += [s.test for s in branches if any(map(_is_constant_set, filter(sets_one, s.body)))]
    return tests + [t for source in sources for t in _operands(source, _Role(), skip_settings=True)]


def _is_constant_set(s: ast.stmt) -> bool:
    return isinstance(s, ast.Assign) and isinstance(s.value, ast.Constant)


def _statements(block: list[ast.stmt]) -> Iterator[ast.stmt]:
    for s in block:
        yield s
        if not isinstance(s, _OWN_EXITS):
            yield from _statements(getattr(s, "body", []) + getattr(s, "orelse", []))


def _role_of(branch: ast.If) -> _Role | None:
    """Under a periodic test, as in `if stop and i % 100 == 0:`, a way out at any depth counts."""
    then, otherwise = _leaves(branch.body[-1], ast.Raise), any(map(_leaves, branch.orelse[-1:]))
    if then or otherwise:
        return _Role(None if then and otherwise else then)
    is_remote = _is_periodic(branch.test) and any(map(_leaves, _statements(branch.body)))
    return _Role(ends_if=True, is_remote=True) if is_remote else None


def _leaves(s: ast.stmt, *also: type[ast.stmt]) -> bool:
    if isinstance(s, ast.Expr) and isinstance(s.value, ast.Call):
        return last_name(s.value.func) in ("exit", "_exit", "quit")
    return isinstance(s, (ast.Break, ast.Return, *also))


def _is_periodic(test: ast.expr) -> bool:
    return any(isinstance(node, ast.Mod | ast.BitAnd) for node in ast.walk(test))


def _operands(test: ast.expr, role: _Role, skip_settings: bool) -> Iterator[tuple[ast.expr, _Role]]:
    """In `if early_stopping and error < tolerance:` the first is a setting, and no flag."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        opposite = role if role.ends_if is None else role._replace(ends_if=not role.ends_if)
        yield from _operands(test.operand, opposite, skip_settings)
    elif isinstance(test, ast.BoolOp):
        last = test.values[-1]
        has_settings = skip_settings and isinstance(test.op, ast.And) and not _is_periodic(last)
        for operand in [last] if has_settings else test.values:
            yield from _operands(operand, role, skip_settings)
    else:
        yield test, role
