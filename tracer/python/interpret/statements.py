"""Executing statements."""

from __future__ import annotations

import ast
import importlib.util
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from tracer.arrays import Array
from tracer.arrays.values.scalars import Scalar, expr_of, is_number, scalar
from tracer.ir.program import ERROR_KINDS, Exit, Leave, Quiet
from tracer.python.control import branches, reading, unions
from tracer.python.control.branches import Junction
from tracer.python.exits import exceptions, exporting
from tracer.python.interpret import calls, expressions, handlers, patterns
from tracer.python.loops import counting, iteration, repeating
from tracer.python.numbers.integers import opposite
from tracer.python.operations import attributes, lookup, methods, operators, storing, subscripting
from tracer.python.state import scopes
from tracer.python.state.objects import MISSING, List, Outside, Union
from tracer.python.state.scopes import JumpTarget, Liveness, Loop
from tracer.python.state.variables import UNBOUND, Variable
from tracer.python.state.walker import MAX_DEPTH, Restart, Savepoint, Walker
from tracer.syntax import liveness
from tracer.temporarily import temporarily
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.sources import Item

# A loop with a small body and this few turns, such as one over three coordinates, is unrolled.
_SHORT_TURNS, _SMALL_BODY = 4, 120


def execute_all(w: Walker, body: Sequence[ast.stmt]) -> None:
    starts: list[Savepoint] = []
    while len(starts) < len(body):
        node = body[len(starts)]
        starts.append(w.save(is_unlikely=True))
        w.builder.line = node.lineno
        try:
            w.step()
            if type(node) not in _STATEMENTS:
                raise Unsupported(f"a statement of kind {type(node).__name__.lower()!r}")
            _STATEMENTS[type(node)](w, node)
            if w.premises.are_stale and not w.loops:  # a loop goes on, to learn the rest
                w.take_back_stale_code(starts)
        except Restart:
            if not w.take_back_stale_code(starts):
                raise
        except Unsupported as error:
            w.blame(error, node)
            raise


def _store(w: Walker, name: str, value: Any) -> None:
    variable = w.scope.find(name)
    if variable:
        w.trail.assign(variable, value)
    elif value is UNBOUND:
        raise Unsupported(f"deleting {name!r}, which lives outside the function", Why.OUTSIDE_WRITE)
    else:
        storing.set_free_name(w, name, value)


def _name_storage(w: Walker, value: Any, name: str, depth: int) -> None:
    if type(value) is Array:  # asking a lazy selection for its storage would compact it
        w.builder.name(value.func, name, depth)


def assign(w: Walker, target: ast.expr, value: Any) -> None:
    match target:
        case ast.Name(name):
            _store(w, name, value)
            _name_storage(w, value, name, len(w.calls))
        case ast.Subscript(base, key):
            subscripting.set_item(
                w, expressions.evaluate(w, base), expressions.evaluate(w, key), value
            )
        case ast.Attribute(base, name):
            storing.set_attribute(w, expressions.evaluate(w, base), name, value)
            _name_storage(w, value, name, len(w.calls))
        case ast.Tuple(targets) | ast.List(targets):
            w.site = target
            items = branches.for_each_type(w, lambda: _unpack(w, targets, value))
            for inner, item in zip(targets, items, strict=True):
                assign(w, inner.value if isinstance(inner, ast.Starred) else inner, item)


def _unpack(w: Walker, targets: Sequence[ast.expr], value: Any) -> tuple[Any, ...]:
    star = next((k for k, t in enumerate(targets) if isinstance(t, ast.Starred)), None)
    if star is None:
        return iteration.unpack(w, value, len(targets))
    items = iteration.collect(w, value)
    stop = len(items) - (len(targets) - star - 1)
    if stop < star:
        w.fail(ValueError, "not enough values to unpack")
    return (*items[:star], List("list", items[star:stop]), *items[stop:])


def _assign(w: Walker, node: ast.Assign) -> None:
    if w.carries_awkward and (operand := _number_or_array(w, node.value)):
        # One branch for the whole formula, whose steps can then fuse.
        branches.for_each_option(w, operand, lambda _: _assign(w, node))
        return
    only_names = all(isinstance(target, ast.Name) for target in node.targets)
    value = (expressions.passed_on if only_names else expressions.evaluate)(w, node.value)
    for target in node.targets:
        assign(w, target, value)


