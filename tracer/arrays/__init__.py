"""NumPy on traced values.

A value here is an Array, a Scalar, a plain Python or NumPy number, or a list, tuple, range or slice
of those. Everything raises `Unsupported` for what it cannot trace or NumPy would reject.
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
