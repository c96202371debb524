"""Iterables: what they yield, and the loops that consume them."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from types import GeneratorType
from typing import Any

import numpy as np

from tracer.arrays import Array, Encoded
from tracer.arrays.selecting.subscripts import to_span_either_way, wrapped
from tracer.arrays.values.scalars import (
    NotStatic,
    Scalar,
    expr_of,
    index_of,
    is_number,
    python_int,
    static_int,
)
from tracer.building.exit_values import raising
from tracer.ir import index
from tracer.ir.expr import INDEX, Expr, where
from tracer.python.containers import array_lists, contents, conversion, outside_items, stored
from tracer.python.containers.contents import append, is_sequence, items_of
from tracer.python.control import branches, reading, unions
from tracer.python.loops import repeating
from tracer.python.numbers import integers
from tracer.python.state.objects import (
    ArrayList,
    Dict,
    Generator,
    Indexed,
    Instance,
    List,
    Members,
    Outside,
    Product,
    Range,
    Stream,
    Union,
    describe,
    real_type,
)
from tracer.python.state.scopes import Loop, Scope
from tracer.python.state.stored import Container, Nested, Stored
from tracer.python.state.variables import Variable
from tracer.python.state.walker import MAX_UNROLL, Walker
from tracer.syntax.names import mentions
from tracer.traces.refusals import Unsupported, Why

SHORT_COMPREHENSION = 16  # turns
_MAX_BOUND, _SMALL_STEP = 2**61, 256


def as_int(w: Walker, value: Any) -> Any:
    """`operator.index(value)`."""
    value = integers.settled(w, unions.by_value(w, value, conversion.INTEGERS))
    if type(value) is int or (isinstance(value, Scalar) and value.type is int):
        return value

    def converted() -> Any:
        number = conversion.plain(w, value)
        if is_number(number) and expr_of(number).dtype == np.uint64:
            return integers.of_word(w, expr_of(number))
        if isinstance(number, np.integer):
            return int(number)
        return python_int(index_of(number))

    return branches.for_each_type(w, converted)


def new_range(w: Walker, *bounds: Any) -> Range:
    if not 1 <= len(bounds) <= 3:
        w.fail(TypeError, "range expected 1 to 3 arguments")
    numbers = [as_int(w, bound) for bound in bounds]
    start, stop, step = (0, numbers[0], 1) if len(bounds) == 1 else (*numbers, 1)[:3]
    moves = w.truth(step)
    w.builder.check(moves, raising(ValueError, "range() arg 3 must not be zero"))
    return Range(start, stop, step)


def _bounded(w: Walker, value: Any, limit: int = _MAX_BOUND) -> Expr:
    """An int that index arithmetic can take."""
    e = w.builder.without_choices(integers.exactly(w, value, INDEX))
    if not w.ranges.within(e, -limit, limit):
        small = integers.holds("less", integers.magnitude(e), limit)
        w.insist(small, "a range beyond 2**61")
    return e


def forwards(w: Walker, value: Any) -> Indexed:
    """`indexed`, for a use from the front, which never gets far into `range(sys.maxsize)`."""
    over = unions.single(w, value)
    if type(over) is Range and type(over.step) is int and 0 < abs(over.step) <= _SMALL_STEP:
        far, beyond = (_MAX_BOUND, operator.gt) if over.step > 0 else (-_MAX_BOUND, operator.lt)
        stop = over.stop if type(over.stop) is int else w.builder.hint(expr_of(over.stop))
        if stop is not None and beyond(int(stop), far):
            w.builder.require(integers.compare(w, beyond, over.stop, far))
            over = Range(python_int(_bounded(w, over.start, _MAX_BOUND // 2)), far, over.step)
    return indexed(w, over)


def _over_range(w: Walker, over: Range) -> Indexed:
    start, stop, step = (_bounded(w, bound) for bound in (over.start, over.stop, over.step))
    rising = index.ceil_quotient(index.sub(stop, start), step)
    falling = index.ceil_quotient(index.sub(start, stop), index.sub(0, step))
    rises = branches.specialised(w, index.at_least(step, 1))
    length = w.builder.simplify(where(rises, rising, falling))

    def item(position: Any) -> Any:
        value = w.builder.resolve(index.add(start, index.mul(index_of(position), step)))
        if not value.free <= start.free | stop.free | step.free:  # it has this loop's counter
            w.ranges.note(value, start, stop)
        return python_int(value)

    return Indexed(length, item, False, range)


def range_item(w: Walker, over: Range, key: Any) -> Any:
    """`over[key]`."""
    items = _over_range(w, over)
    length = w.builder.simplify(index.maximum(items.length, 0))
    if type(key) is not slice:
        position = index_of(as_int(w, key))
        inside = index.within(position, index.sub(0, length), length)
        w.builder.check(inside, raising(IndexError, "range object index out of range"))
        return items.item(python_int(wrapped(position, length)))
    first, step, count = map(python_int, to_span_either_way(key, length))

    def along(start: Any, turns: Any, stride: Any) -> Any:
        return w.operate(operator.add, start, w.operate(operator.mul, turns, stride))

    start, stride = along(over.start, first, over.step), along(0, step, over.step)
    # Not a Range, whose `stop` would have to be the very one that Python picks.
    return _over_range(w, Range(start, along(start, count, stride), stride))


def _iterable(w: Walker, value: Any) -> Any:
    """The array of a list that may be empty gives no items then, whatever its dtype."""
    either = unions.narrow(w, value)
    if type(either) is Union and either.is_lopsided:
        (_, usual), (_, rare), *_ = either.options
        if isinstance(rare, Array) and rare.extents == (index.ZERO,):
            return usual
    if _is_one_of_several(w, either):
        return _over_any_of(w, either)
    return unwrapped(w, unions.single(w, value))


def unwrapped(w: Walker, value: Any) -> Any:
    """What its `__iter__` gives, if that is written in Python."""
    if isinstance(value, Stored) or not (own := w.special_method(value, "__iter__")):
        return value
    iterator = unions.single(w, w.call(own, (), {}))
    if isinstance(iterator, Instance | Outside) or not hasattr(real_type(iterator), "__next__"):
        raise Unsupported(f"iterating over {describe(value)}")
    return iterator


def _is_one_of_several(w: Walker, value: Any) -> bool:
    """Whether it is a container, and which one or of what form depends on the path."""
    if type(value) is Union:
        containers = [v for _, v in value.options if isinstance(v, List | Dict | Stored | Members)]
        return bool(containers) and not any(isinstance(v, Array) for _, v in value.options)
    if type(value) is Container and value.kind.is_view:
        return _is_one_of_several(w, unions.narrow(w, value.value[0]))
    return isinstance(value, List | Dict) and type(unions.narrow(w, value.value)) is Union


def _over_any_of(w: Walker, value: Any) -> Indexed:
    """One loop serves them all, and each turn picks its item from the one that it has."""

    def as_sequence() -> Any:
        one = unions.single(w, value)
        is_view = type(one) is Container and one.kind.is_view
        if isinstance(shown := unions.single(w, one.value[0]) if is_view else one, Dict):
            contents.contents_of(w, shown)  # which of its forms it has must be settled here
        return one if isinstance(one, tuple) or real_type(one) is list else listed(w, one)

    def pick(position: Expr) -> Any:
        one = unions.single(w, sequence)
        if isinstance(one, List):
            contents.contents_of(w, one)
        items = indexed(w, one)
        if not items.static:
            return items.item(python_int(position))
        if not (count := static_int(items.length)):
            w.fail(IndexError, "list index out of range")  # no turn gets here
        return choose(w, position, count, items.item)

    def item(position: Any) -> Any:
        check()
        return branches.for_each_type(w, lambda: pick(index_of(position)))

    sequence, check = branches.for_each_type(w, as_sequence), stored.unchanged(w, value)
    return Indexed(index_of(w.call(len, (sequence,), {})), item, False, list, checks=(check,))


def choose(
    w: Walker, position: Expr, count: int, action: Callable[[int], Any], first: int = 0
) -> Any:
    """`action(position)`, in a branch for each of its values."""
    if first == count - 1:
        return action(first)
    rest = partial(choose, w, position, count, action, first + 1)
    return branches.fork(w, index.at_least(first, position), partial(action, first), rest)


def listed(w: Walker, iterable: Any = (), /) -> List:
    extend(w, items := List("list", ()), iterable)
    return items


def first(
    w: Walker,
    iterable: Any,
    test: Callable[[Any], Expr],
    found: Callable[[Any], Any],
    absent: Callable[[], Any],
) -> Any:
    """Take items only until one passes the test, and give what `found` makes of it."""

    def look(end: branches.Junction) -> Any:
        def turn(item: Any) -> None:
            branches.branch(w, site, test(item), lambda: end.jump(found(item)), lambda: None)

        each(w, iterable, turn, leaves=True)
        return absent()

    site = w.site
    return branches.converge(w, look)


def _over_stored(w: Walker, container: Stored, items: Any) -> Indexed:
    """`items` are what its `__iter__` gave."""
    check = stored.unchanged(w, container)
    found = indexed(w, listed(w, items) if isinstance(items, Stream) else items)

    def item(position: Any) -> Any:
        check()
        return found.item(position)

    return replace(found, item=item, checks=(check,))


def indexed(w: Walker, value: Any) -> Indexed:
    value = outside_items.listed(w, _iterable(w, value))
    if isinstance(value, Indexed):
        if value.spent:
            _spend(w, value.spent)
        return value
    if isinstance(value, Range):
        return _over_range(w, value)
    if isinstance(value, Stored):
        return _over_stored(w, value, stored.invoke(w, value, "__iter__"))
    if isinstance(value, Stream) and value.as_expression:
        _spend(w, value.spent)
        value = value.as_expression()
    if isinstance(value, Generator) and has_one_clause(value):
        return _over_generator(w, value)
    if isinstance(value, Array) and value.ndim:
        return Indexed(value.extents[0], lambda position: w.arrays.get_item(value, position), False)
    if isinstance(value, Encoded) and (count := value.length()):
        return Indexed(count, value.get_item, not value.ndim)
    if isinstance(value, List):
        return _over_list(w, value)
    if isinstance(value, Outside) and contents.is_sequence(value):
        value = contents.items_of(w, value)
    elif contents.is_mapping(value):
        return over_keys(w, value)
    elif isinstance(value, Product):
        value = unrolled(w, value)
    if isinstance(value, tuple | str | bytes):
        return Indexed(index.of(len(value)), value.__getitem__, True)
    if value is None or is_number(value) or isinstance(value, Array):
        w.fail(TypeError, f"{real_type(value).__name__!r} object is not iterable")
    raise Unsupported(f"iterating over {describe(value)}")


def over_keys(w: Walker, mapping: Any) -> Indexed:
    keys = contents.keys_of(w, mapping)

    def check() -> None:
        if isinstance(mapping, Dict) and contents.keys_of(w, mapping) != keys:
            raise Unsupported("a dict changes its keys while it is iterated over or viewed")

    def item(position: int) -> Any:
        check()
        return keys[position]

    return Indexed(index.of(len(keys)), item, True, checks=(check,))


def has_one_clause(generator: Generator) -> bool:
    first, *others = generator.node.generators
    return not (others or first.ifs)


def _over_generator(w: Walker, generator: Generator) -> Indexed:
    _spend(w, generator.spent)
    node, source = generator.node, forwards(w, generator.first)
    assert isinstance(node, ast.GeneratorExp)
    target = node.generators[0].target

    def item(position: Any) -> Any:
        value, scope = source.item(position), Scope(generator.scope.call, generator.scope)
        scope.variables.update({name: Variable(name) for name in mentions((target,)).bound})
        with w.inside(scope):
            w.assign(target, value)
            return w.evaluate(node.elt)

    return Indexed(
        source.length, item, source.static, GeneratorType, computes=True, checks=source.checks
    )


def _over_list(w: Walker, items: List) -> Indexed:
    first = contents.contents_of(w, items)

    def item(position: Any) -> Any:
        _check_size(w, items, first)
        held = contents.contents_of(w, items)
        if isinstance(held, ArrayList):
            return array_lists.item_at(w, held, position)
        return held[position]

    checks = (partial(_check_size, w, items, first),)
    if isinstance(first, ArrayList):
        return Indexed(index_of(first.count), item, False, checks=checks)
    return Indexed(index.of(len(first)), item, True, checks=checks)


def _check_size(w: Walker, items: List, first: Any) -> None:
    now = contents.contents_of(w, items)
    if now is not first and not (type(now) is type(first) is tuple and len(now) == len(first)):
        raise Unsupported("a list changes its length while it is iterated over")


def _spend(w: Walker, spent: Variable) -> None:
    """Consuming an iterator in a branch, or in each turn of a loop, makes it uncertain too."""
    if spent.value is not False:
        raise Unsupported("an iterator that is used more than once")
    w.trail.assign(spent, True)


def run(w: Walker, iterable: Any, loop: Loop) -> None:
    iterable = _iterable(w, iterable)
    if isinstance(iterable, Stored):
        if isinstance(items := stored.invoke(w, iterable, "__iter__"), Stream):
            return items.feed(loop)
        _to_the_end(w, loop, _over_stored(w, iterable, items))
    elif isinstance(iterable, Generator):
        _spend(w, iterable.spent)
        comprehend(w, iterable, loop)
    elif isinstance(iterable, Stream):
        _spend(w, iterable.spent)
        iterable.feed(loop)
    elif isinstance(iterable, Product):
        _spend(w, iterable.spent)
        _nest(w, iterable.factors, (), loop)
    else:
        _to_the_end(w, loop, forwards(w, iterable))


def _to_the_end(w: Walker, loop: Loop, items: Indexed) -> None:
    """Python asks for one more item after the last turn, which may have changed the container."""
    repeating.repeat(w, loop, items)
    for check in items.checks:
        check()


def _nest(w: Walker, factors: Sequence[Indexed], chosen: tuple[Any, ...], loop: Loop) -> None:
    if not factors:
        return loop.turn(chosen)
    outer = loop if len(factors) == 1 else around(loop, loop.node)
    turn = lambda item: _nest(w, factors[1:], (*chosen, item), loop)  # noqa: E731
    return repeating.repeat(w, replace(outer, turn=turn), factors[0])


def around(loop: Loop, node: ast.AST) -> Loop:
    """For a loop whose turns may run the consumer's body any number of times."""
    return replace(loop, node=node, read_in_turn=loop.is_live, read_after=loop.is_live)


