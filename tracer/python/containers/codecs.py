"""Traced values to words and back.

What a container holds is learned. Each place that makes one has a Schema in the walk's Approach,
and a value that does not fit it widens that Schema. Any code for the old one is then stale.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from tracer.arrays import Array, Encoded
from tracer.arrays.values.elements import complex_parts
from tracer.arrays.values.scalars import (
    NotStatic,
    check_type_is_known,
    expr_of,
    index_of,
    is_number,
    python_int,
    scalar,
)
from tracer.ir import index, ops
from tracer.ir.expr import INDEX, TRUE, DType, Expr, all_of, any_of, apply, cast, const, where
from tracer.ir.records import record
from tracer.python.containers import array_pools, rows
from tracer.python.containers.pools import Pool
from tracer.python.control import boxing, emitting, unions
from tracer.python.numbers import integers
from tracer.python.numbers.integers import holds, opposite
from tracer.python.state.objects import (
    ArrayList,
    Boxed,
    Conflict,
    Dict,
    List,
    Member,
    Members,
    Outside,
    Wide,
    describe,
    is_named_tuple,
    real_type,
)
from tracer.python.state.stored import Container, Family, Kind, Nested
from tracer.python.state.walker import Restart, Walker
from tracer.traces.refusals import Unsupported
from tracer.traces.schemas import (
    EXACT_IN_A_FLOAT,
    FLOAT,
    MAX_LABELS,
    PYTHON_NUMBERS,
    UNSIGNED,
    Keyed,
    Schema,
    is_label,
    merged,
)

NOTHING = Schema()
LISTS = Family(list, {})  # those in a Pool; `nested_lists` has their methods
_MAX_KINDS_OF_TUPLE, _MAX_WIDTH, _MAX_DEPTH = 3, 64, 4
_COMPLEX = np.dtype(np.complex128)


class Unstorable(NotStatic):
    """No Schema has room for this value."""


def origin_at(w: Walker, site: ast.AST, kind: type) -> object:
    """What identifies the containers that are made here."""
    return kind, w.made_for or (site, *(call.called_from for call in w.calls))


def is_in_memory(w: Walker, origin: object) -> bool:
    """Whether an earlier walk found that what is made there has to be."""
    w.premises.use(origin)
    return origin in (w.approach.schemas or ())


def move_to_memory(
    w: Walker, origin: object, keys: Sequence[Any] = (), values: Sequence[Any] = ()
) -> None:
    """Walk again, if that can put what is made there in memory, with these in it."""
    schemas = w.approach.schemas
    if origin is None or schemas is None or origin in schemas or w.dialect:
        return
    if is_storable(w, (*keys, *values)):
        schemas[origin] = NOTHING
        w.premises.revise(origin)  # first, since a value may be moved to memory too
        Codec(("keys", origin)).learn(w, *keys)
        Codec(origin).learn(w, *values)
        raise Restart


class _MemberAt(NamedTuple):
    crowd: str
    position: Any


def _options(w: Walker, value: Any) -> list[tuple[Expr, Any]]:
    found = []
    for when, option in unions.options(w, value):
        option = w.outside.look(option)
        kind = real_type(option)
        if type(option) is Outside and (kind is tuple or is_named_tuple(kind)):
            option = tuple.__new__(kind, w.outside.items(option))
        elif type(option) is Member:
            option = _MemberAt(option.crowd.label, option.position)
        found.append((when, option))
    return found


def is_storable(w: Walker, value: Any) -> bool:
    def fits(option: Any) -> bool:
        if isinstance(option, tuple):
            return all(is_storable(w, item) for item in option)
        if type(option) is List:
            return all(_has_storable_items(w, held) for _, held in unions.options(w, option.value))
        if isinstance(option, Array):
            return not w.builder.has_memmaps and array_pools.kind_of(option) is not None
        if type(option) is Boxed or boxing.could_be(w, option) or is_time(option):
            return True
        is_container = isinstance(option, Container | Nested | Dict | Members)
        return is_number(option) or type(option) is Wide or is_label(option) or is_container

    return all(fits(option) for _, option in _options(w, value))


def is_time(value: Any) -> bool:
    return isinstance(value, Encoded) and value.type in (np.datetime64, np.timedelta64)


def has_array(w: Walker, value: Any) -> bool:
    return any(
        any(has_array(w, item) for item in option)
        if isinstance(option, tuple)
        else isinstance(option, Array)
        for _, option in _options(w, value)
    )


def _has_storable_items(w: Walker, held: Any) -> bool:
    if isinstance(held, ArrayList):
        return held.form.type is not np.ndarray
    return type(held) is tuple and is_storable(w, held)


@record(frozen=True, repr=False)
class Codec:
    """For the items, the keys or the values of one Kind of container."""

    origin: object
    pool: Pool | None = None

    def schema(self, w: Walker) -> Schema:
        """For code to rest on."""
        w.premises.use((Codec, self.origin), schema := self.known(w))
        return schema

    def known(self, w: Walker) -> Schema:
        return (w.approach.schemas or {}).get(self.origin, NOTHING)

    def learn(self, w: Walker, *values: Any) -> None:
        self.widen(w, *(self.schema_of(w, value) for value in values))

    def widen(self, w: Walker, *others: Schema) -> None:
        old = self.known(w)
        new = reduce(merged, others, old)
        if w.approach.schemas is None or new.width > _MAX_WIDTH:
            raise Unstorable("a container of values that take too many forms")
        for part in new.parts():
            if len(part.labels) > MAX_LABELS or len(part.tuples) > _MAX_KINDS_OF_TUPLE:
                raise Unstorable("a container of values that take too many forms")
        w.approach.schemas[self.origin] = new
        if new != old and w.premises.as_used((Codec, self.origin)) is not None:
            w.premises.revise((Codec, self.origin))

    def make_room(self, w: Walker, *others: Schema) -> None:
        """Before rows are written. While they keep their width, even a stale walk can go on."""
        self.widen(w, *others)
        if w.premises.are_stale and (old := w.premises.as_used((Codec, self.origin))) is not None:
            new = self.known(w)
            if new != old and not (
                old.options and (new.width, new.nested) == (old.width, old.nested)
            ):
                raise Restart

    def schema_of(self, w: Walker, value: Any) -> Schema:
        return reduce(merged, (self._schema_of(w, option) for _, option in _options(w, value)))

    def _schema_of(self, w: Walker, value: Any) -> Schema:
        if is_number(value) or type(value) is Wide:
            return Schema(numbers=(real_type(value),))
        if is_label(value):
            return Schema(labels=(value,))
        if type(value) is tuple or (isinstance(value, tuple) and is_named_tuple(type(value))):
            return Schema(tuples=((type(value), tuple(self.schema_of(w, v) for v in value)),))
        if type(value) is Boxed:
            return Schema(objects=(value.type,))
        if is_time(value):
            return Schema(times=(value.dtype,))
        if boxing.could_be(w, value):
            boxing.ask_for(w, [real_type(value)])
        return Schema(nested=(self._inner(w, value),))

    def _inner(self, w: Walker, value: Any) -> Kind:
        if type(value) is List and is_storable(w, value) and _depth(self.origin) < _MAX_DEPTH:
            return Kind(LISTS, (LISTS, self.origin))
        if isinstance(value, Array) and is_storable(w, value):
            return array_pools.kind_of(value)  # type: ignore[return-value]
        if isinstance(value, Dict | Members):
            move_to_memory(w, value.origin)
        kind = value.kind if isinstance(value, Container | Nested) else None
        if kind and not kind.is_view and isinstance(kind.setting, type | None):
            return replace(kind, pool=None)
        raise Unstorable(f"{describe(value)} in a container that is filled at run time")

    def encode(self, w: Walker, value: Any) -> list[Expr]:
        """A list or other container that is new becomes part of ours, and loses its old name."""
        self.make_room(w, self.schema_of(w, value))
        return self.words(w, self.schema(w), value)

    def words(self, w: Walker, schema: Schema, value: Any, given: Expr = TRUE) -> list[Expr]:
        """The value, which the Schema must have room for. `given`: only then does it matter."""
        result: list[Expr] = []
        for when, option in _options(w, value):
            mine = self._words(w, schema, option, given if when is TRUE else when)
            pairs = zip(mine, result, strict=False)
            result = [where(when, new, old) for new, old in pairs] if result else mine
        return result

    def _words(self, w: Walker, schema: Schema, value: Any, given: Expr) -> list[Expr]:
        words = [index.ZERO] * schema.width
        if is_number(value) or type(value) is Wide:
            kind = real_type(value)  # a key that is only looked for may be of another type
            tag = schema.tag_of(
                "numbers", schema.numbers.index(kind) if kind in schema.numbers else 0
            )
            words[schema.has_tag : schema.handle_at] = _number_words(w, schema, value, given)
        elif is_label(value):
            tag = schema.labels.index(value)
        elif isinstance(value, tuple):
            shapes = [(kind, len(fields)) for kind, fields in schema.tuples]
            which = shapes.index((type(value), len(value)))
            tag = schema.tag_of("tuples", which)
            for item, (part, span) in zip(value, schema.fields_of(which), strict=True):
                words[span] = self.words(w, part, item, given)
        elif type(value) is Boxed:
            tag = schema.tag_of("objects", schema.objects.index(value.type))
            words[schema.handle_at] = index_of(value.handle)
        elif is_time(value):
            tag = schema.tag_of("times", schema.times.index(value.dtype))
            words[schema.handle_at] = expr_of(value.plain)
        else:
            inner = self._inner(w, value)
            tag = schema.tag_of("nested", schema.nested.index(inner))
            words[schema.handle_at] = self._handle(w, inner, value, given)
        return [index.of(tag), *words[1:]] if schema.has_tag else words

    def _handle(self, w: Walker, inner: Kind, value: Any, given: Expr) -> Expr:
        if not self.pool:
            raise Restart  # it was made before anything was known to be nested in it
        if type(value) is Nested:
            assert value.kind.pool
            self.pool.share(w, value.kind.pool)
            return index_of(value.handle)
        pool = self.pool.in_use()
        if isinstance(value, Array):
            if not pool.arrays:
                raise Unstorable("an array in a container that shares the lists of another")
            return array_pools.add(w, pool, self.origin, value)
        if type(value) is List:
            state = _copy_of_list(w, Codec(inner.origin, pool), value)
        elif value.kind.pool and value.kind.pool.is_used:
            raise Unstorable("a container that holds others is put in a third")
        else:
            state = unions.single(w, value.value)
        if w.changes.outside_of(value):
            raise Unstorable("a container from outside is put in one that is filled at run time")
        handle = pool.add(w, state)
        w.trail.assign(value, Conflict("a list, dict or set is used after it was put in another"))
        if given is TRUE:
            _rename(w, value, Nested(replace(inner, pool=pool), python_int(handle)))
        return handle

    def decode(self, w: Walker, words: Sequence[Expr], schema: Schema | None = None) -> Any:
        schema = self.schema(w) if schema is None else schema
        last = schema.options - 1
        tests = [holds("equal", words[0], tag) for tag in range(last)]
        tests.append(opposite(any_of(*tests)))
        options = list(schema.labels)
        for which, (kind, _) in enumerate(schema.tuples):
            fields = [self.decode(w, words[span], part) for part, span in schema.fields_of(which)]
            if kind is _MemberAt:
                options.append(_member(w, *fields))
            else:
                options.append(fields[0] if kind is Keyed else tuple.__new__(kind, fields))
        for inner in schema.nested:
            assert self.pool
            pool, handle = self.pool.in_use(), words[schema.handle_at]
            if inner.family is array_pools.ARRAYS:
                own = where(tests[len(options)], handle, index.ZERO) if last else handle
                options.append(array_pools.load(w, pool, self.origin, inner, own))
            else:
                options.append(Nested(replace(inner, pool=pool), python_int(handle)))
        options += [Boxed(kind, python_int(words[schema.handle_at])) for kind in schema.objects]
        options += [_time(words[schema.handle_at], dtype) for dtype in schema.times]
        common_value = None
        for kind in schema.numbers:
            options.append(_number(schema, kind, words[schema.has_tag :], tests[len(options)]))
            is_widest = np.dtype(kind) == (_COMPLEX if schema.is_complex else schema.dtype)
            if is_widest and common_value is None and len(schema.numbers) > last:
                common_value = options[-1]
        return unions.union(list(zip(tests, options, strict=True)), common_value)

    def has_nested(self, w: Walker) -> bool:
        return any(part.nested for part in self.schema(w).parts())

    def has_arrays(self, w: Walker) -> bool:
        return any(
            inner.family is array_pools.ARRAYS
            for part in self.schema(w).parts()
            for inner in part.nested
        )

    def drop(self, w: Walker, buffer: Array, at: Expr, first: int = 0) -> None:
        """Call it before the value in this row, from this column on, is overwritten or removed."""
        if self.pool and self.has_nested(w):
            pool, schema = self.pool.in_use(), self.schema(w)
            for part, words in parts_of(schema, rows.get(buffer, at, schema.width, first)):
                _drop_nested(w, pool, part, words)

    def drop_all(self, w: Walker, count: Expr) -> None:
        self.check_no_arrays(w, "emptying")
        if self.pool and self.has_nested(w):
            self.pool.in_use().drop(w, count)

    def check_no_arrays(self, w: Walker, what: str) -> None:
        """An array's handle is in one row alone, and is let go with that row."""
        if self.has_arrays(w):
            raise Unstorable(f"{what} a container of arrays that is filled at run time")


