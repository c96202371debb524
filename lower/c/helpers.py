"""The small static functions that a translation unit needs, written out on demand.

A template is C with these blanks: `$s` ends a helper's name, `$T` is the type of a value, `$U` an
unsigned type in which it does not overflow, and `$f` ends a name from libm. For a complex number,
`$R` is the `$T` of its parts.
"""

from __future__ import annotations

import re
from functools import cache
from string import Template

import numpy as np

from lower.c import floats, integers
from lower.c.numbers import DOUBLE, part_of, suffix, value_type
from tracer.ir.expr import DType

_DTYPES = {suffix(np.dtype(c)): np.dtype(c) for c in (*"?bBhHiI", "i8", "u8", *"efdFD")}
_CALL = re.compile(r"\b(\w+)_([biufc]\d+)\(")


@cache
def _templates() -> dict[tuple[str, str], str]:
    """By name and kind of dtype, where "e" is the kind of float16."""
    return {
        (re.findall(r"(\w+)_\$s\(", text)[0], kind): text
        for family in (integers, floats)
        for kinds, texts in family.HELPERS.items()
        for text in texts.strip().split("\n\n")
        for kind in kinds
    }


def _kind(dtype: DType) -> str:
    return "e" if dtype.char == "e" else dtype.kind


def exists(name: str, dtype: DType) -> bool:
    return (name, _kind(dtype)) in _templates()


def fill(template: str, dtype: DType) -> str:
    part, bits = part_of(dtype), 8 * dtype.itemsize
    return Template(template).substitute(
        s=suffix(dtype),
        T=value_type(dtype),
        U="uint64_t" if bits == 64 else "uint32_t",
        f="" if part == DOUBLE else "f",
        R=value_type(part),
        bits=bits,
        MAX=f"{dtype.name.upper()}_MAX",
    )


class Library:
    def __init__(self, has_fma: bool) -> None:
        self.has_fma = has_fma
        self.definitions: dict[str, str] = {}  # each comes after those that it calls
        self.storage_helpers: set[str] = set()

    def call(self, name: str, dtype: DType, *operands: str) -> str:
        return self.require(f"{name}_{suffix(dtype)}(") + ", ".join(operands) + ")"

    def require(self, code: str, itself: str = "") -> str:
        """Define the helpers that some code of ours calls. Gives the code back."""
        for name, ending in _CALL.findall(code):
            helper, dtype = f"{name}_{ending}", _DTYPES[ending]
            if helper not in self.definitions and helper != itself:
                text = self.require(fill(_templates()[name, _kind(dtype)], dtype), helper)
                self.definitions[helper] = re.sub(r"(?m)^(?=\w)", "static inline ", text, count=1)
        return code
