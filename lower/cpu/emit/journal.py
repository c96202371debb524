"""Saving elements of inputs in the runtime's journal."""

from __future__ import annotations

from functools import cache

from lower.cpu.emit.frame import CALL, Frame
from lower.cpu.emit.values import NULL, i64, part_count
from tracer.ir import index
from tracer.ir.program import Save


def save(frame: Frame, s: Save) -> None:
    b, size = frame.b, s.func.dtype.itemsize
    first = b.offset(frame.data(s.func), s.func.unit, frame.value(s.offset))
    is_input = s.func in frame.inputs

    def call_runtime() -> None:
        storage = NULL if is_input else b.load(frame.handles[s.func], "ptr")
        run = frame.value(s.count), b.binary("mul", frame.value(s.stride), s.func.unit), i64(size)
        frame.check_status(b.runtime("accel_save", CALL, storage, first, *run))

    if s.count is not index.ONE or not is_input:
        return call_runtime()
    # A scalar loop cannot afford a call for each store.
    b.unit.definitions.setdefault("try_marking", _marking_function())
    call, part_size = b.convert("ptrtoint", CALL, "i64"), size // part_count(s.func.dtype)
    for offset in range(0, size, part_size):
        address = b.convert("ptrtoint", b.offset(first, 1, offset), "i64")
        page = b.call("i64", "@try_marking", call, address, i64(part_size))
        with b.when(b.compare("eq", page, 0), rarely=True):
            call_runtime()


@cache
def _marking_function() -> str:
    from lower.cpu.native.translate import translate
    from lower.cpu.runtime import journal

    text = translate([journal], ["try_marking"], "")
    return text.replace("define i64 ", "define internal i64 ")
