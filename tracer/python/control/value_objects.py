"""Objects that nothing changes once they are made, such as vectors.

A join may copy those freely, wherever they were made and however many names they have. Each has a
number, so that `is` and the call's results can still tell which are one object. A class is taken
to be of this kind when a join would gain by it, and until one of its copied objects is changed.
"""

from __future__ import annotations

import operator
import types
from typing import Any, NoReturn

from tracer.python import draws
from tracer.python.control import unions
from tracer.python.state.objects import Instance, Outside, real_type
from tracer.python.state.walker import Walker
from tracer.traces.refusals import Retry, Unsupported
from tracer.traces.sources import Attribute

NUMBER = " number"  # among the attributes, where it can have no namesake; negative if from outside


def is_one(w: Walker, value: Any) -> bool:
    return isinstance(value, Instance | Outside) and _is_of_values(w, real_type(value))


def _is_of_values(w: Walker, kind: type) -> bool:
    approach = w.approach
    return kind in approach.value_classes and kind not in approach.changing_classes | approach.boxed


def proposal(w: Walker, kind: type) -> Retry | None:
    """What would make this a class of values, unless that has been tried."""
    if kind in w.approach.value_classes:
        return None
    return Retry(f"objects of {kind.__name__} meet at a join", value_classes=frozenset([kind]))


def give_up(kind: type) -> NoReturn:
    raise Retry(f"objects of {kind.__name__} cannot be copied", changing_classes=frozenset([kind]))


def new(w: Walker, kind: type) -> Any:
    if kind in w.approach.boxed:
        return w.arenas.new(kind)
    if not _is_of_values(w, kind):
        return Instance(kind, {})
    w.trail.assign(w.objects_made, w.operate(operator.add, w.objects_made.value, 1))
    return Instance(kind, {NUMBER: w.objects_made.value})


def fill(w: Walker, made: Any, attributes: dict[str, Any]) -> None:
    """Give a new object attributes, without running any code of its class."""
    if isinstance(made, Instance):
        made.value = made.value | attributes
        return
    for name, value in attributes.items():
        w.arenas.store(made, name, value)


def check_can_change(w: Walker, owner: Any) -> None:
    """In a loop, it may be a later statement that has copied the object."""
    if is_one(w, owner) and (type(owner) is Outside or owner.is_copied or w.predates_loop(owner)):
        give_up(real_type(owner))


def can_copy(w: Walker, value: Any) -> bool:
    if type(value) is not Outside or not is_one(w, value):
        return is_one(w, value)
    if draws.is_random(type(value.value)):  # its state is in no attribute
        return False
    members = (found for base in type(value.value).__mro__ for found in vars(base).values())
    return types.MemberDescriptorType not in map(type, members) or (
        type(value.value) is types.SimpleNamespace
    )


def parts_to_copy(w: Walker, value: Instance | Outside) -> Any:
    """The attributes, with the number."""
    if isinstance(value, Instance):
        value.is_copied = True
        return value.value
    if value.source not in w.numbered:
        w.numbered.append(value.source)
    try:
        names = Outside(vars(value.value), Attribute(value.source, "__dict__"), True)
        return {NUMBER: -1 - w.numbered.index(value.source)} | w.outside.entries(names)
    except Unsupported as error:
        if isinstance(error, Retry):
            raise
        give_up(type(value.value))


def copy(kind: type, attributes: Any) -> Instance:
    instance = Instance(kind, attributes)
    instance.is_copied = True
    return instance


def number_of(w: Walker, instance: Instance) -> Any:
    return unions.single(w, instance.value)[NUMBER]


def are_one(w: Walker, a: Any, b: Any) -> Any:
    """`a is b`, for two of one class, of which the walked code made or copied one at least."""
    if w.numbered:  # two of those may be one object
        give_up(real_type(a))
    if Outside in (type(a), type(b)):
        return False
    return w.operate(operator.eq, number_of(w, a), number_of(w, b))


def attributes_of(w: Walker, instance: Instance) -> dict[str, Any]:
    return {k: v for k, v in unions.single(w, instance.value).items() if k != NUMBER}
