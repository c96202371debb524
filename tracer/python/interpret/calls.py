"""Calls. A callee is recognised by identity; a Python one is walked in line."""

from __future__ import annotations

import ast
import dataclasses
import inspect
import types
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tracer.python import draws
from tracer.python.containers.conversion import on_constants
from tracer.python.control import branches, value_objects
from tracer.python.exits import exceptions
from tracer.python.interpret import expressions, statements
from tracer.python.library import builtins, caches, vectorize
from tracer.python.loops import waiting
from tracer.python.operations import attributes, lookup, numpy_calls, sparse, storing
from tracer.python.state import classes
from tracer.python.state.objects import (
    MISSING,
    Boxed,
    Builtin,
    Closure,
    Dict,
    Generator,
    Instance,
    Member,
    Outside,
    Partial,
    Stream,
    Union,
    describe,
    is_named_tuple,
)
from tracer.python.state.outside import is_foreign, own_method
from tracer.python.state.scopes import Activation, Function, JumpTarget, Scope
from tracer.python.state.variables import Variable
from tracer.python.state.walker import MAX_DEPTH, Walker
from tracer.syntax import liveness
from tracer.syntax.trees import Tree, tree_of
from tracer.temporarily import temporarily
from tracer.traces.guards import Is
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.sources import Attribute

if TYPE_CHECKING:
    from tracer.python.state.scopes import Loop

_AWAITS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Signature(NamedTuple):
    positional: Sequence[str]
    positional_only: int
    keyword_only: Sequence[str]
    rest: str | None
    named_rest: str | None


