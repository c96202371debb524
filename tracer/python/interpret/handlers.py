"""`try`. An error that has a handler is a jump to it. No exception is made unless it leaves."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NoReturn, TypeAlias

from tracer.building.exit_values import ExitValue
from tracer.ir.expr import Expr
from tracer.ir.program import If
from tracer.python.containers import conversion
from tracer.python.control import branches, unions
from tracer.python.control.branches import Junction
from tracer.python.exits import exceptions, exporting
from tracer.python.numbers.integers import opposite
from tracer.python.state.objects import Conflict
from tracer.python.state.scopes import JumpTarget, Liveness
from tracer.python.state.variables import UNBOUND, Variable, now
from tracer.python.state.walker import PathEnded, Walker
from tracer.syntax import liveness
from tracer.syntax.names import mentions
from tracer.temporarily import temporarily
from tracer.traces import stores
from tracer.traces.guards import Holds
from tracer.traces.refusals import Unsupported, Why

Execute: TypeAlias = Callable[[Walker, Sequence[ast.stmt]], None]

# These come from a signal, the allocator or a warning filter, and from no check that could jump.
_UNFORESEEN = (KeyboardInterrupt, TimeoutError, MemoryError, Warning)
_NOT_KEPT = Conflict("a bare `raise` in a function that a handler calls")


class _Catcher:
    """Takes the errors of some classes to a Junction. It is one of `Builder.handlers`."""

    junction: Junction

    def __init__(self, w: Walker, kinds: tuple[type, ...], keeps_error: bool) -> None:
        self.w, self.kinds, self._keeps_error, self._born = w, kinds, keeps_error, now()
        # Each place that raises has a variable for its exception's parts, bound on its path only.
        self.sites: dict[Variable, Callable[[Sequence[Any]], Any]] = {}

    def catch(self, error: Any) -> NoReturn:
        if self._keeps_error:
            error = exceptions.of_check(error) if isinstance(error, ExitValue) else error
            site = Variable("error")
            site.born = self._born
            parts, self.sites[site] = exceptions.taken_apart(error)
            self.w.trail.assign(site, parts)
        self.junction.jump()

    def catch_unless(self, condition: Expr, failure: ExitValue) -> None:
        w, start = self.w, self.w.save()
        with w.builder.block() as arm, contextlib.suppress(PathEnded):
            self.catch(failure)
        w.trail.undo(start.variables)
        w.builder.emit(If(opposite(condition), tuple(arm)))

    def error(self) -> Any:
        """The exception, once its paths have met."""
        options = []
        for site, rebuild in self.sites.items():
            if isinstance(site.value, Conflict):
                return site.value
            found = unions.options(self.w, site.value)
            options += [(when, rebuild(parts)) for when, parts in found if parts is not UNBOUND]
        for site in self.sites:
            self.w.trail.assign(site, UNBOUND)
        return unions.union(options) if options else _NOT_KEPT


def execute_try(w: Walker, node: ast.Try, execute: Execute) -> None:
    if mentions([node]).suspends:
        raise Unsupported("a `try` around a `yield`", Why.HANDLER)
    (_with_finally if node.finalbody else _with_handlers)(w, node, execute)


def _with_handlers(w: Walker, node: ast.Try, execute: Execute) -> None:
    catchers = [_Catcher(w, _classes(w, h, node), _uses_error(h)) for h in node.handlers]
    if any(issubclass(Exception, catcher.kinds) for catcher in catchers):
        _check_no_signal_handler(w)  # one long statement may be interrupted too

    def body(junctions: Sequence[Junction]) -> None:
        for catcher, junction in zip(catchers, junctions, strict=True):
            catcher.junction = junction
        with w.builder.handling(*catchers), _on_loop(w, partial(_check_signals, w, catchers)):
            execute(w, node.body)
        execute(w, node.orelse)

    def handle(handler: ast.ExceptHandler, catcher: _Catcher, _: None) -> None:
        error, name = catcher.error(), handler.name and ast.Name(handler.name, ast.Store())
        if name:
            w.assign(name, error)
        with temporarily(w, caught=error):
            execute(w, handler.body)
        if name:
            w.assign(name, UNBOUND)

    ways = [partial(handle, *pair) for pair in zip(node.handlers, catchers, strict=True)]
    _with_ways_out(w, node, body, ways)


def _with_finally(w: Walker, node: ast.Try, execute: Execute) -> None:
    """The last block is walked once for each way of leaving the others."""
    scope, catcher = w.scope, _Catcher(w, (BaseException,), keeps_error=True)
    outer = scope.on_break, scope.on_continue, scope.call.returns

    def body(junctions: Sequence[Junction]) -> None:
        scope.on_break, scope.on_continue, scope.call.returns, catcher.junction = junctions
        try:
            with w.builder.handling(catcher), _on_loop(w, partial(_check_cleanup, w)):
                _with_handlers(w, node, execute)
        finally:
            scope.on_break, scope.on_continue, scope.call.returns = outer
        execute(w, node.finalbody)

    def after_jump(target: JumpTarget | None, result: Any) -> NoReturn:
        execute(w, node.finalbody)
        if target:
            target.jump(result)
        exporting.leave_with(w, result)

    def after_error(_: None) -> NoReturn:
        with temporarily(w, caught=(error := catcher.error())):
            execute(w, node.finalbody)
        exceptions.raise_error(w, error)

    jumps = [partial(after_jump, target) for target in outer]
    _with_ways_out(w, node, body, [*jumps, after_error])


def _with_ways_out(
    w: Walker,
    node: ast.Try,
    body: Callable[[Sequence[Junction]], None],
    ways: Sequence[Callable[[Any], None]],
) -> None:
    """Walk the body with a Junction for each way, and then the ways to which it has jumped."""
    scope, usage = w.scope, liveness.liveness_of(w.scope.call.tree)

    def among(names: frozenset[str]) -> Liveness:
        return lambda v: v.owner is not scope or usage.is_live(v.name, names)

    def nest(end: Junction, opened: Sequence[Junction]) -> NoReturn:
        if len(opened) == len(ways):
            body(opened)
        else:
            result = branches.converge(w, lambda new: nest(end, (*opened, new)), on_the_way)
            w.builder.divert()
            ways[len(opened)](result)
        end.jump()

    on_the_way = among(usage.on_leaving[node])
    branches.converge(w, lambda end: nest(end, ()), among(usage.after[node]))


@contextlib.contextmanager
def _on_loop(w: Walker, check: Callable[[], None]) -> Iterator[None]:
    """Check afterwards if the block has a loop. A signal's error leaves one without any jump."""
    before = w.loops_walked
    try:
        yield
    except PathEnded:
        if w.loops_walked > before:
            check()
        raise
    if w.loops_walked > before:
        check()


