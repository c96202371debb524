"""Moving a loop nest into a function of its own, which LLVM can optimise apart from the rest.

The nest is written with the Frame's own names. Whatever values of the outer function turn up in its
text become the arguments. It works on copies of the outer variables, so they stay in registers.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from lower.cpu.emit.builder import Builder
from lower.cpu.emit.frame import CALL, Frame
from lower.cpu.emit.values import Value, i32
from tracer.ir.program import Statement
from tracer.ir.walk import escapes

# A nest gives the code of an exit; or this, if it ends; or more, for each Scope that it may leave.
_ENDED = 1 << 30
_OUTER_NAME = re.compile(r"(%v\d+|%arguments|%results)")
_COPIES_IN, _COPIES_OUT = "; copies in", "; copies out"


def outline(frame: Frame, s: Statement, write: Callable[[Frame, Statement], None]) -> None:
    outer, scopes = frame.b, escapes(s) if frame.labels else []
    b = Builder(outer.unit, outer.depth, "wc")
    ends = {scope: b.label() for scope in scopes}
    with frame.apart(s, b, ends):
        b.do(_COPIES_IN)
        write(frame, s)
        b.store(frame.code, i32(_ENDED))
        for code, end in enumerate(ends.values(), _ENDED + 1):
            b.do("br label %ended")
            b.start(end)
            b.store(frame.code, i32(code))
        b.fall_into("ended")
        b.do(_COPIES_OUT)
        may_exit = frame.may_exit
        frame.join_ways_out()
        b.do(f"ret {b.load(frame.code, 'i32')}")

    text, arguments = _closed(outer, b.text("internal i32 @nest() noinline nounwind"))
    status = outer.call("i32", outer.unit.define("nest", text), CALL, *arguments)
    if may_exit:
        with outer.when(outer.compare("slt", status, _ENDED), rarely=True):
            frame.leave(status)
    for code, scope in enumerate(scopes, _ENDED + 1):
        with outer.when(outer.compare("eq", status, code)):
            frame.leave_scope(scope)


def _closed(outer: Builder, text: str) -> tuple[str, list[Value]]:
    """The function with its parameters, which are named by their order; and the arguments."""
    parts = _OUTER_NAME.split(text)
    names = {name: f"%p{k}" for k, name in enumerate(dict.fromkeys(parts[1::2]))}
    parts[1::2] = map(names.__getitem__, parts[1::2])
    arguments, parameters, copies_in, copies_out = [], [str(CALL)], [], []
    for name, own in names.items():
        x = outer.values[int(name[2:])] if name[1] == "v" else Value("ptr", 1, name)
        arguments.append(x)
        if kind := outer.contents.get(name):
            copies_in.append(f"{own} = alloca {kind}\n" + _copy(kind, f"{own}.outer", own))
            copies_out.append(_copy(kind, own, f"{own}.outer"))
        parameters.append(f"{x.type} {own}{'.outer' if kind else ''}")
    text = "".join(parts).replace("@nest()", f"@nest({', '.join(parameters)})", 1)
    text = text.replace(_COPIES_IN, "\n".join(copies_in), 1)
    return text.replace(_COPIES_OUT, "\n".join(copies_out), 1), arguments


def _copy(kind: str, source: str, to: str) -> str:
    load = f"{source}.was = load {kind}, ptr {source}, align 1"
    return f"{load}\nstore {kind} {source}.was, ptr {to}, align 1"