def call(w: Walker, callee: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    w.step()
    if draws.may_draw(callee):
        from tracer.python.draws.methods import in_place_of  # it imports numpy.random

        callee = in_place_of(w, callee) or callee
    match callee:
        case Function():
            if w.arrays.implementation(callee.value):
                return numpy_calls.call(w, callee.value, args, kwargs)
            if builtins.implementation(callee.value) and callee.pinned:
                return call(w, callee.value, args, kwargs)
            if "__accel_function__" in vars(callee.value):
                return call(w, attributes.get(w, callee, "__accel_function__"), args, kwargs)
            if str(callee.value.__module__).startswith("scipy.") and is_foreign(callee.value):
                from tracer.python.library import scipy_calls  # few traces need it

                if (result := scipy_calls.call(w, callee, args, kwargs)) is not MISSING:
                    return result
            return call_function(w, callee, args, kwargs)
        case Closure():
            return _call_closure(w, callee, args, kwargs)
        case Partial():
            return call(w, callee.function, (*callee.args, *args), callee.keywords | kwargs)
        case Union():
            return branches.for_each_option(w, callee, lambda one: call(w, one, args, kwargs))
        case Outside() if lookup.is_kernel(callee.value):
            return call(w, w.outside.attribute(callee, "__accel_function__"), args, kwargs)
        case Outside() if type(callee.value) is caches.CACHED:
            return caches.call(w, callee, args, kwargs)
        case Outside() if type(callee.value) is np.vectorize:
            return call(w, vectorize.from_outside(w, callee), args, kwargs)
        case Outside() | Instance() | Member() | Boxed():
            if found := lookup.special_method(w, callee, "__call__"):
                return call(w, found, args, kwargs)
            raise Unsupported(f"{describe(callee)} cannot be traced", Why.CALL)
    args = [w.outside.look(arg) for arg in args]
    if own := (callee.function if isinstance(callee, Builtin) else builtins.implementation(callee)):
        return _call_builtin(w, own, args, kwargs)
    if w.arrays.implementation(callee):
        return numpy_calls.call(w, callee, args, kwargs)
    if builtins.is_pure(callee):
        return on_constants(w, callee, args, kwargs)
    if sparse.is_class(callee):
        return _call_builtin(w, partial(sparse.construct, callee), args, kwargs)
    if isinstance(callee, type):
        return _construct(w, callee, args, kwargs)
    raise Unsupported(f"{describe(callee)} cannot be traced", Why.CALL)


def _call_builtin(
    w: Walker, own: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    try:
        return own(w, *args, **kwargs)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next is None:  # they did not even bind
            raise Unsupported("a call with these arguments") from None
        raise


def call_function(
    w: Walker, function: Function, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    real = function.value
    is_library = bool(w.calls) and is_foreign(real)
    if is_library and not (_is_derived_order(real) or draws.is_walked(real)):
        raise Unsupported(f"{describe(real)} cannot be traced", Why.CALL)
    yields = bool(real.__code__.co_flags & inspect.CO_GENERATOR)
    if real.__code__.co_flags & _AWAITS or (yields and not (w.calls and tree_of(real))):
        raise Unsupported(f"{real.__name__} is a generator or a coroutine", Why.GENERATOR)
    values = _bind_to(w, function, args, kwargs)
    if (tree := tree_of(real)) is None:
        from tracer.python.interpret import sourceless  # rare, and slow to import

        return sourceless.run_without_source(w, function, values)
    with w.as_one_operation() if is_library and draws.is_walked(real) else nullcontext():
        return _enter(w, Activation(tree, function, not is_library, w.builder.line), None, values)


def _is_derived_order(function: types.FunctionType) -> bool:
    """Whether it is one of the comparisons that `total_ordering` adds."""
    return function.__module__ == "functools" and "_from_" in function.__code__.co_name


def _call_closure(w: Walker, closure: Closure, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    tree = closure.tree
    values = bind(
        w,
        _signature_of_tree(tree),
        args,
        kwargs,
        lambda name, _: closure.defaults.get(name, MISSING),
    )
    activation = Activation(tree, closure.scope.call.home, False, w.builder.line)
    return _enter(w, activation, closure.scope, values)


def _enter(w: Walker, activation: Activation, parent: Scope | None, values: dict[str, Any]) -> Any:
    tree, activation.parent, activation.arguments = activation.tree, parent, values
    activation.site = w.site
    if not liveness.usage_of(tree).suspends:
        if tree in w.approach.recursive or any(outer.tree is tree for outer in w.calls):
            from tracer.python.interpret import recursion  # few traces need it

            return recursion.call(w, activation, partial(_inline, w, activation, parent))
        return _inline(w, activation, parent, values)

    def as_expression() -> Generator:
        scope = _new_scope(dataclasses.replace(activation, is_real=False), parent, values)
        assert expression is not None
        with w.inside(scope):
            generator: Generator = expressions.evaluate(w, expression)
        return generator

    def feed(consumer: Loop) -> None:
        home, callers = w.scope, list(w.calls)

        def turn(item: Any) -> None:
            line = temporarily(w.builder, line=w.builder.line)
            with line, temporarily(w, calls=list(callers)), w.inside(home):
                consumer.turn(item)

        resumed = dataclasses.replace(activation, is_real=False, called_from=w.builder.line)
        resumed.consumer = dataclasses.replace(consumer, turn=turn)
        _inline(w, resumed, parent, values)

    expression = None if parent else _as_generator_expression(activation.tree)
    return Stream(feed, as_expression if expression else None)


def _as_generator_expression(tree: Tree) -> ast.GeneratorExp | None:
    """For a function that is one loop around one `yield`. An expression evaluates what it loops
    over sooner than a function does, so that must not read an array."""
    body = tree.body[bool(ast.get_docstring(tree)) :] if isinstance(tree, ast.FunctionDef) else []
    match body:
        case [ast.For(target, source, [ast.Expr(ast.Yield(ast.expr() as item))], [])]:
            is_range = isinstance(source, ast.Call) and ast.unparse(source.func) == "range"
            parts = source.args if isinstance(source, ast.Call) and is_range else [source]
            if all(isinstance(part, ast.Name | ast.Constant) for part in parts):
                return ast.GeneratorExp(item, [ast.comprehension(target, source, [], 0)])
    return None


def _new_scope(activation: Activation, parent: Scope | None, values: dict[str, Any]) -> Scope:
    usage = liveness.usage_of(activation.tree)
    scope = Scope(activation, parent, declared_global=usage.declared_global)
    scope.variables = {name: Variable(name, owner=scope) for name in sorted(usage.local)}
    for name, value in values.items():
        scope.variables[name].value = value
    return scope


def _inline(w: Walker, activation: Activation, parent: Scope | None, values: dict[str, Any]) -> Any:
    if len(w.calls) >= MAX_DEPTH:
        raise Unsupported(f"limit: calls nest more than {MAX_DEPTH} deep", Why.LIMIT)
    tree = activation.tree

    def body(returns: JumpTarget | None) -> Any:
        activation.returns, activation.loops = returns, len(w.loops)
        activation.scope = scope = _new_scope(activation, parent, values)
        w.calls.append(activation)
        waiting.enter(w, tree)
        try:
            with w.inside(scope):
                if isinstance(tree, ast.Lambda):
                    w.builder.line = tree.lineno
                    value = expressions.evaluate(w, tree.body)
                    return value if returns else statements.named_as_result(w, value)
                return statements.execute_all(w, tree.body)
        finally:
            w.calls.pop()
            w.builder.line = activation.called_from or w.builder.line

    if activation.recursion or not w.calls:
        return body(activation.recursion)
    return branches.converge(w, body)


def _bind_to(
    w: Walker, function: Function, args: Sequence[Any], kwargs: dict[str, Any]
) -> dict[str, Any]:
    code = function.value.__code__
    names = iter(code.co_varnames)
    positional = [next(names) for _ in range(code.co_argcount)]
    keyword_only = [next(names) for _ in range(code.co_kwonlyargcount)]
    rest = next(names) if code.co_flags & inspect.CO_VARARGS else None
    named_rest = next(names) if code.co_flags & inspect.CO_VARKEYWORDS else None
    signature = Signature(positional, code.co_posonlyargcount, keyword_only, rest, named_rest)
    return bind(w, signature, args, kwargs, partial(w.outside.default, function))


def _signature_of_tree(tree: Tree) -> Signature:
    given = tree.args
    return Signature(
        [a.arg for a in (*given.posonlyargs, *given.args)],
        len(given.posonlyargs),
        [a.arg for a in given.kwonlyargs],
        given.vararg.arg if given.vararg else None,
        given.kwarg.arg if given.kwarg else None,
    )


def bind(
    w: Walker,
    signature: Signature,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    default: Callable[[str, int | None], Any],
) -> dict[str, Any]:
    """The value of each parameter. `default` is as for `Observer.default`."""
    positional = signature.positional
    values = dict(zip(positional, args, strict=False))
    rest = tuple(map(w.outside.look, args[len(positional) :]))
    if rest and not signature.rest:
        w.fail(
            TypeError, f"takes {len(positional)} positional arguments but {len(args)} were given"
        )
    named_rest = {}
    for name, value in kwargs.items():
        if name in positional[signature.positional_only :] or name in signature.keyword_only:
            if name in values:
                w.fail(TypeError, f"got multiple values for argument {name!r}")
            values[name] = value
        elif signature.named_rest:
            named_rest[name] = w.outside.look(value)
        else:
            w.fail(TypeError, f"got an unexpected keyword argument {name!r}")
    for position, name in enumerate((*positional, *signature.keyword_only)):
        if name not in values:
            from_end = len(positional) - position
            values[name] = default(name, from_end if from_end > 0 else None)
            if values[name] is MISSING:
                w.fail(TypeError, f"missing a required argument: {name!r}")
    if signature.rest:
        values[signature.rest] = rest
    if signature.named_rest:
        values[signature.named_rest] = Dict(signature.named_rest, named_rest)
    return values


def _construct(w: Walker, kind: type, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if issubclass(kind, BaseException):
        return exceptions.construct(w, kind, args, kwargs)
    if kind is types.SimpleNamespace and not args:
        value_objects.fill(w, instance := value_objects.new(w, kind), kwargs)
        return instance
    w.outside.watch(kind)
    new: Any = kind.__new__
    init = lookup.class_attribute(kind, "__init__")
    if is_named_tuple(kind) and type(new) is types.FunctionType:
        return _construct_named_tuple(w, kind, args, kwargs)
    is_plain = new is object.__new__ and not (hasattr(kind, "__del__") or inspect.isabstract(kind))
    is_plain &= lookup.class_attribute(type(kind), "__call__") is type.__call__
    if not is_plain or is_foreign(kind) or own_method(kind, classes.ON_OBJECTS.__contains__):
        raise Unsupported(f"{kind.__name__} cannot be traced", Why.CALL)
    instance = value_objects.new(w, kind)
    if classes.is_generated(init):
        w.outside.guard(Is, Attribute(w.outside.keep(kind), "__init__"), init)
        _initialise_dataclass(w, instance, init, _bind_generated(w, init, args, kwargs))
    else:
        call(w, attributes.get(w, instance, "__init__"), args, kwargs)
    return instance


def _construct_named_tuple(
    w: Walker, kind: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    if not kind.__new__.__globals__.get("__name__", "").startswith("namedtuple_"):
        raise Unsupported(f"{kind.__name__} cannot be traced", Why.CALL)
    fields = _bind_generated(w, kind.__new__, args, kwargs)
    return tuple.__new__(kind, [w.outside.look(fields[name]) for name in kind._fields])


def _bind_generated(
    w: Walker, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """The arguments of a constructor that the standard library wrote."""
    return _bind_to(w, Function(function, w.outside.keep(function), True), (None, *args), kwargs)


def _initialise_dataclass(w: Walker, instance: Instance, init: Any, given: dict[str, Any]) -> None:
    owner = next(base for base in instance.type.__mro__ if vars(base).get("__init__") is init)
    fields = dataclasses.fields(owner)
    if len(given) != 1 + sum(f.init for f in fields):
        raise Unsupported(f"{instance.type.__name__} has init-only fields")
    is_frozen = lookup.class_attribute(instance.type, "__dataclass_params__").frozen
    for f in fields:
        value = w.outside.look(given.get(f.name, MISSING))
        is_placeholder = (
            isinstance(value, Outside) and type(value.value).__module__ == "dataclasses"
        )
        if f.default_factory is not dataclasses.MISSING and (is_placeholder or value is MISSING):
            value = call(
                w, w.outside.read(f.default_factory, w.outside.keep(f.default_factory)), (), {}
            )
        if value is not MISSING and is_frozen:
            value_objects.fill(w, instance, {f.name: value})
        elif value is not MISSING:
            storing.set_attribute(w, instance, f.name, value)
    if "__post_init__" in init.__code__.co_names:
        lookup.call_special(w, instance, "__post_init__")
