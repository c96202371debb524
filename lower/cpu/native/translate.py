"""Translate native modules to LLVM source. Variables are stack slots, which SROA removes."""

from __future__ import annotations

import ast
import itertools
import linecache
from collections.abc import Sequence
from functools import cache
from types import FunctionType, ModuleType
from typing import Any

from lower.cpu.native import words
from lower.cpu.native.words import FIELDS, Primitive, Symbol

_ARITHMETIC = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.FloorDiv: "sdiv",
    ast.Mod: "srem",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "shl",
    ast.RShift: "ashr",
}
_COMPARISONS = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "slt",
    ast.LtE: "sle",
    ast.Gt: "sgt",
    ast.GtE: "sge",
}
_TYPES = {"w": "i64", "i": "i32", "d": "double", "": "void"}
_TO_WORD = {"i8": "zext", "i32": "sext", "double": "bitcast"}
_PAUSES = {
    "x86_64": "call void @llvm.x86.sse2.pause()",
    "aarch64": "call void @llvm.aarch64.hint(i32 1)",
}


def translate(modules: Sequence[ModuleType], exports: Sequence[str], triple: str) -> str:
    """LLVM source for the functions of these modules that the exported ones need."""
    declarations: dict[str, str] = {}
    names = {name: value for module in modules for name, value in vars(module).items()}
    needed, definitions = [names[name] for name in exports], []
    for each in needed:
        function = _Function(each.__globals__, declarations, triple)
        definitions.append(function.define(_syntax(each), exported=each.__name__ in exports))
        needed += [callee for callee in function.callees if callee not in needed]
    return "\n".join([*declarations.values(), *definitions])


def _syntax(function: FunctionType) -> ast.FunctionDef:
    """To parse whole modules would take as long as all the rest."""
    code = function.__code__
    lines = linecache.getlines(code.co_filename, function.__globals__)
    last = code.co_firstlineno + 1  # past a decorator, if it has one
    while last < len(lines) and lines[last][0] in " )#\n":
        last += 1
    (node,) = ast.parse("".join(lines[code.co_firstlineno - 1 : last])).body
    assert isinstance(node, ast.FunctionDef)
    return node


@cache
def _parameter_types(function: FunctionType) -> list[str]:
    annotations = function.__annotations__
    return ["i32" if annotations[n] == "Int" else "i64" for n in annotations if n != "return"]


