"""What tracing one call yields: a program, when it may be reused, and how to finish a call."""

from __future__ import annotations

from dataclasses import field
from typing import Any

from tracer.ir.expr import Expr
from tracer.ir.program import Program
from tracer.ir.records import record
from tracer.traces.guards import Guards
from tracer.traces.results import ResultExpr


@record(frozen=True)
class Trace:
    program: Program
    guards: Guards  # binds every input and parameter of the program
    results: tuple[ResultExpr, ...]  # by exit code
    dialect: Any = None  # if its arrays are not NumPy's; see `tracer.traces.dialect`
    example: tuple[Any, ...] = ()  # the parameters in the call that was traced, for reports
    # Values whose floating-point errors Python and NumPy keep to themselves.
    silent: tuple[Expr, ...] = ()


@record
class History:
    """What a function's earlier traces specialised on, so that what varies can be generalised."""

    seen: dict[object, object] = field(default_factory=dict)
    varied: set[object] = field(default_factory=set)

    def varies(self, key: object, value: object) -> bool:
        """Note this trace's value, and tell whether the key has ever had two."""
        if self.seen.setdefault(key, value) != value:
            self.varied.add(key)
        return key in self.varied
