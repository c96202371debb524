"""Paths that part and meet again: `if`, and the jumps of `break`, `continue` and `return`."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NoReturn, TypeAlias

from tracer.arrays.values.scalars import expr_of, is_number, scalar
from tracer.building.builder import Reserved
from tracer.ir import index
from tracer.ir.expr import (
    BOOL,
    FALSE,
    INDEX,
    TRUE,
    Apply,
    Choose,
    Const,
    Expr,
    all_of,
    any_of,
    choose,
    is_op,
    where,
)
from tracer.ir.program import Check, Exit, If, Label, Leave, Realize, Scope, Statement
from tracer.ir.records import record
from tracer.ir.rewrite import postorder
from tracer.python.control import joins, unions
from tracer.python.control.joins import BlockBoundary, Component, Flat, Join, Mismatch
from tracer.python.numbers.integers import compute, opposite
from tracer.python.state.objects import Builtin, Conflict, Union
from tracer.python.state.scopes import Liveness, always
from tracer.python.state.variables import Variable
from tracer.python.state.walker import Ambiguous, PathEnded, Walker
from tracer.temporarily import temporarily
from tracer.traces.guards import ScalarInput
from tracer.traces.refusals import Retry, Unsupported
from tracer.traces.schemas import Schema

Action: TypeAlias = Callable[[], Any]

_MAX_CHOICE_HEIGHT = 100  # lowering takes quadratic time over one chain of Chooses
_MAX_WAYS = 128
_MAX_NARROWED = 8  # each Union that an operation must know at least doubles its arms
_DEAD = Conflict("a variable that was thought to be dead")


@record(eq=False, repr=False)
class Path:
    """One way of reaching a join."""

    junction: Junction
    place: Reserved  # for the stores that carry its values across
    values: dict[Variable | None, Any]  # of the variables that it changed; under None, its result
    result: Any  # not a snapshot, for when no other path arrives


class Junction:
    """A point that several paths may reach."""

    def __init__(self, w: Walker, live: Liveness) -> None:
        self.w, self.live = w, live
        self.boundary = BlockBoundary(w, w.save())
        self.label = Label("exit")

    def arrive(self, result: Any = None) -> Path:
        changes = self.w.trail.changes(self.boundary.start.variables)
        values: dict[Any, Any] = {v: new for v, new in changes.items() if self.live(v)}
        values = joins.snapshot(self.boundary, {**values, None: result})
        dead = {variable: _DEAD for variable in changes if variable not in values}
        return Path(self, self.w.builder.reserve(), values | dead, result)

    def jump(self, result: Any = None) -> NoReturn:
        builder = self.w.builder
        self.w.arrivals.append(self.arrive(result))
        if builder.frame is self.boundary.start.program.frame:
            builder.frame.statements.append(Leave(self.label, line=builder.line))  # diverts nothing
        else:
            builder.emit(Leave(self.label))
        raise PathEnded


def converge(w: Walker, body: Callable[[Junction], Any], live: Liveness = always) -> Any:
    """Walk code that may jump to its own end. Gives the result of whichever path gets there."""
    junction = Junction(w, live)
    start = junction.boundary.start
    try:
        result = body(junction)
        if not any(path.junction is junction for path in w.arrivals[start.arrivals :]):
            return result
        junction.jump(result)
    except PathEnded:
        pass
    paths = [path for path in w.arrivals[start.arrivals :] if path.junction is junction]
    if not paths:
        raise PathEnded
    w.arrivals[start.arrivals :] = [p for p in w.arrivals[start.arrivals :] if p not in paths]
    statements = w.builder.frame.statements
    if len(paths) == 1 and statements[-2:-1] == [paths[0].place]:
        del statements[-2:]
        return paths[0].result
    inside = w.cut(start.program)
    return _join(junction, paths, inside, lambda: w.builder.emit(Scope(junction.label, (*inside,))))


def fork(
    w: Walker, condition: Expr, then: Action, otherwise: Action, live: Liveness = always
) -> Any:
    """Walk both arms of a branch, unless it is known which one runs, and join them."""
    if (answer := unions.known(w, condition)) is not None:
        return then() if answer else otherwise()
    builder, line, junction = w.builder, w.builder.line, Junction(w, live)
    first, first_path = _walk_arm(junction, condition, then)
    if first_path is None:
        builder.emit(_dead_end(condition, first, line))
        builder.assume(opposite(condition))
        return otherwise()
    changes = w.trail.changes(junction.boundary.start.variables)
    w.trail.undo(junction.boundary.start.variables)
    second, second_path = _walk_arm(junction, opposite(condition), otherwise)
    if second_path is None:
        builder.emit(_dead_end(opposite(condition), second, line))
        builder.assume(condition)
        builder.frame.statements += first[:-1]
        for variable, value in changes.items():
            w.trail.assign(variable, value)
        return first_path.result

    def emit() -> None:
        builder.emit(If(condition, tuple(first), tuple(second), line=line))

    return _join(junction, [first_path, second_path], first + second, emit, condition)


def _dead_end(condition: Expr, arm: Sequence[Statement], line: int) -> Statement:
    match arm:
        case [Exit() as end] if type(end) is not Exit:  # a failure, as opposed to a return
            return Check(opposite(condition), end, line=line)
    return If(condition, tuple(arm), line=line)


def _walk_arm(junction: Junction, given: Expr, arm: Action) -> tuple[list[Statement], Path | None]:
    w = junction.w
    with w.builder.block(given) as statements:
        try:
            return statements, junction.arrive(arm())
        except PathEnded:
            w.trail.undo(junction.boundary.start.variables)
            return statements, None


def _join(
    junction: Junction,
    paths: Sequence[Path],
    inside: Sequence[Statement],
    emit: Callable[[], None],
    condition: Expr | None = None,
) -> Any:
    """Merge the paths' variables and results. `condition` tells the first path from the second."""
    w, boundary = junction.w, junction.boundary
    if w.arenas:
        w.arenas.before_join(boundary.start.variables)
    w.trail.undo(boundary.start.variables)
    boundary.enclose(inside)
    merged: dict[Variable | None, Any] = {}
    flats: list[Flat] = [{} for _ in paths]
    carried: list[tuple[Join, list[Any]]] = []
    for variable in dict.fromkeys(v for path in paths for v in path.values):
        before = variable and variable.value
        values = [path.values.get(variable, before) for path in paths]
        if all(value is before for value in values):
            continue
        merged[variable] = join = _join_for(variable, boundary, values)
        if isinstance(join, Join):
            carried.append((join, values))
    for position, path in enumerate(paths if carried else ()):
        with w.builder.filling(path.place):
            for join, values in carried:
                join.flatten(values[position], flats[position])

    parts = [part for join, _ in carried for part in join.parts()]
    exprs = {
        part: _without_storage(boundary, part, flats, condition)
        for part in joins.scalar_parts(parts)
    }
    is_chosen = any(isinstance(e, Choose) and e.args[0] is condition for e in exprs.values())
    if is_chosen and w.loops and any(map(_is_scalar_store, inside)):
        # A Choose would be a second branch on the same condition, so the first sets all.
        exprs = {p: e if flats[0].get(p) is flats[1].get(p) else None for p, e in exprs.items()}
    cells = {p: w.builder.allocate(p.name, p.dtype) for p, e in exprs.items() if e is None}
    joins.declare_arrays(parts)
    for path, flat in zip(paths, flats, strict=True) if parts else ():
        with w.builder.filling(path.place):
            joins.store_arrays(parts, flat)
            for part, cell in cells.items():
                w.builder.store(cell, flat.get(part) or joins.zero(part))
    emit()
    for part, e in exprs.items():
        if isinstance(e, Choose) and (e.height > _MAX_CHOICE_HEIGHT or _has_many_ways(e)):
            exprs[part] = named = w.builder.let(e, part.name, always=True)
            if part.dtype.kind in "iu":
                w.ranges.note(named, *e.args[1:])
    for part, cell in cells.items():
        exprs[part] = loaded = w.builder.load(cell)
        if part.dtype.kind in "iu":
            w.ranges.note(loaded, *(flat.get(part) or joins.zero(part) for flat in flats))

    result = None
    for variable, join in merged.items():
        value = join.rebuild(exprs.__getitem__) if isinstance(join, Join) else join
        if variable:
            w.trail.assign(variable, value)
        elif isinstance(result := value, Conflict):
            raise Unsupported(value.reason)
    return result


