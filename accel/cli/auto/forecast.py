"""How much work a call is about to do, judged by its loops and the sizes of its arguments.

It follows the simplest expressions only, and runs none of the user's code. A wrong guess costs a
compilation or forgoes one.
"""

from __future__ import annotations

import ast
import contextlib
import math
import operator
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

Definitions: TypeAlias = Mapping[str, Sequence[tuple[ast.FunctionDef, dict[str, Any]]]]

# In nanoseconds of a typical machine.
_ON_NUMBERS, _ON_ARRAYS, _PER_ELEMENT = 80, 1500, 2
_LIBRARY_CALL = 5  # times an operator: it may be a sine, a sort or a product of matrices
_UNKNOWN_TURNS, _WHILE_TURNS = 4, 30
_MOST_DEPTH, _MOST_NODES, _MOST_ITEMS = 4, 3000, 16
_OPERATIONS = (ast.BinOp, ast.AugAssign, ast.Compare, ast.Call)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_ARITHMETIC: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: math.pow,
}
# NumPy's functions that make an array, with the position of the argument that gives its shape.
_MAKERS = {
    **dict.fromkeys(("zeros", "ones", "empty", "full", "arange", "random", "standard_normal"), 0),
    **dict.fromkeys(("linspace", "normal", "uniform", "integers"), 2),
}
_GIVE_NUMBERS = ("float", "int", "len", "max", "min", "print", "range", "round")
_NUMBER = object()  # one whose value is not known


class _Array(NamedTuple):
    shape: tuple[float, ...]


