"""Each operation as C: an operator, a function of libm, or else a helper that has its name.

A helper is one of the templates, or the op's expansion written out as a function.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lower.c import helpers
from lower.c.errors import NoCForm
from lower.c.numbers import FLOAT, literal, part_of, stored_type, suffix, value_type
from tracer.ir import ops
from tracer.ir.expansions import Expansion, by_kind, expand, operand_kind
from tracer.ir.expr import BOOL, Apply, Const, DType, Expr
from tracer.ir.ops import OPS, Op
from tracer.ir.rewrite import postorder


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


# For each operation, a template by the kinds of the first operand's dtype. Integers are compared
# by helpers, because C compilers warn of a comparison whose outcome they can foresee.
_ROWS = {
    "add": {"fc": "{} + {}"},
    "subtract": {"fc": "{} - {}"},
    "multiply": {"f": "{} * {}"},
    "multiply_add": {"f": "{} * {} + {}"},
    "divide": {"f": "{} / {}"},
    "negative": {"fc": "-{}"},
    "equal": {"fc": "{} == {}"},
    "not_equal": {"fc": "{} != {}"},
    "less": {"f": "{} < {}"},
    "less_equal": {"f": "{} <= {}"},
    "greater": {"f": "{} > {}"},
    "greater_equal": {"f": "{} >= {}"},
    **{name: {"f": name + "({}) != 0"} for name in ("isnan", "isinf", "isfinite", "signbit")},
    "bitwise_and": {"b": "{} && {}", "iu": "{} & {}"},
    "bitwise_or": {"b": "{} || {}", "iu": "{} | {}"},
    "bitwise_xor": {"biu": "{} ^ {}"},
    "invert": {"b": "!{}"},
    "where": {"b": "{} ? {} : {}"},
    "nonnegative": {"i": "{} >= 0"},
}
_OPERATORS = by_kind(_ROWS)

_CIRCULAR = {name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
_CIRCULAR |= {f"arc{name}": f"a{name}" for name in _CIRCULAR}
_SAME_IN_LIBM = """sqrt cbrt exp exp2 expm1 log log2 log10 log1p hypot floor ceil trunc rint fabs
    copysign fmod nextafter pow fma erf erfc asin acos atan atan2"""
_LIBM = {
    "f": {name: name for name in _SAME_IN_LIBM.split()}
    | _CIRCULAR
    | {"absolute": "fabs", "power": "pow", "arctan2": "atan2"},
    "c": {name: f"c{name}" for name in ("sqrt", "exp", "log", "real", "imag")}
    | {name: f"c{function}" for name, function in _CIRCULAR.items()}
    | {"absolute": "cabs", "conjugate": "conj", "complex_power": "cpow"},
}
LIBM_NAMES = frozenset(
    function + ending for row in _LIBM.values() for function in row.values() for ending in ("", "f")
)
_RESULTS = {
    np.divmod: ("floor_divide", "remainder"),
    np.modf: ("fraction", "trunc"),
    np.frexp: ("mantissa", "exponent"),
}
_REPEATABLE = 12  # characters; in a helper, a longer expression that is used twice gets a name
_LONGEST = 50  # and so does any operand beyond this


def operate(
    library: helpers.Library, op: Op, xs: Sequence[Code], dtypes: Sequence[DType], dtype: DType
) -> Code:
    if op is ops.CAST or op is ops.BITCAST:
        return (cast if op is ops.CAST else _bitcast)(library, xs[0], dtypes[0], dtype)
    if op is ops.COMPLEX:
        return Code(library.call("complex", dtype, *[x.text for x in xs]))
    name = "fma" if op is ops.MULTIPLY_ADD and library.has_fma else _name(op)
    op, result = OPS.get(name, op), None
    if operand_kind(op, dtypes) == dtypes[0].kind:
        result = _look_up(library, name, xs, FLOAT if dtypes[0].char == "e" else dtypes[0])
    if result is None and (expansion := expand(op, dtypes)):
        result = _expanded(library, name, expansion, xs)
    if result is None:
        called = op.ufunc.__name__ if op.ufunc else op.name
        raise NoCForm(f"{called!a} on {dtypes[0]} runs in NumPy's own loop, and has no C form")
    if dtype.char == "e" and not op.exact:
        return Code(library.call("round", dtype, result.text))
    return result


def _name(op: Op) -> str:
    if op.ufunc is None or op.name in OPS:
        return op.name
    if op.ufunc in _RESULTS:
        return _RESULTS[op.ufunc][op.output]
    # The tracer wraps some of libm as ufuncs. Any other may mean anything by its name.
    _, from_libm, name = op.ufunc.__name__.partition("libm_")
    return name if from_libm else op.name


def _look_up(library: helpers.Library, name: str, xs: Sequence[Code], dtype: DType) -> Code | None:
    arguments = [x.text for x in xs]
    if template := _OPERATORS.get((name, dtype.kind)):
        return Code(template.format(*[x.operand for x in xs]), False)
    if helpers.exists(name, dtype):
        return Code(library.call(name, dtype, *arguments))
    if function := _LIBM.get(dtype.kind, {}).get(name):
        return Code(f"{helpers.fill(function + '$f', dtype)}({', '.join(arguments)})")
    return None


def _expanded(library: helpers.Library, name: str, found: Expansion, xs: Sequence[Code]) -> Code:
    """A call of the expansion's helper, unless it does nothing, or just what another op does."""
    result, dtypes = found.result, [x.dtype for x in found.parameters]
    if (result,) == found.parameters:
        return xs[0]
    if isinstance(result, Apply) and result.args == found.parameters:
        return operate(library, result.op, xs, dtypes, result.dtype)
    helper = "_".join([name, *dict.fromkeys(map(suffix, dtypes))])
    if helper not in library.definitions:
        parameters = ", ".join(f"{value_type(x.dtype)} {x}" for x in found.parameters)
        head = f"static inline {value_type(result.dtype)} {helper}({parameters})"
        body = "".join(f"    {line}\n" for line in _statements(library, found))
        library.definitions[helper] = f"{head}\n{{\n{body}}}"
    return Code(f"{helper}({', '.join(x.text for x in xs)})")


