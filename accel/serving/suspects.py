"""Find the operation behind a floating-point flag in the program, when NumPy cannot be asked.

If only one can raise the flag, that is it. Otherwise a *probe* can tell: the same program, which
also looks at the result of each operation. What neither shows gets no warning.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, reduce
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from accel import config
from accel.caching.compiler import Compiler
from accel.config import Options
from accel.serving.notices import WORDS, Notice
from lower.cpu.abi import FLAG_BITS
from lower.cpu.portable import Executable
from lower.locks import COMPILER
from tracer.ir import expr, index, ops
from tracer.ir.expr import BOOL, FALSE, INDEX, Apply, Choose, Const, DType, Expr, Func, apply
from tracer.ir.index import ZERO
from tracer.ir.lines import Line
from tracer.ir.program import (
    Allocate,
    Block,
    Check,
    Definition,
    Exit,
    Extern,
    If,
    Program,
    Quiet,
    Realize,
    Statement,
    scalar_store,
)
from tracer.ir.rewrite import postorder
from tracer.ir.walk import blocks_of, exprs_of, map_blocks

_OR = ops.OPS["bitwise_or"]
_BITS = 63  # of the word in which a probe marks what it finds in one statement


class _Suspect(NamedTuple):
    flag: int
    notice: Notice | None  # None if NumPy is silent there, or its words are not known
    node: Apply | None = None


class Suspects:
    def __init__(
        self,
        function: FunctionType,
        program: Program,
        words_for: Callable[[Apply], str | None],
        options: Options,
    ) -> None:
        self._function, self._program, self._options = function, program, options
        self._words_for = words_for
        body = (*(If(condition, ()) for condition in program.requires), *program.body)
        self._found = {s: [*self._in(s, kinds)] for s, kinds in _heard(body, {*WORDS})}
        self._probed: dict[Func, list[_Suspect]] = {}  # by the bits of each word

    def sole(self, flags: int) -> list[Notice]:
        """The warning for each flag that can have only one."""
        notices = []
        for flag in (FLAG_BITS[kind] for kind in WORDS if FLAG_BITS[kind] & flags):
            found = [x.notice for own in self._found.values() for x in own if x.flag == flag]
            if len({notice and notice.message for notice in found}) == 1 and found[0]:
                notices.append(found[0])
        return notices

    def caught(
        self, flags: int, inputs: Sequence[Any], parameters: Sequence[Any], one_thread: bool = False
    ) -> list[Notice]:
        """The warnings of a call with these inputs, which may be written."""
        notices = self.sole(flags)
        flags &= ~sum(notice.flag for notice in notices)
        if not any(x.notice and x.flag & flags for own in self._found.values() for x in own):
            return notices
        try:
            with COMPILER:
                probe = self._probe
            words = probe(inputs, parameters, one_thread)[1]
        except Exception:  # the call itself went well
            config.debug_exception()
            return notices
        for word, suspects in zip(words, self._probed.values(), strict=False):
            found = (x for bit, x in enumerate(suspects) if word >> bit & 1 and x.flag & flags)
            notices += [x.notice for x in found if x.notice]
        return [*dict.fromkeys(notices)]

    def _in(self, s: Statement, kinds: set[str]) -> Iterator[_Suspect]:
        if isinstance(s, Extern) and any(dtype.kind in "fc" for dtype in s.dtypes):
            yield from (_Suspect(FLAG_BITS[kind], None) for kind in kinds)
        for d in s.definitions if isinstance(s, Realize) else ():
            if d.combine:
                raised = _raised_by(apply(d.combine, (expr.read(d.func), d.value), d.func.dtype))
                yield from (_Suspect(FLAG_BITS[kind], None) for kind in raised if kind in kinds)
        for e in postorder(exprs_of(s)):
            if isinstance(e, Apply):
                for kind in (kind for kind in _raised_by(e) if kind in kinds):
                    words = self._words_for(e)
                    notice = self._notice(f"{WORDS[kind]} encountered in {words}", s.line)
                    yield _Suspect(FLAG_BITS[kind], notice if words else None, e)

    def _notice(self, message: str, line: int) -> Notice:
        """At the statement's own line, or else at the one that leads into another module."""
        code = self._function.__code__
        if not isinstance(line, Line):
            line = code.co_firstlineno
        elif line.code.co_filename != code.co_filename:
            line = line.entry
        return Notice(message, code.co_filename, int(line), self._function.__globals__)

    @cached_property
    def _probe(self) -> Executable:
        """Its exits give a word for each statement with suspects."""
        marks: dict[Statement, Func] = {}
        for s, found in self._found.items():
            if named := [x for x in found if x.notice][:_BITS]:
                marks[s] = index.dense_func("raised", INDEX)
                self._probed[marks[s]] = named
        words = tuple(map(expr.read, marks.values()))

        def probed(block: Block) -> Block:
            result: list[Statement] = []
            for s in block:
                result += _marking(s, marks[s], self._probed[marks[s]]) if s in marks else ()
                if isinstance(s, Exit) and s.code >= 0:
                    s = Exit(0, words)
                elif isinstance(s, Check) and s.failure.code >= 0:
                    s = replace(s, failure=Exit(0, words))
                result.append(map_blocks(s, probed))
            return tuple(result)

        start = [s for f in marks.values() for s in (Allocate(f), scalar_store(f, (), ZERO))]
        program = replace(self._program, body=(*start, *probed(self._program.body)))
        return Compiler(self._options).executable(program, f"{self._function.__name__}'s probe")


