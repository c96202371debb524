"""The lock under which all tracing, compiling and linking happens.

A fork waits for it, so a child never inherits half-built compiler state or a lock with no owner.
"""

import os
import threading

COMPILER = threading.RLock()
HELD_ACROSS_FORK = [COMPILER]  # outermost first; add to it only while holding COMPILER


def _acquire_all() -> None:
    for lock in HELD_ACROSS_FORK:
        lock.acquire()


def _release_all() -> None:
    for lock in reversed(HELD_ACROSS_FORK):
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all
    )
