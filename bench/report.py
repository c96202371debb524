"""Measurements as a table and as JSON."""

import os
import platform
import statistics
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from accel.timing import format_seconds
from bench.contenders import BASELINE, CONTENDERS
from bench.measure import Measurement
from bench.suite import SETS, WORKLOADS

Results = dict[str, dict[str, Measurement]]  # by workload, then by contender

_RIVALS = [name for name in CONTENDERS if name != BASELINE]
_NAME_WIDTH = max(map(len, WORKLOADS)) + 2
_TIMES, _RIVAL_EXTRAS = "{:>9} {:>5} {:>8}", "{:>9} {:>11}"


def machine() -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return {
        "cpu": models[0] if models else platform.processor() or platform.machine(),
        "cores": len(os.sched_getaffinity(0))
        if hasattr(os, "sched_getaffinity")
        else os.cpu_count(),
        "python": platform.python_version(),
        **{package: version(package) for package in ("numpy", "llvmlite")},
    }


def heading() -> str:
    cells = [_TIMES.format(BASELINE, "", "memory")]
    for name in _RIVALS:
        cells += [_TIMES.format(name, "", "memory"), _RIVAL_EXTRAS.format("speed-up", "first call")]
    about = ", ".join(f"{key} {value}" for key, value in machine().items())
    legend = "Median time, half the interquartile range, and peak memory beyond the inputs."
    return f"{about}\n{legend}\n\n{'':{_NAME_WIDTH}}{'  '.join(cells)}"


def row(workload: str, results: dict[str, Measurement]) -> str:
    cells = []
    for name, m in results.items():
        if m.failure:
            cells.append(f"{name} FAILED: {' '.join(m.failure.split())[:200]}")
            continue
        memory = "-" if m.peak_bytes is None else f"{m.peak_bytes / 1e6:.0f} MB"
        cells.append(_TIMES.format(format_seconds(m.median), f"±{m.spread:.0%}", memory))
        if name != BASELINE:
            speedup = f"{results[BASELINE].median / m.median:.2f}x"
            cells.append(_RIVAL_EXTRAS.format(speedup, format_seconds(m.first_call)))
    return f"{workload:{_NAME_WIDTH}}{'  '.join(cells)}"


def summaries(results: Results) -> list[dict[str, Any]]:
    """For each set and contender, figures over the workloads that it got right."""
    sets = {g: [row for name, row in results.items() if WORKLOADS[name].group == g] for g in SETS}
    return [_summary(group, name, rows) for group, rows in sets.items() if rows for name in _RIVALS]


def _summary(group: str, name: str, rows: list[dict[str, Measurement]]) -> dict[str, Any]:
    right = [row for row in rows if not row[name].failure]
    summary = {"set": group, "contender": name, "right": len(right), "workloads": len(rows)}
    if speedups := [row[BASELINE].median / row[name].median for row in right]:
        summary["geomean"], summary["worst"] = statistics.geometric_mean(speedups), min(speedups)
        summary["first_call"] = statistics.median(row[name].first_call for row in right)
    return summary


def footer(results: Results) -> str:
    count = "{set}, {contender}: {right}/{workloads} right"
    speed = ", geomean {geomean:.2f}x, worst {worst:.2f}x, median first call {first_call:.2f} s"
    return "\n".join((count + speed * bool(s["right"])).format(**s) for s in summaries(results))


def as_json(results: Results, scale: float) -> dict[str, Any]:
    workloads = {name: {k: asdict(m) for k, m in row.items()} for name, row in results.items()}
    return {
        "machine": machine(),
        "scale": scale,
        "workloads": workloads,
        "sets": summaries(results),
    }
