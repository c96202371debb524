"""The op table: every operation on elements is one row."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tracer.ir.records import record


@record(frozen=True, eq=False)
class Op:
    """An operation on elements whose operands already have the dtypes of NumPy's loop."""

    name: str
    function: Callable[..., Any]  # folds constants, runs in the interpreter, judges in tests
    cost: int = 1  # in additions; fusion weighs this before it recomputes a value
    output: int = 0  # which result, where `function` has several
    harmless: bool = False  # raises no floating-point error, and is cheap on any dtype
    exact: bool = False  # never rounds, so a float16 can be computed as a float32
    passes_nan: bool = False  # gives NaN, quietly, if any operand is one
    even: bool = False  # f(-x) is f(x)
    idempotent: bool = False  # a reduction may take a term twice
    narrows: bool = False  # gives the same on fewer bits, if the operands fit in them
    divides: bool = False  # a division with a remainder
    routine: str = ""  # the family of math routines that has it for float32 and float64
    complex_routine: str = ""  # and for complex numbers

    @property
    def ufunc(self) -> np.ufunc | None:
        return self.function if isinstance(self.function, np.ufunc) else None

    def routine_for(self, dtype: np.dtype[Any]) -> str:
        """The family of the routine for operands of this dtype; empty if there is none."""
        if dtype.char in "FD":
            return self.complex_routine
        return self.routine if dtype.char in "fd" else ""

    def __repr__(self) -> str:
        return self.name


def _unchanged(x: Any) -> Any:
    return x


def _complex(real: Any, imag: Any) -> Any:
    z = np.empty(np.broadcast(real, imag).shape, np.result_type(real, np.complex64))
    z.real, z.imag = real, imag
    return z


def _multiply_add(a: Any, b: Any, c: Any) -> Any:
    return np.multiply(_complex(a, c), _complex(b, np.full_like(b, -1))).real


def _overflows(operation: np.ufunc) -> Callable[[Any, Any], Any]:
    def test(a: Any, b: Any) -> Any:
        exact = operation(np.asarray(a).astype(object), np.asarray(b).astype(object))
        limits = np.iinfo(np.asarray(a).dtype)
        return np.asarray((exact < limits.min) | (exact > limits.max), bool)

    return test


# Operations that are not ufuncs. The node's dtype says what CAST and BITCAST give.
CAST = Op("cast", _unchanged)
BITCAST = Op("bitcast", _unchanged, 0, harmless=True)
WHERE = Op("where", np.where, harmless=True, exact=True, narrows=True)
REAL = Op("real", np.real, 0, harmless=True, exact=True)
IMAG = Op("imag", np.imag, 0, harmless=True, exact=True)
COMPLEX = Op("complex", _complex, 0, harmless=True)
ADD_OVERFLOWS = Op("add_overflows", _overflows(np.add))
SUBTRACT_OVERFLOWS = Op("subtract_overflows", _overflows(np.subtract))
MULTIPLY_OVERFLOWS = Op("multiply_overflows", _overflows(np.multiply), 3)

# Only lowering uses this, on a condition. Where one lane fails it, a back end may fail them all.
USUALLY = Op("usually", _unchanged, 0)
# Only expansions use these. `a * b + c` is fused where the CPU can, as in NumPy's complex product.
MULTIPLY_ADD = Op("multiply_add", _multiply_add)
COMPLEX_POWER = Op("complex_power", lambda x, y: np.power(x, y), 50)  # by way of a logarithm

