"""Evaluating expressions."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Sequence
from typing import Any

from tracer.arrays.values.scalars import Scalar, expr_of, scalar
from tracer.ir.expr import Expr, Sym, all_of, any_of
from tracer.python.containers import array_lists, codecs, contents
from tracer.python.control import branches, unions
from tracer.python.control.reading import load
from tracer.python.exits import exporting
from tracer.python.interpret import calls, statements
from tracer.python.library import builtins
from tracer.python.loops import iteration, waiting
from tracer.python.numbers.integers import opposite
from tracer.python.operations import (
    attributes,
    crowds,
    membership,
    methods,
    operators,
    subscripting,
)
from tracer.python.state.objects import Closure, Generator, List, Unread, describe, real_type
from tracer.python.state.walker import Walker
from tracer.syntax.trees import Tree
from tracer.traces.refusals import Unsupported

BINARY: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_UNARY: dict[type, Any] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
_CONVERSIONS: dict[int, Callable[[Any], str]] = {ord("r"): repr, ord("s"): str, ord("a"): ascii}


def evaluate(w: Walker, node: ast.expr) -> Any:
    try:
        if type(node) not in _EXPRESSIONS:
            raise Unsupported(f"an expression of kind {type(node).__name__}")
        if node in w.exit_tests:
            return waiting.watch(w, node, _EXPRESSIONS[type(node)])
        return _EXPRESSIONS[type(node)](w, node)
    except Unsupported as error:
        w.blame(error, node)
        raise


def passed_on(w: Walker, node: ast.expr) -> Any:
    """Like `evaluate`, but a variable that nothing has read stays Unread, and so unguarded."""
    variable = w.scope.find(node.id) if isinstance(node, ast.Name) else None
    if variable and type(variable.value) is Unread:
        return variable.value
    return evaluate(w, node)


def condition(w: Walker, node: ast.expr) -> Expr:
    """The truth of an expression whose value is not needed."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return opposite(condition(w, node.operand))
    if not isinstance(node, ast.BoolOp):
        value = evaluate(w, node)
        try:
            return branches.truth_of(w, lambda: operators.truth(w, value))
        except Unsupported as error:
            w.blame(error, node)
            raise
    result = condition(w, node.values[0])
    for operand in node.values[1:]:
        result = _lazily(w, result, operand, both=isinstance(node.op, ast.And))
    return result


def _lazily(w: Walker, first: Expr, second: ast.expr, *, both: bool) -> Expr:
    """`first and second`, or with `both` false, `first or second`."""

    def goes_on() -> Any:
        return scalar(condition(w, second), bool)

    needed = first if both else opposite(first)
    result = expr_of(branches.branch(w, second, needed, goes_on, lambda: not both))
    if isinstance(result, Sym) and not w.builder.is_fixed(first):  # keep what Facts can use
        return all_of(first, result) if both else any_of(first, result)
    return result


def _binary(w: Walker, node: ast.BinOp) -> Any:
    chain: list[ast.BinOp] = [node]
    while isinstance(chain[-1].left, ast.BinOp):  # a long sum is too deep to recurse on
        chain.append(chain[-1].left)
    value = evaluate(w, chain[-1].left)
    for link in reversed(chain):
        right = evaluate(w, link.right)
        w.site = link
        try:
            value = operators.binary(w, BINARY[type(link.op)], value, right)
        except Unsupported as error:
            w.blame(error, link)
            raise
    return value


def _unary(w: Walker, node: ast.UnaryOp) -> Any:
    if isinstance(node.op, ast.Not):
        return scalar(condition(w, node), bool)
    return operators.unary(w, _UNARY[type(node.op)], evaluate(w, node.operand))


def _boolean(w: Walker, node: ast.BoolOp, position: int = 0) -> Any:
    operand = node.values[position]
    value = evaluate(w, operand)
    if operand is node.values[-1]:
        return value
    holds = operators.truth(w, value)
    goes_on = holds if isinstance(node.op, ast.And) else opposite(holds)
    return branches.branch(
        w, operand, goes_on, lambda: _boolean(w, node, position + 1), lambda: value
    )


def _compare(w: Walker, node: ast.Compare) -> Any:
    def chain(left: Any, position: int) -> Any:
        op, operand = node.ops[position], node.comparators[position]
        right = evaluate(w, operand)
        value = _compare_pair(w, op, left, right)
        if operand is node.comparators[-1]:
            return value
        holds = operators.truth(w, value)
        fails = value.type(False) if isinstance(value, Scalar) else value
        return branches.branch(w, operand, holds, lambda: chain(right, position + 1), lambda: fails)

    return chain(evaluate(w, node.left), 0)


def _compare_pair(w: Walker, op: ast.cmpop, left: Any, right: Any) -> Any:
    if isinstance(op, ast.Is | ast.IsNot):
        holds = operators.identical(w, left, right)
    elif isinstance(op, ast.In | ast.NotIn):
        holds = branches.truth_of(w, lambda: membership.contains(w, unions.single(w, right), left))
    else:
        return operators.binary(w, BINARY[type(op)], left, right)
    return scalar(opposite(holds) if isinstance(op, ast.IsNot | ast.NotIn) else holds, bool)


def _conditional(w: Walker, node: ast.IfExp) -> Any:
    test = condition(w, node.test)
    return branches.branch(
        w, node, test, lambda: evaluate(w, node.body), lambda: evaluate(w, node.orelse)
    )


def _spread(w: Walker, nodes: Sequence[ast.expr]) -> tuple[Any, ...]:
    items: list[Any] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            w.site = node
            items += iteration.collect(w, evaluate(w, node.value))
        else:
            items.append(evaluate(w, node))
    return tuple(items)