def _is_scalar_store(statement: Statement) -> bool:
    return (
        isinstance(statement, Realize)
        and any(d.index for d in statement.definitions)
        and not statement.domain
    )


def _join_for(variable: Variable | None, boundary: BlockBoundary, values: Sequence[Any]) -> Any:
    if conflict := next((value for value in values if isinstance(value, Conflict)), None):
        return conflict
    join = Join(variable.name if variable else "result", boundary)
    try:
        for value in values:
            join.widen(value)
    except Mismatch as error:
        if variable and len(join.cases) > joins.MAX_OPTIONS:
            _move_to_memory(boundary.w, variable)
        boundary.w.awkward_joins += 1
        return Conflict(error.reason)
    boundary.w.awkward_joins += join.is_awkward
    return join


def _move_to_memory(w: Walker, variable: Variable) -> None:
    """Walk again if it is a list, as one that is appended to under each of many conditions."""
    origin, schemas = w.list_origins.get(variable), w.approach.schemas
    if origin and schemas is not None and not w.dialect:
        schemas[origin] = Schema()
        w.revise(origin)


def _has_many_ways(e: Choose) -> bool:
    """Lowering writes a value out in each arm that needs it, unless all do. That can double at
    every join, as when two of three arms update a variable.
    """
    ways: dict[Expr, int] = {}
    for node in postorder((e,), lambda node: node.height > 1):
        below = [ways.get(a, 0) for a in node.args]
        ways[node] = 1 + sum(below) if isinstance(node, Choose) else max(below)
    return ways.get(e, 0) > _MAX_WAYS


