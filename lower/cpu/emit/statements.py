"""Statements, and the functions that hold them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import numpy as np

from lower.analysis.calls import Procedure
from lower.analysis.draws import is_draw
from lower.cpu import abi
from lower.cpu.emit import helpers, indices, journal, shuffles, storage
from lower.cpu.emit.builder import Unit
from lower.cpu.emit.bundles import find_bundles
from lower.cpu.emit.cells import ARGUMENTS, bind_arguments, store_number
from lower.cpu.emit.extern import extern
from lower.cpu.emit.frame import CALL, Frame, Survey
from lower.cpu.emit.idle import is_safe_when_idle
from lower.cpu.emit.memory import Access
from lower.cpu.emit.operations import operate
from lower.cpu.emit.outlining import outline
from lower.cpu.emit.temperature import is_hot, is_mostly_cold
from lower.cpu.emit.values import (
    Number,
    Value,
    from_parts,
    i32,
    i64,
    kind_of,
    map_parts,
    part_count,
    parts_of,
)
from lower.loops.ir import (
    Acquire,
    Assign,
    Combine,
    Convert,
    Fetch,
    Lanes,
    Load,
    Poll,
    Prefetch,
    Release,
    SharedParallel,
    Staged,
    Steps,
    Store,
)
from tracer.ir import index
from tracer.ir.expr import Expr, Func, Role, conjuncts, is_op
from tracer.ir.ops import IMAG
from tracer.ir.program import (
    RAISED,
    UNDO,
    Block,
    BorrowItem,
    CountThreads,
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
    Save,
    Scope,
    Slot,
    Take,
    TakeItem,
    While,
)
from tracer.ir.routines.table import RETURNED
from tracer.ir.walk import contains, find_all

RESULTS = Value("ptr", 1, "%results")
_STATEMENTS_PER_BLOCK = 256  # LLVM's schedulers take quadratic time over one basic block


def block(frame: Frame, body: Block) -> None:
    with frame.scope():
        _run(frame, body)


def _run(frame: Frame, body: Block) -> None:
    bundles = find_bundles(body, frame.lanes) if frame.lanes > 1 and frame.b.mask is None else {}
    is_done = False
    for count, statement in enumerate(body, 1):
        if is_done:
            is_done = False
        elif count < len(body) and storage.can_move(frame, statement, body[count]):
            _EMITTERS[type(statement)](frame, statement, is_done := True)
        elif statement in bundles and isinstance(statement, Store):
            _store_in_bundle(frame, statement, bundles[statement])
        elif frame.b.is_cold and is_hot(statement):
            outline(frame, statement, _EMITTERS[type(statement)])
        else:
            _EMITTERS[type(statement)](frame, statement)
        if count % _STATEMENTS_PER_BLOCK == 0 and frame.lanes == 1:
            frame.b.end_block()


def finish(frame: Frame, signature: str, is_saved: Value | None = None) -> str:
    """The function's text, ending in the one way out that all paths take."""
    b = frame.b
    b.store(frame.code, i32(0))
    frame.join_ways_out()
    if frame.has_bypassed:
        b.do("call void @llvm.x86.sse.sfence()")  # other threads may read the result next
    storage.release_all(frame)
    code = b.load(frame.code, "i32")
    if is_saved:
        code = b.select(b.binary("and", is_saved, b.compare("eq", code, RAISED)), i32(UNDO), code)
    b.do(f"ret {code}")
    return b.text(f"{signature} {'noinline optnone ' * b.is_cold}nounwind")


# Values and memory


def _let(frame: Frame, s: Let) -> None:
    frame.bind(s.sym, frame.meaning(s.value))


def _access(frame: Frame, func: Func, address: Expr) -> Access:
    return Access(frame.b, frame.data(func), func.dtype, frame.index(address), func.packing)


def _load(frame: Frame, s: Load) -> None:
    def last_address() -> Value | None:
        last = index.address([index.sub(n, 1) for n in s.func.extents], s.func.strides)
        return frame.value(last) if all(map(frame.sees, last.free)) else None

    if s.func in frame.flags and frame.lanes == 1:  # LLVM would compare it anew in each turn
        frame.bind(s.sym, frame.b.resize(frame.b.load(frame.data(s.func), "i8"), "i1"))
    else:
        frame.bind(s.sym, _access(frame, s.func, s.address).load(last_address))


