"""Run tests under QEMU and Wine. It needs x86-64 Debian 12, and micromamba for Windows.

Each system is set up on first use. `here` runs the same tests on this machine, whatever it is, and
needs pytest-xdist. Arguments after `--` go to pytest, in place of the usual files.
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tests.support import ROOT

SHORT = ["tests/platforms", "tests/lower/cpu/test_linker.py"]
LONG = [
    *SHORT,
    "tests/hazards",
    "tests/bench/test_workloads.py",
    "tests/lower/cpu",
    "tests/accel/serving/test_warnings.py",
]


class System(NamedTuple):
    guest: str  # as `set-up` knows it
    options: tuple[str, ...] = ()  # for pytest
    cpu: str = ""  # for QEMU


SYSTEMS = {
    "arm": System("arm"),
    "apple": System("arm", ("-p", "tests.platforms.as_apple"), "max,sve=off,pauth=off"),
    "windows": System("windows"),
}


def set_up(folder, guest):
    if not (folder / guest / "python").exists():
        command = [ROOT / "tests/platforms/set-up", folder / guest, guest]
        subprocess.run(command, env=os.environ | {"PYTHON": sys.executable}, check=True)


def run(folder, name, arguments):
    system = SYSTEMS[name]
    command = [folder / system.guest / "python", "-m", "pytest", "-q", "--tb=short"]
    # Emulation is slow enough to look like a hang.
    command += ["-p", "no:cacheprovider", "-o", "faulthandler_timeout=1800", *system.options]
    environment = os.environ | ({"QEMU_CPU": system.cpu} if system.cpu else {})
    done = subprocess.run(
        [*command, *arguments],
        cwd=ROOT,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    print(f"== {name}\n{done.stdout.decode(errors='replace')}", flush=True)
    return done.returncode


def main():
    own, chosen = sys.argv[1:], []
    if "--" in own:
        own, chosen = own[: own.index("--")], own[own.index("--") + 1 :]
    parser = argparse.ArgumentParser("python -m tests.platforms", description=__doc__)
    parser.add_argument("systems", nargs="*", default=[*SYSTEMS], help=", ".join(SYSTEMS))
    parser.add_argument("--short", action="store_true", help="only a few tests on each")
    parser.add_argument("--folder", type=Path, default=ROOT / ".platforms", help="it takes 2 GB")
    given = parser.parse_args(own)
    folder, arguments = given.folder.resolve(), chosen or (SHORT if given.short else LONG)
    if given.systems == ["here"]:
        return subprocess.call(
            [sys.executable, "-m", "pytest", "-q", "-nauto", *arguments], cwd=ROOT
        )
    if unknown := set(given.systems) - set(SYSTEMS):
        parser.error(f"no system is called {unknown.pop()}")
    guests = {SYSTEMS[name].guest for name in given.systems}
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda guest: set_up(folder, guest), guests))
        statuses = list(pool.map(lambda name: run(folder, name, arguments), given.systems))
    return int(any(statuses))


if __name__ == "__main__":
    sys.exit(main())
