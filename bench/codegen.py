"""Save the code that is generated for the workloads, or compare it between two commits.

A refactoring should change none of it. `diff` ends with status 1 if anything differs.
"""

import argparse
import difflib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench import suite

ROOT = Path(__file__).parent.parent
PACKAGES = ("accel", "tracer", "lower")
FORMS = {"loops": ".ir", "llvm": ".ll"}  # the scheduled IR, and LLVM's
SCALE = 0.1  # large enough that extents are parameters, as they are at full size


def save(workloads: Sequence[suite.Workload], folder: Path) -> None:
    """It uses only accel's public names, so that it works on any commit."""
    import accel

    folder.mkdir(parents=True, exist_ok=True)
    for workload in workloads:
        fast = accel.kernel(workload.function)
        if not workload.compiles_whole:
            fast(*workload.inputs(SCALE))  # regions are found by running
        explanation = fast.explain(*workload.inputs(SCALE))
        for form, suffix in FORMS.items():
            (folder / (workload.name + suffix)).write_text(explanation.code(form))


def save_commit(commit: str | None, names: Sequence[str], folder: Path) -> None:
    """Today's workloads through that commit's compiler, or through the working tree's."""
    with tempfile.TemporaryDirectory() as scratch:
        if commit:
            archive = subprocess.check_output(["git", "archive", commit, *PACKAGES], cwd=ROOT)
            subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
        subprocess.run(
            [sys.executable, "-m", "bench.codegen", "save", folder.absolute(), *names],
            cwd=scratch,  # which is searched for modules before ROOT
            env=os.environ | {"PYTHONPATH": str(ROOT), "ACCEL_CACHE_DIR": f"{scratch}/cache"},
            check=True,
        )


def differences(before: Path, after: Path) -> Iterator[tuple[str, list[str]]]:
    """The name and the unified diff of each file in `after` that is not as in `before`."""
    for new in sorted(after.iterdir()):
        sides = [path.read_text().splitlines() for path in (before / new.name, new)]
        if sides[0] != sides[1]:
            yield new.name, list(difflib.unified_diff(*sides, "before", "after", lineterm=""))


def compare(old: str, new: str | None, names: Sequence[str], folder: Path, lines: int) -> int:
    sides = []
    for label, side in ("before", old), ("after", new):
        if side and Path(side).is_dir():
            sides.append(Path(side))
        else:
            sides.append(folder / label)
            save_commit(side, names, sides[-1])
    changed = dict(differences(*sides))
    for name, diff in changed.items():
        added, removed = (sum(line.startswith(sign) for line in diff[2:]) for sign in "+-")
        print(f"{name}: {added} lines added, {removed} removed", *diff[2 : 2 + lines], sep="\n")
    print(f"{len(changed)} of {len(list(sides[1].iterdir()))} files differ")
    return int(bool(changed))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.codegen", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    saving = commands.add_parser("save", help="write NAME.ir and NAME.ll for each workload")
    saving.add_argument("folder", type=Path)
    comparing = commands.add_parser("diff", help="compare two commits or saved folders")
    comparing.add_argument("old", help="a commit, or a folder that was saved")
    comparing.add_argument("--new", help="likewise; by default, the working tree")
    comparing.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the code there")
    comparing.add_argument("--lines", type=int, default=0, help="show this much of each diff")
    for command in saving, comparing:
        command.add_argument("names", nargs="*", help="sets or workloads; by default, all")
    given = parser.parse_args()
    try:
        workloads = suite.select(given.names)
    except ValueError as error:
        parser.error(str(error))
    if given.command == "save":
        save(workloads, given.folder)
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        return compare(given.old, given.new, given.names, given.keep or Path(scratch), given.lines)


if __name__ == "__main__":
    sys.exit(main())
