"""Calls of native routines, by each convention."""

from __future__ import annotations

import re

from lower.analysis.calls import routine_work
from lower.cpu.emit.frame import CALL, Frame
from lower.cpu.emit.storage import words
from lower.cpu.emit.values import Value, stored_kind
from tracer.ir.expr import Expr
from tracer.ir.program import Extern, Operand
from tracer.ir.routines.table import RETURNED, Convention

_LONG_WORK = 1 << 14  # less than this ends before the runtime could help


def extern(frame: Frame, s: Extern) -> None:
    if s.routine.convention is Convention.DRAW:
        from lower.cpu.emit.draws import draw  # it imports numpy.random

        return draw(frame, s)
    if s.routine.uses_blas:
        from lower.cpu.emit.blas import sparing_our_cores  # few kernels need it

        with sparing_our_cores(frame, s):
            return _call(frame, s)
    return _call(frame, s)


def _call(frame: Frame, s: Extern) -> None:
    b = frame.b
    if s.routine.convention is not Convention.OWN:
        work = frame.value(routine_work(s))
        if (is_long := b.compare("sge", work, _LONG_WORK)).constant != 0:
            with b.when(is_long):
                b.runtime("accel_before_extern", CALL, work)
    before = b.runtime("accel_get_flags") if s.routine.is_quiet else None
    _CALLERS[s.routine.convention](frame, s, frame.imported(s.routine, s.dtypes))
    if before is not None:
        b.runtime("accel_set_flags", before)


def _steps(frame: Frame, window: Operand) -> list[Value]:
    itemsize = window.func.dtype.itemsize
    return [frame.b.binary("mul", frame.value(e), itemsize) for e in window.strides]


def _dimensions(s: Extern) -> list[Expr]:
    """The loop's extent, then each core dimension once, in the order of the signature."""
    assert s.routine.ufunc is not None
    core: dict[str, Expr] = {}
    groups = re.findall(r"\((.*?)\)", s.routine.ufunc.signature or "")
    for window, group in zip(s.windows, groups, strict=False):
        for name, extent in zip(re.findall(r"\w+", group), window.extents[1:], strict=True):
            core.setdefault(name, extent)
    return [s.windows[0].extents[0], *core.values()]


def _call_loop(frame: Frame, s: Extern, record: Value) -> None:
    b = frame.b
    dimensions = [frame.value(e) for e in _dimensions(s)]
    pointers = [frame.pointer(window.func, window.offset) for window in s.windows]
    steps = [_steps(frame, window) for window in s.windows]
    ordered = [row[0] for row in steps] + [step for row in steps for step in row[1:]]
    with b.when(b.compare("sgt", dimensions[0], 0)):
        loop, data = b.load(record, "ptr"), b.load(b.offset(record, 8, 1), "ptr")
        arrays = words(b, pointers, "operands"), words(b, dimensions, "extents")
        before = b.runtime("accel_get_flags")
        b.call("void", loop.text, *arrays, words(b, ordered, "strides"), data)
        with b.when(b.compare("ne", before, 0), rarely=True):
            b.runtime("accel_set_flags", b.binary("or", before, b.runtime("accel_get_flags")))


def _c_argument(frame: Frame, x: Operand | Expr) -> Value:
    if isinstance(x, Operand):
        return frame.pointer(x.func, x.offset)
    value = frame.value(x)
    # Some C compilers count on the caller to have widened a narrow integer.
    return frame.b.resize(value, "i32", x.dtype.kind == "i") if value.bits < 32 else value


def _call_c(frame: Frame, s: Extern, record: Value) -> None:
    b, uses = frame.b, s.routine.uses
    arguments = [_c_argument(frame, x) for x in s.arguments]
    passed = [x for x, use in zip(arguments, uses, strict=True) if use != RETURNED]
    function = b.load(record, "ptr").text
    if RETURNED in uses:
        place = uses.index(RETURNED)
        b.store(arguments[place], b.call(stored_kind(s.dtypes[place]), function, *passed))
    else:
        b.call("void", function, *passed)


def _call_own(frame: Frame, s: Extern, record: Value) -> None:
    b = frame.b
    arguments = [_c_argument(frame, x) for x in s.arguments]
    frame.check_status(b.call("i64", b.load(record, "ptr").text, CALL, *arguments))


_CALLERS = {Convention.LOOP: _call_loop, Convention.OWN: _call_own, Convention.C: _call_c}