def each(
    w: Walker,
    iterable: Any,
    action: Callable[[Any], None],
    *changes: Variable,
    leaves: bool = False,
    fills: Any = None,
) -> None:
    """The loop inside a builtin. `changes` are the variables that `action` assigns."""
    filled = (fills,) if isinstance(fills, Variable) else ()
    loop = Loop(w.site, action, SHORT_COMPREHENSION, changes, may_leave=leaves, unnamed=filled)
    run(w, iterable, loop)


def unrolled(w: Walker, iterable: Any) -> tuple[Any, ...]:
    iterable = unwrapped(w, iterable)
    if isinstance(iterable, Generator | Stream | Product):
        return items_of(w, listed(w, iterable))
    found = indexed(w, iterable)
    length = w.builder.simplify(index.maximum(found.length, 0))
    if (count := w.builder.hint(length)) is None:
        raise NotStatic("the number of items is known only at run time")
    if count > MAX_UNROLL:
        raise Unsupported(
            f"a sequence of more than {MAX_UNROLL} items; make it an array", Why.MANY_ITEMS
        )
    return tuple(map(found.item, range(static_int(length))))


def unpack(w: Walker, iterable: Any, count: int) -> tuple[Any, ...]:
    iterable = unions.single(w, iterable)
    if isinstance(iterable, Array) and iterable.ndim:
        length = iterable.extents[0]
        if not w.builder.equate(length, count):
            w.builder.check(
                index.equal(length, count), raising(ValueError, "wrong number of values to unpack")
            )
        return tuple(w.arrays.get_item(iterable, position) for position in range(count))
    if type(iterable) is Nested and real_type(iterable) is list:
        iterable = conversion.as_list(w, iterable)
    if contents.is_array_list(w, iterable):
        items_in_memory = indexed(w, iterable)
        fits = index.equal(items_in_memory.length, count)
        w.builder.check(fits, raising(ValueError, "wrong number of values to unpack"))
        return tuple(map(items_in_memory.item, range(count)))
    items = collect(w, iterable)
    if len(items) != count:
        w.fail(ValueError, f"expected {count} values to unpack, got {len(items)}")
    return items