def _number_or_array(w: Walker, formula: ast.expr) -> Union | None:
    """A variable in arithmetic without calls that may hold either. It runs and reads nothing."""
    if not isinstance(formula, ast.BinOp) or any(type(n) is ast.Call for n in ast.walk(formula)):
        return None
    for node in ast.walk(formula):
        named = node.value if isinstance(node, ast.Attribute) else node
        variable = w.scope.find(named.id) if isinstance(named, ast.Name) else None
        if isinstance(node, ast.Attribute) and variable and type(variable.value) is Outside:
            variable = w.changes.fields.get(
                (id(lookup.own_attributes(variable.value.value)), node.attr)
            )
        if variable and type(held := variable.value) is Union:
            options = [option for _, option in unions.options(w, held)]
            if sorted(map(is_number, options)) == [False, True] and Array in map(type, options):
                return held
    return None


def _annotated(w: Walker, node: ast.AnnAssign) -> None:
    if node.value:
        assign(w, node.target, expressions.evaluate(w, node.value))


def _update(w: Walker, node: ast.AugAssign) -> None:
    def updated(old: Any) -> Any:
        function = operators.IN_PLACE[expressions.BINARY[type(node.op)]]
        new = operators.binary(w, function, old, expressions.evaluate(w, node.value))
        w.changes.sum = new if isinstance(node.op, ast.Add | ast.Sub) else MISSING
        return new

    match node.target:
        case ast.Name(name):
            old = reading.load(w, name)
            new = updated(old)
            if new is not old or not isinstance(old, Array):
                _store(w, name, new)
        case ast.Subscript(base, key):
            container, position = expressions.evaluate(w, base), expressions.evaluate(w, key)
            old = subscripting.get_item(w, container, position)
            new = updated(old)
            if not (new is old and subscripting.holds_itself(container, old)):
                subscripting.set_item(w, container, position, new)
        case ast.Attribute(base, name):
            owner = expressions.evaluate(w, base)
            old = attributes.get(w, owner, name)
            new = updated(old)
            if not (new is old and isinstance(old, Array) and storing.is_plain_field(owner, name)):
                storing.set_attribute(w, owner, name, new)
    w.changes.sum = MISSING


def _expression(w: Walker, node: ast.Expr) -> None:
    inner, consumer = node.value, w.scope.call.consumer
    if consumer and isinstance(inner, ast.Yield):
        consumer.turn(inner.value and expressions.evaluate(w, inner.value))
    elif consumer and isinstance(inner, ast.YieldFrom):
        iteration.run(w, expressions.evaluate(w, inner.value), iteration.around(consumer, inner))
    else:
        expressions.evaluate(w, inner)


def _delete(w: Walker, node: ast.Delete) -> None:
    targets = list(node.targets)
    while targets:
        match targets.pop(0):
            case ast.Name(name):
                reading.load(w, name)
                _store(w, name, UNBOUND)
            case ast.Subscript(base, key):
                methods.delete_item(w, expressions.evaluate(w, base), expressions.evaluate(w, key))
            case ast.Tuple(inner) | ast.List(inner):
                targets[:0] = inner
            case ast.Attribute(base, name):
                storing.delete_attribute(w, expressions.evaluate(w, base), name)


def _return(w: Walker, node: ast.Return) -> NoReturn:
    if returns := w.scope.call.returns:
        returns.jump(node.value and expressions.evaluate(w, node.value))
    match node.value:
        case None:
            value = None
        case ast.Tuple(items) if not any(isinstance(item, ast.Starred) for item in items):
            value = tuple([expressions.passed_on(w, item) for item in items])
        case result:
            value = expressions.passed_on(w, result)
    exporting.leave_with(w, named_as_result(w, value))


def named_as_result(w: Walker, value: Any) -> Any:
    for k, item in enumerate(value if type(value) is tuple else ()):
        _name_storage(w, item, f"result_{k}", MAX_DEPTH + 1)
    _name_storage(w, value, "result", MAX_DEPTH + 1)
    return value


def _live_after(w: Walker, node: ast.stmt) -> Liveness:
    scope = w.scope

    def live(variable: Variable) -> bool:  # lazily, since most conditions are settled
        usage = liveness.liveness_of(scope.call.tree)
        return variable.owner is not scope or usage.is_live(variable.name, usage.after[node])

    return live


def _if(w: Walker, node: ast.If) -> None:
    test, live = expressions.condition(w, node.test), _live_after(w, node)
    then, otherwise = (lambda body=body: execute_all(w, body) for body in (node.body, node.orelse))
    branches.branch(w, node, test, then, otherwise, live)


