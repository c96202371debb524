"""The breaks that a call will meet, beyond the one at which its trace has stopped.

A walk cannot go past a break, since it lacks the result. A survey needs none: it follows names,
attributes and flags through the call's own objects, and takes all that is computed to be vague.
"""

from __future__ import annotations

import ast
import builtins
from collections import ChainMap, Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from types import FunctionType, MethodDescriptorType, MethodType
from typing import Any, TypeAlias

import numpy as np

from tracer.ir.records import record
from tracer.syntax import glimpses
from tracer.syntax.call_cycles import is_kernel
from tracer.syntax.code_objects import closure_of, is_installed
from tracer.syntax.glimpses import CLASSES, UNKNOWN, Made, Method, Super, Vague
from tracer.syntax.liveness import body_of, usage_of
from tracer.syntax.surgery import COMPREHENSIONS
from tracer.syntax.trees import Tree, tree_of
from tracer.temporarily import temporarily

# Of a function or a class: why it is a break, "" if the tracer knows it, None if it walks its code.
Judge: TypeAlias = Callable[[Any], str | None]
Names: TypeAlias = dict[Any, Any]

_MOST_STEPS = 20_000  # statements and calls
_MOST_DEPTH = 12  # calls
_MOST_ITEMS = 16  # of a list, in the search for those of another class
_ABOUT_TYPES = frozenset(
    """callable getattr hasattr iscomplexobj isinstance isrealobj isscalar issubdtype len ndim
    result_type shape size type""".split()  # noqa: SIM905
)
_JUMPS = (ast.Return, ast.Break, ast.Continue)
_ARITHMETIC = (ast.BinOp, ast.UnaryOp)
_ORDERS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_COSTLY = (ast.For, ast.While, ast.With, ast.Try, ast.Match, *COMPREHENSIONS)  # to take apart
_FOLLOWED = (FunctionType, Method, partial)
_HAVE_METHODS = ("builtins", "numpy", "scipy")  # that are traced, though the class is not
_SPREAD = "**"  # among keywords: any other parameter may be given too


@record(frozen=True, eq=False)
class Sighting:
    reason: str
    frames: tuple[tuple[FunctionType, ast.AST], ...]  # as in a refusal
    # Loops and the like that may compile whole all the same, since a flag may keep it from running.
    doubted: frozenset[ast.AST]


@record(eq=False, repr=False)
class _Frame:
    function: Any  # a FunctionType: the one that is called, or that contains the closure that is
    tree: Tree
    names: ChainMap[str, Any]
    is_real: bool
    at: ast.AST
    results: list[Any]


@record(eq=False, repr=False)
class _Closure:
    tree: Tree
    frame: _Frame


class _TooLong(Exception):
    pass


def survey(
    function: FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any], judge: Judge
) -> list[Sighting]:
    """In the order in which a walk would come to them."""
    state = _Survey(function, judge)
    with suppress(_TooLong, RecursionError):
        state.enter(function, args, kwargs)
    return state.sightings()


