"""`accel run`: a script as `__main__`, with its kernels observed."""

from __future__ import annotations

import builtins
import contextlib
import os
import signal
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType

from accel.cli.profile import Profiler
from accel.cli.report import report
from accel.serving.dispatch import Dispatcher

DIFFERENCE_FOUND = 3


def run(source: bytes, argv: list[str], *, verify: bool) -> int:
    """Returns the exit status."""
    Dispatcher.observer = profiler = Profiler(verify)
    process, stderr = os.getpid(), sys.stderr
    status = _run_as_main(source, argv)
    if os.getpid() != process:  # a forked child has come to the end of the script
        return status
    with contextlib.suppress(AttributeError, OSError, ValueError):  # the script may have closed it
        sys.stdout.flush()
    profiles = profiler.profiles()
    if not stderr.closed:
        report(profiles, verify, stderr)
    differs = any(check.differs for profile in profiles for check in profile.checks)
    return status or (DIFFERENCE_FOUND if differs else 0)


def _run_as_main(source: bytes, argv: list[str]) -> int:
    """Unlike runpy, this leaves `__main__` in place for threads and exit handlers that pickle."""
    path = os.path.abspath(argv[0])
    main = sys.modules["__main__"] = ModuleType("__main__")
    loader = SourceFileLoader("__main__", path)
    vars(main).update(__file__=path, __cached__=None, __builtins__=builtins, __loader__=loader)
    sys.argv = argv
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(main))
    except SystemExit as leaving:
        if leaving.code is None or isinstance(leaving.code, int):
            return leaving.code or 0
        print(leaving.code, file=sys.stderr)
        return 1
    except BaseException as error:
        below = error.__traceback__.tb_next if error.__traceback__ else None
        sys.excepthook(type(error), error.with_traceback(below), below)
        return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    return 0
