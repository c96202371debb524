"""Each operation as C: an operator, a function of libm, or else the helper that has its name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lower.c import helpers
from lower.c.errors import NoCForm
from lower.c.numbers import FLOAT, part_of, stored_type, value_type
from tracer.ir import ops
from tracer.ir.expr import BOOL, DType
from tracer.ir.ops import Op


class Code(NamedTuple):
    """A C expression without side effects."""

    text: str
    is_tight: bool = True  # it can be an operand without parentheses
    is_unsigned: bool = False  # an int64 that is computed as a uint64_t, so that it wraps

    @property
    def tight(self) -> str:
        return self.text if self.is_tight else f"({self.text})"

    @property
    def operand(self) -> str:
        """Of its own type. Plain `text` will do wherever C converts it, as in a call."""
        return f"(int64_t){self.tight}" if self.is_unsigned else self.tight


_RELATIONS = {
    **{"equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<="},
    **{"greater": ">", "greater_equal": ">="},
}
# For each operation, a template by the kinds of the first operand's dtype. Integers are compared
# by helpers, because C compilers warn of a comparison whose outcome they can foresee.
_OPERATORS: dict[str, dict[str, str]] = {
    "add": {"b": "{} || {}", "fc": "{} + {}"},
    "subtract": {"fc": "{} - {}"},
    "multiply": {"b": "{} && {}", "f": "{} * {}"},
    "divide": {"f": "{} / {}"},
    "reciprocal": {"f": "1 / {}"},
    "negative": {"fc": "-{}"},
    **{name: {"f": f"{{}} {sign} {{}}"} for name, sign in _RELATIONS.items()},
    "equal": {"fc": "{} == {}"},
    "not_equal": {"fc": "{} != {}"},
    **{name: {"biu": "(void){}, false"} for name in ("isnan", "isinf")},
    "isfinite": {"biu": "(void){}, true"},
    "logical_and": {"b": "{} && {}"},
    "logical_or": {"b": "{} || {}"},
    "logical_not": {"b": "!{}"},
    "bitwise_and": {"b": "{} && {}", "iu": "{} & {}"},
    "bitwise_or": {"b": "{} || {}", "iu": "{} | {}"},
    "bitwise_xor": {"iu": "{} ^ {}"},
    "invert": {"b": "!{}"},
    "where": {"b": "{} ? {} : {}"},
    "imag": {"biuf": "(void){}, ($T)0"},
    "nonnegative": {"i": "{} >= 0"},
}
_UNCHANGED = {
    **{"positive": "iufc", "absolute": "bu", "conjugate": "iuf", "real": "biuf"},
    **dict.fromkeys(("floor", "ceil", "trunc", "rint"), "biu"),
}

_CIRCULAR = {name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
_CIRCULAR |= {f"arc{name}": f"a{name}" for name in _CIRCULAR}
_SAME_IN_LIBM = """sqrt cbrt exp exp2 expm1 log log2 log10 log1p hypot floor ceil trunc rint fabs
    copysign fmod nextafter pow erf erfc"""
_LIBM = {
    "f": {name: name for name in _SAME_IN_LIBM.split()}
    | _CIRCULAR
    | {"absolute": "fabs", "power": "pow", "arctan2": "atan2"},
    "c": {name: f"c{name}" for name in ("sqrt", "exp", "log", "real", "imag")}
    | {name: f"c{function}" for name, function in _CIRCULAR.items()}
    | {"absolute": "cabs", "conjugate": "conj"},
}
LIBM_NAMES = frozenset(
    function + ending for row in _LIBM.values() for function in row.values() for ending in ("", "f")
)
_MACROS = ("isnan", "isinf", "isfinite", "signbit")  # which give any int

_ALIASES = {"radians": "deg2rad", "degrees": "rad2deg", "float_power": "power"}
_RESULTS = {
    np.divmod: ("floor_divide", "remainder"),
    np.modf: ("fraction", "trunc"),
    np.frexp: ("mantissa", "exponent"),
}
# What gives a float16 as it is, when it is computed on floats.
_EXACT = frozenset(("negative", "absolute", "fabs", "copysign", "maximum", "minimum", "where"))


def operate(
    library: helpers.Library, op: Op, xs: Sequence[Code], dtypes: Sequence[DType], dtype: DType
) -> Code:
    if op is ops.CAST or op is ops.BITCAST:
        return (cast if op is ops.CAST else _bitcast)(library, xs[0], dtypes[0], dtype)
    if op is ops.COMPLEX:
        return Code(library.call("complex", dtype, *[x.text for x in xs]))
    name = _name(op)
    if name.startswith("logical_"):
        xs = [cast(library, x, source, BOOL) for x, source in zip(xs, dtypes, strict=True)]
        dtypes = [BOOL] * len(xs)
    if name in ("logical_xor", "bitwise_xor") and dtypes[0] == BOOL:
        name = "not_equal"
    if name in _RELATIONS and dtypes[0].kind != dtypes[1].kind:
        return _compare_mixed(library, _RELATIONS[name], xs, dtypes)
    on_halves = dtypes[0].char == "e" and not helpers.exists(name, dtypes[0])
    result = _look_up(library, name, xs, FLOAT if on_halves else dtypes[0])
    if result is None:
        called = op.ufunc.__name__ if op.ufunc else op.name
        raise NoCForm(f"{called!a} on {dtypes[0]} runs in NumPy's own loop, and has no C form")
    if dtype.char == "e" and name not in _EXACT:
        return Code(library.call("round", dtype, result.text))
    return result


def _name(op: Op) -> str:
    if op.ufunc is None or op.name in ops.OPS:
        return _ALIASES.get(op.name, op.name)
    if op.ufunc in _RESULTS:
        return _RESULTS[op.ufunc][op.output]
    # The tracer wraps some of libm as ufuncs. Any other may mean anything by its name.
    _, from_libm, name = op.ufunc.__name__.partition("libm_")
    return name if from_libm else op.name


def _look_up(library: helpers.Library, name: str, xs: Sequence[Code], dtype: DType) -> Code | None:
    arguments = [x.text for x in xs]
    if dtype.kind in _UNCHANGED.get(name, ""):
        return xs[0]
    for kinds, template in _OPERATORS.get(name, {}).items():
        if dtype.kind in kinds:
            text = helpers.fill(template, dtype).format(*[x.operand for x in xs])
            return Code(f"({text})") if template.startswith("(void)") else Code(text, False)
    if helpers.exists(name, dtype):
        return Code(library.call(name, dtype, *arguments))
    if name in _MACROS:
        return Code(f"{name}({arguments[0]}) != 0", False)
    if function := _LIBM.get(dtype.kind, {}).get(name):
        return Code(f"{helpers.fill(function + '$f', dtype)}({', '.join(arguments)})")
    return None


def _compare_mixed(
    library: helpers.Library, sign: str, xs: Sequence[Code], dtypes: Sequence[DType]
) -> Code:
    """An int64 against a uint64, either way round."""
    if dtypes[0].kind == "i":
        return Code(f"{library.call('compare', dtypes[0], xs[0].text, xs[1].text)} {sign} 0", False)
    return Code(f"0 {sign} {library.call('compare', dtypes[1], xs[1].text, xs[0].text)}", False)


def cast(library: helpers.Library, x: Code, source: DType, goal: DType) -> Code:
    if source == goal:
        return x
    if goal.kind == "b":
        return operate(library, ops.OPS["not_equal"], (x, Code("0")), (source, source), BOOL)
    if source.kind == "c" and goal.kind != "c":
        x, source = Code(helpers.fill("creal$f", source) + f"({x.text})"), part_of(source)
    if goal.kind in "iu" and source.kind == "f":
        return Code(library.call("truncate", goal, x.text))
    if goal.char == "e":
        return Code(library.call("round", goal, x.operand))
    return Code(f"({value_type(goal)}){x.operand}")


def _bitcast(library: helpers.Library, x: Code, source: DType, goal: DType) -> Code:
    both = f"union {{ {stored_type(source)} from; {stored_type(goal)} to; }}"
    return from_stored(library, Code(f"({both}){{{to_stored(library, x, source)}}}.to"), goal)


def to_stored(library: helpers.Library, x: Code, dtype: DType) -> str:
    return library.call("to_bits", dtype, x.text) if dtype.char == "e" else x.text


def from_stored(library: helpers.Library, x: Code, dtype: DType) -> Code:
    if dtype.kind == "b":
        return Code(f"{x.tight} != 0", False)
    return Code(library.call("from_bits", dtype, x.text)) if dtype.char == "e" else x