def arguments(w: Walker, node: ast.Call) -> tuple[tuple[Any, ...], dict[str, Any]]:
    args = _spread(w, node.args)
    kwargs: dict[str, Any] = {}
    for keyword in node.keywords:
        value = evaluate(w, keyword.value)
        given = {keyword.arg: value} if keyword.arg else contents.entries_of(w, value)
        if any(type(name) is not str or name in kwargs for name in given):
            w.fail(TypeError, "keywords must be strings, and be given once")
        kwargs.update(given)
    return args, kwargs


def _callee(w: Walker, node: ast.expr) -> Any:
    match node:
        case ast.Attribute(ast.Attribute(base, name), "append") if w.crowds:
            owner = evaluate(w, base)
            found = crowds.appender(w, owner, name)
            return found or attributes.get(w, attributes.get(w, owner, name), "append")
    return evaluate(w, node)


def _call(w: Walker, node: ast.Call) -> Any:
    callee = _callee(w, node.func)
    args, kwargs = arguments(w, node)
    w.site, w.builder.line = node, node.lineno
    return calls.call(w, callee, args, kwargs)


def _empty_list(w: Walker, node: ast.expr) -> List:
    """It is in memory from the start if an earlier walk found that it may have many lengths."""
    origin = "lengths", codecs.origin_at(w, node, list)
    if codecs.is_in_memory(w, origin):
        return List("list", array_lists.as_records(w, (), node, origin))
    result = List("list", ())
    w.list_origins[result] = origin
    return result


def _list(w: Walker, node: ast.List) -> List:
    if not node.elts:
        return _empty_list(w, node)
    if not any(isinstance(item, ast.Starred) for item in node.elts):
        return List("list", _spread(w, node.elts))
    result = List("list", ())
    for item in node.elts:
        is_starred = isinstance(item, ast.Starred)
        value = evaluate(w, item.value if isinstance(item, ast.Starred) else item)
        w.site = item
        (iteration.extend if is_starred else contents.append)(w, result, value)
    return result


def _dict(w: Walker, node: ast.Dict) -> Any:
    result = methods.empty_dict(w, node, len(node.keys))
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            if not issubclass(real_type(source := evaluate(w, value)), dict):
                raise Unsupported(f"a dict is expected, not {describe(source)}")
            w.site = value
            w.call(attributes.get(w, result, "update"), (source,), {})
        else:
            subscripting.set_item(w, result, evaluate(w, key), evaluate(w, value))
    return result


def _set(w: Walker, node: ast.Set) -> Any:
    # Python's compiler may have put the members of a longer display in a set already.
    is_in_order = len(node.elts) == 1 and not isinstance(node.elts[0], ast.Starred)
    return builtins.new_set(w, node, _spread(w, node.elts), is_in_order=is_in_order)


def _slice(w: Walker, node: ast.Slice) -> slice:
    return slice(*(part and evaluate(w, part) for part in (node.lower, node.upper, node.step)))


def _generator(
    w: Walker, node: ast.GeneratorExp | ast.ListComp | ast.DictComp | ast.SetComp
) -> Any:
    generator = Generator(node, w.scope, evaluate(w, node.generators[0].iter))
    if isinstance(node, ast.GeneratorExp):
        return generator
    if isinstance(node, ast.ListComp):
        iteration.extend(w, result := _empty_list(w, node), generator)
        return result
    if isinstance(node, ast.SetComp):
        return builtins.new_set(w, node, generator)
    mapping = methods.empty_dict(w, node)
    iteration.each(w, generator, lambda pair: subscripting.set_item(w, mapping, *pair))
    return mapping


def closure(w: Walker, tree: Tree) -> Closure:
    given = tree.args
    positional = [*given.posonlyargs, *given.args]
    with_defaults = positional[len(positional) - len(given.defaults) :]
    pairs = zip(
        (*with_defaults, *given.kwonlyargs), (*given.defaults, *given.kw_defaults), strict=True
    )
    return Closure(tree, w.scope, {a.arg: evaluate(w, default) for a, default in pairs if default})


def _named(w: Walker, node: ast.NamedExpr) -> Any:
    statements.assign(w, node.target, value := evaluate(w, node.value))
    return value


def _joined_string(w: Walker, node: ast.JoinedStr) -> Any:
    return exporting.defer(w, "".join, _spread(w, node.values))


def _formatted(w: Walker, node: ast.FormattedValue) -> Any:
    value = evaluate(w, node.value)
    if node.conversion in _CONVERSIONS:
        value = exporting.defer(w, _CONVERSIONS[node.conversion], value)
    return exporting.defer(
        w, format, value, evaluate(w, node.format_spec) if node.format_spec else ""
    )


_EXPRESSIONS: dict[type, Callable[[Walker, Any], Any]] = {
    ast.Constant: lambda w, node: node.value,
    ast.Name: lambda w, node: __debug__ if node.id == "__debug__" else load(w, node.id),
    ast.Attribute: lambda w, node: attributes.get(w, evaluate(w, node.value), node.attr),
    ast.Subscript: lambda w, n: subscripting.get_item(
        w, evaluate(w, n.value), evaluate(w, n.slice)
    ),
    ast.Slice: _slice,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.Compare: _compare,
    ast.IfExp: _conditional,
    ast.Call: _call,
    ast.Tuple: lambda w, node: _spread(w, node.elts),
    ast.List: _list,
    ast.Set: _set,
    ast.Dict: _dict,
    ast.GeneratorExp: _generator,
    ast.ListComp: _generator,
    ast.DictComp: _generator,
    ast.SetComp: _generator,
    ast.Lambda: closure,
    ast.NamedExpr: _named,
    ast.JoinedStr: _joined_string,
    ast.FormattedValue: _formatted,
}
