"""Where in the user's source a statement of the IR came from."""

from __future__ import annotations

from types import CodeType


class Line(int):
    """A line number that knows its function.

    Each traced statement gets one of its own. Passes hand it on to whatever they make of that
    statement, so its identity leads from scheduled code back to the trace.
    """

    code: CodeType
    entry: int  # the line of the outermost function from which it was reached
