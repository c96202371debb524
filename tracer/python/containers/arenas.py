"""Objects in memory, which containers and other objects can refer to.

A class has an arena: a buffer with a row for each of its objects, which is known by its position.
A row is a mask of the attributes that are there, and then the words of each. Rows are never
reused, so a call that makes too many objects is left to Python.

The attributes are learned, as a container's items are. A walk that learns any goes on, to learn
the rest, and is then done again.
"""

from __future__ import annotations

import operator
from dataclasses import field, replace
from typing import Any

from tracer.arrays import Array
from tracer.arrays.computing.reductions import check_all
from tracer.arrays.values.array import define
from tracer.arrays.values.scalars import index_of, python_int
from tracer.building.exit_values import Exported, Outputs
from tracer.ir import index
from tracer.ir.expr import FALSE, INDEX, TRUE, Expr, any_of, where
from tracer.ir.program import HoldItem, TakeItem
from tracer.ir.records import record
from tracer.python.containers import array_pools, codecs, rows
from tracer.python.containers.codecs import Codec, Unstorable
from tracer.python.containers.pools import Pool
from tracer.python.control import boxing, emitting, unions, value_objects
from tracer.python.numbers.integers import compute, holds, opposite
from tracer.python.state.objects import Boxed, Instance, Outside, describe, is_constant, real_type
from tracer.python.state.scopes import Function
from tracer.python.state.stored import Kind
from tracer.python.state.variables import Mark, Variable
from tracer.python.state.walker import Walker
from tracer.traces import arenas
from tracer.traces.arenas import ASSIGNED, DISORDERED, Table
from tracer.traces.guards import SameObject
from tracer.traces.refusals import Unsupported
from tracer.traces.results import Call, Constant, Passed, ResultExpr, TupleOf
from tracer.traces.schemas import Pin, Schema, is_label
from tracer.traces.sources import Item, Viewed

MOST_WORDS = 2**25  # of an arena, and of the arrays that new objects are given
_FIRST_ROOM, _MOST_PINS = 64, 4
_TOO_MANY = "a call that makes very many objects"
_DISORDER = "objects that get their attributes in an order that depends on the data"
ORIGIN = "arenas"  # of the Pool that their lists and arrays are in


@record(eq=False, repr=False)
class Layout:
    """What the walks so far have found out about a class."""

    # Each attribute, and whether it is set as the object is made.
    fields: dict[str, bool] = field(default_factory=dict)
    looked_for: dict[str, None] = field(default_factory=dict)
    shapes: dict[Any, tuple[int, ...]] = field(default_factory=dict)  # of arrays from outside
    facts: set[str] = field(default_factory=set)

    @property
    def names(self) -> list[str]:
        """In the order in which an object is expected to get them."""
        return sorted(self.fields, key=lambda name: not self.fields[name])


DELETES, GIVEN, WRITTEN = "deletes", "given", "written"  # a Layout's facts


def origin_of(kind: type, name: str) -> object:
    return ORIGIN, kind, name


class _Arena:
    def __init__(self, w: Walker, kind: type, width: int) -> None:
        self.w, self.name, self.width = w, kind.__name__, width
        self.slot = w.builder.item_slot(self.name)
        self.count = emitting.Cell(w, "objects", index.ZERO)
        self.room = emitting.Cell(w, "room", index.ZERO)
        self.replace(index.of(_FIRST_ROOM))

    def replace(self, room: Expr, old: Array | None = None, count: Expr = index.ZERO) -> None:
        """Move to a new buffer, which starts with so many rows of another."""
        new, axes = rows.new(self.name, room, self.width), index.AXES[:2]
        if old is not None:
            new.write((count, index.of(self.width)), axes, old.at(axes))
        self.w.builder.emit(HoldItem(self.slot, new.func, index.ZERO, index.ZERO))
        self.room.set(room)
        self.w.builder.memo.pop(self, None)

    def buffer(self) -> Array:
        builder = self.w.builder
        known: Array
        known, frame = builder.memo.get(self, (None, None))
        if frame is None or not frame.is_open or frame.loop_start != builder.frame.loop_start:
            shape = index.maximum(self.room.get(), 0), index.of(self.width)
            known = Array(index.dense_func(self.name, INDEX, shape))
            builder.emit(TakeItem(known.func, self.slot, index.ZERO))
            builder.memo[self] = known, builder.frame
        return known

    def add(self) -> Expr:
        w, row = self.w, self.count.get()
        w.ranges.note_small_counter(row)
        with emitting.when(w, index.at_least(row, self.room.get())):
            w.insist(index.less(index.mul(row, self.width), MOST_WORDS), _TOO_MANY, protects=False)
            count = index.maximum(row, 0)
            self.replace(index.add(index.mul(count, 2), 1), self.buffer(), count)
        self.count.set(index.add(row, 1))
        rows.put(self.buffer(), row, (0,))
        return row


