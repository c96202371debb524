"""The lock under which all tracing, compiling and linking happens.

A fork waits for it, so a child never inherits half-built compiler state or a lock with no owner.
"""

import os
import threading

COMPILER = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=COMPILER.acquire, after_in_parent=COMPILER.release, after_in_child=COMPILER.release
    )