def _operands(frame: Frame, s: Store) -> tuple[Access, Number]:
    """A part of a complex element is stored as one of twice as many real ones."""
    if s.part is None:
        value = frame.number(s.value)
        return _access(frame, s.func, s.address), value
    value = parts_of(frame.number(s.value))[s.part is IMAG]
    dtype = np.finfo(s.func.dtype).dtype
    if s.func.packing:
        data = frame.b.offset(frame.data(s.func), dtype.itemsize, int(s.part is IMAG))
        return Access(frame.b, data, dtype, frame.index(s.address), s.func.packing), value
    address = frame.index(index.add(index.mul(s.address, 2), int(s.part is IMAG)))
    return Access(frame.b, frame.data(s.func), dtype, address), value


def _store(frame: Frame, s: Store) -> None:
    access, value = _operands(frame, s)
    access.store(value, frame.lanes, s.combine)


def _staged(frame: Frame, s: Staged) -> None:
    b, size, data = frame.b, s.func.dtype.itemsize, frame.data(s.func)
    is_wanted, start = frame.value(s.is_wanted), frame.value(s.start)
    frame.names[s.func] = b.select(
        is_wanted, b.offset(frame.data(s.stage), size, b.negate(start)), data
    )
    block(frame, s.body)
    frame.names[s.func] = data
    with b.when(is_wanted):
        length = b.binary("mul", frame.value(s.count), size)
        helpers.call(frame, "stream", b.offset(data, size, start), frame.data(s.stage), length)
    frame.has_bypassed = True


def _store_in_bundle(frame: Frame, s: Store, bundle: list[Store]) -> None:
    """The first of a bundle does them all, if they lie so far apart in the lanes."""
    if frame.index(s.address).step != len(bundle):
        _store(frame, s)
    elif s is bundle[0]:
        _access(frame, s.func, s.address).store_interleaved([frame.number(t.value) for t in bundle])


def _prefetch(frame: Frame, s: Prefetch) -> None:
    pointer = _access(frame, s.func, s.address).first
    frame.b.do(f"call void @llvm.prefetch({pointer}, i32 0, i32 2, i32 1)")


def _assign(frame: Frame, s: Assign) -> None:
    b, lanes = frame.b, frame.lanes if s.register.varying else 1
    parts, is_first = parts_of(frame.number(s.value)), not frame.has_register(s.register)
    for variable, part in zip(frame.variables(s.register), parts, strict=True):
        part = b.splat(part, lanes)
        if part.kind != (kind := frame.kind_in(s.register)):
            part = (
                part.wide if part.wide and part.wide.kind == kind else b.convert("sext", part, kind)
            )
        if lanes > 1 and b.mask is not None and not is_first:
            part = b.select(b.mask, part, b.load(variable, part.kind, lanes))
        b.store(variable, part)


def _fetch(frame: Frame, s: Fetch) -> None:
    kind, lanes = frame.kind_in(s.register), frame.lanes if s.register.varying else 1
    parts = [frame.b.load(variable, kind, lanes) for variable in frame.variables(s.register)]
    is_widened = kind != kind_of(s.register.dtype)
    frame.bind(s.sym, frame.b.mask_from(parts[0]) if is_widened else from_parts(parts))


# Lanes


def _lanes(frame: Frame, s: Lanes) -> None:
    assert frame.lanes == 1, "Lanes do not nest"
    frame.lanes, frame.lane = s.count, s.var
    with frame.scope():
        frame.bind(s.var, indices.lane_number(s.count))
        _run(frame, s.body)
    frame.lanes, frame.lane = 1, None


def _in_all_lanes(frame: Frame, e: Expr) -> Number:
    return map_parts(lambda part: frame.b.splat(part, frame.lanes), frame.number(e))


def _combine(frame: Frame, s: Combine) -> None:
    dtype = s.value.dtype
    if s.op.name == "logical_or" and s.bits == frame.lanes - 1:
        frame.bind(s.sym, frame.b.any(frame.value(s.value)))
        return

    def combine(x: Number, y: Number) -> Number:
        return operate(frame.b, s.op, (x, y), (dtype, dtype), dtype)

    frame.bind(s.sym, shuffles.butterfly(frame.b, _in_all_lanes(frame, s.value), s.bits, combine))


