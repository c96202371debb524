"""The `accel` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from accel import config

USAGE_ERROR = 2

_RUN = """\
Run a script as `python script.py` would. Then report on each kernel that it
called, to stderr: calls, time, compiles, and what was left to NumPy, with lines
and shares of the time. If it called none, name the functions worth decorating."""
_RUN_STATUS = """\
exit status:
  the script's own, or 2 if it cannot be read, or 3 if it succeeded and
  --verify found a difference"""


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    status: int = options.command(options)
    return status


class _Version(argparse.Action):
    """Looking it up takes longer than all else that precedes a script."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(f"accel {config.version_of('accel-kernel') or '(not installed)'}")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="accel", description="Tools for programs that use @kernel on NumPy functions."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    run = commands.add_parser(
        "run",
        help="run a script, then report on its kernels",
        usage="accel run [-h] [--auto] [--verify] (script | -m module) [argument ...]",
        description=_RUN,
        epilog=_RUN_STATUS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    about = "compile the script's own functions once they are hot, with no decorator"
    run.add_argument("--auto", action="store_true", help=about)
    about = "run a module, as `python -m` does"
    run.add_argument("-m", action="store_true", dest="is_module", help=about)
    run.add_argument(
        "--verify",
        action="store_true",
        help="check each new specialisation against NumPy, on copies; no side effect is repeated",
    )
    run.add_argument(
        "script", nargs=argparse.REMAINDER, help="a Python file; all that follows is passed to it"
    )
    run.set_defaults(command=_run)

    about = "show the CPU, threads, GPU, versions and cache"
    commands.add_parser("info", help=about, description=about).set_defaults(command=_info)

    about = "manage the disk cache of compiled code"
    cache = commands.add_parser("cache", help=about, description=about)
    actions = cache.add_subparsers(title="actions", metavar="ACTION", required=True)
    about = "remove all compiled code; other files in the folder stay"
    actions.add_parser("clear", help=about, description=about).set_defaults(command=_clear_cache)
    return parser


def _fail(message: str, status: int) -> int:
    print(f"accel: {message}", file=sys.stderr)
    return status


def _run(options: argparse.Namespace) -> int:
    from accel.cli.run import run

    argv = options.script[1:] if options.script[:1] == ["--"] else options.script
    if not argv:
        return _fail("run needs a script, as in: accel run script.py", USAGE_ERROR)
    if options.is_module:
        return run(None, argv, verify=options.verify, auto=options.auto)
    try:
        with open(argv[0], "rb") as file:
            source = file.read()
    except OSError as error:
        return _fail(f"cannot read {argv[0]}: {error.strerror}", USAGE_ERROR)
    return run(source, argv, verify=options.verify, auto=options.auto)


def _info(options: argparse.Namespace) -> int:
    from accel.cli.info import describe_installation

    describe_installation().show(sys.stdout)
    return 0


def _clear_cache(options: argparse.Namespace) -> int:
    from accel.caching import disk_cache
    from accel.measuring.memory import format_bytes

    count, size = disk_cache.usage()
    disk_cache.clear()
    folder = disk_cache.folder()
    if left := disk_cache.usage()[0]:
        return _fail(f"cannot remove {left} of the {count} files in {folder}", 1)
    removed = f"Removed {count} files ({format_bytes(size)}) from {folder}"
    print(removed if count else "The cache is empty.")
    return 0