def comprehend(w: Walker, generator: Generator, consumer: Loop) -> None:
    """Run the clauses of a comprehension, with the consumer's turn on each element."""
    node, home = generator.node, w.scope
    scope = Scope(generator.scope.call, generator.scope)

    def element() -> None:
        if isinstance(node, ast.DictComp):
            value = w.evaluate(node.key), w.evaluate(node.value)
        else:
            value = w.evaluate(node.elt)
        with w.inside(home):
            consumer.turn(value)

    def clauses(position: int, tests: Sequence[ast.expr] = ()) -> None:
        if tests:
            passes = w.condition(tests[0])
            branches.branch(w, tests[0], passes, lambda: clauses(position, tests[1:]), lambda: None)
        elif position == len(node.generators):
            element()
        else:
            clause = node.generators[position]

            def turn(item: Any) -> None:
                with w.inside(scope):
                    names = mentions((clause.target,)).bound
                    scope.variables.update({name: Variable(name) for name in names})
                    w.assign(clause.target, item)
                    clauses(position + 1, clause.ifs)

            source = w.evaluate(clause.iter) if position else generator.first
            run(w, source, replace(around(consumer, clause), turn=turn))

    with w.inside(scope):
        clauses(0)


def collect(w: Walker, iterable: Any) -> tuple[Any, ...]:
    """All the items of something whose length is known while tracing."""
    iterable = unions.single(w, iterable)
    return items_of(w, iterable) if is_sequence(iterable) else unrolled(w, iterable)


def extend(w: Walker, target: Any, iterable: Any) -> None:
    target = contents.end_of(w, target)
    if is_sequence(iterable) and not isinstance(
        getattr(iterable, "value", None), ArrayList | Union
    ):
        iterable = items_of(w, iterable)
    each(w, iterable, lambda item: append(w, target, item), fills=target)


def fold(w: Walker, iterable: Any, start: Any, combine: Callable[[Any, Any], Any]) -> Any:
    total = Variable("total", start)
    each(w, iterable, lambda item: w.trail.assign(total, combine(total.value, item)), total)
    return reading.usable(w, total.value)