def parts_of(schema: Schema, words: Sequence[Expr]) -> Iterator[tuple[Schema, Sequence[Expr]]]:
    """A value, and then all the fields of its tuples, each with its own words."""
    yield schema, words
    for which in range(len(schema.tuples)):
        for part, span in schema.fields_of(which):
            yield from parts_of(part, words[span])


def _drop_nested(w: Walker, pool: Pool, schema: Schema, words: Sequence[Expr]) -> None:
    for which, inner in enumerate(schema.nested):
        is_there = index.at_least(words[schema.handle_at], 1)
        if schema.has_tag:
            is_there = all_of(is_there, holds("equal", words[0], schema.tag_of("nested", which)))
        with emitting.when(w, is_there):
            if inner.family is array_pools.ARRAYS:
                array_pools.release(w, pool, words[schema.handle_at])
            else:
                pool.drop(w, index.ONE)


def _rename(w: Walker, old: Any, new: Nested) -> None:
    """So that `row = table[key] = []` works. A name in another scope is left with a Conflict."""
    for variable in w.scope.variables.values():
        if variable.value is old:
            w.trail.assign(variable, new)


def _time(ticks: Expr, dtype: DType) -> Encoded:
    from tracer.arrays.encodings.times import Times  # few traces need it

    return Times(scalar(ticks, np.int64), dtype)


