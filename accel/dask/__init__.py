"""Calls on Dask arrays. Nothing here is imported before one of those is seen.

A call is traced as if on whole NumPy arrays. Then `stages` names each version of each array, `cuts`
carries chunk boundaries from the inputs to the stages, `passes` decides which stages share a task
and what that task reads, `programs` writes the IR of one task, and `graphs` lays out the tasks.
Workers receive IR, never the user's function, and run it in `tasks`.
"""

from types import FunctionType


class NotChunkable(Exception):
    """Why a call cannot be done chunk by chunk."""

    def __init__(self, reason: str, line: int = 0) -> None:
        super().__init__(reason)
        self.reason = reason
        self.line = line

    def place(self, function: FunctionType) -> tuple[str, int]:
        code = getattr(self.line, "code", function.__code__)  # perhaps a helper's
        return code.co_filename, int(self.line) or code.co_firstlineno