class _Function:
    def __init__(self, scope: dict[str, Any], declarations: dict[str, str], triple: str) -> None:
        self.scope = scope
        self.declarations = declarations
        self.pause = _PAUSES.get(triple.split("-")[0], "")
        self.lines: list[str] = []
        self.variables: dict[str, str] = {}
        self.at_hand: dict[str, str] = {}  # the variables and pointers that this block has met
        self.loops: list[tuple[str, str]] = []  # where `continue` and `break` go
        self.callees: dict[FunctionType, None] = {}
        self.numbers = itertools.count()

    def define(self, node: ast.FunctionDef, exported: bool) -> str:
        names = [parameter.arg for parameter in node.args.args]
        parameters = list(zip(_parameter_types(self.scope[node.name]), names, strict=True))
        for kind, name in parameters:
            self.assign(ast.Name(name), self.widen(f"%{name}.in", kind))
        self.block(node.body)
        linkage = "" if exported else "internal "
        signature = ", ".join(f"{kind} %{name}.in" for kind, name in parameters)
        slots = [f"{slot} = alloca i64" for slot in self.variables.values()]
        attributes = "nounwind alwaysinline" if node.decorator_list else "nounwind"
        head = f"define {linkage}i64 @{node.name}({signature}) {attributes} {{"
        return "\n".join([head, *slots, *self.lines, "ret i64 0", "}"])

    def emit(self, instruction: str) -> str:
        name = f"%v{next(self.numbers)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def labels(self, count: int) -> list[str]:
        return [f"b{next(self.numbers)}" for _ in range(count)]

    def jump(self, to: str, resume: str) -> None:
        self.end_block(f"br label %{to}", resume)

    def end_block(self, instruction: str, resume: str) -> None:
        self.lines.append(f"{instruction}\n{resume}:")
        self.at_hand = {}

    def widen(self, value: str, kind: str) -> str:
        return value if kind == "i64" else self.emit(f"{_TO_WORD[kind]} {kind} {value} to i64")

    def narrow(self, value: str, kind: str) -> str:
        conversion = "bitcast" if kind == "double" else "trunc"
        return value if kind == "i64" else self.emit(f"{conversion} i64 {value} to {kind}")

    # Statements

    def block(self, body: list[ast.stmt]) -> None:
        for node in body:
            self.statement(node)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(ast.Constant()) | ast.Pass():
                pass
            case ast.Expr(value):
                self.value(value)
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                self.assign(target, self.value(value))
            case ast.AugAssign(target, op, value):
                self.assign(target, self.value(ast.BinOp(target, op, value)))
            case ast.Return(result):
                self.end_block(f"ret i64 {self.value(result) if result else 0}", *self.labels(1))
            case ast.Continue() | ast.Break():
                self.jump(self.loops[-1][isinstance(node, ast.Break)], self.labels(1)[0])
            case ast.If(test, body, []):
                then, end = self.labels(2)
                self.branch(test, then, end, then)
                self.block(body)
                self.jump(end, end)
            case ast.If(test, body, orelse):
                then, otherwise, end = self.labels(3)
                self.branch(test, then, otherwise, then)
                self.block(body)
                self.jump(end, otherwise)
                self.block(orelse)
                self.jump(end, end)
            case ast.Match(subject, cases):
                self.switch(self.value(subject), cases)
            case ast.While(test, body, []):
                self.loop(test, body, [])
            case ast.For(
                ast.Name() as counter, ast.Call(ast.Name("range"), [*start, stop]), body, []
            ) if len(start) < 2:
                limit = ast.Name(f"limit.{next(self.numbers)}")
                self.assign(limit, self.value(stop))
                self.assign(counter, self.value(start[0]) if start else "0")
                step = ast.AugAssign(counter, ast.Add(), ast.Constant(1))
                self.loop(ast.Compare(counter, [ast.Lt()], [limit]), body, [step])
            case _:
                raise SyntaxError(f"not a native statement: {ast.unparse(node)}")

    def switch(self, subject: str, cases: list[Any]) -> None:
        *arms, end = self.labels(len(cases) + 1)
        values = [self.value(case.pattern.value) for case in cases]
        table = " ".join(f"i64 {v}, label %{arm}" for v, arm in zip(values, arms, strict=True))
        self.end_block(f"switch i64 {subject}, label %{end} [{table}]", arms[0])
        for case, following in zip(cases, [*arms[1:], end], strict=True):
            self.block(case.body)
            self.jump(end, following)

    def loop(self, test: ast.expr, body: list[ast.stmt], step: list[ast.stmt]) -> None:
        head, inside, again, end = self.labels(4)
        self.jump(head, head)
        self.branch(test, inside, end, inside)
        self.loops.append((again, end))
        self.block(body)
        self.loops.pop()
        self.jump(again, again)
        self.block(step)
        self.jump(head, end)

    def branch(self, test: ast.expr, yes: str, no: str, resume: str) -> None:
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                self.branch(operand, no, yes, resume)
            case ast.BoolOp(op, [*others, last]):
                for other, onward in zip(others, self.labels(len(others)), strict=True):
                    exits = (onward, no) if isinstance(op, ast.And) else (yes, onward)
                    self.branch(other, *exits, onward)
                self.branch(last, yes, no, resume)
            case _:
                self.end_block(f"br i1 {self.truth(test)}, label %{yes}, label %{no}", resume)

    def assign(self, target: ast.expr, value: str) -> None:
        if isinstance(target, ast.Name):
            pointer = self.variables[target.id] = f"%{target.id}.slot"
            kind, self.at_hand[pointer] = "i64", value
        else:
            pointer, kind = self.place(target)
        self.lines.append(f"store {kind} {self.narrow(value, kind)}, ptr {pointer}")

    # Expressions

    def place(self, node: ast.expr) -> tuple[str, str]:
        """A pointer, and the type that it points to."""
        if isinstance(node, ast.Attribute):
            offset, width = FIELDS[node.attr]
            step, kind = f"i8, ptr {self.pointer(node.value)}, i64 {offset}", f"i{8 * width}"
        elif isinstance(node, ast.Subscript):
            step, kind = f"i64, ptr {self.pointer(node.value)}, i64 {self.value(node.slice)}", "i64"
        else:
            raise SyntaxError(f"not a place: {ast.unparse(node)}")
        return self.emit(f"getelementptr {step}"), kind

    def pointer(self, node: ast.expr) -> str:
        word = self.value(node)
        if word not in self.at_hand:
            self.at_hand[word] = self.emit(f"inttoptr i64 {word} to ptr")
        return self.at_hand[word]

    def variable(self, slot: str) -> str:
        if slot not in self.at_hand:
            self.at_hand[slot] = self.emit(f"load i64, ptr {slot}")
        return self.at_hand[slot]

    def truth(self, node: ast.expr) -> str:
        match node:
            case ast.Compare(left, [op], [right]):
                operands = f"{self.value(left)}, {self.value(right)}"
                return self.emit(f"icmp {_COMPARISONS[type(op)]} i64 {operands}")
        return self.emit(f"icmp ne i64 {self.value(node)}, 0")

    def value(self, node: ast.expr) -> str:
        if isinstance(node, ast.Name):  # half of all nodes
            slot = self.variables.get(node.id)
            return self.variable(slot) if slot else self.constant(self.scope[node.id])
        match node:
            case ast.Attribute() if node.attr.isupper() and isinstance(node.value, ast.Name):
                return self.constant(getattr(self.scope[node.value.id], node.attr))
            case ast.Attribute() | ast.Subscript():
                pointer, kind = self.place(node)
                return self.widen(self.emit(f"load {kind}, ptr {pointer}"), kind)
            case ast.Constant() if isinstance(node.value, int):
                return str(int(node.value))
            case ast.Call() if isinstance(node.func, ast.Name) and not node.keywords:
                return self.named_call(node.func.id, node.args)
            case ast.BinOp(left, op, right):
                operands = f"{self.value(left)}, {self.value(right)}"
                return self.emit(f"{_ARITHMETIC[type(op)]} i64 {operands}")
            case ast.UnaryOp(ast.USub(), operand):
                return self.emit(f"sub i64 0, {self.value(operand)}")
            case ast.UnaryOp(ast.Invert(), operand):
                return self.emit(f"xor i64 -1, {self.value(operand)}")
            case ast.Compare():
                return self.emit(f"zext i1 {self.truth(node)} to i64")
            case ast.BoolOp() | ast.UnaryOp(ast.Not()):
                return self.value(ast.IfExp(node, ast.Constant(1), ast.Constant(0)))
            case ast.IfExp(test, then, otherwise):
                chosen = ast.Name(f"chosen.{next(self.numbers)}")
                arms = ast.Assign([chosen], then), ast.Assign([chosen], otherwise)
                self.statement(ast.If(test, [arms[0]], [arms[1]]))
                return self.value(chosen)
        raise SyntaxError(f"not a native expression: {ast.unparse(node)}")

    def named_call(self, name: str, arguments: list[ast.expr]) -> str:
        if name in ("min", "max"):
            left, right = map(self.value, arguments)
            holds = self.emit(f"icmp {'slt' if name == 'min' else 'sgt'} i64 {left}, {right}")
            return self.emit(f"select i1 {holds}, i64 {left}, i64 {right}")
        if isinstance(callee := self.scope[name], Primitive):
            return self.primitive(callee, arguments)
        return self.call(*self.callee(callee), arguments)

    def constant(self, value: object) -> str:
        if isinstance(value, int):
            return str(int(value))
        if isinstance(value, Symbol) and not value.signature:
            self.declarations[value.name] = f"@{value.name} = external global i8"
            return f"ptrtoint (ptr @{value.name} to i64)"
        return f"ptrtoint (ptr {self.callee(value)[0]} to i64)"

    def callee(self, function: Any) -> tuple[str, list[str], str]:
        """The name, the parameter types and the result type."""
        if not isinstance(function, Symbol):
            self.callees[function] = None
            return f"@{function.__name__}", _parameter_types(function), "i64"
        letters, result = function.signature.split(">")
        name, kinds = f"@{function.name}", [_TYPES[letter] for letter in letters]
        self.declarations[function.name] = f"declare {_TYPES[result]} {name}({', '.join(kinds)})"
        return name, kinds, _TYPES[result]

    def call(self, name: str, kinds: list[str], result: str, arguments: list[ast.expr]) -> str:
        pairs = zip(kinds, arguments, strict=True)
        passed = ", ".join([f"{kind} {self.narrow(self.value(a), kind)}" for kind, a in pairs])
        if result == "void":
            self.lines.append(f"call void {name}({passed})")
            return "0"
        return self.widen(self.emit(f"call {result} {name}({passed})"), result)

    def primitive(self, primitive: Primitive, arguments: list[ast.expr]) -> str:
        if primitive is words.pause:
            self.lines.append(self.pause)
            return "0"
        if primitive in (words.read_mxcsr, words.write_mxcsr):
            register = ast.Name("mxcsr.copy")
            self.assign(register, self.value(arguments[0]) if arguments else "0")
            del self.at_hand[slot := self.variables[register.id]]
            self.lines.append(f"call void @llvm.x86.sse.{primitive.name}(ptr {slot})")
            return self.value(register)
        first, *rest = arguments
        if primitive is words.invoke:
            return self.call(self.pointer(first), ["i64"] * len(rest), "i32", rest)
        if primitive is words.stack:
            memory = self.emit(f"alloca i8, i64 {self.value(first)}, align 16")
            return self.emit(f"ptrtoint ptr {memory} to i64")
        operands = ", ".join(
            [f"ptr {self.place(first)[0]}", *[f"i64 {self.value(a)}" for a in rest]]
        )
        if primitive is words.address_of:
            return self.emit(f"ptrtoint {operands} to i64")
        if primitive is words.atomic_load:
            return self.emit(f"load atomic i64, {operands} seq_cst, align 8")
        if primitive is words.compare_and_swap:
            outcome = self.emit(f"cmpxchg {operands} seq_cst seq_cst")
            return self.emit(f"extractvalue {{i64, i1}} {outcome}, 0")
        return self.emit(f"atomicrmw {primitive.name} {operands} seq_cst")
