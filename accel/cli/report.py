"""What `accel run` prints once the script has ended."""

from __future__ import annotations

import linecache
import os
from typing import IO, TYPE_CHECKING

from accel import config
from accel.cli.auto.watching import Finding
from accel.measuring.tables import Table
from accel.measuring.timing import format_seconds

if TYPE_CHECKING:
    from accel.cli.profile import Profile

_HEADER = ("kernel", "calls", "time", "warm-up", "compiles", "loaded", "fallbacks")
_BREAKS = ("kernel", "line", "count", "time", "share", "code", "why")


def advise(findings: list[Finding], file: IO[str]) -> None:
    """For a script that called no kernel."""
    is_off = config.is_set("ACCEL_DISABLE")
    print("accel:", "ACCEL_DISABLE is set" if is_off else "no kernel was called", file=file)
    rows = [
        (f"{f.name} ({_place(f.file, f.line)})", f"no: {f.obstacle}" if f.obstacle else "yes")
        for f in findings
    ]
    if rows:
        print(file=file)
        Table("Worth decorating", ("function", "compiles whole"), rows).show(file)
        print("\nPut @kernel on them, or try: accel run --auto", file=file)


def report(profiles: list[Profile], verified: bool, seconds: float, file: IO[str]) -> None:
    """`seconds` is how long the script took."""
    header = (*_HEADER, "verified") if verified else _HEADER
    rows = [_row(profile)[: len(header)] for profile in profiles]
    causes = [
        (sum(t.seconds for t in tallies), sum(t.runs for t in tallies), p.name, *cause)
        for p in profiles
        for cause, tallies in p.causes().items()
    ]
    reasons = [
        (
            *(name, _place(*place), f"{runs:,}" if runs else "-"),
            *((format_seconds(spent), f"{spent / seconds:.0%}") if spent else "--"),
            *(linecache.getline(*place).strip(), reason),
        )
        for spent, runs, name, place, reason in sorted(causes, key=lambda c: (-c[0], -c[1]))
    ]
    problems = [
        (p.name, _place(c.file, c.line), "DIFFERS" if c.differs else "not checked", c.problem)
        for p in profiles
        for c in dict.fromkeys(p.checks)
        if c.problem
    ]
    for table in (
        Table("Kernels", header, rows, range(1, len(header))),
        Table("Left to NumPy", _BREAKS, reasons, (2, 3, 4)),
        Table("Not verified", ("kernel", "line", "verdict", "why"), problems),
    ):
        if table.rows:
            print(file=file)
            table.show(file)


def _row(p: Profile) -> tuple[str, ...]:
    return (
        f"{p.name} ({_place(*p.place)})",
        f"{p.calls:,}",
        *map(format_seconds, (p.seconds, p.first_seconds)),
        *(f"{count:,}" for count in (p.compiles, p.disk_hits, p.fallbacks)),
        f"{sum(not check.problem for check in p.checks)} of {len(p.checks)}",
    )


def _place(file: str, line: int) -> str:
    return f"{os.path.basename(file)}:{line}"
