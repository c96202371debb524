"""Programs as text, for people.

Statements that this module does not know, such as those of the loop IR, are printed from their
dataclass fields.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from tracer.ir import index, ops
from tracer.ir.expr import (
    INDEX,
    TRUE,
    Apply,
    Const,
    DType,
    Expr,
    Func,
    Monomial,
    Poly,
    Read,
    Sym,
    is_op,
)
from tracer.ir.program import (
    MISS,
    RERUN,
    UNDO,
    Allocate,
    Block,
    BorrowItem,
    Check,
    CountThreads,
    Definition,
    Exit,
    Extern,
    For,
    Hold,
    HoldItem,
    If,
    Leave,
    Let,
    Operand,
    Parallel,
    Program,
    Quiet,
    Realize,
    Scope,
    Statement,
    Take,
    TakeItem,
    While,
)
from tracer.ir.rewrite import postorder
from tracer.ir.walk import exprs_of, statements_in

_REPEATABLE = 20  # characters; a longer expression that is used twice gets a name
_LONGEST = 72  # and so does any operand beyond this

_CONDITIONAL, _OR, _AND, _COMPARISON, _BITWISE, _SUM, _PRODUCT, _PREFIX, _ATOM = range(9)
_INFIX = {
    "logical_or": ("or", _OR),
    "logical_and": ("and", _AND),
    "equal": ("==", _COMPARISON),
    "not_equal": ("!=", _COMPARISON),
    "less": ("<", _COMPARISON),
    "less_equal": ("<=", _COMPARISON),
    "greater": (">", _COMPARISON),
    "greater_equal": (">=", _COMPARISON),
    "bitwise_and": ("&", _BITWISE),
    "bitwise_or": ("|", _BITWISE),
    "bitwise_xor": ("^", _BITWISE),
    "left_shift": ("<<", _BITWISE),
    "right_shift": (">>", _BITWISE),
    "add": ("+", _SUM),
    "subtract": ("-", _SUM),
    "multiply": ("*", _PRODUCT),
    "divide": ("/", _PRODUCT),
    "floor_divide": ("//", _PRODUCT),
    "quotient": ("//", _PRODUCT),
    "remainder": ("%", _PRODUCT),
}
_PREFIXES = {"negative": "-", "invert": "~", "logical_not": "!"}
_SHORT_NAMES = {"maximum": "max", "minimum": "min", "absolute": "abs"}
_EXIT_NAMES = {MISS: "MISS", RERUN: "RERUN", UNDO: "UNDO"}


def format_program(program: Program) -> str:
    printer = _Printer(program.body)
    printer.program(program)
    return "\n".join(printer.lines)


def format_block(block: Block) -> str:
    printer = _Printer(block)
    printer.block(block)
    return "\n".join(printer.lines)


def format_expr(e: Expr) -> str:
    """The expression, after a `let` line for each of its parts that needs a name."""
    printer = _Printer(())
    printer.uses = _count_uses((e,))
    printer.say(printer.expr(e))
    return "\n".join(printer.lines)


def format_dtype(dtype: DType) -> str:
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


class _Text(NamedTuple):
    text: str
    precedence: int = _ATOM

    def within(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


def _count_uses(roots: Iterable[Expr]) -> Counter[Expr]:
    uses = Counter(roots)
    uses.update([a for node in postorder(uses) for a in node.args])
    return uses


class _Printer:
    def __init__(self, body: Block) -> None:
        self.lines: list[str] = []
        outside = [s for s in statements_in(body) if not isinstance(s, Realize)]
        self.uses = _count_uses(e for s in outside for e in exprs_of(s))
        self._indent = 0
        self._names: dict[object, str] = {}
        self._taken: set[str] = set()
        self._suffixes: Counter[str] = Counter()
        self._texts: dict[Expr, _Text] = {}  # valid in the current block, oldest first
        self._reading: list[Expr] = []  # those of them that a write would outdate
        self._versions: Counter[Func] = Counter()

    def say(self, text: str) -> None:
        self.lines.append("  " * self._indent + text)

    @contextmanager
    def _under(self, heading: str, comment: str = "") -> Iterator[None]:
        self.say(f"{heading}:{comment}")
        self._forget_reads()
        known = len(self._texts)
        self._indent += 1
        yield
        self._indent -= 1
        self._forget_reads()
        while len(self._texts) > known:
            self._texts.popitem()

    def _forget_reads(self) -> None:
        while self._reading:
            del self._texts[self._reading.pop()]

    # Names

    def _fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._suffixes[stem] += 1
            name = f"{stem}.{self._suffixes[stem]}"
        self._taken.add(name)
        return name

    def name(self, thing: Any) -> str:
        if thing not in self._names:
            self._names[thing] = self._fresh(thing.name or "_")
        return self._names[thing]

    # Expressions

    def expr(self, root: Expr) -> str:
        for node in postorder((root,), lambda e: e not in self._texts):
            text = self._node(node, [self._texts[a] for a in node.args])
            limit = _REPEATABLE if self.uses[node] > 1 else _LONGEST
            if node.args and len(text.text) > limit and (node is not root or self.uses[node] > 1):
                self._suffixes["%"] += 1
                name = f"%{self._suffixes['%']}"
                self.say(f"let {name} = {text.text}")
                text = _Text(name)
            self._texts[node] = text
            if node.funcs:
                self._reading.append(node)
        return self._texts[root].text

    def _list(self, values: Iterable[Any]) -> str:
        return ", ".join([self._value(value) for value in values])

    def _node(self, e: Expr, args: Sequence[_Text]) -> _Text:
        if isinstance(e, Const):
            plain = e.dtype.kind == "b" or e.dtype in (INDEX, np.float64, np.complex128)
            text = f"{e.value!s}{'' if plain else '_' + format_dtype(e.dtype)}"
            return _Text(text, _PREFIX if text.startswith("-") else _ATOM)
        if isinstance(e, Sym):
            return _Text(self.name(e))
        if isinstance(e, Read):
            return _Text(f"{self.name(e.func)}[{', '.join(a.text for a in args)}]")
        if isinstance(e, Poly):
            return _polynomial(e.terms, self._texts)
        if is_op(e, "nonnegative") and isinstance(e.args[0], Poly) and args[0].precedence < _ATOM:
            terms = e.args[0].terms
            left = _polynomial([(m, c) for m, c in terms if c > 0], self._texts)
            right = _polynomial([(m, -c) for m, c in terms if c < 0], self._texts)
            return _Text(f"{left.text} >= {right.text}", _COMPARISON)
        if isinstance(e, Apply):
            return _application(e, args)
        condition, then, otherwise = (a.within(_OR) for a in args)
        return _Text(f"{then} if {condition} else {otherwise}", _CONDITIONAL)

    def _shape(self, func: Func) -> str:
        text = f"{self.name(func)}: {format_dtype(func.dtype)}[{self._list(func.extents)}]"
        if func.strides != index.dense_strides(func.extents):
            text += f" strides [{self._list(func.strides)}]"
        return text

    def _value(self, value: Any) -> str:
        if isinstance(value, Expr):
            return self.expr(value)
        if isinstance(value, tuple):
            return f"[{self._list(value)}]"
        if isinstance(value, Operand):
            window = f"[{self._list(value.extents)}] strides [{self._list(value.strides)}]"
            return f"({self.name(value.func)} + {self.expr(value.offset)}){window}"
        if isinstance(value, Enum | ops.Op):
            return value.name.lower()
        if is_dataclass(value) and hasattr(value, "name"):
            return self.name(value)
        return str(value)

    # Statements

    def program(self, program: Program) -> None:
        by_dtype: dict[DType, list[Sym]] = {}
        for sym in program.parameters:
            by_dtype.setdefault(sym.dtype, []).append(sym)
        for dtype, syms in by_dtype.items():
            self.say(f"parameters {self._list(syms)}: {format_dtype(dtype)}")
        for condition in program.requires:
            self.say(f"requires {self.expr(condition)}")
        for func in program.inputs:
            self.say(f"input {self._shape(func)}")
            self._versions[func] = 1
        for pair in program.overlaps:
            self.say(f"may overlap {self._list(pair)}")
        self.block(program.body)

    def block(self, block: Block) -> None:
        for statement in block:
            _STATEMENTS.get(type(statement), _Printer.unknown)(self, statement)
            self._forget_reads()

    def nested(self, heading: str, body: Block) -> None:
        with self._under(heading):
            self.block(body)
            if not body:
                self.say("pass")

    def realize(self, s: Realize) -> None:
        outer, self.uses = self.uses, _count_uses(exprs_of(s))
        axes = ", ".join([f"{self.name(a.var)} < {self.expr(a.extent)}" for a in s.domain])
        line = f"line {s.line}" if s.line else ""
        if len(s.definitions) == 1 and not s.domain:
            self._definition(s.definitions[0], line)
        else:
            with self._under(f"realize {axes}".strip(), line and f"  # {line}"):
                for definition in s.definitions:
                    self._definition(definition, "")
        self.uses = outer

    def _definition(self, d: Definition, line: str) -> None:
        operator = ""
        if d.combine is not None:
            name = d.combine.name
            operator = _INFIX[name][0] if name in _INFIX else _SHORT_NAMES.get(name, name)
        text = f"{self.name(d.func)}[{self._list(d.index)}] {operator}= {self.expr(d.value)}"
        if d.where is not TRUE:
            text += f"  where {self.expr(d.where)}"
        if d.initial is not None:
            text += f"  from {self.expr(d.initial)}"
        version = self._versions[d.func]
        self._versions[d.func] += 1
        role = f"update {version}" if version else "initial"
        self.say(f"{text}  # {role}{line and ', ' + line}")

    def let(self, s: Let) -> None:
        self.say(f"let {self.name(s.sym)} = {self.expr(s.value)}")

    def count_threads(self, s: CountThreads) -> None:
        self.say(f"count {self.name(s.sym)}")

    def allocate(self, s: Allocate) -> None:
        zeroed = "" if s.zeroed_from is None else f", zeroed from {s.zeroed_from} bytes"
        self.say(f"allocate {self._shape(s.func)}{zeroed}")

    def _slot(self, s: Hold | Take) -> str:
        item = f"[{self.expr(s.position)}]" if isinstance(s, HoldItem | TakeItem) else ""
        return self.name(s.slot) + item

    def borrow(self, s: BorrowItem) -> None:
        self.say(f"borrow {self._slot(s)} like {self.name(s.func)}, at {self.expr(s.offset)}")

    def hold(self, s: Hold) -> None:
        offset = "" if s.offset is index.ZERO else f" + {self.expr(s.offset)}"
        self.say(f"hold {self._slot(s)} -> {self.name(s.func)}{offset}")

    def take(self, s: Take) -> None:
        self.say(f"take {self._shape(s.func)} from {self._slot(s)}")
        self._versions[s.func] = 1

    def extern(self, s: Extern) -> None:
        given = self._list(x for x in s.arguments if x in s.inputs or x not in s.outputs)
        self.say(f"extern {self._list(s.outputs)} = {s.routine.title}({given})")
        self._versions.update(operand.func for operand in s.outputs)

    def counted_loop(self, s: For | Parallel) -> None:
        heading = f"for {self.name(s.var)} < {self.expr(s.extent)}"
        if isinstance(s, Parallel):
            heading = f"parallel {heading}, work {self.expr(s.work)}"
            heading += f", in rounds of {self.expr(s.places)}" if s.places else ""
        self.nested(heading, s.body)

    def branch(self, s: If) -> None:
        self.nested(f"if {self.expr(s.condition)}", s.then)
        if s.otherwise:
            self.nested("else", s.otherwise)

    def exit(self, s: Exit, prefix: str = "") -> None:
        values = f" with {self._list(s.values)}" if s.values else ""
        self.say(f"{prefix}exit {_EXIT_NAMES.get(s.code, s.code)}{values}")

    def check(self, s: Check) -> None:
        lazily = "" if s.protects else " lazily"
        self.exit(s.failure, f"check{lazily} {self.expr(s.condition)} else ")

    def unknown(self, s: Statement) -> None:
        parts = {f.name: getattr(s, f.name) for f in fields(s) if f.name != "line"}
        body, bound = parts.pop("body", None), parts.pop("sym", parts.pop("syms", None))
        text = (
            f"{type(s).__name__.lower()} {self._list(p for p in parts.values() if p is not None)}"
        )
        if bound is not None:
            text = f"let {self._value(bound)} = {text}"
        if body is None:
            self.say(text)
        else:
            self.nested(text, body)


_STATEMENTS: dict[type, Callable[[_Printer, Any], None]] = {
    Realize: _Printer.realize,
    Let: _Printer.let,
    CountThreads: _Printer.count_threads,
    Allocate: _Printer.allocate,
    Hold: _Printer.hold,
    Take: _Printer.take,
    HoldItem: _Printer.hold,
    BorrowItem: _Printer.borrow,
    TakeItem: _Printer.take,
    Extern: _Printer.extern,
    For: _Printer.counted_loop,
    Parallel: _Printer.counted_loop,
    While: lambda p, s: p.nested("repeat", s.body),
    If: _Printer.branch,
    Scope: lambda p, s: p.nested(f"scope {p.name(s.label)}", s.body),
    Leave: lambda p, s: p.say(f"leave {p.name(s.label)}"),
    Quiet: lambda p, s: p.nested(f"quiet {', '.join(sorted(s.kinds))}", s.body),
    Exit: _Printer.exit,
    Check: _Printer.check,
}


def _application(e: Apply, args: Sequence[_Text]) -> _Text:
    name = e.op.name
    if name in _INFIX:
        symbol, level = _INFIX[name]
        left = args[0].within(level + (level in (_COMPARISON, _BITWISE)))
        return _Text(f"{left} {symbol} {args[1].within(level + 1)}", level)
    if name in _PREFIXES:
        return _Text(_PREFIXES[name] + args[0].within(_ATOM), _PREFIX)
    if e.op is ops.NONNEGATIVE:
        return _Text(f"{args[0].within(_SUM)} >= 0", _COMPARISON)
    if e.op in (ops.CAST, ops.BITCAST):
        name = f"{'bits_as_' if e.op is ops.BITCAST else ''}{format_dtype(e.dtype)}"
    return _Text(f"{_SHORT_NAMES.get(name, name)}({', '.join(a.text for a in args)})")


def _polynomial(terms: Sequence[tuple[Monomial, int]], atoms: dict[Expr, _Text]) -> _Text:
    if not terms:
        return _Text("0")
    text = ""
    for monomial, scale in sorted(terms, key=lambda term: (term[1] < 0, not term[0])):
        factors = [atoms[a].within(_PREFIX) for a in monomial]
        if abs(scale) != 1 or not factors:
            factors.insert(0, str(abs(scale)))
        text += (" - " if scale < 0 else " + ") + "*".join(factors)
    text = text.removeprefix(" + ") if text.startswith(" + ") else "-" + text.removeprefix(" - ")
    return _Text(text, _SUM if len(terms) > 1 else _PRODUCT)