def _convert(frame: Frame, s: Convert) -> None:
    tiles = zip(*(parts_of(_in_all_lanes(frame, e)) for e in s.values), strict=True)
    moved = [shuffles.rearrange(frame.b, list(tile), s.sources) for tile in tiles]
    for sym, *parts in zip(s.syms, *moved, strict=True):
        frame.bind(sym, from_parts(parts))


# Control flow


def _if(frame: Frame, s: If) -> None:
    b, condition = frame.b, frame.value(s.condition)
    condition = condition.scalar or condition

    def arm(holds: bool) -> None:
        b.assume(condition, holds)
        for part in conjuncts(s.condition) if holds and condition.lanes == 1 else ():
            b.assume(frame.value(part))
        body, is_short = s.then if holds else s.otherwise, frame.has_short_turns
        frame.has_short_turns = is_short and (frame.lanes > 1 or not _takes_long(body))
        block(frame, body)
        frame.has_short_turns = is_short

    settled = b.settled(condition)
    if settled is not None:
        block(frame, s.then if settled else s.otherwise)
    elif condition.lanes > 1:
        for holds, body in ((True, s.then), (False, s.otherwise)):
            if body:
                mask = b.active(condition if holds else b.invert(condition))
                blind = is_safe_when_idle(frame, body)
                with b.scope() if blind else b.when(b.any(mask)), b.under(mask):
                    arm(holds)
    elif s.then and isinstance(store := s.then[0], Store) and store.is_erratic:
        access, value = _operands(frame, store)
        access.store_or_discard(value, condition)
    elif not s.otherwise and s.then and isinstance(end := s.then[0], Exit) and not end.values:
        frame.leave_if(condition, end.code)
    elif s.otherwise:
        if any(is_op(c, "usually") for c in conjuncts(s.condition)):
            b.either(b.invert(condition), lambda: arm(False), lambda: arm(True), rarely=True)
        else:
            b.either(condition, lambda: arm(True), lambda: arm(False))
    else:
        is_rare = is_op(s.condition, "logical_not") and is_op(s.condition.args[0], "usually")
        with b.when(condition, rarely=is_rare):
            arm(True)


@contextmanager
def _in_turn(frame: Frame, body: Block) -> Iterator[None]:
    outer, frame.has_short_turns = frame.has_short_turns, not _takes_long(body)
    with frame.scope():
        yield
    frame.has_short_turns = outer


def _takes_long(body: Block) -> bool:
    """Whether each run of it calls a task or a routine."""
    return any(
        _takes_long(s.body)
        if isinstance(s, (Scope, Quiet))
        else isinstance(s, (Parallel, Extern)) and not is_draw(s)
        for s in body
    )


def _for(frame: Frame, s: For) -> None:
    b, extent = frame.b, frame.value(s.extent)
    if extent.integer is not None and extent.integer <= 0:
        return
    turns = nullcontext(i64(0)) if extent.integer == 1 else b.count(i64(0), extent)
    with b.when(b.compare("sgt", extent, 0)), turns as turn, _in_turn(frame, s.body):
        frame.bind(s.var, turn)
        _run(frame, s.body)


def _steps(frame: Frame, s: Steps) -> None:
    b, last, place = frame.b, frame.value(s.last), frame.b.variable("i64")
    b.store(place, frame.value(s.start))
    ending, done = b.label(), b.label()
    with b.loop() as head, frame.scope():
        frame.bind(s.var, here := b.load(place, "i64"))
        _run(frame, s.body)
        b.store(place, following := b.here("i64", 1, f"freeze {b.binary('add', here, s.size)}"))
        b.branch(b.compare("sgt", following, last), ending, head)
        b.start(ending)
        b.store(place, last)
        b.branch(b.compare("eq", following, b.binary("add", last, s.size)), done, head)
    b.start(done)


def _while(frame: Frame, s: While) -> None:
    b = frame.b
    with b.loop() as head:
        with _in_turn(frame, s.body):
            _run(frame, s.body)
        b.do(f"br label %{head}")
    b.start(b.label())


