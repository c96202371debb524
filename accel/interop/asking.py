"""Tracing for a library with rules of its own, which it is asked about rather than told.

Each operation first runs in the library, on tiny samples. That settles whether it is allowed, the
dtype, rank and memory order of its result, and whether that is a view. Only then does a Rule say
how to compute the values. What has no Rule, or comes out unlike the library's answer, is refused.
"""

from __future__ import annotations

import inspect
import operator
import warnings
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import array_api_compat
import numpy as np

from accel.interop.library import Library, has_array, leaves
from tracer import arrays
from tracer.arrays import Array, Method
from tracer.arrays.computing.mapping import elementwise
from tracer.arrays.families.creation import copied
from tracer.arrays.values.arguments import as_array
from tracer.arrays.values.array import define
from tracer.arrays.values.elements import cast_element, element, fits
from tracer.arrays.values.layout import memory_order
from tracer.arrays.values.scalars import NOT_IN_PLACE, Scalar, expr_of, is_number, scalar, type_of
from tracer.arrays.values.selection import is_lazy
from tracer.building.builder import current
from tracer.ir.expr import DType, any_of, negation
from tracer.ir.index import AXES, ONE
from tracer.traces.refusals import Unsupported, Why

_KEYWORDS = {"dim": "axis", "dims": "axis", "keepdim": "keepdims", "shifts": "shift"}
# What the library's answer already accounts for.
_ANSWERED = ("dtype", "device")


class Asked(NamedTuple):
    """What a Rule is given before the call's own arguments."""

    dtype: DType  # of the result
    promote: Callable[..., DType]  # the dtype in which these operands meet


class Rule(NamedTuple):
    compute: Callable[..., Any]
    takes_shape: bool = False  # so its samples have one element, and its integers are all 1


QUESTION = Rule(lambda asked: None)  # about types alone, so the library's answer is the result