def _member(w: Walker, crowd: Any, position: Any) -> Member:
    if type(crowd) is not str or crowd not in w.crowds:
        raise Unstorable("a container of objects from several lists")
    return Member(w.crowds[crowd], position)


def _depth(origin: object) -> int:
    """Of lists within lists."""
    return 1 + _depth(origin[1]) if type(origin) is tuple and origin[0] is LISTS else 0


def for_new(w: Walker, origin: object) -> Codec:
    """With a Pool of its own, if it needs one."""
    codec = Codec(origin)
    if not codec.has_nested(w):
        return codec
    origins = [origin]
    for one in origins:
        inside = {inner.origin for part in Codec(one).schema(w).parts() for inner in part.nested}
        origins += inside.difference(origins)
    return Codec(origin, Pool(w, has_arrays=any(Codec(one).has_arrays(w) for one in origins)))


def keys_of(kind: Kind) -> Codec:
    return Codec(("keys", kind.origin))


def values_of(kind: Kind) -> Codec:
    return Codec(kind.origin, kind.pool)


def leaving(w: Walker, kind: Kind) -> tuple[Any, ...]:
    """What `unpacking` needs to know of a container, besides its state."""
    descriptions = described(w, kind)
    parts = (part for found in descriptions for schema in found[2:] for part in schema.parts())
    arenas = w.arenas if any(part.objects for part in parts) else None
    return descriptions, kind.pool and kind.pool.in_use(), arenas


