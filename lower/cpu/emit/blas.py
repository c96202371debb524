"""Keeping a call of BLAS on one thread, where its others would cost more than they give.

They spin for a tenth of a second after the call, on the cores that our own threads want.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from lower.analysis.calls import keeps_to_one_thread, routine_work
from lower.cpu.emit.frame import CALL, Frame
from lower.cpu.emit.values import Value, i32
from tracer.ir import index
from tracer.ir.expr import TRUE, Expr
from tracer.ir.index import ZERO
from tracer.ir.program import Extern, Parallel
from tracer.ir.routines.table import named

_LOAD_WORK = 12  # for each element, which is most of a product with a vector
_LEAST_WORK = 1 << 22  # of our own; for less, the spinning costs next to nothing


@contextmanager
def sparing_our_cores(frame: Frame, s: Extern) -> Iterator[None]:
    ours, theirs = _work_beside(frame, s)
    if ours is ZERO or keeps_to_one_thread(s) is TRUE or not _is_known():
        yield
        return
    b, earlier = frame.b, frame.b.variable("i32")
    b.store(earlier, i32(0))
    with b.when(frame.value(index.at_least(ours, _LEAST_WORK))):
        threads = _call(frame, "get_threads", "i32")
        others = b.binary("sub", b.resize(threads, "i64"), 1)
        pays = b.compare("sle", b.binary("mul", others, frame.value(theirs)), frame.value(ours))
        has_pool = b.compare("sgt", b.runtime("accel_count_threads", CALL), 1)
        with b.when(b.binary("and", b.binary("and", pays, has_pool), _is_only_thread(frame))):
            b.store(earlier, threads)
            _call(frame, "set_threads", "void", i32(1))
    yield
    with b.when(b.compare("ne", threads := b.load(earlier, "i32"), 0)):
        _call(frame, "set_threads", "void", threads)


def _work_beside(frame: Frame, s: Extern) -> tuple[Expr, Expr]:
    """That of our threads and that of BLAS in the same block, as far as it is known by now."""

    def known(work: Expr) -> bool:
        return not work.funcs and all(map(frame.sees, work.free))

    block = frame.survey.block_of(s)
    ours = [t.work for t in block if isinstance(t, Parallel)]
    theirs = [_blas_work(t) for t in block if isinstance(t, Extern) and t.routine.uses_blas]
    if frame.outer or not all(map(known, theirs)):
        return ZERO, ZERO
    return index.add(*filter(known, ours)), index.add(*theirs)


def _blas_work(s: Extern) -> Expr:
    return index.add(routine_work(s), *(index.mul(_LOAD_WORK, *w.extents) for w in s.windows))


def _is_known() -> bool:
    try:
        return bool(named("blas.set_threads"))
    except LookupError:
        return False


def _is_only_thread(frame: Frame) -> Value:
    """The setting is for the whole process. This reads no other thread's state, so needs no GIL."""
    b, own = frame.b, _call(frame, "this_thread", "i64")
    first = _call(frame, "first_thread", "i64", _call(frame, "interpreter", "i64"))
    following = _call(frame, "next_thread", "i64", own)
    return b.binary("and", b.compare("eq", first, own), b.compare("eq", following, 0))


def _call(frame: Frame, title: str, result: str, *arguments: Value) -> Value:
    b, record = frame.b, frame.imported(named(f"blas.{title}"))
    return b.call(result, b.load(record, "ptr").text, *arguments)