def _check_signals(w: Walker, catchers: Sequence[_Catcher]) -> None:
    if any(BaseException in catcher.kinds for catcher in catchers):
        raise Unsupported("an `except` that would catch Ctrl-C in a loop", Why.HANDLER)
    if catchers:
        _check_no_signal_handler(w)


def _check_no_signal_handler(w: Walker) -> None:
    if stores.handles_a_signal():
        w.outside.guard(Holds, (), stores.handles_a_signal)
        raise Unsupported("an `except` that might catch a signal handler's error", Why.HANDLER)
    w.outside.guard(Holds, (), stores.handles_no_signal)


def _check_cleanup(w: Walker) -> None:
    """A break would be slow where it is repeated, so there an interrupted call is undone."""
    if not (w.builder.in_loop or w.approach.recursive):
        raise Unsupported("a `finally` that Ctrl-C in a loop has to run", Why.HANDLER)
    w.skips_cleanup = True


def _uses_error(handler: ast.ExceptHandler) -> bool:
    raises_again = any(isinstance(n, ast.Raise) and not n.exc for n in ast.walk(handler))
    return raises_again or handler.name in mentions(handler.body).reads


def _classes(w: Walker, handler: ast.ExceptHandler, node: ast.Try) -> tuple[type, ...]:
    """Python evaluates them only once there is an error, which must make no difference."""
    if handler.type is None:
        return (BaseException,)
    parts = (n for n in ast.walk(handler.type) if isinstance(n, ast.expr))
    is_plain = all(isinstance(n, ast.Name | ast.Attribute | ast.Tuple) for n in parts)
    if not is_plain or mentions([handler.type]).reads & mentions(node.body).bound:
        raise Unsupported("an `except` whose classes are computed", Why.HANDLER)
    try:
        found = conversion.constant(w, w.evaluate(handler.type))
    except Unsupported as error:
        error.raises = False
        raise
    kinds = found if type(found) is tuple else (found,)
    for kind in kinds:
        if not (type(kind) is type and issubclass(kind, BaseException)):
            raise Unsupported("an `except` with something other than a plain class", Why.HANDLER)
        if issubclass(kind, _UNFORESEEN):
            raise Unsupported(f"a handler for {kind.__name__}", Why.HANDLER)
    return kinds
