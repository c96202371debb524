"""Print the JSON of `python -m bench` and `python -m bench.sweep` as Markdown tables."""

import argparse
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from bench import chart, figures, report, targets
from bench.contenders import ACCEL, BASELINE, FAST_MATH, ONE_THREAD, PEERS
from bench.figures import Row
from bench.report import duration, memory, show, timing
from bench.roofline import COMPUTE_BOUND
from bench.targets import Results


def merged(parts: Iterable[Results]) -> Results:
    """Where two measured the same workload, or the same size of it, the later one counts."""
    results: Results = {"machine": {}, "workloads": {}, "sweep": {}}
    for part in parts:
        if "scale" in part and results.get("scale", part["scale"]) != part["scale"]:
            raise ValueError("these runs have different scales")
        results |= {k: v for k, v in part.items() if k not in ("machine", "workloads", "sweep")}
        results["machine"] |= part["machine"]
        results["workloads"] |= part.get("workloads", {})
        for name, points in part.get("sweep", {}).items():
            results["sweep"].setdefault(name, {}).update(points)
    return results


def markdown(results: Results, cold_peers: bool = False) -> str:
    rows = results["workloads"]
    sections = [
        "# Figures",
        "<!-- Written by `python -m bench.render`; performance.md has the method. -->",
        report.about(results),
        *(_speeds(group, members) for group, members in figures.by_set(results).items()),
        _roofline(rows),
        _threads(rows),
        _first_calls(rows, cold_peers),
        _memory(rows),
        _sweep(results["sweep"]),
        _failures(rows),
    ]
    return "\n\n".join(filter(None, sections))


def _table(
    title: str, note: str, head: Sequence[str], rows: Iterable[Sequence[str]], align: str = "--:"
) -> str:
    if not (rows := list(rows)):
        return ""
    lines = [head, ["---", *[align] * (len(head) - 1)], *rows]
    table = "\n".join("| " + " | ".join(c.replace("|", r"\|") for c in row) + " |" for row in lines)
    return "\n\n".join(filter(None, (f"## {title}", note, table)))


def _peers_in(rows: dict[str, Row]) -> list[str]:
    return [peer for peer in PEERS if any(peer in row["contenders"] for row in rows.values())]


def _own(row: Row, contender: str) -> dict[str, Any]:
    return row["contenders"].get(contender, {})


def _speeds(group: str, rows: dict[str, Row]) -> str:
    def cell(row: Row, name: str) -> str:
        own = _own(row, name)
        return "failed" if "failure" in own else timing(own) + " †" * own.get("port", False)

    def mean(ratios: Iterator[float | None]) -> str:
        found = [ratio for ratio in ratios if ratio]
        count = f" (of {len(found)})" * (len(found) < len(rows))
        return f"**{geometric_mean(found):.2f}x**{count}" if found else "-"

    peers = _peers_in(rows)
    ours = [ACCEL, *[FAST_MATH] * any(_own(row, FAST_MATH) for row in rows.values())]
    names = [BASELINE, *ours, *peers]
    ratios = {"Over NumPy": figures.speedup} | ({"Over best peer": figures.lead} if peers else {})
    if FAST_MATH in ours:
        ratios["With fastmath"] = lambda row: figures.lead(row, FAST_MATH)
    lines = [
        [name, *(cell(row, n) for n in names), *(show(ratio(row)) for ratio in ratios.values())]
        for name, row in rows.items()
    ]
    means = [mean(figures.speedup(row, name) for row in rows.values()) for name in names[1:]]
    means += [mean(map(ratio, rows.values())) for ratio in ratios.values()]
    note = "Median time of a warm call, ± half the interquartile range."
    note += " † is a port; a dash means that the peer refused it and has no port." * bool(peers)
    last = ["Geomean speed-up", "", *means]
    return _table(f"The {group} set", note, ["Workload", *names, *ratios], [*lines, last])