class Arenas(Exported):
    """Those of one walk."""

    one = staticmethod(arenas.OpenArenas.one)

    def __init__(self, w: Walker) -> None:
        assert w.approach.layouts is not None
        self.w = w
        # Objects are used in a loop within a loop; or in one that is likely to outlast a few.
        self.is_busy = self.is_in_use = False
        for kind in sorted(w.approach.boxed, key=lambda kind: kind.__qualname__):
            w.approach.layouts.setdefault(kind, Layout())
        self.layouts: dict[type, Layout] = w.approach.layouts
        self.pins: dict[int, Any] = {}  # by number: those that this walk has come across
        self.census = Viewed(w.outside.keep(list), operator.call)  # see `arena_inputs`
        self.inputs: Any = None  # the Inputs, which set it
        self._has_left_a_loop = False
        self.start = w.builder.reserve()  # where they are made, ahead of the walk's prologue
        with w.at_the_start(self.start):
            self.arenas = {kind: _Arena(w, kind, self._width(kind)) for kind in self.layouts}
            self._spent = emitting.Cell(w, "spent", index.ZERO)
        self._pool: Pool | None = None
        for kind, layout in self.layouts.items():
            w.outside.watch(kind)
            for key, shape in layout.shapes.items():
                if not array_pools.has_many_shapes(w, key):
                    w.shapes[key] = tuple(map(index.of, shape))

    @property
    def pool(self) -> Pool:
        if self._pool is None:
            with self.w.at_the_start(self.start):
                self._pool = pool = Pool(self.w, has_arrays=True)
            pool.born, pool.is_used = -1, True
            if self.has(GIVEN):
                pool.given, pool.origin = Item(self.census, arenas.LISTS), ORIGIN
        return self._pool

    def has(self, fact: str) -> bool:
        return any(fact in layout.facts for layout in self.layouts.values())

    @property
    def have_inputs(self) -> bool:
        return self.has(GIVEN)

    def note(self, kind: type, fact: str) -> None:
        if fact not in self.layouts[kind].facts:
            self.w.premises.revise()
        self.layouts[kind].facts.add(fact)

    def note_write(self, kind: type) -> None:
        facts = self.layouts[kind].facts
        if GIVEN in facts and WRITTEN not in facts:
            self.w.premises.revise()
        facts.add(WRITTEN)

    # Layouts

    def codec(self, kind: type, name: str) -> Codec:
        codec = Codec(origin_of(kind, name))
        return replace(codec, pool=self.pool) if codec.has_nested(self.w) else codec

    def schemas(self, kind: type) -> list[Schema]:
        return [Codec(origin_of(kind, name)).schema(self.w) for name in self.layouts[kind].names]

    def _width(self, kind: type) -> int:
        return 1 + sum(schema.width for schema in self.schemas(kind))

    def _place(self, kind: type, name: str) -> tuple[int, int]:
        """An attribute's bit in the mask, and its first column."""
        position = self.layouts[kind].names.index(name)
        return 1 << position, 1 + sum(schema.width for schema in self.schemas(kind)[:position])

    def add_field(self, kind: type, name: str, *, is_initial: bool = False) -> None:
        fields = self.layouts[kind].fields
        if name not in fields or is_initial > fields[name]:
            fields.pop(name, None)
            fields[name] = is_initial
            self.w.premises.revise()
        if len(fields) >= ASSIGNED:
            raise Unstorable(f"objects in memory with more than {ASSIGNED - 1} attributes")

    def is_field(self, kind: type, name: str) -> bool:
        """Whether any object of the class may have this attribute of its own."""
        layout = self.layouts[kind]
        if name not in layout.looked_for:
            layout.looked_for[name] = None
            self.inputs.survey()
        return name in layout.fields

    # Objects

    def new(self, kind: type) -> Boxed:
        return Boxed(kind, python_int(self.arenas[kind].add()), is_new=True)

    def _open(self, owner: Boxed) -> tuple[Array, Expr]:
        self.w.outside.looks += GIVEN in self.layouts[owner.type].facts  # see `waiting`
        self.is_busy |= len(self.w.loops) > 1
        self.is_in_use |= bool(self.w.builder.counters or (self.w.loops and owner.is_new))
        return self.arenas[owner.type].buffer(), index_of(owner.handle)

    def owns(self, owner: Boxed, name: str) -> Expr:
        """Whether the object has this attribute of its own."""
        if not self.is_field(owner.type, name):
            return FALSE
        frame = self.w.builder.memo.get((owner.type, index_of(owner.handle), name))
        if frame and frame.is_open:
            return TRUE
        bit, mask = self._place(owner.type, name)[0], rows.word(*self._open(owner), 0)
        return holds("not_equal", compute("bitwise_and", mask, bit), 0)

    def remember(self, owner: Boxed, name: str) -> None:
        """That it has."""
        if DELETES not in self.layouts[owner.type].facts:
            self.w.builder.memo[owner.type, index_of(owner.handle), name] = self.w.builder.frame

    def load(self, owner: Boxed, name: str) -> Any:
        """An attribute that the object has."""
        w, codec = self.w, self.codec(owner.type, name)
        words = rows.get(
            *self._open(owner), codec.schema(w).width, self._place(owner.type, name)[1]
        )
        value = codec.decode(w, words)
        if not any(type(label) is Pin for label in codec.schema(w).labels):
            return value
        options = []
        for when, option in unions.options(w, value):
            if type(option) is not Pin or self.find_pin(option):
                options.append((when, self.pins[option.number] if type(option) is Pin else option))
            else:
                w.insist(opposite(when), "an attribute that holds what the walk has yet to meet")
        if not options:
            raise Unstorable("an attribute that holds what only other objects refer to")
        return unions.union(options)

    def store(self, owner: Boxed, name: str, value: Any) -> None:
        w, kind = self.w, owner.type
        if any(self._is_for_a_pin(option) for _, option in unions.options(w, value)):
            pinned = [(when, self._pinned(option)) for when, option in unions.options(w, value)]
            value = unions.union(pinned)
        Codec(origin_of(kind, name)).learn(w, value)
        self.is_field(kind, name)
        self.add_field(kind, name, is_initial=owner.is_new)
        self.note_write(kind)
        codec, (bit, column) = self.codec(kind, name), self._place(kind, name)
        words, had = codec.words(w, codec.schema(w), value), self.owns(owner, name)
        buffer, row = self._open(owner)
        mask = rows.word(buffer, row, 0)
        if codec.pool:
            with emitting.when(w, had):
                codec.drop(w, buffer, row, column)
        if isinstance(value, Array) and owner.is_new:
            self._spent.set(spent := index.add(self._spent.get(), value.count))
            w.insist(index.less(spent, MOST_WORDS), _TOO_MANY, protects=False)
        is_in_order, bits = any_of(had, holds("less", mask, bit << ASSIGNED)), bit | bit << ASSIGNED
        added = where(is_in_order, index.of(bits), index.of(bits | 1 << DISORDERED))
        rows.put(buffer, row, (compute("bitwise_or", mask, added),))
        rows.put(buffer, row, words, column)
        self.remember(owner, name)

    def delete(self, owner: Boxed, name: str) -> None:
        """An attribute that the object has."""
        self.note(owner.type, DELETES)
        self.note_write(owner.type)
        (bit, column), (buffer, row) = self._place(owner.type, name), self._open(owner)
        self.codec(owner.type, name).drop(self.w, buffer, row, column)
        mask = compute("bitwise_or", rows.word(buffer, row, 0), bit << ASSIGNED)
        rows.put(buffer, row, (compute("bitwise_and", mask, ~bit),))

    def attributes(self, owner: Boxed) -> dict[str, Any]:
        """All of them, for a copy."""
        if GIVEN in self.layouts[owner.type].facts:
            raise Unsupported(f"copying {describe(owner)}, of which only some parts are known")
        for name in (names := self.layouts[owner.type].names):
            self.w.insist(self.owns(owner, name), "a copy of an object that lacks an attribute")
        return {name: self.load(owner, name) for name in names}

    # Pins. What many objects share, such as their model, stays as it is, and they hold a label.

    def _is_for_a_pin(self, value: Any) -> bool:
        w, value = self.w, self.w.outside.look(value)
        if isinstance(value, Variable):
            return type(value) is Instance or w.changes.outside_of(value) is not None
        if isinstance(value, Outside):
            return not isinstance(value.value, tuple)
        is_named = is_constant(value) or type(value).__module__.startswith(("numpy", "builtins"))
        return isinstance(value, Function) or (is_named and callable(value) and not is_label(value))

    def pin_for(self, key: object) -> Pin:
        """The key is the `id` of an object from outside, or the class of one that was made."""
        numbers = self.w.approach.pins
        return Pin(numbers.setdefault(key, len(numbers)))

    def _pinned(self, given: Any) -> Any:
        if not self._is_for_a_pin(given):
            return given
        w, value = self.w, self.w.outside.look(given)
        outside = w.changes.outside_of(value) or value
        if type(value) is Instance:
            pin = self.pin_for(value.type)
            is_only_one = self.pins.get(pin.number, value) is value
            is_lasting = not w.loops or w.loops[0].knows(value)
            if not (is_only_one and is_lasting) or value_objects.is_one(w, value):
                self._box_instead(value)
        else:
            is_read = isinstance(outside, Outside | Function)
            pin = self.pin_for(id(outside.value if is_read else value))
            first = self.pins.get(pin.number, value)
            if first is not value and isinstance(first, Outside | Function):
                w.outside.guard(SameObject, first.source, value.source, True)
            if sum(real_type(v) is real_type(value) for v in self.pins.values()) > _MOST_PINS:
                boxing.ask_for(w, [real_type(value)])
        self._register(pin, value)
        return pin

    def _register(self, pin: Pin, value: Any) -> None:
        if pin.number not in self.pins and self._has_left_a_loop:
            raise Unstorable("objects leave a loop before it gives them what they share")
        self.pins.setdefault(pin.number, value)

    def _box_instead(self, value: Instance) -> None:
        boxing.ask_for(self.w, [value.type])
        raise Unstorable(f"objects in memory that refer to {describe(value)}")

    def find_pin(self, pin: Pin) -> bool:
        """Whether the walk has a value for it. It may have met the object in another way."""
        w, key = self.w, [*self.w.approach.pins][pin.number]
        known = () if pin.number in self.pins else w.changes.objects.values()
        for source, value in [item for alike in known for item in alike.items()]:
            if id(value) == key:
                self._register(pin, w.outside.look_again(source))
                break
        if pin.number not in self.pins and key in self.inputs.callables:
            value = self.inputs.callables[key]
            self._register(pin, w.outside.read(value, w.outside.keep(value)))
        return pin.number in self.pins

    def before_join(self, start: Mark) -> None:
        """A join gives up, or copies, the objects that were made since its start."""
        for value in self.pins.values():
            if type(value) is Instance and not start.knows(value):
                self._box_instead(value)

    # Leaving

    def described(self, *more: Kind, for_reading: bool = False) -> tuple[Any, ...]:
        """A Table for each class, and the Descriptions: of each attribute, of these, and of what
        is inside them all."""
        fields = [
            Kind(codecs.LISTS, origin_of(kind, name))
            for kind, layout in self.layouts.items()
            for name in layout.names
        ]
        descriptions = codecs.described(self.w, *fields, *more, for_reading=for_reading)
        schemas = (description[3] for description in descriptions)
        tables = tuple(
            Table(kind, tuple((name, next(schemas)) for name in layout.names))
            for kind, layout in self.layouts.items()
        )
        return tables, descriptions

    @property
    def are_lists_changed(self) -> bool:
        return codecs.is_in_memory(self.w, ("written inside", ORIGIN))

    @property
    def must_store_back(self) -> bool:
        is_written = any(layout.facts >= {GIVEN, WRITTEN} for layout in self.layouts.values())
        return is_written or self.are_lists_changed

    def export(self, outputs: Outputs) -> ResultExpr:
        self._has_left_a_loop |= bool(self.w.loops)
        for arena in self.arenas.values():
            masks, count = arena.buffer().at((index.AXES[0], index.ZERO)), arena.count.get()
            are_in_order = holds("less", masks, 1 << DISORDERED)
            check_all(define("in_order", (index.maximum(count, 0),), are_in_order), _DISORDER)
        tables, descriptions = self.described()
        buffers = [
            TupleOf((outputs.output(arena.slot, list), outputs.output(arena.count.get(), int)))
            for arena in self.arenas.values()
        ]
        has_pool = self._pool or len(descriptions) > sum(len(table.fields) for table in tables)
        pool = outputs.result_expr(self.pool) if has_pool else Constant(None)
        census = Passed(self.census) if self.have_inputs else Constant(None)
        known = Constant(descriptions), pool, Constant(tables), TupleOf(tuple(buffers))
        return Call(arenas.OpenArenas, (*known, census, Constant(self.are_lists_changed)))

    def last_step(self) -> tuple[Any, ...]:
        """What to call, and its arguments, to give the objects that leave their attributes."""
        count = max(self.pins, default=-1) + 1
        return arenas.OpenArenas.complete, self, tuple(map(self.pins.get, range(count)))
