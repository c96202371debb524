"""The workloads, by set and by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from bench.workloads import (
    applications,
    fused,
    general,
    mixed,
    nests,
    programs,
    simulations,
    textbook,
)

SETS = {
    "fused": fused,
    "programs": programs,
    "nests": nests,
    "mixed": mixed,
    "textbook": textbook,
    "general": general,
    "applications": applications,
    "simulations": simulations,
}
_WITH_BREAKS = ("mixed", "general", "applications", "simulations")


@dataclass(frozen=True)
class Workload:
    group: str  # one of SETS
    function: Callable[..., Any]
    inputs: Callable[[float], tuple[Any, ...]]  # new, seeded arguments for a scale

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def compiles_whole(self) -> bool:
        return self.group not in _WITH_BREAKS


WORKLOADS = {
    function.__name__: Workload(group, function, inputs)
    for group, module in SETS.items()
    for function, inputs in module.WORKLOADS
}


def select(names: Sequence[str]) -> list[Workload]:
    """The workloads that have one of these names or are in such a set; all, if none is given."""
    if unknown := [name for name in names if name not in SETS and name not in WORKLOADS]:
        known = ", ".join([*SETS, *WORKLOADS])
        raise ValueError(f"no set or workload is called {unknown[0]!r}; choose from {known}")
    return [w for w in WORKLOADS.values() if not names or w.name in names or w.group in names]