def _heard(block: Block, kinds: set[str]) -> Iterator[tuple[Statement, set[str]]]:
    for s in block:
        yield s, kinds
        for inner in blocks_of(s):
            yield from _heard(inner, kinds - s.kinds if isinstance(s, Quiet) else kinds)


def _marking(s: Statement, word: Func, suspects: list[_Suspect]) -> Iterator[Statement]:
    """What sets the bit of each suspect that raises its flag in the statement."""
    bits: dict[Expr, Expr] = {}  # of each node and those below it
    for e in postorder(exprs_of(s)):
        parts = [bits[a] for a in e.args]
        if isinstance(e, Choose):
            parts[1:] = [expr.choose(e.args[0], *parts[1:])]
        for bit, x in enumerate(suspects):
            if x.node and x.node is e:
                parts.append(expr.where(_raises(x.node, x.flag), index.of(1 << bit), ZERO))
        bits[e] = _union(parts)
    if not isinstance(s, Realize):
        yield Realize((), (Definition(word, (), _union([bits[e] for e in exprs_of(s)]), _OR),))
        return
    for d in s.definitions:
        yield Realize(s.domain, (Definition(word, (), bits[d.value], _OR, d.where),))


def _union(words: list[Expr]) -> Expr:
    words = [word for word in dict.fromkeys(words) if word is not ZERO]
    return reduce(lambda a, b: apply(_OR, (a, b), INDEX), words) if words else ZERO


def _raises(e: Apply, flag: int) -> Expr:
    """A condition under which the node is sure to raise a flag that it can raise."""

    def test(name: str, *args: Expr) -> Expr:
        return apply(ops.OPS[name], args, BOOL)

    floats = [a for a in e.args if a.dtype.kind in "fc"]
    are_finite = expr.all_of(*(test("isfinite", a) for a in floats))
    zeros = [test("equal", a, expr.const(0, a.dtype)) for a in e.args]
    if e.dtype.kind not in "fc":
        if flag == FLAG_BITS["over"]:
            return FALSE
        return zeros[-1] if flag == FLAG_BITS["divide"] else expr.negation(are_finite)
    if flag == FLAG_BITS["invalid"]:
        return expr.all_of(test("isnan", e), *(expr.negation(test("isnan", a)) for a in floats))
    blows_up = expr.all_of(test("isinf", e), are_finite)
    if not {"divide", "over"} <= {*_raised_by(e)}:
        return blows_up
    is_pole = expr.any_of(*zeros)
    return expr.all_of(blows_up, is_pole if flag == FLAG_BITS["divide"] else expr.negation(is_pole))


def _raised_by(e: Expr) -> tuple[str, ...]:
    """The kinds of error that a node can raise."""
    if not isinstance(e, Apply) or e.op.harmless:
        return ()
    operands = (a if isinstance(a, Const) else (e.args.index(a), a.dtype) for a in e.args)
    return _tried(e.op, e.dtype, *operands)


@cache
def _tried(op: ops.Op, dtype: DType, *operands: Const | tuple[int, DType]) -> tuple[str, ...]:
    """NumPy shows which, on extreme values. An operand that varies does so along its own axis."""
    given = [
        x.value if isinstance(x, Const) else _extremes(x[1]).reshape(-1, *[1] * x[0])
        for x in operands
    ]
    said: set[str] = set()
    with np.errstate(all="call", call=lambda words, _: said.add(words)):
        try:
            ops.evaluate(op, given, dtype)
        except ValueError:  # a negative power of an integer
            return ()
    return tuple(kind for kind, words in WORDS.items() if words in said)


def _extremes(dtype: DType) -> np.ndarray[Any, Any]:
    if dtype.kind not in "fc":
        ends = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return np.append(np.array([-1, 0, 2]).astype(dtype), np.array(ends, dtype))
    limits = np.finfo(dtype)
    sizes = np.array([0, limits.smallest_subnormal, 0.5, 1, 2, limits.max, np.inf], limits.dtype)
    reals = np.concatenate([sizes, -sizes, np.full(1, np.nan, limits.dtype)])
    if dtype.kind == "f":
        return reals
    return np.stack(np.meshgrid(reals, reals), axis=-1).view(dtype).ravel()