def described(w: Walker, *roots: Kind, for_reading: bool = False) -> tuple[Any, ...]:
    """The Descriptions of these Kinds and of all that are inside them."""
    kinds, found = [replace(root, pool=None) for root in roots], []

    def numbered(schema: Schema) -> Schema:
        if any(kind is _MemberAt for kind, _ in schema.tuples):
            raise Unstorable("a container of objects from a long list leaves the function")
        for number in () if for_reading else set(schema.numbers) - {*PYTHON_NUMBERS}:
            check_type_is_known(np.dtype(number))
        kinds.extend(inner for inner in schema.nested if inner not in kinds)
        tuples = tuple((kind, tuple(map(numbered, fields))) for kind, fields in schema.tuples)
        return schema._replace(tuples=tuples, nested=tuple(map(kinds.index, schema.nested)))

    for kind in kinds:
        if array_pools.has_views(w, kind.origin):
            raise Unstorable("returning views of arrays in a container that is filled at run time")
        if kind.family is array_pools.ARRAYS:
            check_type_is_known(kind.origin[1])
        if kind.family.type is set and not for_reading:
            note_order(w, kind, is_needed=True)
        schemas = (numbered(codec(kind).schema(w)) for codec in (keys_of, values_of))
        setting = kind.origin[1:] if kind.family is array_pools.ARRAYS else kind.setting
        found.append((kind.family.type, setting, *schemas))
    return tuple(found)