def _statements(library: helpers.Library, expansion: Expansion) -> list[str]:
    """Both arms of a Choose may be computed, since this code reports no floating-point errors."""
    nodes = postorder([expansion.result], lambda e: e not in expansion.parameters)
    uses = Counter(a for e in nodes for a in e.args)
    codes: dict[Expr, Code] = {x: Code(str(x)) for x in expansion.parameters}
    lines = [f"(void){x};" for x in expansion.parameters if not uses[x]]
    for e in nodes:
        if isinstance(e, Const):
            codes[e] = constant(library, e)
            continue
        op = e.op if isinstance(e, Apply) else ops.WHERE
        code = operate(library, op, [codes[a] for a in e.args], [a.dtype for a in e.args], e.dtype)
        repeated = uses[e] > 1 and (op.cost > 1 or len(code.text) > _REPEATABLE)
        if repeated or (uses[e] and len(code.text) > _LONGEST):
            lines.append(f"const {value_type(e.dtype)} t{len(lines)} = {code.text};")
            code = Code(f"t{len(lines) - 1}")
        codes[e] = code
    return [*lines, f"return {codes[expansion.result].text};"]


def constant(library: helpers.Library, e: Const) -> Code:
    text = library.require(literal(e.value))
    return Code(text, not text.startswith("-"))


def cast(library: helpers.Library, x: Code, source: DType, goal: DType) -> Code:
    if source == goal:
        return x
    if goal.kind == "b":
        return operate(library, OPS["not_equal"], (x, Code("0")), (source, source), BOOL)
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