def _scope(frame: Frame, s: Scope) -> None:
    end = frame.b.label()
    frame.labels[s.label] = end, len(frame.quiets)
    block(frame, s.body)
    frame.b.fall_into(end)


def _leave(frame: Frame, s: Leave) -> None:
    frame.leave_scope(s.label)


def _quiet(frame: Frame, s: Quiet) -> None:
    b = frame.b
    silenced = sum(abi.FLAG_BITS[kind] for kind in s.kinds)
    allowed = b.binary("or", b.runtime("accel_get_flags"), ~silenced)

    def end() -> None:
        raised = b.runtime("accel_get_flags")
        kept = b.binary("and", raised, allowed)
        with b.when(b.compare("ne", kept, raised), rarely=True):
            b.runtime("accel_set_flags", kept)

    frame.quiets.append(end)
    with b.scope():  # the same expression is computed again outside, where its errors count
        _run(frame, s.body)
    frame.quiets.pop()()


def _exit(frame: Frame, s: Exit) -> None:
    b = frame.b
    for position, x in enumerate(s.values):
        cell = b.offset(RESULTS, abi.CELL_BYTES, position)
        if isinstance(x, Func | Slot):
            b.store(cell, storage.export(frame, x))
        else:
            store_number(frame, cell, x)
    frame.leave(s.code)


def _poll(frame: Frame, s: Poll) -> None:
    b = frame.b
    if frame.countdown is None:
        frame.countdown = frame.home.variable("i64")
        frame.home.prologue.append(f"store i64 {abi.POLL_WORK}, {frame.countdown}")
    left = b.binary("sub", b.load(frame.countdown, "i64"), frame.value(s.work))
    b.store(frame.countdown, left)
    # Unsigned, so that a negative amount of work cannot put the next look off.
    with b.when(b.compare("ugt", left, abi.POLL_WORK), rarely=True):
        settled, pause = i64(s.is_settled and frame.outer is None), i64(abi.POLL_WORK)
        if s.slot and s.home and frame.outer is None:
            pointers = b.load(frame.slots[s.slot], "ptr"), frame.data(s.home)
            is_home = b.compare("eq", *[b.convert("ptrtoint", p, "i64") for p in pointers])
            settled, pause = b.resize(is_home, "i64"), b.select(is_home, pause, 0)
        b.store(frame.countdown, pause)
        frame.check_status(b.runtime("accel_poll_at", CALL, settled))
        if frame.failure:  # this turn may be endless, and one that Python does not reach
            frame.leave_if(b.compare("ne", b.load(frame.data(frame.failure), "i8"), 0), 0)


# Tasks


def _parallel(frame: Frame, s: Parallel) -> None:
    b, turns = frame.b, frame.value(s.extent)
    with b.when(b.compare("sgt", turns, 0)):
        task, captured = _shared_task(frame, s) if type(s) is SharedParallel else _task(frame, s)
        closure, work = storage.words(b, captured, "closure"), frame.value(s.work)
        if frame.survey.has_failing_turns:  # one after such a turn may be endless
            b.runtime("accel_keep_order", CALL)
        if s.places:
            places = frame.value(s.places)
            status = b.runtime("accel_in_rounds", CALL, task, closure, turns, work, places)
        else:
            status = helpers.call(frame, "run", task, closure, turns, work)
        frame.check_status(status)


def _count_threads(frame: Frame, s: CountThreads) -> None:
    frame.bind(s.sym, frame.b.runtime("accel_count_threads", CALL))


def _task(outer: Frame, s: Parallel) -> tuple[Value, list[Value]]:
    """Define the task that runs a range of turns. Gives it, and what its closure must hold."""
    unit = outer.b.unit
    frame = Frame(unit, outer.survey, outer)
    owned = (x.func in frame.survey.held for x in find_all(Acquire, s.body))
    frame.counts_holders = any(owned) or contains(TakeItem, s.body)
    flags = (x.func for x in find_all(Load, s.body) if x.func.role is Role.FAILURE)
    frame.failure = next(filter(outer.sees, flags), None)
    scratch = {
        x.func: x
        for x in s.body
        if isinstance(x, Acquire)
        and x.func not in frame.survey.held
        and all(map(outer.sees, x.size.free))
    }
    for x in s.body:
        if isinstance(x, Acquire) and x.func in scratch and x.size is not scratch[x.func].size:
            del scratch[x.func]
    _run(frame, tuple(scratch.values()))
    body = tuple(x for x in s.body if not (isinstance(x, Acquire | Release) and x.func in scratch))
    b, begin, end = frame.b, Value("i64", 1, "%begin"), Value("i64", 1, "%end")
    with b.when(b.compare("slt", begin, end)), b.count(begin, end) as turn, _in_turn(frame, body):
        frame.bind(s.var, turn)
        _run(frame, body)
    # Nests that differ only in what they capture share a task, as an unrolled loop's turns do.
    text = finish(frame, f"internal i32 @task({CALL}, ptr %closure, {begin}, {end}) noinline")
    return Value("ptr", 1, unit.define("task", text)), frame.captured


