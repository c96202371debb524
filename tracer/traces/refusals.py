"""How tracing says that Python has to run something, or that it must start again."""

from __future__ import annotations

import ast
from enum import Enum, auto
from types import FunctionType
from typing import Any

from tracer.traces.guards import Guards
from tracer.traces.trace import Answers


class Why(Enum):
    """The kind of a refusal. Code decides by this, and only people read the reason."""

    OTHER = auto()
    LIMIT = auto()  # the function is too large, and splitting it would not help
    UNPAID = auto()  # its calls have had too little work for the effort, so far
    KEEPS_CHANGING = auto()
    LONE = auto()  # one operation, on which compiled code would gain nothing
    CALL = auto()
    SUBCLASS = auto()
    DTYPE = auto()
    MANY_ITEMS = auto()
    OUTSIDE_WRITE = auto()
    HANDLER = auto()
    GENERATOR = auto()
    NO_SOURCE = auto()
    FIRST_IMPORT = auto()
    MIXED_TYPES = auto()
    LARGE_INT = auto()
    RUN_TIME_VALUE = auto()
    OVERLAP = auto()
    ERRSTATE = auto()
    DEVICE = auto()
    PIN = auto()
    FAULT = auto()  # of the compiler


class Unsupported(BaseException):
    """This call cannot be traced, or NumPy would raise in it. Either way, Python should run it.

    It is no Exception, so that library code which runs on traced values cannot swallow it.
    """

    why = Why.OTHER

    def __init__(self, reason: str, why: Why | None = None, *, raises: bool = False) -> None:
        super().__init__(reason)
        self.reason, self.why = reason, why or self.why
        self.raises = raises  # the plain function raises here, so `strict` has nothing to report
        # Filled in by the walker. The innermost node being walked in each function, outermost
        # function first; and the guards so far, under which another attempt would end the same.
        self.frames: list[tuple[FunctionType, ast.AST]] = []
        self.guards: Guards | None = None
        self.answers: Answers | None = None  # as for a Trace
        self.verdicts: dict[str, str | None] = {}  # as `survey` leaves them


class Retry(Unsupported):
    """Tracing should start again, with these fields of its `Approach` changed."""

    def __init__(self, reason: str, **changes: Any) -> None:
        super().__init__(reason)
        self.changes = changes