def note_order(w: Walker, kind: Kind, *, is_needed: bool) -> None:
    """Python's order of a set is known only while items are added one by one, and none removed."""
    if w.needs_order.setdefault(kind.origin, is_needed) != is_needed:
        raise Unsupported("the order of a set that was copied, combined or had items removed")


def _copy_of_list(w: Walker, codec: Codec, items: List) -> tuple[Any, ...]:
    held = unions.narrow(w, items.value)
    if type(held) is tuple:
        encoded = [codec.encode(w, item) for item in held]
        buffer = rows.new("items", max(len(held), 4), codec.schema(w).width)
        for position, words in enumerate(encoded):
            rows.put(buffer, position, words)
        return buffer, len(held)
    if isinstance(held, ArrayList) and held.form.is_row:
        raise Unstorable("a row of one list is put in another")
    count = w.call(len, (items,), {})
    buffer = rows.new("items", index.maximum(index_of(count), 0), codec.schema(w).width)
    with w.builder.loop(index_of(count)) as k:
        rows.put(buffer, k, codec.encode(w, w.call(operator.getitem, (items, python_int(k)), {})))
    return buffer, count


def bits(e: Expr, dtype: DType = INDEX) -> Expr:
    return e if e.dtype == dtype else apply(ops.BITCAST, (e,), dtype)


def _number_words(w: Walker, schema: Schema, number: Any, given: Expr) -> list[Expr]:
    e = integers.exactly(w, number, INDEX) if real_type(number) is int else expr_of(number)
    fits: Expr = TRUE
    if schema.dtype == FLOAT and e.dtype.kind in "iu" and e.dtype.itemsize == 8:
        fits = holds("less", integers.compute("absolute", cast(e, FLOAT)), float(EXACT_IN_A_FLOAT))
    elif e.dtype == UNSIGNED != schema.dtype:
        fits = holds("less", e, 2**63)
    w.insist(any_of(opposite(given), fits), "a huge int among other numbers", protects=False)
    parts = complex_parts(cast(e, _COMPLEX)) if schema.is_complex else (cast(e, schema.dtype),)
    return [bits(part) for part in parts]


def _number(schema: Schema, kind: type, words: Sequence[Expr], when: Expr) -> Any:
    dtype, value = np.dtype(kind), bits(words[0], schema.dtype)
    if dtype.kind == "c":
        value = apply(ops.COMPLEX, (value, bits(words[1], FLOAT)), _COMPLEX)
    if dtype != value.dtype and schema.dtype == FLOAT:  # another type's value might warn
        value = where(when, value, const(0, value.dtype))
    return scalar(cast(value, dtype), kind)