class _Survey:
    def __init__(self, outermost: FunctionType, judge: Judge) -> None:
        self._outermost, self._judge = outermost, judge
        self._frames: list[_Frame] = []
        self._fields: Names = {}  # those assigned, by the identity of the owner and by name
        self._owners: list[Any] = []  # so that no other object takes such an identity
        self._assigned: list[tuple[Names, Any]] = []
        self._loop: ast.AST | None = None  # the innermost
        self._open: list[ast.AST] = []  # those that are _COSTLY
        self._doubted: frozenset[ast.AST] = frozenset()
        self._found: list[Sighting] = []
        self._calls_of: Counter[object] = Counter()  # by code
        self._met_in: dict[ast.AST, set[_Frame]] = defaultdict(set)  # of nodes that lead to breaks
        self._steps = 0
        self._jumps = 0  # met in the calls that are open

    def sightings(self) -> list[Sighting]:
        """All calls of a helper share its split form, so a break is sure only if each meets it."""

        def doubts(function: FunctionType, node: ast.AST) -> Iterable[ast.AST]:
            if len(self._met_in[node]) < self._calls_of[function.__code__]:
                yield from (n for n in ast.walk(tree_of(function) or node) if type(n) in _COSTLY)

        return [
            replace(s, doubted=s.doubted.union(*(doubts(*frame) for frame in s.frames)))
            for s in self._found
        ]

    def _note(self, reason: str) -> None:
        frames = [frame for frame in self._frames if frame.is_real]
        for frame in frames:
            self._met_in[frame.at].add(frame)
        self._found.append(
            Sighting(reason, (*[(f.function, f.at) for f in frames],), self._doubted)
        )

    # Calls

    def enter(self, function: FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        code = function.__code__
        if (tree := tree_of(function)) is None or not self._may_enter(tree):
            return UNKNOWN
        outer = dict.fromkeys(code.co_freevars, UNKNOWN) | closure_of(function)
        last = reversed(code.co_varnames[: code.co_argcount])
        defaults = dict(zip(last, reversed(function.__defaults__ or ()), strict=False))
        given = _bound(tree, args, kwargs, defaults | (function.__kwdefaults__ or {}))
        frame = _Frame(function, tree, ChainMap(given, outer), True, tree, [])
        self._calls_of[code] += 1
        return self._run(frame)

    def _may_enter(self, tree: Tree) -> bool:
        recurses = any(frame.tree is tree for frame in self._frames)
        return not (recurses or len(self._frames) > _MOST_DEPTH or usage_of(tree).suspends)

    def _step(self) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise _TooLong

    def _run(self, frame: _Frame) -> Any:
        self._step()
        self._frames.append(frame)
        jumps = self._jumps
        if isinstance(tree := frame.tree, ast.Lambda):
            frame.results.append(self._value(tree.body))
        else:
            self._block(tree.body)
        self._frames.pop()
        self._jumps = jumps
        return frame.results[0] if len(frame.results) == 1 else UNKNOWN

    def _call(self, callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        kind = type(callee := glimpses.seen(callee))
        if kind is MethodType:
            return self._call(Method(callee.__func__, callee.__self__), args, kwargs)
        if kind is Method:
            return self._call_method(callee, args, kwargs)
        if kind is partial:
            return self._call(callee.func, [*callee.args, *args], {**callee.keywords, **kwargs})
        if kind is _Closure:
            names = callee.frame.names.new_child(_bound(callee.tree, args, kwargs, {}))
            frame = replace(callee.frame, tree=callee.tree, names=names, is_real=False, results=[])
            return self._run(frame) if self._may_enter(frame.tree) else UNKNOWN
        if callee is super and not args:
            frame = self._frames[-1]
            first = [frame.names[a.arg] for a in frame.tree.args.args[:1]]
            return Super(frame.names.get("__class__"), glimpses.seen(*first or [UNKNOWN]))
        if callee is range and len(args) == 1 and type(args[0]) is int:
            return range(args[0])
        if glimpses.full_name(callee) is None:
            inner = glimpses.attribute(callee, "__wrapped__" if is_kernel(callee) else "__call__")
            return self._call(inner, args, kwargs) if type(inner) in _FOLLOWED else UNKNOWN
        verdict = self._judge(callee)
        if verdict:
            self._note(verdict)
        elif verdict is not None:
            return UNKNOWN if callee.__name__ in _ABOUT_TYPES else self._computed(args)
        elif kind is FunctionType:
            return self.enter(callee, args, kwargs) if self._is_users(callee) else UNKNOWN
        if kind not in CLASSES:
            return UNKNOWN
        made = Made(callee)
        if not verdict:
            self._call(glimpses.attribute(made, "__init__"), args, kwargs)
        return made

    def _call_method(self, method: Method, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """That of a library is a break if the tracer cannot make its objects either."""
        function, kind = glimpses.seen(method.function), glimpses.class_of(method.receiver)
        is_named = type(function) is FunctionType and glimpses.full_name(function)
        if is_named and self._judge(function) is None:
            return self._call(function, [method.receiver, *args], kwargs)
        is_plain = type(function) in (FunctionType, MethodDescriptorType)
        name = glimpses.full_name(kind) if is_plain else None
        if name and not name.startswith(_HAVE_METHODS) and self._judge(kind):
            self._note(f"{kind.__name__}.{function.__name__} cannot be traced")
        return UNKNOWN

    def _is_users(self, function: FunctionType) -> bool:
        package, own = map(glimpses.package_of, (function.__globals__, self._outermost.__globals__))
        return package == own or not is_installed(function.__code__.co_filename)

    # Expressions

    def _computed(self, operands: Iterable[Any]) -> Vague:
        return Vague(self._loop) if any(map(self._is_data, operands)) else UNKNOWN

    def _is_data(self, value: Any) -> bool:
        """Whether the innermost loop, if compiled, would know it only at run time."""
        return type(value) is np.ndarray or (
            type(value) is Vague and value.loop is not None and value.loop is self._loop
        )

    def _value(self, node: ast.expr) -> Any:
        return glimpses.seen(self._evaluated(node))

    def _evaluated(self, node: ast.expr) -> Any:
        frame = self._frames[-1]
        match node:
            case ast.Name(name):
                tables = frame.names, frame.function.__globals__, vars(builtins)
                return next((table[name] for table in tables if name in table), UNKNOWN)
            case ast.Constant(value):
                return value
            case ast.Attribute(base):
                return self._attribute(self._value(base), node)
            case ast.Call():
                return self._called(node)
            case ast.Subscript(base, key):
                both = self._value(base), self._value(key)
                return self._computed(both) if (item := glimpses.item(*both)) is UNKNOWN else item
            case ast.UnaryOp(ast.Not(), operand):
                holds = glimpses.truth(value := self._value(operand))
                return self._computed([value]) if holds is None else not holds
            case ast.Compare(left, [op], [right]):
                return self._compared(op, self._value(left), self._value(right))
            case ast.BoolOp(op, operands):
                return self._lazily(isinstance(op, ast.And), operands)
            case ast.IfExp(test, then, otherwise):
                arms = partial(self._value, then), partial(self._value, otherwise)
                results = self._branch(self._value(test), *arms)
                return results[0] if len(results) == 1 else UNKNOWN
            case ast.Lambda():
                return _Closure(node, frame)
            case ast.NamedExpr(target, value):
                self._assign(target, result := self._value(value))
                return result
        if isinstance(node, COMPREHENSIONS):
            self._comprehension(node)
            return UNKNOWN
        parts = [self._value(part) for part in _operands(node)]
        if isinstance(node, ast.Tuple) and not any(isinstance(e, ast.Starred) for e in node.elts):
            return tuple(parts)
        return self._computed(parts) if isinstance(node, _ARITHMETIC) else UNKNOWN

    def _compared(self, op: ast.cmpop, *both: Any) -> Any:
        """A walk settles `i in ()` and `i == None`, whatever `i` is."""
        if (result := glimpses.compared(op, *both)) is not UNKNOWN:
            return result
        are_numbers = all(type(x) in (int, float) or self._is_data(x) for x in both)
        is_open = isinstance(op, _ORDERS) or (are_numbers and isinstance(op, ast.Eq | ast.NotEq))
        return self._computed(both) if is_open else UNKNOWN

    def _attribute(self, owner: Any, node: ast.Attribute) -> Any:
        if (id(owner), node.attr) in self._fields:
            return self._fields[id(owner), node.attr]
        if type(owner) is np.ndarray:
            return UNKNOWN
        if type(found := glimpses.attribute(owner, node.attr)) is not property:
            return found
        self._frames[-1].at = node
        return self._call(Method(found.fget, owner), [], {})

    def _called(self, node: ast.Call) -> Any:
        owner = None
        if isinstance(node.func, ast.Attribute):
            callee = self._attribute(owner := self._value(node.func.value), node.func)
        else:
            callee = self._value(node.func)
        args = [self._value(arg) for arg in node.args]
        kwargs = {k.arg or _SPREAD: self._value(k.value) for k in node.keywords}
        if stars := [k for k, arg in enumerate(node.args) if isinstance(arg, ast.Starred)]:
            args, kwargs[_SPREAD] = args[: stars[0]], UNKNOWN
        self._frames[-1].at = node
        return self._computed([owner]) if callee is UNKNOWN else self._call(callee, args, kwargs)

    def _lazily(self, goes_on_if: bool, operands: Sequence[ast.expr]) -> Any:
        first, rest = self._value(operands[0]), operands[1:]
        holds = glimpses.truth(first)
        if not rest or holds is (not goes_on_if):
            return first
        if holds is not None:
            return self._lazily(goes_on_if, rest)
        [later] = self._branch(first, partial(self._lazily, goes_on_if, rest))
        is_data = self._is_data(later) or glimpses.truth(later) is goes_on_if
        if glimpses.truth(later) is (not goes_on_if):
            return later
        return self._computed([first]) if is_data else UNKNOWN

    def _comprehension(self, node: Any) -> None:
        def turn(generators: Sequence[ast.comprehension]) -> None:
            if not generators:
                for part in _operands(node):
                    self._value(part)
                return
            first, rest = generators[0], partial(turn, generators[1:])
            test = first.ifs and ast.BoolOp(ast.And(), first.ifs)
            body = (lambda: self._branch(self._value(test), rest)) if test else rest
            self._repeat(node, first, body)

        frame = self._frames[-1]
        targets = (n for g in node.generators for n in ast.walk(g.target))
        own = {n.id: UNKNOWN for n in targets if isinstance(n, ast.Name)}
        with temporarily(frame, names=frame.names.new_child(own)):
            turn(node.generators)

    # Statements

    def _block(self, block: Sequence[ast.stmt]) -> ast.stmt | None:
        """The jump or the `raise` that is sure to end it, if any."""
        return next(filter(None, map(self._statement, block)), None)

    def _statement(self, node: ast.stmt) -> ast.stmt | None:
        self._step()
        match node:
            case ast.Assign(targets, value):
                result = self._value(value)
                for target in targets:
                    self._assign(target, result)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(target, self._value(value))
            case ast.AugAssign(target, _, value):
                self._assign(target, self._computed([self._value(target), self._value(value)]))
            case ast.Expr(value) | ast.Assert(value):
                self._value(value)
            case ast.Return(result):
                self._frames[-1].results.append(result and self._value(result))
            case ast.FunctionDef(name, decorator_list=[]):
                self._assign(ast.Name(name), _Closure(node, self._frames[-1]))
            case ast.If(test, body, orelse):
                arms = partial(self._block, body), partial(self._block, orelse)
                ends = self._branch(self._value(test), *arms)
                return ends[0] if all(ends) else None
            case ast.For(body=body):
                self._repeat(node, node, partial(self._block, body))
                self._branch(UNKNOWN, partial(self._block, node.orelse))
            case ast.While():
                self._branch(UNKNOWN, partial(self._while, node))
                self._branch(UNKNOWN, partial(self._block, node.orelse))
            case ast.With(items, body):
                self._with(node, items)
                with self._inside(node):
                    return self._block(body)
            case ast.Try(body, _, orelse, finalbody):  # most handlers are never walked
                with self._inside(node):
                    self._block(body + orelse)
                    self._block(finalbody)
            case ast.Match(subject, cases):
                self._value(subject)
                with self._inside(node):
                    self._branch(UNKNOWN, *[partial(self._block, case.body) for case in cases])
        self._jumps += isinstance(node, _JUMPS)
        return node if isinstance(node, (*_JUMPS, ast.Raise)) else None

    def _with(self, node: ast.With, items: Sequence[ast.withitem]) -> None:
        for item in items:
            entered = item.context_expr
            maker = self._value(entered.func) if isinstance(entered, ast.Call) else None
            if maker is not np.errstate and type(maker) is not Vague:
                self._frames[-1].at = node
                self._note("a `with` other than np.errstate")
            if item.optional_vars:
                self._assign(item.optional_vars, UNKNOWN)

    def _assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                tables = self._frames[-1].names.maps
                self._set(next((t for t in tables if name in t), tables[-1]), name, value)
            case ast.Attribute(base, name) if type(owner := self._value(base)) is not Vague:
                self._owners.append(owner)
                self._set(self._fields, (id(owner), name), value)
            case ast.Subscript(base, key):
                owner, _ = self._value(base), self._value(key)
                if isinstance(base, ast.Name) and type(owner) is not np.ndarray:
                    self._assign(base, Vague(self._loop) if type(owner) is Vague else UNKNOWN)
            case ast.Tuple(parts) | ast.List(parts):
                is_known = type(value) is tuple and len(value) == len(parts)
                for k, part in enumerate(parts):
                    self._assign(part, value[k] if is_known else self._computed([value]))
            case ast.Starred(inner):
                self._assign(inner, UNKNOWN)

    def _set(self, table: Any, key: object, value: Any) -> None:
        table[key] = value
        self._assigned.append((table, key))

    # Control

    def _branch(self, test: Any, *arms: Callable[[], Any]) -> list[Any]:
        """The results of those arms that a walk may take."""
        if (holds := glimpses.truth(test)) is not None:
            return [arm() for arm in arms[not holds :][:1]]
        is_data, before, results = self._is_data(test), self._doubted, []
        jumps = self._jumps
        self._doubted = before if is_data else before.union(self._open)
        for arm in arms:
            with self._uncertain(self._computed([test])):
                results.append(arm())
        if self._jumps == jumps:  # or what follows depends on the test too
            self._doubted = before
        return results

    def _repeat(
        self, node: ast.AST, header: ast.For | ast.comprehension, body: Callable[[], Any]
    ) -> None:
        """It is given one turn for each class of items."""
        source = self._value(header.iter)
        if type(source) in (list, tuple) and source:
            items = [*{type(x): x for x in map(glimpses.seen, source[:_MOST_ITEMS])}.values()]
        else:
            called = header.iter.func if isinstance(header.iter, ast.Call) else None
            counts = type(source) is np.ndarray or getattr(called, "id", None) == "range"
            items = [Vague(node) if counts else UNKNOWN]

        def turns() -> None:
            for item in items:
                with self._in_loop(node):
                    self._assign(header.target, item)
                    body()

        has_items = glimpses.has_items(source)
        self._branch(self._computed([source]) if has_items is None else has_items, turns)

    def _while(self, node: ast.While) -> None:
        with self._in_loop(node):
            if glimpses.truth(self._value(node.test)) is not False:
                self._block(node.body)

    @contextmanager
    def _in_loop(self, node: ast.AST) -> Iterator[None]:
        with self._inside(node), self._uncertain(Vague(self._loop)), temporarily(self, _loop=node):
            for name in body_of(node).bound if isinstance(node, ast.For | ast.While) else ():
                self._assign(ast.Name(name), Vague(node))
            yield

    @contextmanager
    def _inside(self, node: ast.AST) -> Iterator[None]:
        self._open.append(node)
        yield
        self._open.pop()

    @contextmanager
    def _uncertain(self, afterwards: Vague) -> Iterator[None]:
        """Around code that may not run, or may run again."""
        start = len(self._assigned)
        yield
        for table, key in self._assigned[start:]:
            table[key] = afterwards


def _bound(tree: Tree, args: Sequence[Any], kwargs: Mapping[str, Any], defaults: Names) -> Names:
    """All the local names of a call, as it begins."""
    positional = [a.arg for a in (*tree.args.posonlyargs, *tree.args.args)]
    given = {**({} if _SPREAD in kwargs else defaults), **kwargs}
    given.update(zip(positional, args, strict=False))
    parameters = {*positional, *[a.arg for a in tree.args.kwonlyargs]}
    return {n: given.get(n, UNKNOWN) if n in parameters else UNKNOWN for n in usage_of(tree).local}


def _operands(node: ast.expr) -> list[ast.expr]:
    rights = []
    while isinstance(node, ast.BinOp) and isinstance(node.left, ast.BinOp):  # a sum may be long
        rights.append(node.right)
        node = node.left
    own = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    return own + rights[::-1]
