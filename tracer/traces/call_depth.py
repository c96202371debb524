"""How deep a compiled recursion may go. This runs on each call that has one."""

from __future__ import annotations

from types import ModuleType

_OURS = ("accel.", "tracer.")


def levels_left(sys: ModuleType) -> int:
    """The recursion limit, less the frames that are open beneath the kernel."""
    frame = sys._getframe(1)
    while frame and str(frame.f_globals.get("__name__")).startswith(_OURS):
        frame = frame.f_back
    left: int = sys.getrecursionlimit()
    while frame:
        frame, left = frame.f_back, left - 1
    return left
