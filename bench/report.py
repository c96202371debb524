"""What a run prints as it goes."""

import os
import platform
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from accel.measuring.timing import format_seconds
from bench import figures
from bench.contenders import ACCEL, BASELINE, FAST_MATH, PEERS, cores
from bench.figures import Row
from bench.suite import WORKLOADS

NAME_WIDTH = max(map(len, WORKLOADS)) + 2
_COLUMNS = "{:>14}{:>14}{:>10}{:>10}{:>10}{:>9}{:>9}{:>9}{:>10}  {}"
_SETTINGS = ("OPENBLAS_", "OMP_", "MKL_", "XLA_", "GLIBC_TUNABLES", "MALLOC_", "ACCEL_NUM_THREADS")


def machine(peers: Sequence[str] = ()) -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return {
        "cpu": models[0] if models else platform.processor() or platform.machine(),
        "cores": cores(),
        "python": platform.python_version(),
        **{package: version(package) for package in ("numpy", "llvmlite", *map(PEERS.get, peers))},
        **{name: value for name, value in os.environ.items() if name.startswith(_SETTINGS)},
    }


def about(results: dict[str, Any]) -> str:
    text = ", ".join(f"{key} {value}" for key, value in results["machine"].items()) + "."
    if missing := results.get("missing"):
        text += f' Missing peers: {", ".join(missing)} (`pip install ".[bench]"` adds them).'
    return text


def show(value: float | None, form: str = "{:.2f}x") -> str:
    return "-" if value is None else form.format(value)


def timing(own: dict[str, Any]) -> str:
    return f"{format_seconds(own['median'])} ±{own['spread']:.0%}" if "median" in own else "-"


def duration(own: dict[str, Any], kind: str) -> str:
    return format_seconds(own[kind]) if kind in own else "-"


def memory(own: dict[str, Any]) -> str:
    return "-" if own.get("peak_bytes") is None else f"{own['peak_bytes'] / 1e6:.0f} MB"


def heading() -> str:
    names = (
        "NumPy",
        "accel",
        "speed-up",
        "1st call",
        "memory",
        "threads",
        "limit",
        "vs peer",
        "fastmath",
        "",
    )
    return (
        "Medians with half the interquartile range; then accel's first call, peak memory, gain\n"
        "from threads, share of the memory limit, and lead over the best peer (* is a port),\n"
        "without and with fastmath.\n\n"
        f"{'':{NAME_WIDTH}}{_COLUMNS.format(*names)}"
    )


def row(workload: str, found: Row) -> str:
    contenders = found["contenders"]
    ours = contenders[ACCEL]
    timed = [name for name in PEERS if figures.median(found, name)]
    peers = [
        f"{name}{'*' * contenders[name]['port']} {duration(contenders[name], 'median')}"
        for name in sorted(timed, key=lambda name: figures.median(found, name))
    ]
    cells = _COLUMNS.format(
        timing(contenders.get(BASELINE, {})),
        timing(ours),
        show(figures.speedup(found)),
        duration(ours, "first_call"),
        memory(ours),
        show(figures.thread_gain(found)),
        show(figures.roofline_share(found), "{:.0%}"),
        show(figures.lead(found)),
        show(figures.lead(found, FAST_MATH)),
        ", ".join(peers),
    )
    return "\n".join([f"{workload:{NAME_WIDTH}}{cells}".rstrip(), *_notes(contenders, "failure")])


def warmed(workload: str, peers: dict[str, Any]) -> str:
    ready = [
        f"{name}{'*' * own['port']} {duration(own, 'first_call')}"
        for name, own in peers.items()
        if "first_call" in own
    ]
    notes = [*_notes(peers, "failure"), *_notes(peers, "refused")]
    return "\n".join([f"{workload:{NAME_WIDTH}}{', '.join(ready)}", *notes])


def _notes(contenders: dict[str, Any], kind: str) -> list[str]:
    word = "FAILED" if kind == "failure" else kind
    return [f"    {name} {word}: {own[kind]}" for name, own in contenders.items() if kind in own]
