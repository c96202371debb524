"""The figures that the project aims for on two cores, and whether a run meets them."""

from collections.abc import Callable, Iterator
from statistics import geometric_mean, median
from typing import Any, NamedTuple

from bench import figures
from bench.contenders import ACCEL, BASELINE
from bench.figures import Row
from bench.roofline import COMPUTE_BOUND, MEMORY_BOUND
from bench.suite import WORKLOADS

Results = dict[str, Any]

# By set: the least geometric mean, and the least for any one workload.
OVER_NUMPY = {
    "fused": (10, 1.3),
    "programs": (15, 1.1),
    "mixed": (2, 1),
    "general": (25, 2),
    "applications": (8, 1),
}
OVER_PEERS = {
    "fused": (2, 0.9),
    "programs": (1.3, 0.9),
    "general": (1, 0.7),
    "applications": (1, 0.7),
}
FIRST_CALL = {"fused": 0.15, "programs": 0.5}  # seconds; a third of it from a warm disk cache


class Target(NamedTuple):
    aim: str
    found: str = ""
    holds: bool | None = None

    @property
    def verdict(self) -> str:
        return {True: "holds", False: "UNMET", None: "not measured"}[self.holds]

    def __str__(self) -> str:
        return f"{self.verdict:14}{self.aim}{': ' * bool(self.found)}{self.found}"


def check(results: Results) -> Iterator[Target]:
    rows, sets = results.get("workloads", {}), figures.by_set(results)
    for group, members in sets.items():
        right = sum(figures.speedup(row) is not None for row in members.values())
        yield Target(f"{group}: matches NumPy", f"{right} of {len(members)}", right == len(members))
    for rival, aims, ratio in (
        ("NumPy", OVER_NUMPY, figures.speedup),
        ("the best peer", OVER_PEERS, figures.lead),
    ):
        for group, (mean, floor) in aims.items():
            ratios = _each(sets.get(group, {}), ratio)
            yield _mean(f"{group}: geomean at least {mean}x {rival}", ratios, mean, group)
            yield _floor(f"{group}: none under {floor}x {rival}", ratios, floor, "{:.2f}x")

    shares = _each({k: rows[k] for k in MEMORY_BOUND if k in rows}, figures.roofline_share)
    yield _floor("memory-bound: at least 80% of the limit", shares, 0.8, "{:.0%}")
    on_two = [k for k in COMPUTE_BOUND if k in rows and results["machine"]["cores"] == 2]
    gains = _each({k: rows[k] for k in on_two}, figures.thread_gain)
    yield _floor("compute-bound: at least 1.8x from the second core", gains, 1.8, "{:.2f}x")

    yield sweep(results)
    small = results.get("small_call")
    ratios = {"a*b+c": small[BASELINE] / small[ACCEL]} if small else {}
    yield _floor("a warm call on 8 elements: at least 3x NumPy", ratios, 3, "{:.2f}x")
    for group, most in FIRST_CALL.items():
        for kind, words, limit in (
            ("first_call", "first call", most),
            ("cached_first_call", "first call from a warm disk cache", most / 3),
        ):
            ours = [row["contenders"][ACCEL] for row in sets.get(group, {}).values()]
            times = [own[kind] for own in ours if kind in own]
            yield _under(f"{group}: median {words}", median(times) if times else None, limit)
    yield _under("import accel", results.get("import_seconds"), 0.03)


def as_text(results: Results) -> str:
    return "\n".join(map(str, check(results)))


def is_slow(point: dict[str, Any]) -> bool:
    return "failure" in point or point[ACCEL] > 1.1 * point[BASELINE] + 1e-6


def sweep(results: Results) -> Target:
    aim = "sweep: no size slower than 1.1x NumPy plus 1 us"
    points = [(name, p) for name, row in results.get("sweep", {}).items() for p in row.values()]
    if not points:
        return Target(aim)
    slow = [f"{name} at {point['elements']}" for name, point in points if is_slow(point)]
    found = f"{len(slow)} slow of {len(points)} sizes" + f" ({', '.join(slow)})" * bool(slow)
    return Target(aim, found, not slow)


def _each(rows: dict[str, Row], figure: Callable[[Row], float | None]) -> dict[str, float]:
    return {name: value for name, row in rows.items() if (value := figure(row)) is not None}


def _mean(aim: str, values: dict[str, float], least: float, group: str) -> Target:
    if not values:
        return Target(aim)
    mean, size = geometric_mean(values.values()), sum(w.group == group for w in WORKLOADS.values())
    partial = f" over {len(values)} of the {size}" * (len(values) < size)
    return Target(aim, f"{mean:.2f}x{partial}", mean >= least)


def _floor(aim: str, values: dict[str, float], least: float, form: str) -> Target:
    """Names all that fall short, or else the worst."""
    if not values:
        return Target(aim)
    ranked = sorted(values, key=values.__getitem__)
    short = [name for name in ranked if values[name] < least]
    found = ", ".join(f"{name} {form.format(values[name])}" for name in short or ranked[:1])
    return Target(aim, found, not short)


def _under(what: str, seconds: float | None, most: float) -> Target:
    aim = f"{what} under {most * 1e3:.0f} ms"
    return (
        Target(aim) if seconds is None else Target(aim, f"{seconds * 1e3:.0f} ms", seconds < most)
    )
