"""Take a statement apart around a break, keeping the order of evaluation.

y = a * b + np.roots(c * d) / 2     t0 = a * b
                                    t1 = c * d
                                    t2 = np.roots(t1)   # Python runs this
                                    y = t0 + t2 / 2
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from tracer.regions import calls, pause
from tracer.regions.python_statements import PythonStatements
from tracer.regions.scope import Scope
from tracer.syntax import surgery
from tracer.syntax.names import mentions
from tracer.syntax.surgery import (
    HELD,
    ONCE,
    PREFIX,
    Block,
    Node,
    assign,
    changed,
    load,
    located,
    replaced,
)


def isolate(
    block: Block, path: Sequence[ast.AST], scope: Scope, in_python: PythonStatements
) -> Block:
    """Leave to Python the last node of the path, or as little as possible around it."""
    result: Block = []
    for statement in block:
        if statement is path[0]:
            result += _Hoister(scope, in_python, path).statement(statement)
        else:
            result.append(statement)
    return result


def open_up(statement: ast.stmt, scope: Scope, in_python: PythonStatements) -> Block:
    """Leave a statement to Python. The test of an `if` or `while` may still join a region."""
    if isinstance(statement, ast.If | ast.While) and _is_array_test(statement.test, scope):
        test = statement.test
        if isinstance(statement, ast.If):
            name = scope.temporary(ONCE)
            truth = assign([name], ast.IfExp(test, ast.Constant(True), ast.Constant(False)))
            return [
                located(truth, test),
                in_python.add(changed(statement, test=located(load(name), test))),
            ]
        if not statement.orelse:
            leave = located(ast.If(ast.UnaryOp(ast.Not(), test), [ast.Break()], []), test)
            always = located(ast.Constant(True), test)
            statement = changed(statement, test=always, body=[leave, *statement.body])
    return [in_python.add(statement)]


def put_back(definition: ast.stmt, user: ast.stmt) -> ast.stmt | None:
    """Undo a hoist if `definition` is one out of `user`, the statement that follows it."""
    match definition:
        case ast.Assign(targets=[ast.Name(id=name)]) if name.startswith(PREFIX + ONCE):
            for part in surgery.header_of(user):
                for node in ast.walk(part):
                    if isinstance(node, ast.Name) and node.id == name:
                        return replaced(user, {node: definition.value})
    return None


def _is_array_test(test: ast.expr, scope: Scope) -> bool:
    made = (node for node in ast.walk(test) if isinstance(node, ast.Call))
    has_call = any(calls.work_in([changed(c, args=[], keywords=[])], scope) for c in made)
    return has_call and calls.work_in([test], scope) >= calls.WORTH_TRACING


class _Hoister:
    def __init__(self, scope: Scope, in_python: PythonStatements, path: Sequence[ast.AST]) -> None:
        self.scope, self.in_python, self.path = scope, in_python, path
        self.on_path = set(path)
        self.pieces: Block = []

    def statement(self, s: ast.stmt) -> Block:
        if mentions(surgery.header_of(s)).walrus:  # its names are not steady from part to part
            return open_up(s, self.scope, self.in_python)
        if isinstance(s, surgery.COMPOUND):
            return self._compound(s)
        if isinstance(s, ast.AugAssign) and not self._reads_target_late(s):
            return self._augmented(s)
        value = self._next(s)
        if value is None:
            self._leave_to_python(self._with_operands_hoisted(s), None)
        elif _only_names(s, value) and self._next(value) is None and not self._unfolds(value):
            hoisted = self._with_operands_hoisted(value)
            self._leave_to_python(replaced(s, {value: hoisted}), hoisted)
        else:
            self.pieces.append(self._around(s, value))
        return self.pieces

    def _compound(self, s: ast.stmt) -> Block:
        if header := self._next(s):
            rest = self._around(s, header)
            return [*self.pieces, rest]
        if isinstance(s, surgery.LOOPS) and (
            moved := pause.move_out(s, self.on_path, self.scope, self.in_python)
        ):
            return moved
        for block in surgery.blocks_of(s):
            for inner in self.on_path.intersection(block):
                new = isolate(
                    block, self.path[self.path.index(inner) :], self.scope, self.in_python
                )
                opened = surgery.map_blocks(s, lambda b: new if b is block else b)  # noqa: B023
                return open_up(opened, self.scope, self.in_python)
        return open_up(s, self.scope, self.in_python)

    def _reads_target_late(self, s: ast.AugAssign) -> bool:
        """Whether it makes no difference if the target is read after the right side."""
        if isinstance(s.target, ast.Name):
            return self.scope.is_steady(s.target.id)
        if isinstance(s.value, ast.Constant):
            return True
        return _is_view(s.target) and calls.without_effects([s.value], self.scope)

    def _augmented(self, s: ast.AugAssign) -> Block:
        """`a.b += c` is `t = a.b; t += c; a.b = t`."""
        operands = self._operands(s.target)
        if any(isinstance(operand, ast.Starred) for operand in operands):
            return [self.in_python.add(s)]
        target = replaced(s.target, self._hoist_all(operands, [s.value], HELD))
        name = self.scope.temporary(HELD)
        self.pieces += [
            located(assign([name], changed(target, ctx=ast.Load())), s),
            changed(s, target=located(surgery.store(name), s)),
        ]
        write: ast.stmt = located(ast.Assign([target], load(name), lineno=0), s)
        if path := surgery.path_to(self.path[-1], self.pieces):
            if _is_view(target):  # NumPy sees at once that there is nothing to copy
                write = self.in_python.add(write)
            return isolate([*self.pieces, write], path, self.scope, self.in_python)
        return [*self.pieces, self.in_python.add(write)]

    def _next(self, node: ast.AST) -> ast.expr | None:
        """The operand that holds the break; None if Python has to run the whole node."""
        for operand in self._operands(node):
            if isinstance(operand, ast.Starred):
                break
            if operand in self.on_path:
                if isinstance(operand, ast.Name) or self._is_steady(operand):
                    return None
                is_method = isinstance(operand, ast.Attribute) and operand is _callee(node)
                return None if is_method and not self._next(operand) else operand
        return None

    def _around(self, node: Node, operand: ast.expr) -> Node:
        """The node with the break in `operand`, and all that comes before it, hoisted."""
        operands = self._operands(node)
        position = operands.index(operand)
        hoisted = self._hoist_all(operands[:position], [operand], callee=_callee(node))
        if inner := self._next(operand):
            hoisted[operand] = self._around(operand, inner)
        elif self._unfolds(operand):
            hoisted[operand] = self._unfolded(operand)
        else:
            name, value = self.scope.temporary(ONCE), self._with_operands_hoisted(operand)
            self._leave_to_python(located(assign([name], value), operand), value)
            hoisted[operand] = ast.copy_location(load(name), operand)
        return replaced(node, hoisted)

    def _leave_to_python(self, statement: ast.stmt, value: ast.expr | None) -> None:
        statement = self.in_python.add(statement)
        self.pieces.append(statement)
        if isinstance(value, ast.Call) and (
            not calls.library_name(value.func, self.scope) or calls.calls_back(value, self.scope)
        ):
            self.in_python.helper_calls[statement] = value

    def _with_operands_hoisted(self, node: Node) -> Node:
        """Hoist the operands that do some work, so that they can join the region before."""
        operands = self._operands(node, formatted=True)
        count = 0
        for position, operand in enumerate(operands):
            if isinstance(operand, ast.Starred):
                break
            if operand not in self.on_path and calls.work_in([operand], self.scope):
                count = position + 1
        return replaced(node, self._hoist_all(operands[:count], [], callee=_callee(node)))

    def _hoist_all(
        self,
        operands: list[ast.expr],
        later: list[ast.expr],
        kind: str = ONCE,
        callee: ast.expr | None = None,
    ) -> dict[ast.AST, ast.AST]:
        hoisted: dict[ast.AST, ast.AST] = {}
        for operand in operands:
            value, is_lookup = operand, operand is callee and not isinstance(operand, ast.Call)
            if is_lookup and calls.without_effects([*operands[1:], *later], self.scope):
                # Nothing in between can rebind the function or the method.
                if isinstance(operand, ast.Name) and operand.id in self.scope.globals:
                    continue
                if isinstance(operand, ast.Attribute):
                    value, is_lookup = operand.value, False
            if self._is_steady(value) or self._is_steady(operand):
                continue
            name = self.scope.temporary(kind)
            piece: ast.stmt = located(assign([name], value), value)
            is_method = is_lookup and isinstance(value, ast.Attribute)
            self.pieces.append(self.in_python.add(piece) if is_method else piece)
            hoisted[value] = ast.copy_location(load(name), value)
        return hoisted

    def _is_steady(self, node: ast.expr) -> bool:
        match node:
            case (
                ast.Constant()
                | ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float()))
            ):
                return True
            case ast.Name() if self.scope.is_steady(node.id):
                return True
        return bool(calls.library_name(node, self.scope))

    def _operands(self, node: ast.AST, formatted: bool = False) -> list[ast.expr]:
        """What the node always evaluates before it does anything itself, in order.

        Displays and slices give their elements, since building them has no effect. So do format
        strings, if asked and if no operand could change what another shows.
        """
        parts = _parts(node)
        if isinstance(node, ast.Call) and self._may_look_up_late(node):
            parts[:1] = _parts(node.func)
        if formatted and isinstance(node, ast.JoinedStr) and calls.all_quiet([node], self.scope):
            parts = node.values
        formatted = formatted and calls.all_quiet(parts, self.scope)
        return [leaf for part in parts for leaf in _leaves(part, formatted)]

    def _may_look_up_late(self, call: ast.Call) -> bool:
        """Whether it makes no difference if a method is looked up after its arguments are ready."""
        match call.func:
            case ast.Attribute(ast.Name(name), "append" | "extend") if name in self.scope.lists:
                return True
        given = [*call.args, *call.keywords]
        return calls.is_steady_method(call.func) and calls.without_effects(given, self.scope)

    def _unfolds(self, node: ast.expr) -> bool:
        """Whether it pays to write the expression as statements, which can hold regions."""
        if isinstance(node, ast.IfExp):
            return calls.work_in([node.body, node.orelse], self.scope) >= calls.WORTH_TRACING
        if isinstance(node, ast.ListComp):
            scopes = (*surgery.COMPREHENSIONS, ast.Lambda)
            nested = any(isinstance(n, scopes) for n in ast.walk(node) if n is not node)
            return not nested and calls.work_in([node.elt], self.scope) >= calls.WORTH_TRACING
        return False

    def _unfolded(self, node: ast.expr) -> ast.expr:
        name = self.scope.temporary(HELD)
        if isinstance(node, ast.IfExp):
            then, otherwise = (located(assign([name], x), x) for x in (node.body, node.orelse))
            choice = located(ast.If(node.test, [then], [otherwise]), node)
            self.pieces += open_up(choice, self.scope, self.in_python)
        else:
            assert isinstance(node, ast.ListComp)
            self.pieces.append(
                self.in_python.add(located(assign([name], ast.List([], ast.Load())), node))
            )
            self.pieces += self._loops(node, name)
        return ast.copy_location(load(name), node)

    def _loops(self, node: ast.ListComp, result: str) -> Block:
        variables = mentions(generator.target for generator in node.generators).binds
        names = {name: self.scope.temporary(HELD) for name in sorted(variables)}

        def renamed(part: ast.AST) -> ast.AST | None:
            if isinstance(part, ast.Name) and part.id in names:
                return changed(part, id=names[part.id])
            return None

        own = surgery.transformed(node, renamed)
        element = self.scope.temporary(ONCE)
        append = surgery.call(ast.Attribute(load(result), "append", ast.Load()), load(element))
        body = [
            located(assign([element], own.elt), own.elt),
            self.in_python.add(located(ast.Expr(append), node)),
        ]
        for generator in reversed(own.generators):
            for test in reversed(generator.ifs):
                body = [self.in_python.add(located(ast.If(test, body, []), test))]
            source = node.generators[0].iter if generator is own.generators[0] else generator.iter
            loop = ast.For(generator.target, source, body, [], lineno=0)
            body = [self.in_python.add(located(loop, node))]
        return body


def _is_view(target: ast.expr) -> bool:
    key = getattr(target, "slice", None)
    return any(
        isinstance(k, ast.Slice) for k in (key.elts if isinstance(key, ast.Tuple) else [key])
    )


def _callee(node: ast.AST) -> ast.expr | None:
    return node.func if isinstance(node, ast.Call) else None


def _only_names(statement: ast.stmt, value: ast.expr) -> bool:
    """The statement does nothing with the value but name, return or drop it."""
    if isinstance(statement, ast.Assign):
        parts = (part for target in statement.targets for part in ast.walk(target))
        if any(isinstance(part, ast.Subscript | ast.Attribute) for part in parts):
            return False
    return isinstance(statement, ast.Assign | ast.Return | ast.Expr) and statement.value is value


def _parts(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.BinOp():
            return [node.left, node.right]
        case ast.UnaryOp():
            return [] if _short_circuits(node) else [node.operand]
        case ast.Compare(comparators=[right]):
            return [node.left, right]
        case ast.Subscript():
            return [node.value, node.slice]
        case ast.Call():
            named = [k.value if k.arg else ast.Starred(k.value, ast.Load()) for k in node.keywords]
            return [node.func, *node.args, *named]
        case ast.Assign(targets=[ast.Attribute() | ast.Subscript() as target]):
            return [node.value, *_parts(target)]
        case ast.AugAssign():
            return [*_parts(node.target), node.value]
        case ast.Attribute() | ast.Assign() | ast.Expr() | ast.Return():
            return [node.value] if node.value else []
        case ast.Raise(exc=ast.expr() as error):
            return [error]
        case ast.If() | ast.IfExp():
            return [] if _short_circuits(node.test) else [node.test]
        case ast.For():
            return [node.iter]
    return []


def _short_circuits(test: ast.expr) -> bool:
    """Stored in a name and then tested, it would be asked for its truth once too often."""
    while isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        test = test.operand
    chained = isinstance(test, ast.Compare) and len(test.ops) > 1
    return chained or isinstance(test, ast.BoolOp | ast.IfExp)


def _leaves(node: ast.expr | None, formatted: bool) -> Iterator[ast.expr]:
    parts: Sequence[ast.expr | None]
    match node:
        case None:
            return
        case ast.Tuple() | ast.List():
            parts = node.elts
        case ast.Slice():
            parts = node.lower, node.upper, node.step
        case ast.Dict() if all(isinstance(key, ast.Constant) for key in node.keys):
            parts = node.values
        case ast.JoinedStr() if formatted:
            parts = node.values
        case ast.FormattedValue():
            parts = node.value, node.format_spec
        case _:
            yield node
            return
    for part in parts:
        yield from _leaves(part, formatted)