def _shared_task(frame: Frame, s: SharedParallel) -> tuple[Value, list[Value]]:
    """It is written where nothing is known of the values that it will be given."""
    unit = frame.b.unit
    if s.code not in unit.subroutines:
        blank = Frame(unit, Survey(Program((), (), (s.code.loop,))))
        places: dict[str, tuple[int, int]] = {}
        for position, name in enumerate(s.code.names):
            is_func = isinstance(name, Func)
            kind, count = ("ptr", 1) if is_func else (kind_of(name.dtype), part_count(name.dtype))
            parts = [Value(kind, 1, f"%given{position}.{k}") for k in range(count)]
            places |= {part.text: (position, k) for k, part in enumerate(parts)}
            blank.bind(name, from_parts(parts))
        task, captured = _task(blank, s.code.loop)
        unit.subroutines[s.code] = task, [places[value.text] for value in captured]
    task, wanted = unit.subroutines[s.code]
    given = [(s.given[position], k) for position, k in wanted]
    return task, [
        frame.data(x) if isinstance(x, Func) else parts_of(frame.number(x))[k] for x, k in given
    ]


# Procedures


def _extern(frame: Frame, s: Extern) -> None:
    if not isinstance(s.routine, Procedure):
        return extern(frame, s)
    b, loops = frame.b, s.routine.program
    count = len(loops.inputs) + len(loops.parameters)
    cells = b.buffer(abi.CELL_BYTES * count, "arguments")
    for position, x in enumerate(s.arguments[:count]):
        cell = b.offset(cells, abi.CELL_BYTES, position)
        if isinstance(x, Operand):
            b.store(cell, frame.data(x.func))
        else:
            store_number(frame, cell, x)
    code = b.call("i32", _procedure(b.unit, s.routine), CALL, cells)
    frame.fail_if(b.compare("eq", code, RAISED))
    if RETURNED in s.routine.uses:
        b.store(frame.data(s.windows[-1].func), code)


def _procedure(unit: Unit, procedure: Procedure) -> str:
    """Its inputs have no handles: as for a task, their storage outlives it."""
    if procedure not in unit.procedures:
        frame = Frame(unit, Survey(procedure.program))
        frame.b.is_cold = is_mostly_cold(procedure.program, is_called_often=True)
        bind_arguments(frame, procedure.program)
        block(frame, procedure.program.body)
        signature = f"internal i32 @procedure({CALL}, {ARGUMENTS}) noinline"
        unit.procedures[procedure] = unit.define("procedure", finish(frame, signature))
    return unit.procedures[procedure]


_EMITTERS: dict[type, Callable[..., None]] = {
    Let: _let,
    Load: _load,
    Store: _store,
    Prefetch: _prefetch,
    Assign: _assign,
    Fetch: _fetch,
    Lanes: _lanes,
    Combine: _combine,
    Convert: _convert,
    If: _if,
    For: _for,
    Steps: _steps,
    Staged: _staged,
    While: _while,
    Scope: _scope,
    Leave: _leave,
    Quiet: _quiet,
    Exit: _exit,
    Poll: _poll,
    Parallel: _parallel,
    SharedParallel: _parallel,
    CountThreads: _count_threads,
    Extern: _extern,
    Save: journal.save,
    Acquire: storage.acquire,
    Release: storage.release,
    Hold: storage.hold,
    Take: storage.take,
    HoldItem: storage.hold_item,
    BorrowItem: storage.borrow_item,
    TakeItem: storage.take_item,
}