# Index arithmetic. QUOTIENT rounds down, and treats a divisor below 1 as 1.
QUOTIENT = Op("quotient", lambda a, b: a // np.maximum(b, 1), 20, narrows=True)
NONNEGATIVE = Op("nonnegative", lambda a: a >= 0, harmless=True, narrows=True)

OPS: dict[str, Op] = {}  # the ufuncs with a row, by name
_BY_UFUNC: dict[tuple[np.ufunc, int], Op] = {}
_BY_NAME: dict[str, Op] = {}
_OTHER_UFUNC_COST = 300


def row(names: str, cost: int = 1, library: Any = np, **properties: Any) -> None:
    """Enter these ufuncs in the table."""
    for name in names.split():
        ufunc = getattr(library, name)
        OPS[name] = _BY_NAME[name] = _BY_UFUNC[ufunc, 0] = Op(name, ufunc, cost, **properties)


row("add subtract multiply", passes_nan=True)
row("square", passes_nan=True, even=True)
row("negative", harmless=True, exact=True, passes_nan=True)
row("absolute", exact=True, passes_nan=True, even=True, complex_routine="complex_plane")
row("fabs", harmless=True, exact=True, even=True)
row("positive conjugate copysign", harmless=True, exact=True)
row("sign floor ceil trunc rint", exact=True)
row("maximum minimum", harmless=True, exact=True, idempotent=True, narrows=True)
row("fmax fmin", exact=True, idempotent=True)
row("deg2rad rad2deg radians degrees")
row("equal not_equal less less_equal greater greater_equal", harmless=True, narrows=True)
row("signbit isnan isinf isfinite logical_xor logical_not", harmless=True)
row("logical_and logical_or", harmless=True, idempotent=True)
row("bitwise_and bitwise_or", idempotent=True)
row("bitwise_xor invert left_shift right_shift bitwise_count")
row("heaviside", 3, exact=True)
row("nextafter spacing ldexp", 100)
row("divide reciprocal", 8)
row("sqrt", 8, complex_routine="complex_plane")
row("floor_divide remainder fmod", 20, divides=True)
row("exp", 20, routine="exponential", complex_routine="complex_plane")
row("exp2 expm1", 20, routine="exponential")
row("log", 20, routine="logarithm", complex_routine="complex_plane")
row("log2 log10 log1p", 20, routine="logarithm")
row("hypot", 20, routine="powers")
row("cbrt", 30, routine="powers")
row("tanh sinh", 30, routine="exponential")
row("cosh", 30, routine="exponential", even=True)
row("sin tan arctan arcsin arccos", 30, routine="trigonometry")
row("cos", 30, routine="trigonometry", even=True)
row("arcsinh arccosh arctanh", 200)
row("power float_power", 50, routine="powers")
row("arctan2", 50, routine="trigonometry")
row("logaddexp", 50, routine="log_sums")
row("logaddexp2", 300)
row("gcd lcm", 50)


def op_for(ufunc: np.ufunc, output: int = 0) -> Op:
    """The row for one result of a ufunc. One without a row, such as SciPy's, gets one here."""
    if (ufunc, output) not in _BY_UFUNC:
        # The name reaches generated source and the cache key; back ends match on it.
        stem = "ufunc_" + "".join(c for c in ufunc.__name__ if c.isascii() and c.isalnum())
        while f"{stem}_0" in _BY_NAME:
            stem += "_"
        for k in range(ufunc.nout):
            op = Op(f"{stem}_{k}", ufunc, _OTHER_UFUNC_COST, k)
            _BY_UFUNC[ufunc, k] = _BY_NAME[op.name] = op
    return _BY_UFUNC[ufunc, output]


def op_named(name: str) -> Op:
    """The row of a ufunc that is in the table, or that `op_for` has seen."""
    return _BY_NAME[name]


def evaluate(op: Op, operands: list[Any], dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    """Apply an op to NumPy values."""
    if op.ufunc is not None:
        result = op.ufunc(*operands)
        return np.asarray(result[op.output] if op.ufunc.nout > 1 else result)
    result = np.asarray(op.function(*operands))
    if op is BITCAST:
        return result.view(dtype)
    if result.dtype.kind == "c" and dtype.kind not in "cb":
        result = result.real
    return result.astype(dtype, copy=False)


def identity(op: Op, dtype: np.dtype[Any]) -> Any:
    """The value that leaves any other unchanged when a reduction combines the two."""
    if op.name in ("maximum", "minimum"):
        if dtype.kind == "b":
            return op.name == "minimum"
        low, high = (-np.inf, np.inf)
        if dtype.kind in "iu":
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        limit = low if op.name == "maximum" else high
        return complex(limit, limit) if dtype.kind == "c" else limit
    if op.name in ("fmax", "fmin"):
        return np.nan if dtype.kind in "fc" else identity(OPS[op.name[1:] + "imum"], dtype)
    if op.name == "add" and dtype.kind in "fc":
        return -dtype.type(0)
    return np.array(_IDENTITIES[op.name]).astype(dtype)[()]


_IDENTITIES = {
    **dict.fromkeys(("add", "logical_or", "logical_xor", "bitwise_or", "bitwise_xor"), 0),
    **dict.fromkeys(("multiply", "logical_and"), 1),
    "bitwise_and": -1,
}
# What a Definition may combine with: ops that can be regrouped and have an identity.
COMBINERS = frozenset(OPS[name] for name in (*_IDENTITIES, "maximum", "minimum", "fmax", "fmin"))