class AskedLibrary(Library):
    dtypes: Mapping[Any, DType]  # those that are served
    operators: Mapping[Any, Rule]
    methods: Mapping[str, Rule]
    properties: Mapping[str, Rule]

    def __init__(self) -> None:
        self._functions: dict[int, tuple[Any, Rule, Any]] = {}  # each with its namespace
        questions = "array_namespace device is_array_api_obj is_numpy_array is_torch_array"
        self.serve(array_api_compat, dict.fromkeys(questions.split(), QUESTION))

    def serve(self, namespace: Any, rules: Mapping[str, Rule]) -> None:
        """A function that is served already keeps its Rule."""
        for name, rule in rules.items():
            if function := getattr(namespace, name, None):
                self._functions.setdefault(id(function), (function, rule, namespace))

    @abstractmethod
    def sample(self, ones: np.ndarray[Any, Any]) -> Any:
        """One of its arrays, with the same elements and strides."""

    @abstractmethod
    def promoted(self, namespace: Any, *samples: Any) -> Any: ...

    @abstractmethod
    def check_key(self, array: Array, parts: tuple[Any, ...]) -> tuple[Any, ...]:
        """The subscript that means to NumPy what this one means to the library."""

    def check_write(self, target: Array, source: Any) -> None:
        """Refuse unless the library, like NumPy, acts as if it read the source first."""

    def check_number(self, number: Any) -> None:
        if type_of(number) not in (bool, int, float):
            raise Unsupported(f"a {type_of(number).__name__} with an array of {self.name}")

    # The Dialect

    def knows(self, value: Any) -> bool:
        return id(value) in self._functions

    def implementation(self, function: Any) -> Callable[..., Any] | None:
        if self.knows(function) or (isinstance(function, Method) and has_array(function)):
            return self.call
        return arrays.implementation(function)

    def call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if self.knows(function):
            _, rule, namespace = self._functions[id(function)]
            return self.apply(rule, function, args, kwargs, namespace)
        if isinstance(function, Method) and has_array(function):
            return self.call_method(function.name, function.owner, args, kwargs)
        return self.on_numbers(arrays.call, function, args, kwargs)

    def call_method(self, name: str, owner: Array, args: Any, kwargs: dict[str, Any]) -> Any:
        method = getattr(self.array_type, name)
        return self.apply(self.methods[name], method, (owner, *args), kwargs)

    def attribute(self, value: Any, name: str) -> Any:
        if not isinstance(value, Array):
            return self.on_numbers(arrays.attribute, value, name)
        if name in self.methods:
            return Method(name, value)
        if name in self.properties:
            return self.apply(self.properties[name], operator.attrgetter(name), (value,), {})
        raise Unsupported(
            f"{self.name}'s {self.array_type.__name__}.{name} cannot be traced", Why.CALL
        )

    def operate(self, function: Callable[..., Any], *operands: Any) -> Any:
        if not has_array(operands):
            return self.on_numbers(arrays.operate, function, *operands)
        plain = NOT_IN_PLACE.get(function, function)
        if plain not in self.operators:
            raise Unsupported(f"{function.__name__} on an array of {self.name}")
        if plain is function or not isinstance(operands[0], Array):
            return self.apply(self.operators[plain], plain, operands, {})
        self.ask(function, *self.samples(operands))
        return self.update(self.apply(self.operators[plain], plain, operands, {}), *operands)

    def update(self, value: Any, target: Array, *sources: Any) -> Array:
        """Finish an operation in place."""
        for source in sources:
            self.check_write(target, source)
        arrays.set_item(target, ..., value)
        return target

    def get_item(self, value: Any, key: Any) -> Any:
        if not isinstance(value, Array):
            return self.on_numbers(arrays.get_item, value, key)
        owner = self.samples(value)
        answer = self.ask(operator.getitem, owner, self._key_sample(key))
        return self._like(answer, arrays.get_item(value, self._key(value, key)), [(value, owner)])

    def set_item(self, array: Any, key: Any, value: Any) -> None:

        if not (isinstance(value, Array) or is_number(value)):
            raise Unsupported(f"assigning a {type_of(value).__name__} to an array of {self.name}")
        # One element fits any place, whatever the extents of the samples.
        owner, given = self.samples(array), self.samples(value, tiny=isinstance(value, Array))
        self.ask(operator.setitem, owner, self._key_sample(key), given)
        key = self._key(array, key)
        if isinstance(value, Array):
            self.check_write(array if has_array(key) else arrays.get_item(array, key), value)
        value = converted(value, array.dtype)
        is_element = len(key) == array.ndim + 1 and all(map(is_number, key[:-1]))
        arrays.set_item(array, key[:-1] if is_element and is_number(value) else key, value)

    def _key(self, array: Array, key: Any) -> tuple[Any, ...]:
        """With an ellipsis, NumPy too gives a single element as an array."""
        parts = key if type(key) is tuple else (key,)
        for part in parts:
            kind = type_of(part)
            if not (part is None or part is ... or kind in (int, np.int64, slice, np.ndarray)):
                raise Unsupported(f"a {kind.__name__} in a subscript of {self.name}")
        parts = self.check_key(array, parts)
        return parts if has_array(parts) or any(p is ... for p in parts) else (*parts, ...)

    def _key_sample(self, key: Any) -> Any:
        if type(key) is tuple:
            return tuple(map(self._key_sample, key))
        if isinstance(key, slice):
            return slice(None, None, self.samples(key.step))
        if isinstance(key, Array) and key.dtype.kind != "b":
            return self.samples(key) * 0
        return type_of(key)(0) if is_number(key) else self.samples(key)

    # Asking

    def samples(self, value: Any, tiny: bool = False) -> Any:
        if isinstance(value, Array):
            return self.sample(_ones_like(value, tiny))
        if type(value) in (tuple, list):
            return type(value)(self.samples(item, tiny) for item in value)
        if type(value) is dict:
            return {name: self.samples(item, tiny) for name, item in value.items()}
        if is_number(value):
            self.check_number(value)
            if isinstance(value, Scalar):
                hint = current().hint(value.expr) if value.type is not float else None
                value = value.type(1 if hint is None else hint)
            return 1 if tiny and type(value) is int else value
        if callable(value) and not isinstance(value, type):  # the library might call it
            raise Unsupported(f"a function as an argument to {self.name}")
        return value

    def ask(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                with np.errstate(divide="ignore", invalid="ignore"):
                    answer = function(*args, **kwargs)
            except Exception as error:
                current().raises(f"{self.name} raises {type(error).__name__}: {error}")
        if caught:
            raise Unsupported(f"{self.name} warns: {caught[0].message}")
        return answer

    def apply(
        self, rule: Rule, function: Any, args: Any, kwargs: dict[str, Any], namespace: Any = None
    ) -> Any:
        samples, named = self.samples((args, kwargs), rule.takes_shape)
        answer = self.ask(function, *samples, **named)
        if rule is QUESTION:
            return answer

        def promote(*operands: Any) -> DType:
            return self._served(self.ask(self.promoted, namespace, *self.samples(operands)))

        first: Any = next((x for x in leaves(answer) if type(x) is self.array_type), None)
        asked = Asked(np.dtype(int) if first is None else self._served(first.dtype), promote)
        named = {_KEYWORDS.get(k, k): v for k, v in kwargs.items() if k not in _ANSWERED}
        try:
            inspect.signature(rule.compute).bind(asked, *args, **named)
        except TypeError:
            name = getattr(function, "__name__", "this operation")
            raise Unsupported(f"{self.name}'s {name} with these arguments") from None
        result = rule.compute(asked, *args, **named)
        pairs = zip(leaves(args), leaves(samples), strict=True)
        given = [pair for pair in pairs if isinstance(pair[0], Array)]
        return self._like(answer, result, given, may_copy=rule.takes_shape)

    def _served(self, dtype: Any) -> DType:
        if dtype not in self.dtypes:
            raise Unsupported(f"an array of dtype {dtype}", Why.DTYPE)
        return self.dtypes[dtype]

    def _like(
        self, answer: Any, result: Any, given: list[tuple[Array, Any]], may_copy: bool = False
    ) -> Any:
        """Make the result the same object as an operand, a view, or new, as the answer is."""
        if isinstance(answer, tuple) and self.array_type in map(type, answer):
            items = [
                self._like(one, other, given) for one, other in zip(answer, result, strict=True)
            ]
            return tuple.__new__(type(result), items)
        if type(answer) is not self.array_type:
            if has_array(result):
                raise Unsupported(f"an operation for which {self.name} gives none of its arrays")
            return result
        result, view = as_array(result), self.view(answer)
        if view is None or (view.dtype, view.ndim) != (result.dtype, result.ndim):
            raise Unsupported(f"a result that {self.name} has in another dtype, rank or place")
        for operand, sample in given:
            is_view = result is operand or (
                not (is_lazy(result) or is_lazy(operand)) and result.func is operand.func
            )
            should_be_view = np.may_share_memory(view, self.view(sample))
            if is_view and should_be_view:
                if answer is sample or result is not operand:
                    return result
                return result.remap(result.extents, AXES[: result.ndim], result.steps)
            if is_view:
                result = copied(result, order="K")
            elif should_be_view and not may_copy:
                raise Unsupported(f"a copy where {self.name} gives a view")
        return _in_order_of(view, result)


def _ones_like(array: Array, tiny: bool) -> np.ndarray[Any, Any]:
    """Each extent is 1 or 2. A lazy selection is not asked for its own, which would compact it."""
    if tiny or is_lazy(array):
        return np.ones([1 if tiny else 2] * array.ndim, array.dtype)
    order = memory_order(array)
    shape = [1 if current().resolve(array.extents[axis]) is ONE else 2 for axis in order]
    return np.ones(shape, array.dtype).transpose(np.argsort(order).tolist())


def _in_order_of(answer: np.ndarray[Any, Any], result: Array) -> Array:
    """The order decides whether a later reshape gives a view."""
    order = sorted(range(answer.ndim), key=lambda axis: -abs(answer.strides[axis]))
    moving = [axis for axis in order if answer.shape[axis] > 1]
    if len(moving) < 2 or moving == [axis for axis in memory_order(result) if axis in moving]:
        return result
    return define("copy", result.extents, result.at(AXES[: result.ndim]), order)


_FLOAT32_MAX = float(np.finfo(np.float32).max)


def converted(value: Any, dtype: DType) -> Any:
    """An operand in the dtype of an operation. Libraries differ on a number that does not fit."""
    if isinstance(value, Array):
        if value.dtype == dtype:
            return value
        return elementwise("astype", lambda e: cast_element(e, dtype), value, keep_array=True)
    if not is_number(value):
        raise Unsupported(f"a {type_of(value).__name__} where an array or a number is expected")
    e, too_large = expr_of(value), f"a number that does not fit {dtype}"
    if dtype.kind in "iu":
        current().check(fits(e, dtype), too_large)
    elif dtype.char in "fF" and e.dtype == np.float64:
        size = element("absolute", e)
        overflows = element("greater", size, _FLOAT32_MAX)
        current().check(any_of(negation(overflows), element("isinf", size)), too_large)
    return scalar(cast_element(e, dtype))