def _loop(w: Walker, node: ast.For | ast.While) -> None:
    scope, usage = w.scope, liveness.liveness_of(w.scope.call.tree)
    iterable = expressions.evaluate(w, node.iter) if isinstance(node, ast.For) else None
    outer = scope.on_break, scope.on_continue

    def among(names: frozenset[str]) -> Liveness:
        outside = scope.call.consumer.is_live if scope.call.consumer else scopes.always
        return lambda v: usage.is_live(v.name, names) if v.owner is scope else outside(v)

    def under(jumps: tuple[JumpTarget | None, JumpTarget | None], body: Sequence[ast.stmt]) -> None:
        with temporarily(scope, on_break=jumps[0], on_continue=jumps[1]):
            execute_all(w, body)

    def whole(end: Junction) -> None:
        def run_out() -> NoReturn:
            under(outer, node.orelse)
            end.jump()

        def body() -> None:
            branches.converge(
                w, lambda again: under((end, again), node.body), among(in_turn | at_end)
            )

        def turn(item: Any) -> None:
            w.builder.line = node.lineno
            if isinstance(node, ast.For):
                assign(w, node.target, item)
            else:
                branches.branch(
                    w, node, opposite(expressions.condition(w, node.test)), run_out, lambda: None
                )
            body()

        in_turn = usage.in_turn[node]
        at_end = usage.at_end[node] if isinstance(node, ast.For) else in_turn
        loop = _describe_loop(w, node, turn, among(in_turn), among(at_end))
        if isinstance(node, ast.For):
            iteration.run(w, iterable, loop)
            under(outer, node.orelse)
        elif counting.repeat(w, node, loop, body):
            under(outer, node.orelse)
        else:
            repeating.repeat(w, loop, None)

    branches.converge(w, whole, among(usage.after[node]))


def _describe_loop(
    w: Walker,
    node: ast.For | ast.While,
    turn: Callable[[Any], None],
    in_turn: Liveness,
    at_end: Liveness,
) -> Loop:
    body = liveness.body_of(node)

    def variables(names: frozenset[str]) -> list[Variable]:
        return [variable for name in sorted(names) if (variable := w.scope.find(name))]

    is_small = body.size <= _SMALL_BODY and not body.has_loop
    short = _SHORT_TURNS if is_small and not w.is_recursing else 0
    assigned, updated = variables(body.rebound), variables(body.bound - body.rebound)
    consumer = w.scope.call.consumer
    may_leave = body.may_leave or bool(w.builder.handlers or (consumer and consumer.may_leave))
    return Loop(
        node, turn, short, assigned, updated, in_turn, at_end, may_leave, variables(body.rising)
    )


def _break(w: Walker, node: ast.Break | ast.Continue) -> NoReturn:
    target = w.scope.on_break if isinstance(node, ast.Break) else w.scope.on_continue
    assert target is not None
    target.jump()


def _raise(w: Walker, node: ast.Raise) -> NoReturn:
    if node.exc is None:
        if w.caught is None:
            raise Unsupported("a bare `raise`")
        exceptions.raise_error(w, w.caught)
    with w.raising():
        error = expressions.evaluate(w, node.exc)
    cause = (expressions.evaluate(w, node.cause),) if node.cause else ()
    w.builder.line = node.lineno
    exceptions.raise_error(w, error, *cause)


def _assert(w: Walker, node: ast.Assert) -> None:
    def fails() -> NoReturn:
        with w.raising():
            message = (expressions.evaluate(w, node.msg),) if node.msg else ()
        exceptions.raise_error(w, exceptions.construct(w, AssertionError, message, {}))

    if __debug__:
        branches.branch(w, node, opposite(expressions.condition(w, node.test)), fails, lambda: None)


