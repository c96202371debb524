"""One line on a terminal while a compile is taking long."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import TextIO

SECONDS = 1.0  # before the line appears, and between its updates


@contextlib.contextmanager
def progress(name: str) -> Iterator[None]:
    """Its thread ends with the block, so a fork, which waits for the compiler, never meets it."""
    terminal, is_done = sys.stderr, threading.Event()
    thread = threading.Thread(target=_show, args=(terminal, name, is_done), name="accel progress")
    try:
        # There may be no stderr, a closed one, or no thread to be had.
        with contextlib.suppress(AttributeError, OSError, RuntimeError, ValueError):
            if terminal.isatty():
                thread.start()
        yield
    finally:
        is_done.set()
        if thread.is_alive():
            thread.join()


def _show(terminal: TextIO, name: str, is_done: threading.Event) -> None:
    line, ticks = "", 0
    with contextlib.suppress(OSError, ValueError):
        while not is_done.wait(SECONDS):
            ticks += 1
            line = f"accel: compiling {name[:40]}, {ticks * SECONDS:.0f} s (Ctrl-C stops)"
            print(f"\r{line}", end="", file=terminal, flush=True)
        if line:
            print(f"\r{' ' * len(line)}\r", end="", file=terminal, flush=True)