def forecast(
    tree: ast.FunctionDef,
    names: dict[str, Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    others: Definitions,
) -> float:
    """`names` are the function's globals, and `others` the user's functions and methods."""
    size = max(map(_size, (*args, *kwargs.values())), default=0)
    call = _Call(names, _bound(tree, args, kwargs), size, others, 0, [_MOST_NODES])
    return min(call.work(tree.body), sys.maxsize)


def _bound(tree: ast.FunctionDef, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    names = [a.arg for a in (*tree.args.posonlyargs, *tree.args.args)]
    defaults = [getattr(node, "value", None) for node in tree.args.defaults]
    values = dict.fromkeys(names) | dict(zip(names[::-1], defaults[::-1], strict=False))
    return values | dict(zip(names, args, strict=False)) | dict(kwargs)


class _Call:
    """Every operation is taken to be on the largest array in sight, or on the loop's part of it."""

    def __init__(
        self,
        names: dict[str, Any],
        values: dict[str, Any],
        size: float,
        others: Definitions,
        depth: int,
        fuel: list[int],
    ) -> None:
        self._names, self._values, self._size = names, values, size
        self._others, self._depth, self._fuel = others, depth, fuel
        self._parts = 1.0  # into which the open loops divide the arrays
        self._lengths: set[float] = {n for value in values.values() for n in _shape(value)}

    def work(self, nodes: Iterable[ast.AST]) -> float:
        return sum(map(self._of_node, nodes))

    def _of_node(self, node: ast.AST) -> float:
        self._fuel[0] -= 1
        if self._fuel[0] < 0 or isinstance(node, ast.FunctionDef | ast.Lambda | ast.ClassDef):
            return 0
        if isinstance(node, ast.For):
            return self._of_loop([node], node.body)
        if isinstance(node, _COMPREHENSIONS):
            body = node.value if isinstance(node, ast.DictComp) else node.elt
            return self._of_loop(node.generators, [body])
        if isinstance(node, ast.While):
            bounds = [self._number(side) or 0 for side in getattr(node.test, "comparators", ())]
            return max([_WHILE_TURNS, *bounds]) * self.work([node.test, *node.body])
        if isinstance(node, ast.If):
            return self.work([node.test]) + (self.work(node.body) + self.work(node.orelse)) / 2
        if isinstance(node, ast.Name) and node.id not in self._values:
            self._see(self._names.get(node.id))
        work = self.work(ast.iter_child_nodes(node))
        if isinstance(node, ast.Assign):
            value = self._value(node.value)
            is_number = value is None and self._is_on_numbers(node.value)
            self._assign(node.targets[0], _NUMBER if is_number else value)
        if isinstance(node, ast.Call) and (callee := self._of_callee(node)):
            return work + callee
        if isinstance(node, _OPERATIONS):
            elements = 1 if self._is_on_numbers(node) else self._size / self._parts
            cost = _ON_ARRAYS + _PER_ELEMENT * elements if elements >= 2 else _ON_NUMBERS
            is_heavy = isinstance(node, ast.Call) or type(getattr(node, "op", 0)) is ast.MatMult
            work += cost * (_LIBRARY_CALL if is_heavy else 1)
        return work

    def _is_on_numbers(self, node: ast.AST) -> bool:
        match node:
            case ast.BinOp(a, _, b) | ast.AugAssign(a, _, b) | ast.Compare(a, _, [b, *_]):
                return self._is_on_numbers(a) and self._is_on_numbers(b)
            case ast.UnaryOp(_, operand) | ast.Call(ast.Name("abs"), [operand]):
                return self._is_on_numbers(operand)
            case ast.Call(ast.Attribute(ast.Name("math"))) | ast.Call(ast.Attribute(_, "append")):
                return True
            case ast.Call(ast.Name(name)):
                return name in _GIVE_NUMBERS
            case ast.Subscript(owner, key):
                keys = key.elts if isinstance(key, ast.Tuple) else [key]
                is_element = len(keys) >= len(_shape(self._value(owner)))
                return is_element and all(map(self._is_on_numbers, keys))
        value = self._value(node)
        return value is _NUMBER or type(value) in (bool, int, float, complex, str)

    def _of_loop(self, clauses: Sequence[Any], body: Sequence[ast.AST]) -> float:
        outer, turns = self._parts, 1.0
        for clause in clauses:
            count = self._turns(clause.iter)
            is_a_length = any(abs(count - length) <= 2 for length in self._lengths)
            if is_a_length or self._picks_from_largest(clause.target, body):
                self._parts *= max(count, 1)
            turns *= count
            is_range = getattr(getattr(clause.iter, "func", None), "id", None) == "range"
            self._assign(clause.target, _NUMBER if is_range else None)
        work = turns * self.work(body)
        self._parts = outer
        return work

    def _picks_from_largest(self, target: ast.expr, body: Sequence[ast.AST]) -> bool:
        counter = getattr(target, "id", None)
        return any(
            isinstance(node, ast.Subscript)
            and math.prod(_shape(self._value(node.value))) == self._size
            and any(isinstance(n, ast.Name) and n.id == counter for n in ast.walk(node.slice))
            for statement in body
            for node in ast.walk(statement)
        )

    def _of_callee(self, node: ast.Call) -> float:
        """A method is the costliest of those that have its name."""
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
        found = self._others.get(name, ()) if self._depth < _MOST_DEPTH else ()
        return max((self._of_call(node, *callee) for callee in found), default=0)

    def _of_call(self, node: ast.Call, tree: ast.FunctionDef, names: dict[str, Any]) -> float:
        args = [*map(self._value, node.args)]
        if isinstance(node.func, ast.Attribute) and tree.args.args[:1]:
            is_method = tree.args.args[0].arg in ("self", "cls")
            args[:0] = [self._value(node.func.value)] * is_method
        values = _bound(tree, args, {k.arg: self._value(k.value) for k in node.keywords if k.arg})
        size = self._size / self._parts
        return _Call(names, values, size, self._others, self._depth + 1, self._fuel).work(tree.body)

    def _turns(self, node: ast.expr) -> float:
        match node:
            case ast.Call(ast.Name("range"), [*bounds]) if 1 <= len(bounds) <= 3:
                numbers = [self._number(bound) for bound in bounds]
                start, stop, step = (0, *numbers, 1) if len(bounds) == 1 else (*numbers, 1)[:3]
                if stop is not None and step:
                    return max((stop - (start or 0)) / step, 0)
            case ast.Call(ast.Name("enumerate" | "zip" | "reversed" | "tqdm"), [first, *_]):
                return self._turns(first)
        return next(iter(_shape(self._value(node))), _UNKNOWN_TURNS)

    def _assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self._values[target.id] = value
            self._see(value)
        elif isinstance(target, ast.Tuple):
            items = value if type(value) is tuple else ()
            for k, part in enumerate(target.elts):
                self._assign(part, items[k] if k < len(items) else None)

    def _see(self, value: Any) -> None:
        if type(value) is _Array or _is_array(value):
            self._size = max(self._size, math.prod(_shape(value)))
            self._lengths.update(_shape(value))

    def _number(self, node: ast.AST) -> float | None:
        value = self._value(node)
        is_numpys = _is_numpys(value, "integer") and value.dtype.kind in "iu"
        is_small = (type(value) in (int, float) or is_numpys) and abs(value) < 2**62
        return float(value) if is_small else None

    def _value(self, node: ast.AST) -> Any:
        """None if it is not known."""
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._values.get(name) if name in self._values else self._names.get(name)
            case ast.Tuple(items) | ast.List(items):
                return tuple(map(self._value, items))
            case ast.Attribute(owner, "shape"):
                return _shape(self._value(owner)) or None
            case ast.Attribute(owner, "size") if shape := _shape(self._value(owner)):
                return math.prod(shape)
            case ast.Attribute(owner, name):
                return _attributes(self._value(owner)).get(name)
            case ast.Subscript(owner, ast.Constant(int(k))):
                items = self._value(owner)
                return items[k] if type(items) in (tuple, list) and k < len(items) else None
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                if (a := self._number(left)) is not None and (b := self._number(right)) is not None:
                    with contextlib.suppress(ArithmeticError, ValueError):
                        return _ARITHMETIC[type(op)](a, b)
            case ast.Call(ast.Name("len"), [argument]):
                return next(iter(_shape(self._value(argument))), None)
            case ast.Call(ast.Name("int" | "round"), [argument]):
                return self._number(argument)
            case ast.Call(ast.Attribute(_, name), args, keywords) if name in _MAKERS:
                named = [k.value for k in keywords if k.arg in ("shape", "size", "num")]
                return next(map(self._array, named or args[_MAKERS[name] :]), None)
        return None

    def _array(self, shape: ast.expr) -> _Array | None:
        given = self._value(shape)
        lengths = given if type(given) is tuple else (self._number(shape),)
        is_known = all(type(n) in (int, float) and 0 <= n < 2**62 for n in lengths)
        return _Array(lengths) if is_known else None


def _is_numpys(value: Any, kind: str) -> bool:
    return issubclass(type(value), getattr(sys.modules.get("numpy"), kind, ()))


def _is_array(value: Any) -> bool:
    return type(value) is getattr(sys.modules.get("numpy"), "ndarray", None)


def _shape(value: Any) -> tuple[float, ...]:
    if type(value) is _Array or _is_array(value):
        return tuple(value.shape)
    kind = type(value)
    return (len(value),) if kind is list or kind is tuple or kind is dict else ()


def _attributes(value: Any) -> dict[str, Any]:
    with contextlib.suppress(AttributeError, TypeError):
        if type(found := object.__getattribute__(value, "__dict__")) is dict:
            return found
    return {}


def _size(value: Any, depth: int = 3) -> float:
    """Of the largest array that is near an object."""
    if _is_array(value):
        return float(value.size)
    if not depth or type(value) is ModuleType:
        return 0
    if type(value) is not list and type(value) is not tuple:
        value = (value if type(value) is dict else _attributes(value)).values()
    return max((_size(part, depth - 1) for part in [*islice(value, _MOST_ITEMS)]), default=0)
