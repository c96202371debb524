"""Floating-point errors of compiled code, reported as `np.errstate` and the warning filters ask."""

from __future__ import annotations

import warnings
from types import FunctionType

import numpy as np

from lower.cpu.abi import FLAG_BITS
from tracer.ir.expr import Apply
from tracer.ir.program import Extern, Program
from tracer.ir.rewrite import postorder
from tracer.ir.walk import exprs_of, statements_in

_LOGARITHMS = "log log10 log2 log1p"
_DIVISIONS = "divide floor_divide remainder fmod"
_ARITHMETIC = "multiply subtract add matmul"

# kind: (NumPy's words for it, the operations that can cause it, with the likeliest first)
_KINDS = {
    "divide": ("divide by zero", f"{_LOGARITHMS} {_DIVISIONS} reciprocal power arctanh"),
    "over": ("overflow", f"exp exp2 expm1 power cosh sinh square {_ARITHMETIC} divide"),
    "invalid": (
        "invalid value",
        f"sqrt {_LOGARITHMS} arccos arcsin arccosh arctanh {_DIVISIONS} power {_ARITHMETIC}",
    ),
}


def watched_flags() -> int | None:
    """The flags that the error state wants warnings for; None if only NumPy can honour it."""
    state: dict[str, object] = dict(np.geterr())
    if state["under"] != "ignore" or any(state[k] not in ("ignore", "warn") for k in _KINDS):
        return None
    return sum(FLAG_BITS[kind] for kind in _KINDS if state[kind] == "warn")


def warnings_may_raise() -> bool:
    """Whether a filter may turn one of NumPy's RuntimeWarnings into an exception."""
    for action, message, category, module, line in warnings.filters:
        if issubclass(RuntimeWarning, category):
            if action == "error":
                return True
            if not (message or module or line):
                break
    return False


class Reporter:
    """Warns at the function's first line, in NumPy's words. Fused code cannot tell which operation
    was at fault, so the message names those that could have been.
    """

    def __init__(self, function: FunctionType, program: Program, warns: bool = True) -> None:
        self._warns = warns  # not every array library does
        self._function = function
        self._program = program
        self._messages: dict[str, str] = {}

    def __call__(self, flags: int, can_rerun: bool) -> bool:
        """Returns True, without a warning, if NumPy should run the call again and raise itself."""
        if not self._warns:
            return False
        if can_rerun and warnings_may_raise():
            return True
        for kind in _KINDS:
            if flags & FLAG_BITS[kind]:
                warn_at(self._function, self._message(kind), RuntimeWarning)
        return False

    def _message(self, kind: str) -> str:
        if kind not in self._messages:
            words, causes = _KINDS[kind]
            present = _operations(self._program)
            suspects = [name for name in causes.split() if name in present]
            where = " or ".join(suspects) or self._function.__name__
            self._messages[kind] = f"{words} encountered in {where}"
        return self._messages[kind]


def _operations(program: Program) -> set[str]:
    statements = list(statements_in(program.body))
    nodes = postorder([e for statement in statements for e in exprs_of(statement)])
    externs = {s.ufunc.__name__ for s in statements if isinstance(s, Extern)}
    return externs | {e.op.name for e in nodes if isinstance(e, Apply)}


def warn_at(function: FunctionType, message: str, category: type[Warning]) -> None:
    code, scope = function.__code__, function.__globals__
    module = scope.get("__name__", "<string>")
    registry = scope.setdefault("__warningregistry__", {})
    warnings.warn_explicit(
        message, category, code.co_filename, code.co_firstlineno, module, registry
    )