def _with(w: Walker, node: ast.With) -> None:
    kinds: set[str] = set()
    for item in node.items:
        entered = item.context_expr
        if (
            not isinstance(entered, ast.Call)
            or expressions.evaluate(w, entered.func) is not np.errstate
        ):
            raise Unsupported("a `with` other than np.errstate", Why.ERRSTATE)
        args, modes = expressions.arguments(w, entered)
        ignores = all(type(mode) is str and mode == "ignore" for mode in modes.values())
        if args or item.optional_vars or not ignores or not set(modes) <= {"all", *ERROR_KINDS}:
            raise Unsupported("an np.errstate that does more than ignore errors", Why.ERRSTATE)
        kinds.update(ERROR_KINDS if "all" in modes else modes)

    _evaluate_floats(w)
    statements = w.builder.frame.statements
    start = len(statements)
    outer = w.builder.quiet
    w.builder.quiet |= kinds
    try:
        execute_all(w, node.body)
    finally:
        w.builder.quiet = outer
        stop = len(statements)  # a final jump stays outside, where its Junction can see it
        if stop > start and isinstance(statements[-1], Exit | Leave):
            stop -= 2 if isinstance(statements[-1], Leave) else 1
        statements[start:stop] = [
            Quiet(frozenset(kinds), (*statements[start:stop],), line=node.lineno)
        ]


def _evaluate_floats(w: Walker) -> None:
    """A number is computed where it is used. These belong before the np.errstate that follows."""
    for variable in w.scope.variables.values():
        number = variable.value
        if isinstance(number, Scalar) and issubclass(number.type, np.inexact) and number.expr.args:
            named = w.builder.let(number.expr, variable.name, always=True)
            w.trail.assign(variable, Scalar(named, number.type))


def _module(w: Walker, name: str) -> Any:
    """Importing runs code, so Python must have done it before. NumPy's own parts are harmless."""
    if name not in sys.modules and name.partition(".")[0] in ("numpy", "scipy", "math", "cmath"):
        try:
            importlib.import_module(name)
        except ImportError as error:
            w.builder.raises(error)
    if name not in sys.modules:
        raise Unsupported(f"the first import of {name}", Why.FIRST_IMPORT)
    return w.outside.read(sys.modules[name], Item(w.outside.keep(sys.modules), name))


def _import(w: Walker, node: ast.Import) -> None:
    for alias in node.names:
        module, top = _module(w, alias.name), alias.name.partition(".")[0]
        _store(w, alias.asname or top, module if alias.asname else _module(w, top))


def _import_from(w: Walker, node: ast.ImportFrom) -> None:
    package = w.scope.call.home.value.__globals__.get("__package__")
    if node.level and not package:
        raise Unsupported("a relative import outside a package")
    module = _module(
        w, importlib.util.resolve_name("." * node.level + (node.module or ""), package)
    )
    for alias in node.names:
        if (value := attributes.find(w, module, alias.name)) is MISSING:
            raise Unsupported(f"the first import of {alias.name}", Why.FIRST_IMPORT)
        _store(w, alias.asname or alias.name, value)


def _define(w: Walker, node: ast.FunctionDef) -> None:
    decorators = [expressions.evaluate(w, decorator) for decorator in node.decorator_list]
    function = expressions.closure(w, node)
    for decorator in reversed(decorators):
        function = calls.call(w, decorator, (function,), {})
    _store(w, node.name, function)


def _match(w: Walker, node: ast.Match) -> None:
    subject = expressions.evaluate(w, node.subject)

    def first_of(cases: Sequence[ast.match_case]) -> None:
        if not cases:
            return
        case = cases[0]
        holds, captures = patterns.match(w, case.pattern, subject)

        def capture() -> None:
            for name, value in captures.items():
                _store(w, name, value)

        def passes(guard: ast.expr) -> Any:
            capture()
            return scalar(expressions.condition(w, guard), bool)

        def chosen() -> None:
            if not case.guard:
                capture()
            execute_all(w, case.body)

        if guard := case.guard:
            holds = expr_of(branches.branch(w, guard, holds, lambda: passes(guard), lambda: False))
        branches.branch(w, case, holds, chosen, lambda: first_of(cases[1:]), _live_after(w, node))

    first_of(node.cases)


_STATEMENTS: dict[type, Callable[[Walker, Any], Any]] = {
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _update,
    ast.Expr: _expression,
    ast.Delete: _delete,
    ast.Return: _return,
    ast.If: _if,
    ast.Match: _match,
    ast.For: _loop,
    ast.While: _loop,
    ast.Break: _break,
    ast.Continue: _break,
    ast.Raise: _raise,
    ast.Try: lambda w, node: handlers.execute_try(w, node, execute_all),
    ast.Assert: _assert,
    ast.With: _with,
    ast.Import: _import,
    ast.ImportFrom: _import_from,
    ast.FunctionDef: _define,
    **dict.fromkeys((ast.Pass, ast.Global, ast.Nonlocal), lambda w, node: None),
}
