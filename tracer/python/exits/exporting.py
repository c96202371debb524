"""How traced values leave the program: as results and as messages."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

from tracer.arrays import Array, Encoded
from tracer.arrays.values.scalars import is_number, scalar
from tracer.building.exit_values import ExitValue, Exported, Outputs
from tracer.ir.expansions import digits
from tracer.python import draws
from tracer.python.containers import array_lists, codecs, contents, mixed_lists, stored
from tracer.python.control import branches, unions, value_objects
from tracer.python.exits import formats, write_back
from tracer.python.numbers import integers
from tracer.python.state.objects import (
    ArrayList,
    Boxed,
    Conflict,
    Deferred,
    Dict,
    Instance,
    ItemType,
    List,
    Member,
    Members,
    Outside,
    Partial,
    Range,
    Union,
    Unread,
    describe,
    is_constant,
    real_type,
    retuple,
)
from tracer.python.state.scopes import Function
from tracer.python.state.stored import Container, Nested, Stored
from tracer.python.state.variables import Variable
from tracer.python.state.walker import Ambiguous, PathEnded, Unroll, Walker
from tracer.traces.dialect import Size
from tracer.traces.refusals import Unsupported
from tracer.traces.results import Call, Constant, Passed, ResultExpr, TupleOf, chosen, new_instance


def leave_with(w: Walker, value: Any) -> NoReturn:
    def leave() -> NoReturn:
        w.builder.exit(_Writer(w).with_changes(value))
        raise PathEnded

    branches.for_each_type(w, leave)
    raise PathEnded


def exit_value(w: Walker, value: Any) -> ExitValue:
    return _Writer(w).exit_value(value)


def defer(w: Walker, function: Callable[..., Any], *args: Any) -> Any:
    """The string `function(*args)`, with the arguments as they are now."""
    if is_constant(args):
        return formats.of_constants(w, function, args)
    text = Deferred(function, _frozen(w, args))
    if not w.is_raising:  # a message is built, and fails there if it must
        formats.check(w, text)
    return text


def _frozen(w: Walker, value: Any) -> Any:
    if isinstance(value, Array):
        return value.copy()
    if isinstance(value, Encoded):
        return value.like(_frozen(w, value.plain))
    if isinstance(value, tuple):
        return retuple(value, [_frozen(w, item) for item in value])
    if isinstance(value, Outside) and type(value.value) in (list, tuple):
        return contents.like(value, _frozen(w, contents.items_of(w, value)))
    if isinstance(value, Outside) and type(value.value) is dict:
        return _frozen(w, Dict("dict", contents.entries_of(w, value)))
    if isinstance(value, List):
        return List(value.name, _frozen(w, contents.items_of(w, value)))
    if isinstance(value, Dict):
        return Dict(
            value.name, {k: _frozen(w, v) for k, v in contents.contents_of(w, value).items()}
        )
    if isinstance(value, Instance | Member | Boxed | Stored) or (
        isinstance(value, Outside) and not w.is_raising
    ):
        raise Unsupported(f"formatting {describe(value)}")
    return value


class _Writer:
    def __init__(self, w: Walker) -> None:
        self.w, self.outputs = w, Outputs()
        self.done: dict[int, tuple[Any, ResultExpr | None]] = {}  # the value pins its id
        self.tables: set[ItemType] = set()
        self._is_storing = False
        self._by_number: ResultExpr | None = None  # see `value_objects`

    def exit_value(self, value: Any) -> ExitValue:
        return self._completed(self.result_expr(value))

    def with_changes(self, value: Any) -> ExitValue:
        result, self._is_storing = self.result_expr(value), True
        if self.w.arenas and self.w.arenas.must_store_back:
            self.result_expr(self.w.arenas)
        return self._completed(write_back.with_stores(self.w, result, self.result_expr))

    def _completed(self, result: ResultExpr) -> ExitValue:
        if self.w.arenas and id(self.w.arenas) in self.done:
            steps = TupleOf((result, self._call(*self.w.arenas.last_step())))
            result = Call(operator.getitem, (steps, Constant(0)))
        return self.outputs.exit_value(result)

    def result_expr(self, value: Any) -> ResultExpr:
        if type(option := unions.narrow(self.w, value)) is not Union:
            value = option  # which may leave under other names too
        if id(value) not in self.done:
            self.done[id(value)] = value, None
            self.done[id(value)] = value, self._new(value)
        if (result_expr := self.done[id(value)][1]) is None:
            raise Unsupported("a list or dict that contains itself")
        return result_expr

    def _call(self, function: Callable[..., Any], *args: Any) -> ResultExpr:
        return Call(function, tuple(map(self.result_expr, args)))

    def _claim(self, form: ItemType) -> None:
        """Copies of a table and its rows would not share what the lists do."""
        if form.is_row and form in self.tables:
            mixed_lists.refuse(self.w, form, "returning several parts of")
        self.tables.add(form)

    def _is_chosen_later(self, union: Union) -> bool:
        """Whether to hand over all its options. An exit for each would double with every Union."""
        is_cheap = all(is_number(v) or is_constant(v) for _, v in union.options)
        return is_cheap or self._is_storing or (union.is_lopsided and bool(self.w.narrowed))

    def _instance(self, value: Instance) -> ResultExpr:
        w = self.w
        fields = (*value_objects.attributes_of(w, value).items(),)
        if draws.is_random(value.type):
            from tracer.traces import generators  # it imports numpy.random

            made = self._call(generators.rebuilt, value.type, fields)
        else:
            made = self._call(new_instance, value.type, fields)
        if not (value.is_copied and value_objects.is_one(w, value)):
            return made
        if self._by_number is None:  # other names may be for the very same object
            given = [TupleOf((Constant(-1 - k), Passed(s))) for k, s in enumerate(w.numbered)]
            self._by_number = Call(dict, (TupleOf(tuple(given)),))
        number = self.result_expr(value_objects.number_of(w, value))
        return Call(dict.setdefault, (self._by_number, number, made))

    def _new(self, given: Any) -> ResultExpr:
        w = self.w
        if long := integers.outgrown(value := unions.narrow(w, given)):
            return self._call(digits.to_int, *(scalar(digit.expr, int) for digit in long.digits))
        value = integers.settled(w, value)
        if isinstance(value, Array):
            w.exported.append(value)
        if isinstance(value, Exported):
            result_expr = self.outputs.result_expr(value)
            return w.outside.lazy.exported(value, result_expr) if w.outside.lazy else result_expr
        if is_constant(value) and not _has_size(value):
            return Constant(value)
        if isinstance(value, Variable) and (outside := w.changes.outside_of(value)):
            return Passed(outside.source)
        match value:
            case Unread() | Outside() | Function():
                return Passed(value.source)
            case Partial() if value.source:
                return Passed(value.source)
            case tuple() if type(value) is tuple:
                return TupleOf(tuple(map(self.result_expr, value)))
            case tuple():
                return self._call(tuple.__new__, type(value), tuple(value))
            case List() if isinstance(array_list := contents.contents_of(w, value), ArrayList):
                self._claim(array_list.form.row or array_list.form)
                function, args = array_lists.as_list(w, array_list)
                return self._call(function, *args)
            case List():
                return self._call(list, contents.items_of(w, value))
            case Dict():
                return self._call(dict, tuple(contents.contents_of(w, value).items()))
            case Member():
                return self._call(operator.getitem, value.crowd.given, value.position)
            case Boxed():
                return self._call(w.arenas.one, w.arenas, value.type, value.handle)
            case Instance():
                return self._instance(value)
            case Container() | Nested():
                function, args = stored.exported(w, value)
                return self._call(function, *args)
            case Members():
                codecs.move_to_memory(w, value.origin, value.items)
            case Range() | slice():
                return self._call(real_type(value), value.start, value.stop, value.step)
            case Deferred():
                return self._call(value.function, *value.args)
            case Union() if self._is_chosen_later(value):
                flags = TupleOf(tuple(self.outputs.output(c, bool) for c, _ in value.options))
                return Call(chosen, (flags, self.result_expr(tuple(v for _, v in value.options))))
            case Union():
                raise Ambiguous(given)
            case Conflict():
                raise Unroll(value.reason, value.loop)
        if type(value).__module__.startswith(("numpy", "builtins")) and callable(value):
            return Constant(value)
        raise Unsupported(f"returning {describe(value)}")


def _has_size(value: Any) -> bool:
    return type(value) is Size or (isinstance(value, tuple) and any(map(_has_size, value)))
