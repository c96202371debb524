"""What a call on Dask arrays would do, in words."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from accel.dask.calls import Sweep
from accel.dask.passes import Pass
from accel.explain import words
from accel.explain.plan import Plan


def plans_of(whole: Plan, sweeps: list[Sweep]) -> list[Plan]:
    """The code of each pass's tasks."""
    return [
        replace(
            whole, title=f"{whole.title}_pass_{k}", trace=replace(whole.trace, program=s.program)
        )
        for k, s in enumerate(sweeps, 1)
    ]


def describe(sweeps: list[Sweep]) -> Iterator[str]:
    for number, sweep in enumerate(sweeps, 1):
        plan = sweep.plan
        tasks = words.count(math.prod(len(cuts) - 1 for cuts in plan.grid), "task")
        parts = [f"{tasks}{', blockwise' * sweep.is_blockwise}", *dict.fromkeys(_halos(plan))]
        for is_partial, verb in ((False, "yields"), (True, "partials and a tree for")):
            if names := [r.stage.func.name for r in plan.roots if r.is_partial == is_partial]:
                parts.append(f"{verb} {words.some(names, 4)}")
        yield f"Pass {number}: {'; '.join(parts)}."


def _halos(plan: Pass) -> Iterator[str]:
    for window in plan.windows:
        depths = [plan.halo(window, dim) for dim in range(window.func.ndim)]
        if any(depths):
            yield f"reads {window.func.name} with a halo, in all, of {' x '.join(map(str, depths))}"