def _without_storage(
    boundary: BlockBoundary, part: Component, flats: Sequence[Flat], condition: Expr | None
) -> Any:
    """An expression for a Component after the join, if it needs nothing that was bound inside."""
    exprs = list(dict.fromkeys(flat[part] for flat in flats if part in flat))
    if not all(map(boundary.sees, exprs)):
        return None
    if condition is not None and len(exprs) == 2:
        return select(condition, *exprs)
    if len(exprs) == 1 and (all(part in flat for flat in flats) or _is_harmless(exprs[0])):
        return exprs[0]
    return None if exprs else joins.zero(part)


def select(condition: Expr, a: Expr, b: Expr) -> Expr:
    """`a if condition else b`, in the plainest form that raises no warning for the other."""
    if not (_is_harmless(a, condition) and _is_harmless(b, condition)):
        return choose(condition, a, b)
    if a.dtype == BOOL and (isinstance(a, Const) or isinstance(b, Const)):
        if not isinstance(b, Const):
            condition, a, b = opposite(condition), b, a
        return all_of(condition, a) if b is FALSE else any_of(opposite(condition), a)
    ordered = is_op(condition, "less") or is_op(condition, "greater")
    if ordered and a.dtype.kind in "iu" and {a, b} == set(condition.args):
        least = (a is condition.args[0]) == is_op(condition, "less")
        if a.dtype == INDEX:
            return (index.minimum if least else index.maximum)(a, b)
        return compute("minimum" if least else "maximum", a, b)
    return where(condition, a, b)


def _is_harmless(e: Expr, computed: Expr = TRUE) -> bool:
    """Whether evaluating `e` as well as `computed` is cheap and raises no floating-point error."""
    budget = iter(range(24))
    nodes = postorder((e,), lambda n: n not in computed.args and next(budget, None) is not None)
    risky = any(
        isinstance(n, Apply)
        and not is_op(n, "quotient")
        and (
            n.dtype.kind in "fc"
            or n.op.cost > 3
            or (n.dtype != BOOL and n.args[0].dtype.kind in "fc")
        )
        for n in nodes
    )
    return not risky and len(nodes) < 24


