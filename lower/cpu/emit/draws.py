"""Random draws: calls of the functions that `lower.cpu.draws` writes, and the generators' locks."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence

from lower.analysis.accesses import is_small
from lower.cpu.draws import legacy, samplers, seeding
from lower.cpu.draws.body import Body
from lower.cpu.draws.streams import Stream, stream_of
from lower.cpu.emit.frame import CALL, Frame
from lower.cpu.emit.storage import words
from lower.cpu.emit.values import Value, i64, kind_of
from lower.cpu.math import code
from lower.cpu.runtime.state import Call
from tracer.ir import index
from tracer.ir.expr import Expr
from tracer.ir.program import Extern, Operand
from tracer.ir.routines import draws
from tracer.ir.routines.engines import Engine

_LONG_WORK = 1 << 16  # other threads of Python's may as well run meanwhile
_WRITERS = samplers.WRITERS | legacy.WRITERS
_CHORES: dict[object, Callable[..., None]] = {
    draws.SEED: seeding.seed,
    draws.SEED_TWISTER: seeding.seed_twister,
    draws.ADVANCE: seeding.advance,
}


def hold_locks(frame: Frame, statements: Sequence[Extern]) -> None:
    """Ahead of all else, since the journal may read a state long before its first draw."""
    b = frame.b
    states = dict.fromkeys(
        s.windows[0].func for s in statements if draws.engine_in(s).kind is not random.Random
    )
    cells = [frame.inputs[state] for state in states if state in frame.inputs]
    if cells:
        arrays = words(b, [b.load(b.offset(cell, 8, 1), "ptr") for cell in cells], "operands")
        frame.check_status(b.runtime("accel_hold_locks", CALL, arrays, i64(len(cells))))


def draw(frame: Frame, s: Extern) -> None:
    b, engine = frame.b, draws.engine_in(s)
    arguments = [_argument(frame, x) for x in s.arguments[1:]]
    if s.routine is draws.CLAIM:
        b.runtime("accel_begin_drawing", CALL)
        b.store(arguments[2], turn := b.load(arguments[1], "i64"))
        b.store(arguments[1], b.binary("add", turn, 1))
        return
    if s.routine is draws.UNCLAIM:
        b.runtime("accel_end_drawing", CALL)
        return
    if engine.kind is random.Random and s.windows[0].func in frame.inputs:
        _need_gil(frame)
    if s.routine in _CHORES:
        kinds = [x.kind for x in arguments]
        chore = _function(frame, engine, s.routine.title, _CHORES[s.routine], kinds)
        b.call("void", chore, *arguments)
    else:
        _sample(frame, s, arguments)


def _argument(frame: Frame, x: Operand | Expr) -> Value:
    return frame.value(x) if isinstance(x, Expr) else frame.pointer(x.func, x.offset)


def _need_gil(frame: Frame) -> None:
    """It is all that protects a generator of Python's."""
    b = frame.b
    dropped = b.load(b.offset(CALL, 1, Call.offset("thread_state")), "i64")
    with b.when(b.compare("ne", dropped, 0), rarely=True):
        b.runtime("accel_keep_gil", CALL)


def _sample(frame: Frame, s: Extern, arguments: list[Value]) -> None:
    b, sampler, out = frame.b, draws.SAMPLERS[s.routine], s.windows[1]
    record, kind, is_single = None, kind_of(out.func.dtype), out.extents[0] is index.ONE
    if sampler.symbol:
        record = frame.imported(s.routine).text.removeprefix("@")
    if not is_single:
        arguments.append(frame.value(out.extents[0]))
        work = frame.value(s.routine.cost([window.extents for window in s.windows]))
        if frame.outer is None and (is_long := b.compare("sge", work, _LONG_WORK)).constant != 0:
            with b.when(is_long):
                frame.check_status(b.runtime("accel_poll", CALL))
    title = s.routine.title

    def write(g: Stream, out: code.Value, *rest: code.Value) -> None:
        parameters = list(rest)
        count = None if is_single else parameters.pop()
        kept = parameters.pop() if sampler.keeps else None
        filling = samplers.Filling(g, kind, out, count, record, kept)
        _WRITERS.get(title, samplers.EXPORTED)(filling, *parameters)

    is_hot = b.depth > 0 and not b.is_cold
    is_in_line = is_single and is_hot and not sampler.raises_flags  # those are the long ones
    form = "inline" if is_in_line else "one" if is_single else "many"
    engine, kinds = draws.engine_in(s), [x.kind for x in arguments]
    fill = _function(frame, engine, f"{title}.{kind}.{form}", write, kinds, is_in_line)
    is_shared = frame.outer is None and draws.can_guess(s) and not is_small(out.extents[0])
    if is_shared:
        advance = _function(frame, engine, "advance", seeding.advance, ["ptr", "i64"])
        state, *run = arguments
        functions = [Value("ptr", 1, name) for name in (fill, advance)]
        in_parts = b.load(frame.imported(draws.IN_PARTS), "ptr")
        status = b.call("i64", in_parts.text, CALL, *functions, state, i64(engine.size), *run)
        frame.check_status(status)
    else:
        b.call("void", fill, *arguments)


def _function(
    frame: Frame,
    engine: Engine,
    name: str,
    write: Callable[..., None],
    kinds: Sequence[str],
    is_in_line: bool = False,
) -> str:
    """`write` takes the Stream, and then the other arguments."""

    def whole(c: Body, state: code.Value, *rest: code.Value) -> None:
        write(stream_of(c, engine, state), *rest)

    unit = frame.b.unit
    attribute = "alwaysinline" if is_in_line else "noinline"
    module = Body("", unit.target, unit.definitions)
    return module.function(f"draw{engine.number}.{name}", whole, kinds, attribute).text
