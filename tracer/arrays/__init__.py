"""NumPy on traced values.

A value here is an Array, a Scalar, a plain Python or NumPy number, or a list, tuple, range or slice
of those. Everything raises `Unsupported` for what it cannot trace or NumPy would reject.

    input_array(source, ndarray, name)  an Array for an outside array; adds its guard
    implementation(function)            how to trace a NumPy callable, or None: functions, scalar
                                        types, any ufunc, `ufunc.reduce`, `np.ndarray.sum`, Methods
    call(function, args, kwargs)        trace a callable that has an implementation
    attribute(value, name)              of an Array or NumPy number; a method comes as a Method
    set_attribute(array, name, value)
    operate(operator.add, a, b)         any function of `operator` (in place too), or `divmod`
    get_item(value, key), set_item(array, key, value)
    truth(value)                        `bool(value)` as an Expr that reads no memory
    item(value)                         the only element of an Array as a NumPy number
    convert(number, dtype)              an Expr of that dtype, as NumPy converts on assignment
    Flags                               `array.flags`, which `attribute` and `get_item` read
    Encoded                             an array or a scalar of dates, durations or records
    ArrayVariable                       arrays carried round loops and out of branches

`dispatch` looks a callable up in the `registry`, most of which the `families` fill.
"""

import sys

from tracer.arrays.attributes import Flags
from tracer.arrays.dispatch import (
    Method,
    attribute,
    call,
    get_item,
    implementation,
    set_attribute,
    set_item,
)
from tracer.arrays.operators import operate
from tracer.arrays.values.arguments import item, truth
from tracer.arrays.values.array import Array
from tracer.arrays.values.elements import convert, element
from tracer.arrays.values.encoded import Encoded
from tracer.arrays.values.inputs import input_array
from tracer.arrays.values.scalars import Traced
from tracer.arrays.values.variables import ArrayVariable

Traced.operations = sys.modules[__name__]

__all__ = [
    "Array",
    "ArrayVariable",
    "Encoded",
    "Flags",
    "Method",
    "attribute",
    "call",
    "convert",
    "element",
    "get_item",
    "implementation",
    "input_array",
    "item",
    "operate",
    "set_attribute",
    "set_item",
    "truth",
]