def specialised(w: Walker, condition: Expr) -> Expr:
    """A constant, if the parameters determine the condition; else the condition."""
    answer = w.builder.decide(condition) if w.builder.is_fixed(condition) else None
    w.is_straight &= answer is None or isinstance(condition, Const)
    return condition if answer is None else TRUE if answer else FALSE


def branch(
    w: Walker,
    site: ast.AST,
    condition: Expr,
    then: Action,
    otherwise: Action,
    live: Liveness = always,
) -> Any:
    """A branch that the user wrote. One on shapes and flags is settled while tracing."""
    if isinstance(condition, Const):
        return then() if condition is TRUE else otherwise()
    if w.builder.is_fixed(condition) and unions.known(w, condition) is None:
        if _is_likely_to_vary(w, site, condition):
            point, awkward = w.save(), w.awkward_joins
            try:
                result = fork(w, condition, then, otherwise, live)
                if w.awkward_joins == awkward:
                    return result
            except Retry:
                raise
            except Unsupported:
                pass  # perhaps in the arm that this call does not take
            w.restore(point)
        condition = specialised(w, condition)
    return fork(w, condition, then, otherwise, live)


def _is_likely_to_vary(w: Walker, site: ast.AST, condition: Expr) -> bool:
    free = w.builder.resolve(condition).free
    if w.is_recursing:
        return False  # recursion ends only if its conditions are settled
    if any(sym.dtype.kind in "fc" for sym in free):
        return True
    if not any(isinstance(g, ScalarInput) and g.sym in free for g in w.builder.guards):
        return False
    key = (site, *(call.called_from for call in w.calls))
    return w.builder.history.varies(key, w.builder.hint(condition))


def for_each_type(w: Walker, operation: Action) -> Any:
    """Run an operation, in one arm for each option of the Unions that it finds it must know."""
    try:
        return operation()
    except Ambiguous as ambiguity:
        value = ambiguity.union
    if len(w.narrowed.keys() | {value}) > _MAX_NARROWED:
        raise Unsupported(f"more than {_MAX_NARROWED} values whose types depend on the data")
    (condition, first), *rest = unions.options(w, value)

    def given(narrowed: Any) -> Any:
        with temporarily(w, narrowed={**w.narrowed, value: narrowed}):
            return for_each_type(w, operation)

    others = unions.union(rest, value.common_value) if rest else first
    condition = specialised(w, condition) if value.common_value is None else condition
    arms = lambda: given(first), lambda: given(others)
    return (_fork_if_cheap if value.is_lopsided else fork)(w, condition, *arms)


def for_each_option(w: Walker, value: Any, operation: Callable[[Any], Any]) -> Any:
    """`for_each_type`, for an operation that is sure to need the type of this value."""
    return for_each_type(w, lambda: operation(unions.single(w, value)))


def typed(implementation: Callable[..., Any]) -> Builtin:
    """A function of ours that runs under `for_each_type`."""

    def call(w: Walker, /, *args: Any, **kwargs: Any) -> Any:
        return for_each_type(w, lambda: w.call(Builtin(implementation), args, kwargs))

    return Builtin(call)


def _fork_if_cheap(w: Walker, condition: Expr, usual: Action, rare: Action) -> Any:
    """Leave the rare arm to Python if it cannot be traced, or would slow the code that follows."""
    point, awkward = w.save(), w.awkward_joins
    with contextlib.suppress(Unsupported):
        result = fork(w, condition, usual, rare)
        if w.awkward_joins == awkward and type(result) is not Union:
            return result
        if type(result) is Union and not w.loops and all(is_number(v) for _, v in result.options):
            return replace(result, is_lopsided=True)
    w.restore(point)
    w.awkward_joins = awkward
    w.insist(condition, "a list that has no item of its usual type")
    return usual()


def truth_of(w: Walker, test: Callable[[], Expr]) -> Expr:
    """`for_each_type`, for an operation that gives a condition."""
    return expr_of(for_each_type(w, lambda: scalar(test(), bool)))