def _roofline(rows: dict[str, Row]) -> str:
    note = (
        "The limit is the time to move the compulsory bytes at the measured bandwidth, plus the"
        " measured time to allocate and fill the new result, page faults included. The last column"
        " allows no time for faults. Data that stays in the last-level cache can pass 100%."
    )
    head = "Workload", "Moved", "New", "Bandwidth", "Limit", "accel", "Share", "Without faults"
    lines = [
        (
            name,
            *(f"{roof[kind] / 1e6:.0f} MB" for kind in ("moved_bytes", "new_bytes")),
            f"{roof['bandwidth'] / 1e9:.0f} GB/s",
            duration(roof, "limit"),
            duration(_own(row, ACCEL), "median"),
            *(
                show(figures.roofline_share(row, limit), "{:.0%}")
                for limit in roof
                if "limit" in limit
            ),
        )
        for name, row in rows.items()
        if (roof := row.get("roofline"))
    ]
    return _table("Memory-bound workloads", note, head, lines)


def _threads(rows: dict[str, Row]) -> str:
    lines = [
        (name, *(timing(_own(row, n)) for n in (ONE_THREAD, ACCEL)), show(figures.thread_gain(row)))
        for name, row in rows.items()
        if name in COMPUTE_BOUND
    ]
    return _table("Compute-bound workloads", "", ("Workload", "One thread", "All", "Gain"), lines)


def _first_calls(rows: dict[str, Row], cold_peers: bool) -> str:
    def cell(row: Row, name: str) -> str:
        own = _own(row, name)
        cold, warm = duration(own, "first_call"), duration(own, "cached_first_call")
        if warm == "-":
            return cold
        return f"{cold} / {warm}" if name == ACCEL or cold_peers else f"- / {warm}"

    note = (
        "With an empty disk cache / a warm one. accel's are in a new process and include loading"
        " its compiler. A peer's leave out its import. Halide and numexpr keep no cache."
    )
    names = [ACCEL, *_peers_in(rows)]
    lines = [[name, *(cell(row, n) for n in names)] for name, row in rows.items()]
    return _table("First calls", note, ["Workload", *names], lines)


def _memory(rows: dict[str, Row]) -> str:
    note = "What one warm call makes resident beyond its inputs, results included."
    names = [BASELINE, ACCEL, *_peers_in(rows)]
    lines = [[name, *(memory(_own(row, n)) for n in names)] for name, row in rows.items()]
    return _table("Peak memory", note, ["Workload", *names], lines)


def _sweep(sweep: dict[str, dict[str, Any]]) -> str:
    def cell(point: dict[str, Any] | None) -> str:
        if point is None or "failure" in point:
            return "failed" if point else "-"
        ratio = f"{point[BASELINE] / point[ACCEL]:.3g}x"
        return f"**{ratio}**" if targets.is_slow(point) else ratio

    note = (
        "Speed-up over NumPy, by multiple of the usual size. Bold is slower than 1.1x NumPy plus"
        " 1 µs. A dash means that the workload has no new size there."
    )
    scales = sorted({scale for points in sweep.values() for scale in points}, key=float)
    lines = []
    for name, points in sweep.items():
        sizes = [point["elements"] for point in points.values()] or [0]
        span = f"{min(sizes):,} to {max(sizes):,}"
        lines.append([name, span, *(cell(points.get(scale)) for scale in scales)])
    return _table(
        "Sizes", note, ["Workload", "Elements", *(f"{float(s):g}" for s in scales)], lines
    )


def _failures(rows: dict[str, Row]) -> str:
    lines = [
        (name, contender, own["failure"])
        for name, row in rows.items()
        for contender, own in row["contenders"].items()
        if "failure" in own
    ]
    return _table("Failures", "", ("Workload", "Contender", "Error"), lines, align="---")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.render", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="later ones override earlier ones")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also write a chart, as SVG")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write them as one file")
    parser.add_argument("--targets", action="store_true", help="print only the targets, as text")
    parser.add_argument(
        "--cold-peers",
        action="store_true",
        help="also show the times from `--warm`, which are fair only if the machine was quiet then",
    )
    given = parser.parse_args()
    try:
        results = merged(json.loads(file.read_text()) for file in given.files)
        if given.chart:
            given.chart.write_text(chart.svg(results), encoding="utf-8")
        if given.json:
            given.json.write_text(json.dumps(results, indent=1) + "\n")
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print(targets.as_text(results) if given.targets else markdown(results, given.cold_peers))
    return 0


if __name__ == "__main__":
    sys.exit(main())
