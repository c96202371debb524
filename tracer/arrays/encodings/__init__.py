"""Dates, durations and records. The IR knows only the integers that they are made of.

Only a call that meets one of these dtypes imports this package.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracer.arrays.encodings import records, times
from tracer.arrays.values.encoded import Encoded
from tracer.ir.expr import DType
from tracer.traces.sources import Source


def input_of(source: Source, value: Any, name: str) -> Encoded:
    """For a value from outside whose type and dtype are guarded."""
    if value.dtype.names:
        return records.input_of(source, value, name)
    return times.input_of(source, value, name)


def create(dtype: DType, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Encoded:
    """A call of NumPy's that asks for this dtype, with no such value among its arguments."""
    if dtype.names:
        return records.create(dtype, function, args, kwargs)
    made: Encoded = times.create(dtype, function, args, kwargs)
    return made
