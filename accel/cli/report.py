"""What `accel run` prints once the script has ended."""

from __future__ import annotations

import linecache
import os
from typing import IO

from accel import config
from accel.cli.profile import Profile
from accel.measuring.tables import Table
from accel.measuring.timing import format_seconds

_HEADER = ("kernel", "calls", "time", "warm-up", "compiles", "loaded", "fallbacks")


def report(profiles: list[Profile], verified: bool, file: IO[str]) -> None:
    if not profiles:
        is_off = config.is_set("ACCEL_DISABLE")
        print("accel:", "ACCEL_DISABLE is set" if is_off else "no kernel was called", file=file)
        return
    header = (*_HEADER, "verified") if verified else _HEADER
    rows = [_row(profile)[: len(header)] for profile in profiles]
    reasons = [
        (p.name, _place(*place), linecache.getline(*place).strip(), reason)
        for p in profiles
        for place, reason in p.reasons
    ]
    problems = [
        (p.name, _place(c.file, c.line), "DIFFERS" if c.differs else "not checked", c.problem)
        for p in profiles
        for c in dict.fromkeys(p.checks)
        if c.problem
    ]
    for table in (
        Table("Kernels", header, rows, range(1, len(header))),
        Table("Left to NumPy", ("kernel", "line", "code", "why"), reasons),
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
