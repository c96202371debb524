"""`accel run`: a script or a module as `__main__`, with its kernels observed."""

from __future__ import annotations

import builtins
import contextlib
import importlib.util
import os
import signal
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from time import perf_counter
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any

from accel import config
from accel.cli.auto.loading import Loader
from accel.cli.auto.watching import Watcher

if TYPE_CHECKING:
    from accel.cli.profile import Profiler

DIFFERENCE_FOUND = 3


class NoSuchModule(Exception):
    pass


def run(source: bytes | None, argv: list[str], *, verify: bool, auto: bool) -> int:
    """Returns the exit status. Without `source`, the first argument names a module."""
    profilers: list[Profiler] = []

    def observe() -> None:  # not at once: the script may have to set things up for NumPy first
        from accel.cli.profile import Profiler

        profilers.append(Profiler(verify))

    config.before_serving[:] = [observe]
    process, stderr, start = os.getpid(), sys.stderr, perf_counter()
    loader = Loader(watcher := Watcher(compiles=auto))
    sys.argv = argv
    with loader.installed():
        find = _module if source is None else lambda: _script(source, loader)
        status = _run_as_main(find)
    seconds = perf_counter() - start
    if os.getpid() != process:  # a forked child has come to the end of the script
        return status
    with contextlib.suppress(AttributeError, OSError, ValueError):  # the script may have closed it
        sys.stdout.flush()
    profiles = profilers[0].profiles() if profilers else []
    if profiles and not stderr.closed:
        from accel.cli.report import report

        report(profiles, verify, seconds, stderr)
    elif not (auto or stderr.closed):
        from accel.cli.report import advise

        advise([*watcher.findings.values()], stderr)
    differs = any(check.differs for profile in profiles for check in profile.checks)
    return status or (DIFFERENCE_FOUND if differs else 0)


def _script(source: bytes, loader: Loader) -> tuple[CodeType, dict[str, Any]]:
    path = os.path.abspath(sys.argv[0])
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    names = {"__file__": path, "__cached__": None, "__loader__": SourceFileLoader("__main__", path)}
    return loader.compile(source, path), names


def _module() -> tuple[CodeType, dict[str, Any]]:
    if not sys.flags.safe_path:
        sys.path[0] = os.getcwd()
    name = sys.argv[0]
    try:
        spec = importlib.util.find_spec(name)
        if spec and spec.submodule_search_locations is not None:
            spec = importlib.util.find_spec(name := f"{name}.__main__")
    except ImportError as error:
        raise NoSuchModule(error) from None
    if not (spec and (code := getattr(spec.loader, "get_code", lambda _: None)(name))):
        raise NoSuchModule(f"No module named {name}")
    sys.argv[0] = spec.origin or name
    names = {"__file__": spec.origin, "__cached__": spec.cached, "__loader__": spec.loader}
    return code, {**names, "__package__": spec.parent, "__spec__": spec}


def _run_as_main(find: Callable[[], tuple[CodeType, dict[str, Any]]]) -> int:
    """Unlike runpy, this leaves `__main__` in place for threads and exit handlers that pickle."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    try:
        code, names = find()
        vars(main).update(names, __builtins__=builtins, __annotations__={})
        exec(code, vars(main))
    except NoSuchModule as error:
        print(f"accel: {error}", file=sys.stderr)
        return 1
    except SystemExit as leaving:
        if leaving.code is None or isinstance(leaving.code, int):
            return leaving.code or 0
        print(leaving.code, file=sys.stderr)
        return 1
    except BaseException as error:
        below = error.__traceback__
        while below and below.tb_frame.f_globals.get("__name__", "").startswith("accel.cli."):
            below = below.tb_next
        sys.excepthook(type(error), error.with_traceback(below), below)
        return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    return 0
