"""Ratios drawn from a workload's row of results. Each is None where it was not measured."""

from typing import Any

from bench.contenders import ACCEL, BASELINE, ONE_THREAD, PEERS

Row = dict[str, Any]


def median(row: Row, contender: str) -> float | None:
    return row["contenders"].get(contender, {}).get("median")


def _ratio(above: float | None, below: float | None) -> float | None:
    return above / below if above and below else None


def speedup(row: Row, contender: str = ACCEL) -> float | None:
    return _ratio(median(row, BASELINE), median(row, contender))


def best_peer(row: Row) -> str | None:
    timed = [name for name in PEERS if median(row, name)]
    return min(timed, key=lambda name: median(row, name), default=None)


def lead(row: Row, contender: str = ACCEL) -> float | None:
    """How many times faster accel is than the best peer."""
    return _ratio(median(row, best_peer(row)), median(row, contender))


def thread_gain(row: Row) -> float | None:
    return _ratio(median(row, ONE_THREAD), median(row, ACCEL))


def roofline_share(row: Row, limit: str = "limit") -> float | None:
    return _ratio(row.get("roofline", {}).get(limit), median(row, ACCEL))


def by_set(results: dict[str, Any]) -> dict[str, dict[str, Row]]:
    sets: dict[str, dict[str, Row]] = {}
    for name, row in results.get("workloads", {}).items():
        sets.setdefault(row["set"], {})[name] = row
    return sets
