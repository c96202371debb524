"""The containers inside another: the lists of a dict of lists, say.

Each has a buffer of its own, which is an item of one Slot, and is known by its position there.
So it can have any number of names. The Slot's first item is a table of their counts.
"""

from __future__ import annotations

from typing import Any

from tracer.arrays import Array
from tracer.arrays.values.scalars import index_of, python_int
from tracer.building.exit_values import Exported, Outputs
from tracer.ir import index
from tracer.ir.expr import INDEX, Expr
from tracer.ir.program import HoldItem, TakeItem
from tracer.python.containers import rows
from tracer.python.control import emitting
from tracer.python.state.stored import Nested
from tracer.python.state.variables import Variable, now
from tracer.python.state.walker import Walker
from tracer.traces.refusals import Unsupported
from tracer.traces.results import Call, Constant, Passed, ResultExpr
from tracer.traces.sources import Source
from tracer.traces.unpacking import COUNTS, HEADER_WIDTH, OpenPool

_COUNT, _ROOM, _DROPPED, FREE = range(4)  # in the table's first row, which is about the pool itself
_FIRST_ROOM = 16
_MOST_DROPPED = 2**16  # more than are in use; their memory is kept until the pool is made anew


def version_of(w: Walker, nested: Nested) -> Variable:
    """It is assigned whenever a container of this Kind changes, which may be this very one."""
    version = w.versions.setdefault(nested.kind.origin, Variable("version", 0))
    version.born = -1  # so that every branch and loop carries it
    return version


class Pool(Exported):
    def __init__(self, w: Walker, *, has_arrays: bool) -> None:
        # The arrays go by the same handles.
        self.arrays: Any = w.builder.item_slot("arrays") if has_arrays else None
        self.slot, self.born, self.is_used = w.builder.item_slot("nested"), now(), False
        self.instead: Pool | None = None  # another container's, whose items this one was given
        self.given: Source | None = None  # the lists from outside that have its first handles
        self.origin: object = None  # of the container that has those
        self.refills: tuple[ResultExpr, ...] = ()  # if they change: how to read them, and how many
        self.forms: dict[object, Any] = {}  # of the lists
        headers = rows.new("headers", _FIRST_ROOM, HEADER_WIDTH)
        rows.put(headers, 0, (1, _FIRST_ROOM, *[0] * (HEADER_WIDTH - 2)))
        self._hold(w, index.ZERO, headers)
        self._skip(w, index.ZERO)

    def _skip(self, w: Walker, handle: Expr) -> None:
        """A Slot's items leave no gaps."""
        if self.arrays:
            w.builder.emit(
                HoldItem(self.arrays, rows.new("nothing", 0, 1).func, index.ZERO, handle)
            )

    def in_use(self) -> Pool:
        self.is_used = True
        return self.instead or self

    def share(self, w: Walker, other: Pool) -> None:
        """Let our container hold one from that pool."""
        if other is (self.instead or self):
            return
        # A pool is made anew in each turn of a loop around it.
        if self.is_used or any(self.born < loop.time < other.born for loop in w.loops):
            raise Unsupported("one container holds the lists, dicts or sets of several others")
        self.instead, self.is_used = other, True

    def _hold(self, w: Walker, handle: Expr, buffer: Array) -> None:
        w.builder.emit(HoldItem(self.slot, buffer.func, buffer.offset, handle))

    def _take(self, w: Walker, handle: Expr, count: Expr, width: int) -> Array:
        func = index.dense_func("nested", INDEX, (count, index.of(max(width, 1))))
        w.builder.emit(TakeItem(func, self.slot, handle))
        return Array(func)

    def headers(self, w: Walker, last: Expr) -> Array:
        return self._take(w, index.ZERO, index.add(index.maximum(last, 0), 1), HEADER_WIDTH)

    def add(self, w: Walker, state: tuple[Any, ...]) -> Expr:
        """The handle of a new container, with this buffer and these counts."""
        handle, room = rows.get(self.headers(w, index.ZERO), 0, 2)
        with emitting.when(w, index.at_least(handle, room)):
            room = index.maximum(index.mul(room, 2), 1)
            old, new = self.headers(w, handle), rows.new("headers", room, HEADER_WIDTH)
            with w.builder.loop(handle) as k:
                rows.put(new, k, rows.get(old, k, HEADER_WIDTH))
            rows.put(new, 0, (room,), _ROOM)
            self._hold(w, index.ZERO, new)
        rows.put(self._write(w, handle, state), 0, (index.add(handle, 1),), _COUNT)
        self._skip(w, handle)
        return handle

    def _write(self, w: Walker, handle: Expr, state: tuple[Any, ...]) -> Array:
        buffer, *counts = state
        self._hold(w, handle, buffer)
        place = buffer.extents[0], index.add(buffer.origin, buffer.offset)
        padding = [0] * (HEADER_WIDTH - COUNTS - len(counts))
        headers = self.headers(w, handle)
        rows.put(headers, handle, (*place, *map(index_of, counts), *padding))
        return headers

    def load(self, w: Walker, nested: Nested, width: int) -> tuple[Any, ...]:
        """A container's buffer and counts."""
        handle, version = index_of(nested.handle), version_of(w, nested).value
        known = w.builder.memo.get((self, handle))
        if known and known[0] is version and known[1].is_open:
            return known[2]  # type: ignore[no-any-return]
        capacity, start, *counts = rows.get(self.headers(w, handle), handle, HEADER_WIDTH)
        buffer = self._take(w, handle, index.maximum(capacity, 0), width)
        buffer.origin = start
        for count in counts:
            w.ranges.note_small_counter(count)
        state = buffer, *map(python_int, counts)
        w.builder.memo[self, handle] = version, w.builder.frame, state
        return state

    def save(
        self, w: Walker, nested: Nested, state: tuple[Any, ...], *, is_new: bool = True
    ) -> None:
        """Without `is_new`, only what is in the buffer has changed."""
        if is_new:
            self._write(w, index_of(nested.handle), state)
        w.trail.assign(version_of(w, nested), now())

    def drop(self, w: Walker, count: Expr) -> None:
        """Note that so many containers may have lost their last name."""
        headers = self.headers(w, index.ZERO)
        made, dropped = rows.word(headers, 0, _COUNT), rows.word(headers, 0, _DROPPED)
        rows.put(headers, 0, (dropped := index.add(dropped, count),), _DROPPED)
        waste = index.minimum(dropped, made)
        is_modest = index.at_least(index.add(made, _MOST_DROPPED), index.mul(waste, 2))
        w.insist(is_modest, "many lists, dicts or sets are dropped from another", protects=False)

    def export(self, outputs: Outputs) -> ResultExpr:
        given = Passed(self.given) if self.given else Constant(())
        arrays = outputs.output(self.arrays, list) if self.arrays else Constant(())
        return Call(OpenPool, (outputs.output(self.slot, list), arrays, given, *self.refills))
