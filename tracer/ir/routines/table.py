"""What is known of a native routine: how to find and call it, what it does, and what it costs."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable, Sequence
from enum import Enum
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from tracer.ir import index
from tracer.ir.expr import DType, Expr
from tracer.ir.records import record

Shapes: TypeAlias = Sequence[Sequence[Expr]]  # the extents of each window among the arguments

# How a routine uses an argument. All but a VALUE are windows on Funcs.
VALUE = "v"  # a real number, passed as such
READ = "r"
WRITTEN = "w"  # wholly, and not read
UPDATED = "u"  # read and written, as a generator's state is
RETURNED = "="  # not passed: its one element gets what the function returns


class Convention(Enum):
    # A ufunc's inner loop. Each window has one loop dimension, of the same extent, and then the
    # core dimensions of the signature, optional ones too.
    LOOP = "loop"
    # A C function. A window is passed as the address of its first element.
    C = "c"
    # Code that the back end writes for a bit generator: see `draws`.
    DRAW = "draw"
    # One that the back end supplies. It is like a C function that first takes the runtime's state
    # for the call, and gives a status.
    OWN = "own"
    # Statements that lowering has moved out of the program: see `lower.analysis.calls.Procedure`.
    PROCEDURE = "procedure"


def per_element(units: int) -> Callable[[Shapes], Expr]:
    """The cost of a routine that spends so much on each element of each window."""
    return lambda shapes: index.mul(units, index.add(*(index.mul(*shape) for shape in shapes)))


@record(frozen=True, eq=False)
class Routine:
    name: str  # "family.row". It is all that a digest, a symbol or a stored program keeps
    convention: Convention
    uses: str  # a letter for each argument
    ufunc: np.ufunc | None = None  # whose LOOP it is
    # The address of the C function for arguments of these dtypes. LookupError if there is none.
    locate: Callable[[Sequence[DType]], int] | None = None
    # The same in Python, on arrays and numbers. Without it the interpreter runs the native code.
    oracle: Callable[..., Any] | None = None
    cost: Callable[[Shapes], Expr] = per_element(1)  # in units of Op.cost on one element
    # The rank of each window in one call, less a LOOP's dimension. Any axes before those are a
    # stack, which is the same for all, and over which lowering repeats the call.
    cores: tuple[int, ...] | None = None
    batch: int = 1  # the items of a stack that one call should get, to repay its start
    is_reentrant: bool = False  # several of our threads may be in it at once
    uses_blas: bool = False  # which has threads of its own
    is_quiet: bool = False  # the floating-point errors that it raises are discarded
    gains_up_to: int | None = None  # elements, if it is all that a call does; see `building.lone`

    @property
    def title(self) -> str:
        return self.name.partition(".")[2]

    def __reduce__(self) -> tuple[Any, ...]:
        return named, (self.name,)


_ROWS: dict[str, Routine] = {}


def row(name: str, convention: Convention, uses: str, **columns: Any) -> Routine:
    return _ROWS.setdefault(name, Routine(name, convention, uses, **columns))


def core_ranks(ufunc: np.ufunc) -> tuple[int, ...]:
    cores = re.findall(r"\((.*?)\)", ufunc.signature or "()" * ufunc.nargs)
    return tuple(len(re.findall(r"\w+", core)) for core in cores)


def loop_row(name: str, ufunc: np.ufunc, **columns: Any) -> Routine:
    uses = READ * ufunc.nin + WRITTEN * ufunc.nout
    return row(name, Convention.LOOP, uses, ufunc=ufunc, cores=core_ranks(ufunc), **columns)


def named(name: str) -> Routine:
    """Raises LookupError if this NumPy lacks the routine."""
    if name not in _ROWS:
        try:
            import_module(f"{__package__}.{name.partition('.')[0]}")
        except ImportError as error:
            raise LookupError(name) from error
    return _ROWS[name]


def evaluate(routine: Routine, arguments: Sequence[Any]) -> None:
    """Do what a call does, given an array for each window and a NumPy scalar for each VALUE."""
    with np.errstate(all="ignore" if routine.is_quiet else None):
        _evaluate(routine, arguments)


def _evaluate(routine: Routine, arguments: Sequence[Any]) -> None:
    if routine.ufunc is not None and routine.oracle is None:
        routine.ufunc(*arguments, signature=tuple(x.dtype for x in arguments))
        return
    passed = [x for x, use in zip(arguments, routine.uses, strict=True) if use != RETURNED]
    result = (routine.oracle or c_function(routine, [x.dtype for x in arguments]))(*passed)
    if RETURNED in routine.uses:
        arguments[routine.uses.index(RETURNED)][...] = result


def c_function(routine: Routine, dtypes: Sequence[DType]) -> Callable[..., Any]:
    """A C routine's own code, as a function of arrays and NumPy scalars."""
    assert routine.locate is not None
    result: Any = None
    parameters: list[Any] = []
    for dtype, use in zip(dtypes, routine.uses, strict=True):
        if use == RETURNED:
            result = np.ctypeslib.as_ctypes_type(dtype)
        else:
            is_value = use == VALUE
            parameters.append(np.ctypeslib.as_ctypes_type(dtype) if is_value else ctypes.c_void_p)
    function = ctypes.CFUNCTYPE(result, *parameters)(routine.locate(dtypes))
    return lambda *arguments: function(
        *(x.ctypes.data if isinstance(x, np.ndarray) else x.item() for x in arguments)
    )
